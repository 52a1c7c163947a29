package tui

import (
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

// sections joins the blocks that are not empty, with a blank line between them.
func sections(blocks ...[]paint.Line) []paint.Line {
	var lines []paint.Line
	for _, block := range blocks {
		if len(lines) > 0 && len(block) > 0 {
			lines = append(lines, nil)
		}
		lines = append(lines, block...)
	}
	return lines
}

func (p *reviewPage) planText(width int) []paint.Line {
	var lesson []paint.Line
	if p.task.Run == "" {
		lesson = paint.Accent.Wrap(p.root.options.Lesson, width)
	}
	var takeover []paint.Line
	if holder := p.task.TakesOverFrom; holder != "" {
		takeover = paint.Warn.Hang(paint.Warn.Text("! "), "The run is held by "+holder+". Starting takes it over.", width)
	}
	return sections(lesson, takeover, changesText(p.review, width), costText(p.review.Cost, width), downtimeText(p.review.Forecast, width), stepsText(p.review, width))
}

func changesText(review *rehearse.Review, width int) []paint.Line {
	var lines []paint.Line
	for _, subject := range report.Subjects(review.Plan, review.Rollback) {
		lines = slices.Concat(lines, titled(subject.Title, subject.Approach, width), diff(subject.Changes, width))
	}
	lines = append(lines, paint.Muted.Hang(paint.Muted.Text("Already as asked: "), strings.Join(review.Plan.Unchanged, ", "), width)...)
	return append(lines, paint.Muted.Hang(paint.Muted.Text("Left alone: "), review.Plan.Origin.LeftAloneText(), width)...)
}

func costText(cost *rehearse.Cost, width int) []paint.Line {
	cells := report.CostRows(cost)
	if cells == nil {
		return nil
	}
	rows := [][]paint.Line{paint.Muted.Cells(cells[0]...)}
	for _, row := range cells[1:] {
		rows = append(rows, paint.Plain.Cells(row...))
	}
	return slices.Concat(paint.Table(rows, width), paint.Plain.Wrap(report.CostVerdict(cost), width), paint.Muted.Wrap(report.CostRemarks(cost), width))
}

// titled puts text after a title, or under it if the title is long.
func titled(title, text string, width int) []paint.Line {
	if lead := paint.Strong.Text(title + ": "); lead.Width() < width/2 {
		return paint.Plain.Follow(lead, text, width)
	}
	return append(paint.Strong.Wrap(title+":", width), paint.Plain.Hang(paint.Space(2), text, width)...)
}

// diff never cuts a value: a change that does not fit on one line gets several.
func diff(changes []plan.Change, width int) []paint.Line {
	column := 0
	for _, change := range changes {
		column = min(max(column, paint.Plain.Text(change.Field).Width()), width/2)
	}
	var lines []paint.Line
	for _, change := range changes {
		sign, value := paint.Warn.Text("  ~ "), paint.Join(paint.Bad.Text(change.From), paint.Muted.Text(" → "), paint.Good.Text(change.To))
		if change.From == "" {
			sign, value = paint.Good.Text("  + "), paint.Good.Text(change.To)
		} else if change.To == "" {
			sign, value = paint.Bad.Text("  - "), paint.Bad.Text(change.From)
		}
		name := paint.Plain.Text(change.Field)
		if line := paint.Join(sign, name, paint.Space(max(column-name.Width(), 0)+2), value); line.Width() <= width {
			lines = append(lines, line)
			continue
		}
		lines = slices.Concat(lines, paint.Plain.Hang(sign, change.Field, width),
			paint.Bad.Hang(paint.Muted.Text("      from "), change.From, width), paint.Good.Hang(paint.Muted.Text("      to   "), change.To, width))
	}
	return lines
}

func downtimeText(forecast rehearse.Forecast, width int) []paint.Line {
	if forecast.Incomplete != "" {
		return paint.Warn.Hang(paint.Warn.Text("! "), "The forecast covers only part of the run. "+forecast.Incomplete, width)
	}
	return availability(forecast.Workloads, width)
}

// availability sums up what workloads go through, in a forecast or in a run.
func availability(workloads []progress.WorkloadRecord, width int) []paint.Line {
	var downtimes []string
	moves := 0
	for _, w := range report.WorstFirst(workloads) {
		moves += w.Moves
		if w.DowntimeSeconds > 0 {
			downtimes = append(downtimes, fmt.Sprintf("%s (%s)", w.ID(), w.Downtime()))
		}
	}
	switch {
	case downtimes != nil:
		return paint.Warn.Hang(paint.Warn.Text("! "), fmt.Sprintf("%s, with downtime for %s.", display.Count(moves, "pod move"), display.Some(downtimes, 3)), width)
	case slices.ContainsFunc(workloads, func(w progress.WorkloadRecord) bool { return w.LowerBound }):
		return paint.Warn.Hang(paint.Warn.Text("! "), "No downtime was seen, but the workloads were not watched throughout.", width)
	case moves == 0:
		return []paint.Line{paint.Good.Text("✓ No pod moves.")}
	}
	return paint.Good.Hang(paint.Good.Text("✓ "), fmt.Sprintf("%s in %s, with no downtime.", display.Count(moves, "pod move"), display.Count(len(workloads), "workload")), width)
}

func stepsText(review *rehearse.Review, width int) []paint.Line {
	var blocks [][]paint.Line
	if len(review.Plan.Pools) > 1 {
		blocks = append(blocks, paint.Plain.Wrap(report.Order(review.Plan), width))
	}
	for _, lane := range review.Forecast.Lanes {
		var rows [][]paint.Line
		for i, step := range lane.Steps {
			tone := paint.Plain
			if step.Past || step.Skipped {
				tone = paint.Muted
			}
			rows = append(rows, []paint.Line{tone.Textf("%2d %s", i+1, step.ID), tone.Text(report.StepTime(step)), paint.Muted.Text(step.Title)})
		}
		var title []paint.Line
		if len(review.Forecast.Lanes) > 1 {
			title = paint.Strong.Wrap(report.LaneTitle(lane), width)
		}
		blocks = append(blocks, append(title, paint.Table(rows, width)...))
	}
	return sections(blocks...)
}

func (p *reviewPage) forecastText(width int) []paint.Line {
	forecast := p.review.Forecast
	var figures []paint.Line
	for _, each := range report.ForecastFigures(p.review) {
		figures = append(figures, figure(each.Label, each.Value, width)...)
	}
	figures = append(figures, figure("Cluster ID", p.review.Plan.ClusterID, width)...)
	if identity := p.review.Identity; identity != "" {
		figures = append(figures, figure("Identity", identity, width)...)
	}
	var limits []paint.Line
	if taken := report.Limits(p.review.Plan); len(taken) > 0 && !p.review.Rollback {
		rows := [][]paint.Line{paint.Muted.Cells("LIMIT", "FREE", "NEEDED AT THE PEAK")}
		for _, limit := range taken {
			rows = append(rows, paint.Plain.Cells(limit.Name, limit.Free, limit.Needed))
		}
		limits = paint.Table(rows, width)
	}
	return sections(figures, downtimeText(forecast, width), limits, recordTable(forecast.Workloads, width), paragraphs(paint.Muted, forecast.Assumptions, width))
}

// figure is a labelled value, and nothing if the value is empty.
func figure(label, value string, width int) []paint.Line {
	return paint.Plain.Hang(paint.Muted.Text(label).Fit(13), value, width)
}

// recordTable lists workloads, those with the longest downtime first.
func recordTable(workloads []progress.WorkloadRecord, width int) []paint.Line {
	if len(workloads) == 0 {
		return nil
	}
	workloads = report.WorstFirst(workloads)
	rows := [][]paint.Line{paint.Muted.Cells("WORKLOAD", "MOVES", "FEWEST READY", "DOWNTIME")}
	for _, w := range workloads {
		downtime := paint.Good.Text("none")
		if w.DowntimeSeconds > 0 || w.LowerBound {
			downtime = paint.Warn.Text(w.Downtime())
		}
		rows = append(rows, append(paint.Plain.Cells(w.ID(), fmt.Sprint(w.Moves), fmt.Sprintf("%d of %d", w.MinReady, w.Replicas)), downtime))
	}
	return paint.Table(rows, width)
}

func (p *reviewPage) commandsText(width int) []paint.Line {
	blocks := [][]paint.Line{paint.Muted.Wrap("These would do each step by hand. poolmigrate itself calls the APIs.", width)}
	for _, lane := range p.review.Forecast.Lanes {
		for _, step := range lane.Steps {
			if len(step.Commands) > 0 && !step.Past && !step.Skipped {
				blocks = append(blocks, append(titled(step.ID, step.Title, width), commandLines(step.Commands, width)...))
			}
		}
	}
	return sections(blocks...)
}
