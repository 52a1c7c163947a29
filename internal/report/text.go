package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"

	"github.com/charmbracelet/x/ansi"
)

// Text returns the printer for people. Notices and errors go to diagnostics, so that out can be attached to a ticket.
// Paragraphs are wrapped at width unless it is zero.
func Text(out, diagnostics io.Writer, width int) Printer {
	return &textPrinter{page: newPage(out, width), diagnostics: newPage(diagnostics, 0)}
}

type textPrinter struct {
	*page
	diagnostics *page
	// begun is set once something stands above the result, and flowing while that is an event.
	begun, flowing bool
	// watched is the last line of a watch.
	watched string
}

func (p *textPrinter) Notice(message string) { p.diagnostics.line(p.diagnostics.faint, 0, message) }

func (p *textPrinter) Narrate(message string) {
	if p.begun {
		p.blank()
	}
	p.begun, p.flowing = true, false
	p.paragraph(p.strong, 0, message)
}

func (p *textPrinter) Scenarios(scenarios []Scenario) {
	rows := make([]row, len(scenarios))
	for i, scenario := range scenarios {
		rows[i] = styled(p.plain, scenario.Name, scenario.Summary)
	}
	p.table(0, rows)
}

func (p *textPrinter) Event(event progress.Event) {
	style, label := p.plain, ""
	switch event.Type {
	case progress.EventWorkload, progress.EventEnded:
		return // The result says both.
	case progress.EventStepStarted, progress.EventStarted:
		style = p.strong
	case progress.EventWaiting, progress.EventWarning, progress.EventOutage:
		style, label = p.caution, strings.ToUpper(string(event.Type))+": "
	case progress.EventRollbackEstimate:
		style = p.faint
	case progress.EventStalled, progress.EventDown:
		style, label = p.bad, strings.ToUpper(string(event.Type))+": "
	}
	if p.begun && !p.flowing {
		p.blank()
	}
	p.begun, p.flowing = true, true
	where := ""
	if event.Pool != "" {
		where = "[" + strings.TrimSpace(event.Pool+" "+event.Step) + "] "
	}
	p.line(style, 0, event.Time.UTC().Format(time.TimeOnly+"Z ")+where+label+event.Message)
}

func (p *textPrinter) Result(result Result) {
	if result.Implied {
		return
	}
	if result.adviceResult != nil {
		p.advice(result.advice)
		p.begun = true
	}
	if !p.begun && (result.Outcome == progress.Failed || result.Outcome == progress.Refused) {
		p.diagnostics.failure(result)
		return
	}
	if result.Observed && len(result.Workloads) > 0 {
		title := "Workloads"
		if result.Outcome == progress.RolledBack {
			title += ", over the migration and its rollback"
		}
		p.heading(title)
		p.workloads(result.Workloads, observedRows, false)
		p.begun = true
	}
	if p.begun {
		p.blank()
	}
	style := p.good
	switch result.Outcome {
	case progress.Failed:
		p.diagnostics.failure(result)
		return
	case progress.Refused:
		style = p.bad
	case progress.Stopped:
		style = p.caution
	}
	p.paragraph(style.Bold(true), 0, result.Message)
	if result.Observed && result.Outcome != progress.Stopped {
		draining := ""
		if result.DrainSeconds > 0 {
			draining = ", " + display.Seconds(result.DrainSeconds) + " draining"
		}
		p.line(p.plain, 0, fmt.Sprintf("Time: %s in all%s.", display.Seconds(result.Seconds), draining))
	}
	p.closing(result)
}

// failure keeps the message's own lines, since a parser may list several mistakes.
func (p *page) failure(result Result) {
	prefix := "Error: "
	if result.Outcome == progress.Refused {
		prefix = "Refused: "
	}
	for line := range strings.SplitSeq(strings.TrimSpace(result.Message), "\n") {
		p.line(p.bad, 0, prefix+line)
		prefix = "  "
	}
	p.closing(result)
}

func (p *page) closing(result Result) {
	if len(result.Situation) > 0 {
		p.heading("What is true now")
		for _, sentence := range result.Situation {
			p.paragraph(p.plain, 2, sentence)
		}
	}
	if result.RollbackEstimate != nil {
		p.blank()
		p.paragraph(p.plain, 0, result.RollbackEstimate.String())
	}
	for _, advice := range result.Next {
		p.blank()
		if advice.Warning {
			p.paragraph(p.caution, 0, "Warning: "+advice.Text)
		} else {
			p.paragraph(p.plain, 0, advice.Text)
		}
		for _, line := range advice.Lines {
			p.line(p.plain, 2, line)
		}
	}
}

// These are as many workloads as a table shows.
const plannedRows, observedRows = 6, 25

// workloads goes past the limit for those that have downtime, unless findings name each of them anyway.
func (p *page) workloads(records []progress.WorkloadRecord, limit int, namedElsewhere bool) {
	rows := []row{styled(p.faint, "WORKLOAD", "REPLICAS", "MOVES", "FEWEST READY", "DOWNTIME")}
	sorted := WorstFirst(records)
	for i, record := range sorted {
		if i >= limit && (record.DowntimeSeconds == 0 || namedElsewhere) {
			break
		}
		style := p.plain
		if record.DowntimeSeconds > 0 {
			style = p.caution
		}
		cells := workloadCells(record)
		// A row that wraps is hard to read, and the end of an ID tells most.
		const otherColumns = 44
		if over := ansi.StringWidth(cells[0]) + otherColumns - p.width; over > 0 && p.width > 3*otherColumns/2 {
			cells[0] = ansi.TruncateLeft(cells[0], over+1, "…")
		}
		rows = append(rows, styled(style, cells...))
	}
	p.table(2, rows)
	rest := sorted[len(rows)-1:]
	if len(rest) == 0 {
		return
	}
	downtime := "no downtime seen"
	if longest := rest[0].DowntimeSeconds; longest > 0 {
		downtime = "at most " + display.Seconds(longest) + " of downtime each"
	} else if namedElsewhere {
		downtime = "no downtime"
	}
	p.line(p.faint, 2, "and "+display.Count(len(rest), "more workload")+" with "+downtime+" (-o json lists all)")
}

// WorstFirst puts the longest downtime first.
func WorstFirst(records []progress.WorkloadRecord) []progress.WorkloadRecord {
	return slices.SortedFunc(slices.Values(records), func(a, b progress.WorkloadRecord) int {
		return cmp.Or(cmp.Compare(b.DowntimeSeconds, a.DowntimeSeconds), cmp.Compare(a.ID(), b.ID()))
	})
}

func workloadCells(record progress.WorkloadRecord) []string {
	return []string{record.ID(), strconv.Itoa(record.Replicas), strconv.Itoa(record.Moves), strconv.Itoa(record.MinReady), record.Downtime()}
}
