package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
)

// Record writes GitHub-flavoured Markdown.
func (p *textPrinter) Record(record *Record) {
	p.begun = true
	doc := markdown{p.out}
	fmt.Fprintf(doc, "# Change record: %s\n\nAll times are UTC.\n", literal(record.ID))
	doc.section("Summary", "", []string{"Cluster", "Cluster ID", "State", "Started", "Last change", "Last operator"}, [][]string{{
		record.Cluster.String(), record.ClusterID, record.stateText(), timestamp(record.Started), timestamp(record.Updated), record.Operator,
	}})
	if record.Reason != "" {
		fmt.Fprintf(doc, "\nReason: %s\n", literal(record.Reason))
	}
	doc.changes(record)
	doc.section("Forecast against outcome", "", []string{"", "Forecast", "Observed"}, [][]string{
		{"Working time", display.Seconds(record.Forecast.Seconds) + " to " + display.Seconds(record.Forecast.AtMostSeconds), display.Seconds(record.Observed.Seconds)},
		{"Draining", display.Seconds(record.Forecast.DrainSeconds), display.Seconds(record.Observed.DrainSeconds)},
	})
	if record.RollingBack {
		fmt.Fprintln(doc, "\nThe forecast is of the migration. The observed times include the rollback.")
	}
	doc.section("Workloads", "None was seen to move.",
		[]string{"Workload", "Replicas", "Moves", "Fewest ready", "Downtime", "Forecast fewest ready", "Forecast downtime"},
		rowsOf(record.Workloads, outcomeCells))
	if record.Incomplete {
		fmt.Fprintln(doc, "\nThe downtime of any workload that is not listed is unknown, since the last holder did not publish all that it saw.")
	}
	doc.section("Not observed", "The workloads were watched throughout.", []string{"From", "To", "Why"},
		rowsOf(record.Unobserved, func(p Period) []string { return []string{timestamp(p.From), timestamp(p.To), p.Reason} }))
	doc.section("Accepted findings", "None.", []string{"Finding", "By", "When", "Why"}, rowsOf(record.Accepted, func(a Acceptance) []string {
		return []string{a.Finding, a.Operator, timestamp(a.Time), cmp.Or(a.Reason, "no reason given")}
	}))
	doc.section("Findings of the plan", "None.", []string{"Severity", "Finding", "Message"},
		rowsOf(record.Findings, func(f finding.Finding) []string { return []string{string(f.Severity), f.ID, f.Message} }))
	doc.leftBehind(record)
	doc.advice(record.Advice)
	doc.section("Timeline", "Nothing has happened yet.", []string{"Time", "Pool", "Event"},
		rowsOf(record.Timeline, func(m TimelineEntry) []string { return []string{timestamp(m.Time), m.Pool, m.Message} }))
}

type markdown struct{ io.Writer }

func (doc markdown) changes(record *Record) {
	title := "Changes"
	if record.State == State(progress.RolledBack) {
		title = "Changes (rolled back)"
	}
	doc.section(title, "None.", changeColumns, rowsOf(record.Changes, changeCells))
	if len(record.Kept) > 0 {
		doc.section("Changes that stay", "", changeColumns, rowsOf(record.Kept, changeCells))
	}
}

var changeColumns = []string{"Pool", "Field", "From", "To"}

func changeCells(c plan.Change) []string {
	return []string{c.Pool, c.Field, cmp.Or(c.From, "(not set)"), cmp.Or(c.To, "(not set)")}
}

func (doc markdown) leftBehind(record *Record) {
	fmt.Fprint(doc, "\n## Left behind\n\n")
	left := record.LeftBehind
	if record.State == Running || record.State == Stopped {
		left = append([]string{"The run is not over, so its pools and cordons are still there. Next: " + record.Next}, left...)
	}
	if len(left) == 0 {
		fmt.Fprintln(doc, "Nothing.")
	}
	for _, sentence := range left {
		fmt.Fprintln(doc, "- "+literal(sentence))
	}
}

func (doc markdown) advice(all []display.Advice) {
	if len(all) > 0 {
		fmt.Fprint(doc, "\n## What to do next\n")
	}
	for _, advice := range all {
		fmt.Fprintf(doc, "\n%s\n", literal(advice.Text))
		if len(advice.Lines) > 0 {
			fmt.Fprintln(doc)
		}
		// An indented block, unlike a fenced one, cannot be ended by what is in it.
		for _, line := range advice.Lines {
			fmt.Fprintln(doc, "    "+display.Printable(line))
		}
	}
}

func outcomeCells(w WorkloadOutcome) []string {
	if w.Forecast == nil {
		return append(workloadCells(w.WorkloadRecord), "-", "-")
	}
	return append(workloadCells(w.WorkloadRecord), strconv.Itoa(w.Forecast.MinReady), w.Forecast.Downtime())
}

func rowsOf[T any](items []T, cells func(T) []string) [][]string {
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = cells(item)
	}
	return rows
}

func (doc markdown) section(title, ifEmpty string, header []string, rows [][]string) {
	var table strings.Builder
	for _, cells := range rows {
		table.WriteString("| " + strings.Join(display.Each(cells, literal), " | ") + " |\n")
	}
	doc.table(title, ifEmpty, header, table.String())
}

func (doc markdown) table(title, ifEmpty string, header []string, rows string) {
	fmt.Fprintf(doc, "\n## %s\n\n", title)
	if rows == "" {
		fmt.Fprintln(doc, ifEmpty)
		return
	}
	fmt.Fprintf(doc, "| %s |\n|%s\n%s", strings.Join(header, " | "), strings.Repeat("---|", len(header)), rows)
}

// markup is what could format, link or embed. Bare addresses are among it, since GitHub links them.
var markup = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "~", `\~`, "[", `\[`, "]", `\]`, "|", `\|`, "#", `\#`, "$", `\$`,
	"<", "&lt;", ">", "&gt;", "&", "&amp;", "://", `\://`, "www.", `www\.`,
)

// mention is an @ that GitHub would take for the start of someone's name.
var mention = regexp.MustCompile(`\B@`)

// literal makes text read as itself in Markdown.
func literal(text string) string {
	return mention.ReplaceAllString(markup.Replace(display.Printable(text)), "@&NoBreak;")
}
