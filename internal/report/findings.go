package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
)

// likeFindings groups findings that have one kind and one fix, so that the fix is given once. The order is kept.
func likeFindings(findings []finding.Finding) [][]finding.Finding {
	type likeness struct {
		severity finding.Severity
		kind     finding.Kind
		fix      string
	}
	var groups [][]finding.Finding
	at := map[likeness]int{}
	for _, f := range findings {
		key := likeness{f.Severity, f.Kind(), openFix(f)}
		if _, known := at[key]; !known {
			at[key], groups = len(groups), append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], f)
	}
	return groups
}

// openFix is empty once accepting has settled the finding.
func openFix(f finding.Finding) string {
	if f.Accepted && !f.NeedsFix {
		return ""
	}
	return f.Fix
}

func labelOf(f finding.Finding) string {
	if f.Accepted {
		return f.ID + " (accepted)"
	}
	return f.ID
}

func (p *page) findings(all []finding.Finding, severity finding.Severity) {
	findings := slices.DeleteFunc(slices.Clone(all), func(f finding.Finding) bool { return f.Severity != severity })
	if len(findings) == 0 {
		return
	}
	p.heading(display.Count(len(findings), string(severity)))
	for _, group := range likeFindings(findings) {
		// The forecast has each workload's downtime, so a long run of these says nothing new.
		const spelledOut = 3
		if len(group) > spelledOut && group[0].Kind() == finding.Downtime {
			p.finding(group[0])
			p.paragraph(p.plain, 2, "Likewise: "+strings.Join(display.Each(group[1:], labelOf), ", "))
		} else {
			for _, f := range group {
				p.finding(f)
			}
		}
		if fix := openFix(group[0]); fix != "" && len(group) > 1 {
			p.paragraph(p.plain, 4, fmt.Sprintf("Fix for these %d: %s", len(group), fix))
		} else if fix != "" {
			p.paragraph(p.plain, 4, "Fix: "+fix)
		}
	}
}

// finding takes one line in a file, where grep should find the ID and the cause together.
func (p *page) finding(f finding.Finding) {
	style := map[finding.Severity]lipgloss.Style{finding.Blocker: p.bad, finding.Warning: p.caution, finding.Note: p.strong}[f.Severity]
	if f.Accepted {
		style = p.good
	}
	if p.width == 0 {
		p.paragraph(p.plain, 2, labelOf(f)+" - "+f.Message)
		return
	}
	p.line(style, 2, labelOf(f))
	p.paragraph(p.plain, 4, cmp.Or(f.Message, "-"))
}
