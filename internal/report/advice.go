package report

import (
	"fmt"
	"strings"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
)

// adviceResult is what the result of `advise` adds.
type adviceResult struct {
	Now      rehearse.Size      `json:"now"`
	RankedBy string             `json:"rankedBy"`
	Currency string             `json:"currency,omitempty"`
	Options  []advise.Option    `json:"options"`
	Rejected []advise.Rejection `json:"rejected"`
	Remarks  []string           `json:"remarks"`

	advice *advise.Advice
}

// Advised is the result of `advise`.
func Advised(advice *advise.Advice) Result {
	added := &adviceResult{Now: advice.Now, RankedBy: "waste", Options: list(advice.Options), Rejected: list(advice.Rejected), Remarks: advice.Remarks, advice: advice}
	best := "wastes the least"
	if advice.ByPrice {
		added.RankedBy, added.Currency, best = "price", price.Currency, "is the cheapest"
	}
	result := Result{Outcome: progress.Planned, Cluster: advice.Cluster, Findings: advice.Findings, adviceResult: added}
	switch {
	case advice.Empty:
		result.Outcome, result.Message = progress.Unchanged, "Pool "+advice.Pool+" has no pods to size it by, apart from DaemonSets."
	case len(advice.Options) == 0:
		result.Outcome = progress.Refused
		result.Message = fmt.Sprintf("No machine type holds the pods of pool %s with %d%% kept free.", advice.Pool, advice.Headroom)
	case advice.Options[0].Unchanged:
		result.Message = fmt.Sprintf("Nothing was changed. Pool %s %s as it is.", advice.Pool, best)
	default:
		result.Message = fmt.Sprintf("Nothing was changed. For pool %s, %s %s.", advice.Pool, describeOption(advice.Options[0]), best)
	}
	if advice.LacksHeadroom && len(advice.Options) > 0 {
		result.Message += fmt.Sprintf(" As it is, the pool has less than %d%% free, so it is no option.", advice.Headroom)
	}
	return result
}

func describeOption(option advise.Option) string {
	return option.MachineType + " with " + display.Count(option.NodesPerZone, "node") + " per zone"
}

// Saving sets an option's price against the pool's. It is empty unless both have one.
func Saving(advice *advise.Advice, option advise.Option) string {
	if option.Saving == nil || *option.Saving == 0 {
		return ""
	}
	return difference(*advice.Now.Monthly, *option.Monthly)
}

// OptionRemarks are sentences on what an option's figures do not show.
func OptionRemarks(option advise.Option) (remarks []string) {
	if option.Because != "" {
		remarks = append(remarks, "No fewer will do, as "+option.Because+".")
	}
	if most := option.AtMaximum; most != nil {
		remark := "With every HPA at its maximum it needs at least " + display.Count(most.NodesPerZone, "node") + " per zone"
		if most.Monthly != nil {
			remark += ", at " + price.Format(*most.Monthly)
		}
		remarks = append(remarks, remark+".")
	}
	if option.Nodes == 1 {
		remarks = append(remarks, "All pods are down whenever its one node is.")
	}
	if option.SpareNodes != nil {
		remarks = append(remarks, "It needs batches, for lack of quota or addresses.")
	}
	if !option.Rehearsed && !option.Unchanged {
		remarks = append(remarks, "Its move was not rehearsed: plan does that.")
	}
	return remarks
}

const adviceIndent = 5

func (p *page) advice(advice *advise.Advice) {
	p.paragraph(p.strong, 0, "Machine types for pool "+advice.Pool+" of cluster "+advice.Cluster.String())
	p.size(advice, "Now", fmt.Sprintf("%s, %s in %s", advice.Now.MachineType, display.Count(advice.Now.Nodes, "node"), display.Count(advice.Zones, "zone")), advice.Now, "")
	for i, option := range advice.Options {
		title := fmt.Sprintf("%s, %d per zone", option.MachineType, option.NodesPerZone)
		if option.Unchanged {
			title = option.MachineType + ", as it is now"
		}
		p.size(advice, fmt.Sprint(i+1, "."), title, option.Size, Saving(advice, option))
		if remarks := OptionRemarks(option); remarks != nil {
			p.paragraph(p.faint, adviceIndent, strings.Join(remarks, " "))
		}
		if !option.Unchanged {
			p.line(p.good, adviceIndent, display.ShellCommand(option.Flags...))
		}
	}
	p.rejected(advice)
	for _, severity := range []finding.Severity{finding.Note, finding.Warning} {
		p.findings(advice.Findings, severity)
	}
	p.blank()
	p.paragraph(p.faint, 0, strings.Join(advice.Remarks, " "))
}

func (p *page) size(advice *advise.Advice, label, title string, size rehearse.Size, saving string) {
	if advice.ByPrice && size.Monthly != nil {
		title += ": " + price.Format(*size.Monthly) + " a month"
	}
	if saving != "" {
		title += ", " + saving
	}
	p.blank()
	for _, line := range p.wrap(adviceIndent, title) {
		p.line(p.strong, 0, fmt.Sprintf("%-*s%s", adviceIndent, label, line))
		label = ""
	}
	if size.CPUs > 0 {
		p.line(p.plain, adviceIndent, fmt.Sprintf("CPU %s %3d%% of %-5d Memory %s %3d%% of %s",
			bar(size.CPUPercent), size.CPUPercent, size.CPUs, bar(size.MemoryPercent), size.MemoryPercent, GiB(size.MemoryGiB)))
	}
}

func bar(percent int) string {
	const cells = 10
	filled := min((percent*cells+50)/100, cells)
	return strings.Repeat("■", filled) + strings.Repeat("·", cells-filled)
}

// rejected gives types that have the same reason one entry.
func (p *page) rejected(advice *advise.Advice) {
	const mostReasons, mostNames = 6, 4
	entries := display.Alike(advice.Rejected, func(r advise.Rejection) string { return r.Reason })
	switch {
	case entries == nil:
		return
	case advice.ByPrice:
		p.heading("Cheaper types that were rejected")
	default:
		p.heading("Types that were rejected")
	}
	left := len(advice.Rejected)
	for _, entry := range entries[:min(len(entries), mostReasons)] {
		p.paragraph(p.plain, 2, display.Some(display.Each(entry, func(r advise.Rejection) string { return r.MachineType }), mostNames))
		p.paragraph(p.faint, adviceIndent, entry[0].Reason)
		left -= len(entry)
	}
	if left > 0 {
		p.line(p.faint, 2, "and "+display.Count(left, "more type")+" (-o json lists all)")
	}
}
