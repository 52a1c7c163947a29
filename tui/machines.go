package tui

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/price"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func (f *form) askMachine() {
	priced := [...]string{f.spot.to, f.diskType.to, f.diskSize.to}
	if known := f.advice[priced]; known != nil {
		f.searchMachines(known)
		return
	}
	change, _ := f.change()
	question := advise.Question{Pool: change.Pool, Headroom: pack.DefaultHeadroom, Spot: change.Spot, DiskType: change.DiskType, DiskSize: change.DiskSize}
	ask := func(ctx context.Context) (*advise.Advice, error) { return f.Advise(ctx, f.ref, question) }
	await(f.root, "Comparing the machine types for pool "+question.Pool, ask, func(advice *advise.Advice, err error) {
		switch {
		case err != nil:
			f.root.notice = paint.Warn.Text("! These are the common machine types, with no price or fit: " + err.Error())
			advice = &advise.Advice{}
			for _, m := range machine.Catalog() {
				advice.Types = append(advice.Types, advise.Type{Room: pack.Room{Machine: m}})
			}
		case slices.ContainsFunc(advice.Findings, func(f finding.Finding) bool { return f.ID == finding.NotChecked.ID(string(cluster.TopicMachineList)) }):
			f.root.notice = paint.Warn.Text("! The zones' machine types could not be listed, so these are the common ones.")
		}
		kind := func(t advise.Type) string { return strings.TrimRight(t.Machine.Name, "0123456789") }
		slices.SortFunc(advice.Types, func(a, b advise.Type) int {
			return cmp.Or(cmp.Compare(kind(a), kind(b)), cmp.Compare(a.Machine.CPUs, b.Machine.CPUs))
		})
		f.advice[priced] = advice
		f.searchMachines(advice)
	})
}

// machineRow is a machine type at a count of nodes in each zone.
type machineRow struct {
	advise.Type
	perZone int
	// suggestion is nil for a row at the form's own count.
	suggestion *advise.Option
}

func (r machineRow) note() string {
	switch {
	case r.suggestion != nil:
		return "suggested"
	case r.Machine.Arm:
		return "Arm"
	case r.Machine.SharedCore:
		return "shared"
	}
	return ""
}

func (r machineRow) cells(zones int) []string {
	cells := []string{r.Machine.Name, fmt.Sprintf("%4d", r.Machine.CPUs), fmt.Sprintf("%8s", memory(r.Machine)), "", "", "", r.note()}
	if zones == 0 {
		return cells
	}
	nodes := r.perZone * zones
	if r.suggestion != nil {
		nodes = r.suggestion.Nodes
	}
	cells[3] = fmt.Sprintf("%8d", r.perZone)
	if r.PerNode != nil {
		cells[4] = fmt.Sprintf("%8s", strings.TrimSuffix(price.Format(math.Round(*r.PerNode*float64(nodes))), ".00"))
	}
	switch use := r.Capacity(nodes); {
	case r.suggestion == nil && r.Misfit != "":
		cells[5] = "no fit"
	case r.suggestion == nil && r.perZone < r.Fewest:
		cells[5] = "needs " + strconv.Itoa(r.Fewest)
	default:
		cells[5] = fmt.Sprintf("%2d%% %2d%%", use.CPUPercent, use.MemoryPercent)
	}
	return cells
}

func (r machineRow) detail(advice *advise.Advice) []string {
	var sentences []string
	switch {
	case advice.Zones == 0:
		return nil
	case r.suggestion != nil:
		if saving := report.Saving(advice, *r.suggestion); saving != "" {
			sentences = append(sentences, saving+" a month than now.")
		}
		sentences = slices.Concat(sentences, []string{"Choosing it sets " + display.Count(r.perZone, "node") + " per zone."}, report.OptionRemarks(*r.suggestion))
	case r.Misfit != "":
		sentences = append(sentences, display.Sentence(display.Capitalize(r.Misfit)))
	default:
		sentences = append(sentences, fmt.Sprintf("With %d%% kept free, the pods take at least %s of it per zone.", advice.Headroom, display.Count(r.Fewest, "node")))
	}
	legend := "FIT is the CPU and memory that the pods request. "
	switch {
	case advice.Example:
		legend += "Prices are examples."
	case advice.ByPrice:
		legend += "Prices are list prices."
	default:
		legend += "There are no prices."
	}
	return []string{strings.Join(sentences, " "), legend}
}

// searchMachines lists the suggestions first, and then every type at the count that the form has.
func (f *form) searchMachines(advice *advise.Advice) {
	var rows []machineRow
	for i, suggestion := range advice.Options {
		at := slices.IndexFunc(advice.Types, func(t advise.Type) bool { return t.Machine.Name == suggestion.MachineType })
		rows = append(rows, machineRow{advice.Types[at], suggestion.NodesPerZone, &advice.Options[i]})
	}
	perZone, _ := strconv.Atoi(f.nodes.to) // The form takes only numbers.
	for _, t := range advice.Types {
		rows = append(rows, machineRow{Type: t, perZone: perZone})
	}
	cells := make([][]string, len(rows))
	for i, row := range rows {
		cells[i] = row.cells(advice.Zones)
	}
	p := f.search("machine type", f.machineType, []string{"MACHINE TYPE", "CPUS", "  MEMORY", "PER ZONE", " A MONTH", "FIT"}, cells)
	p.rank = func(at int, query string) (int, bool) {
		rank, matches := machineRank(rows[at].Machine, rows[at].note(), query)
		// One who types a name asks for that type, and not for another count too.
		return rank, matches && (rows[at].suggestion == nil || query == "" || strings.Contains(query, "sug"))
	}
	for i, row := range rows {
		p.options[i].detail = row.detail(advice)
		if row.suggestion != nil {
			p.options[i].cells, p.scroll = paint.Good.Cells(cells[i]...), scroll{}
			p.options[i].keys = []binding{bind("enter", "choose", func() { f.take(*row.suggestion) })}
		}
	}
}

func (f *form) take(suggestion advise.Option) {
	f.machineType.to, f.nodes.to = suggestion.MachineType, strconv.Itoa(suggestion.NodesPerZone)
	f.diskType.to = cmp.Or(suggestion.Change.DiskType, f.diskType.from)
	f.root.pop()
}
