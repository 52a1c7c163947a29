package report

import (
	"fmt"

	"github.com/charmbracelet/lipgloss"

	"poolmigrate/internal/display"
	"poolmigrate/internal/selftest"
)

func (p *textPrinter) Check(check selftest.Check) {
	if p.begun && !p.flowing {
		p.blank()
	}
	p.begun, p.flowing = true, true
	style := map[selftest.Verdict]lipgloss.Style{selftest.Confirmed: p.good, selftest.Refuted: p.bad, selftest.NotTried: p.faint}[check.Verdict]
	took := ""
	if check.Seconds > 0 {
		took = fmt.Sprintf(" (%.1fs)", check.Seconds)
	}
	p.line(style, 0, fmt.Sprintf("%-9s  %s%s", check.Verdict, check.ID, took))
	const indent = 11
	p.paragraph(p.plain, indent, check.Assumption+".")
	if check.Detail != "" {
		p.paragraph(style, indent, display.Sentence(display.Capitalize(check.Detail)))
	}
}

func (p *jsonPrinter) Check(check selftest.Check) {
	_ = p.encoder.Encode(struct {
		heading
		selftest.Check
	}{p.heading("assumption"), check})
}

// SelftestSummary counts the verdicts of a selftest that has run to its end.
func SelftestSummary(checks []selftest.Check) string {
	counts := map[selftest.Verdict]int{}
	for _, check := range checks {
		counts[check.Verdict]++
	}
	summary := fmt.Sprintf("%d confirmed, %d refuted, %d not tried. Nothing is left behind.", counts[selftest.Confirmed], counts[selftest.Refuted], counts[selftest.NotTried])
	if counts[selftest.Refuted] > 0 {
		summary += " docs/selftest.md says what each refuted one means for a run."
	}
	return summary
}
