package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
)

// MarkdownPlan returns the printer for `plan -o markdown`. It writes the page only once it has the verdict, which goes first.
func MarkdownPlan(out, diagnostics io.Writer) Printer {
	return &markdownPlan{Printer: Text(out, diagnostics, 0), doc: markdown{out}}
}

type markdownPlan struct {
	Printer
	doc    markdown
	review *rehearse.Review
}

func (p *markdownPlan) Review(review *rehearse.Review, _ bool) { p.review = review }

// These are the most bytes that each part may take. A GitHub comment takes 65,536 characters, and with the headings
// they come to less than 65,000.
const (
	roomForVerdict, roomForSummary, roomForPools, roomForChanges = 3_000, 4_000, 2_000, 8_000
	roomForDowntime, roomForDataLoss, roomForFindings            = 8_000, 12_000, 19_000
	roomForCost, roomForCostRemarks                              = 1_300, 500
	roomForSteps, roomForReason                                  = 4_000, 500
)

func (p *markdownPlan) Result(result Result) {
	review, doc := p.review, p.doc
	if review == nil {
		p.Printer.Result(result)
		return
	}
	fmt.Fprintf(doc, "# Plan for cluster %s\n\n**%s**\n", literalWithin(review.Plan.Cluster.String(), 300), literalWithin(result.Message, roomForVerdict))
	if review.Reason != "" {
		fmt.Fprintf(doc, "\nReason: %s\n", literalWithin(review.Reason, roomForReason))
	}
	if !review.Plan.Empty() {
		doc.changesAndLosses(review, result)
	}
	var rows [][]string
	for _, group := range likeFindings(slices.DeleteFunc(slices.Clone(review.Findings), losesData)) {
		for i, f := range group {
			fix := openFix(f)
			if i > 0 && fix != "" {
				fix = "As above."
			}
			rows = append(rows, []string{string(f.Severity), labelOf(f), f.Message, fix})
		}
	}
	doc.sectionWithin(roomForFindings, "Findings", "None.", []string{"Severity", "Finding", "Cause", "Fix"}, rows)
	if len(review.Forecast.Lanes) > 0 {
		doc.forecast(review)
	}
}

func losesData(f finding.Finding) bool { return f.Kind().LosesData() }

func (doc markdown) changesAndLosses(review *rehearse.Review, result Result) {
	doc.sectionWithin(roomForChanges, "Changes", "None.", changeColumns, rowsOf(result.Changes, changeCells))
	doc.sectionWithin(roomForPools, "Strategy", "", []string{"What", "How"},
		rowsOf(Subjects(review.Plan, review.Rollback), func(s Subject) []string { return []string{s.Title, s.Approach} }))
	doc.cost(review.Cost)
	noDowntime, noLoss := "None is forecast.", "None."
	if review.Forecast.Incomplete != "" {
		noDowntime, noLoss = "Unknown, since the rehearsal did not reach the end.", "None was found, but the rehearsal did not reach the end."
	}
	down := slices.DeleteFunc(WorstFirst(review.Forecast.Workloads), func(w progress.WorkloadRecord) bool { return w.DowntimeSeconds == 0 })
	doc.sectionWithin(roomForDowntime, "Downtime", noDowntime, []string{"Workload", "Replicas", "Moves", "Fewest ready", "Downtime"}, rowsOf(down, workloadCells))
	losses := slices.DeleteFunc(slices.Clone(review.Findings), func(f finding.Finding) bool { return !losesData(f) })
	doc.sectionWithin(roomForDataLoss, "Data loss", noLoss, []string{"Finding", "Cause", "Fix"},
		rowsOf(losses, func(f finding.Finding) []string { return []string{labelOf(f), f.Message, openFix(f)} }))
}

func (doc markdown) forecast(review *rehearse.Review) {
	figures := append(ForecastFigures(review), Figure{"Cluster ID", review.Plan.ClusterID}, Figure{"Google identity", review.Identity})
	for _, limit := range Limits(review.Plan) {
		figures = append(figures, Figure{limit.Name, limit.Free + " free; at the peak " + limit.Needed})
	}
	figures = append(figures, Figure{"Assumptions", strings.Join(review.Forecast.Assumptions, " ")})
	figures = slices.DeleteFunc(figures, func(f Figure) bool { return f.Value == "" })
	doc.sectionWithin(roomForSummary, "Forecast", "", []string{"What", "Forecast"}, rowsOf(figures, func(f Figure) []string { return []string{f.Label, f.Value} }))
	var steps [][]string
	for _, lane := range review.Forecast.Lanes {
		steps = append(steps, rowsOf(lane.Steps, func(step rehearse.StepForecast) []string { return []string{step.ID, StepTime(step), step.Title} })...)
	}
	doc.sectionWithin(roomForSteps, "Steps", "", []string{"Step", "Time", "What it does"}, steps)
}

// sectionWithin is section for as many of the first rows as fit in room bytes. It counts the rest.
func (doc markdown) sectionWithin(room int, title, ifEmpty string, header []string, rows [][]string) {
	var table strings.Builder
	kept := 0
	for _, cells := range rows {
		// No cell may crowd out a whole table.
		line := "| " + strings.Join(display.Each(cells, func(cell string) string { return literalWithin(cell, room/(len(cells)+1)) }), " | ") + " |\n"
		if table.Len()+len(line) > room {
			break
		}
		table.WriteString(line)
		kept++
	}
	doc.table(title, ifEmpty, header, table.String())
	if left := len(rows) - kept; left > 0 {
		fmt.Fprintf(doc, "\nLeft out for size: %s. `plan -o json` has all.\n", display.Count(left, "more row"))
	}
}

// literalWithin cuts the text before it is escaped, so that no escape is cut in two.
func literalWithin(text string, room int) string {
	escaped := literal(text)
	for keep := min(len(text), room); len(escaped) > room; keep /= 2 {
		escaped = literal(strings.ToValidUTF8(text[:keep], "")) + " (cut short)"
	}
	return escaped
}
