package report

import (
	"fmt"
	"strconv"
	"strings"

	"poolmigrate/internal/price"
	"poolmigrate/internal/rehearse"
)

// CostRows is a table of the pools before and after, with its header first. It is nil if the cost is nil or has no pool.
func CostRows(cost *rehearse.Cost) [][]string {
	if cost == nil || len(cost.Pools) == 0 {
		return nil
	}
	rows := [][]string{{"POOL", "NODES", "CPUS", "REQUESTED", "MEMORY", "REQUESTED"}}
	if cost.Prices != nil {
		rows[0] = append(rows[0], "A MONTH")
	}
	add := func(label string, size rehearse.Size) {
		row := []string{label, strconv.Itoa(size.Nodes), strconv.Itoa(size.CPUs), percent(size.CPUPercent), GiB(size.MemoryGiB), percent(size.MemoryPercent)}
		if cost.Prices != nil {
			row = append(row, Monthly(size.Monthly))
		}
		rows = append(rows, row)
	}
	for _, pool := range cost.Pools {
		add(pool.Pool+" before", pool.Before)
		add(pool.Pool+" after", pool.After)
	}
	return rows
}

func percent(n int) string { return strconv.Itoa(n) + "%" }

// GiB writes an amount of memory.
func GiB(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) + " GiB" }

// Monthly writes a price, which may be nil.
func Monthly(amount *float64) string {
	if amount == nil {
		return "no price"
	}
	return price.Format(*amount)
}

// CostVerdict says what a plan does to the bill. It is empty if there is no total.
func CostVerdict(cost *rehearse.Cost) string {
	if cost == nil || cost.Total == nil {
		return ""
	}
	total := cost.Total
	verdict := "The list price stays the same."
	if total.MonthlyAfter != total.MonthlyBefore {
		verdict = "That is " + difference(total.MonthlyBefore, total.MonthlyAfter) + " a month."
	}
	if total.Run > 0 {
		verdict += " The run itself costs about " + price.Format(total.Run) + "."
	}
	return verdict
}

// difference is such as "$12.50 (8%) less".
func difference(before, after float64) string {
	amount, direction := after-before, "more"
	if amount < 0 {
		amount, direction = -amount, "less"
	}
	if before == 0 {
		return price.Format(amount) + " " + direction
	}
	return fmt.Sprintf("%s (%.0f%%) %s", price.Format(amount), 100*amount/before, direction)
}

// CostRemarks says what the prices count. It is empty if there are none.
func CostRemarks(cost *rehearse.Cost) string {
	if cost == nil || cost.Prices == nil || len(cost.Pools) == 0 {
		return ""
	}
	return strings.Join(append([]string{price.WhatIsCounted(cost.Prices.Example)}, cost.Caveats...), " ")
}

func (p *page) cost(cost *rehearse.Cost) {
	cells := CostRows(cost)
	if cells == nil {
		return
	}
	rows := []row{styled(p.faint, cells[0]...)}
	for _, each := range cells[1:] {
		rows = append(rows, styled(p.plain, each...))
	}
	p.blank()
	p.table(2, rows)
	if text := costText(cost); text != "" {
		p.paragraph(p.plain, 2, text)
	}
}

func costText(cost *rehearse.Cost) string {
	return strings.TrimSpace(CostVerdict(cost) + " " + CostRemarks(cost))
}

func (doc markdown) cost(cost *rehearse.Cost) {
	rows := CostRows(cost)
	if rows == nil {
		return
	}
	header := []string{"Pool", "Nodes", "CPUs", "Requested", "Memory", "Requested", "A month"}
	doc.sectionWithin(roomForCost, "Capacity and cost", "", header[:len(rows[0])], rows[1:])
	if text := costText(cost); text != "" {
		fmt.Fprintf(doc, "\n%s\n", literalWithin(text, roomForCostRemarks))
	}
}
