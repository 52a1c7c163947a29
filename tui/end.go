package tui

import (
	"slices"

	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func (p *runPage) finished() bool {
	return p.result.Outcome != progress.Stopped && p.result.Outcome != progress.Failed
}

func (p *runPage) verdict() paint.Line {
	tone, word := paint.Good, "✓ Done"
	switch {
	case p.result.TakenOver:
		tone, word = paint.Bad, "! Taken over"
	case !p.finished():
		tone, word = paint.Warn, "! Stopped"
	case p.execution.rehearsal:
		word = "✓ Rehearsed"
	case p.result.Outcome == progress.RolledBack:
		word = "✓ Rolled back"
	}
	line := paint.Join(tone.Text(word), paint.Plain.Text(" after "+display.Seconds(p.result.Seconds)))
	if p.execution.rehearsal {
		return paint.Join(line, dot, paint.Plain.Text("the cluster was not touched"))
	}
	return line
}

func (p *runPage) resultText(width int) []paint.Line {
	result := p.result
	account := paint.Strong.Wrap(result.Message, width)
	for _, wait := range result.Stalls {
		account = append(account, p.waitText(wait, width)...)
	}
	var rollbackEstimate, figures []paint.Line
	if result.RollbackEstimate != nil {
		rollbackEstimate = paint.Plain.Wrap(result.RollbackEstimate.String(), width)
	}
	if forecast := p.review.Forecast; p.finished() && !p.watching {
		figures = figure("In all", display.Seconds(result.Seconds)+" (forecast "+report.Span(forecast.Total)+")", width)
		if forecast.Drains() || result.DrainSeconds > 0 {
			figures = append(figures, figure("Draining", display.Seconds(result.DrainSeconds)+" (forecast "+report.Span(forecast.Drain)+")", width)...)
		}
		figures = append(figures, figure("At the peak", report.Peak(result.PeakNodes, result.PeakCPUs), width)...)
	}
	workloads := availability(result.Workloads, width)
	if p.review.Rollback || result.Outcome == progress.RolledBack {
		// The times are of the rollback alone, so the downtime would be taken to be too.
		figures, workloads = slices.Concat(figures, paint.Muted.Wrap("The migration and its rollback together:", width), workloads), nil
	}
	return sections(paint.Accent.Wrap(p.followUp, width), append(account, paragraphs(paint.Plain, result.Situation, width)...), rollbackEstimate,
		append(workloads, figures...), adviceText(p.advice, width), recordTable(result.Workloads, width))
}

func adviceText(advice []display.Advice, width int) []paint.Line {
	var lines []paint.Line
	for _, each := range advice {
		if each.Warning {
			each.Text = "Warning: " + each.Text
		}
		lines = append(lines, paint.Plain.Wrap(each.Text, width)...)
		for _, line := range each.Lines {
			lines = append(lines, commandLines([]string{"  " + line}, width)...)
		}
	}
	return lines
}

func (p *runPage) endKeys() []binding {
	quit := bind("q", "quit", p.root.quit)
	if p.execution.rehearsal {
		return []binding{bind("esc", "back to the review", p.root.pop), quit}
	}
	ours := p.task.Reopen != nil && !p.result.TakenOver
	return slices.Concat(
		when(ours && !p.finished(), bind("r", "resume", func() { p.reopen(p.review.Rollback, false) }).explained("review the rest of the run")),
		[]binding{quit},
		when(ours && p.canRollBack(), bind("b", "roll back", func() { p.reopen(true, false) }).explained("review a rollback")))
}
