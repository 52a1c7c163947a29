package tui

import (
	"slices"
	"strings"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func (p *runPage) finished() bool {
	return p.result.Outcome != engine.Stopped && p.result.Outcome != engine.Failed
}

func (p *runPage) verdict() paint.Line {
	tone, word := paint.Good, "✓ Done"
	switch {
	case p.result.TakenOver:
		tone, word = paint.Bad, "! Taken over"
	case !p.finished():
		tone, word = paint.Warn, "! Stopped"
	case p.flight.rehearsal:
		word = "✓ Rehearsed"
	case p.result.Outcome == engine.RolledBack:
		word = "✓ Rolled back"
	}
	line := paint.Join(tone.Text(word), paint.Plain.Text(" after "+seconds(p.result.Seconds)))
	if p.flight.rehearsal {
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
	var wayBack, figures []paint.Line
	if result.WayBack != nil {
		wayBack = paint.Plain.Wrap(result.WayBack.String(), width)
	}
	if forecast := p.review.Forecast; p.finished() {
		figures = figure("In all", seconds(result.Seconds)+" (forecast "+report.Span(forecast.Total)+")", width)
		if forecast.Drains() || result.DrainSeconds > 0 {
			figures = append(figures, figure("Draining", seconds(result.DrainSeconds)+" (forecast "+report.Span(forecast.Drain)+")", width)...)
		}
		figures = append(figures, figure("At the peak", peak(result.PeakNodes, result.PeakCPUs), width)...)
	}
	return sections(paint.Accent.Wrap(p.sequel, width), append(account, paragraphs(paint.Plain, result.Situation, width)...), wayBack,
		append(availability(result.Workloads, width), figures...), afterwordText(p.afterword, width), recordTable(result.Workloads, width))
}

// afterwordText takes an indented line for a command or for code, whose spacing is kept.
func afterwordText(afterword []string, width int) []paint.Line {
	var lines []paint.Line
	for _, text := range afterword {
		switch {
		case text == "":
			lines = append(lines, nil)
		case strings.HasPrefix(text, " "):
			lines = append(lines, commandLines([]string{text}, width)...)
		default:
			lines = append(lines, paint.Plain.Wrap(text, width)...)
		}
	}
	return lines
}

func (p *runPage) endKeys() []binding {
	quit := bind("q", "quit", p.app.quit)
	if p.flight.rehearsal {
		return []binding{bind("esc", "back to the review", p.app.pop), quit}
	}
	ours := p.job.Reopen != nil && !p.result.TakenOver
	return slices.Concat(
		when(ours && !p.finished(), bind("r", "resume", func() { p.reopen(p.review.Rollback, false) }).explained("review the rest of the run")),
		[]binding{quit},
		when(ours && p.canRollBack(), bind("b", "roll back", func() { p.reopen(true, false) }).explained("review a rollback")))
}
