package tui

import (
	"slices"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func stepMark(lane progress.Lane, step progress.StepStatus) paint.Line {
	switch {
	case step.State == progress.StepDone:
		return paint.Good.Text("✓")
	case step.State == progress.StepSkipped:
		return paint.Muted.Text("-")
	case step.State == progress.StepPending:
		return paint.Muted.Text("·")
	case lane.State == progress.LaneStuck:
		return paint.Bad.Text("!")
	}
	return paint.Selected.Text("▸")
}

// currentStep is the first step of a lane that is not behind it, or else the last.
func currentStep(lane progress.Lane) int {
	at := slices.IndexFunc(lane.Steps, func(s progress.StepStatus) bool {
		return s.State == progress.StepRunning || s.State == progress.StepPending
	})
	if at < 0 {
		return len(lane.Steps) - 1
	}
	return at
}

func underWay(lane progress.Lane) bool {
	return lane.State == progress.LaneRunning || lane.State == progress.LaneStuck
}

// stepTime is how long a step took or has taken or, with a tilde, is forecast to take.
func (p *runPage) stepTime(lane progress.Lane, step progress.StepStatus) paint.Line {
	switch step.State {
	case progress.StepDone:
		return paint.Muted.Text(display.Duration(step.Ended.Sub(step.Started).Round(time.Second)))
	case progress.StepRunning:
		return paint.Plain.Text(display.Duration(p.since(step.Started)))
	case progress.StepPending:
		for _, forecast := range p.review.Forecast.Lanes {
			for _, s := range forecast.Steps {
				if forecast.Pool == lane.Pool && s.ID == step.ID && s.Takes.Expected >= time.Second {
					return paint.Muted.Text("~" + display.Duration(s.Takes.Expected))
				}
			}
		}
	case progress.StepSkipped:
	}
	return nil
}

func (p *runPage) stepRow(lane progress.Lane, step progress.StepStatus, width int) paint.Line {
	tone := map[progress.StepState]paint.Tone{progress.StepRunning: paint.Strong, progress.StepPending: paint.Muted, progress.StepSkipped: paint.Muted}[step.State]
	return paint.Spread(paint.Join(stepMark(lane, step), paint.Space(1), tone.Text(step.ID)), p.stepTime(lane, step), width)
}

// stepRows are at most height steps of a lane, around the one that it has reached.
func (p *runPage) stepRows(lane progress.Lane, width, height int) []paint.Line {
	from := clamp(currentStep(lane)-height/2, len(lane.Steps)-height)
	var rows []paint.Line
	for _, step := range lane.Steps[from:min(from+max(height, 0), len(lane.Steps))] {
		rows = append(rows, p.stepRow(lane, step, width))
	}
	return rows
}

func (p *runPage) lanesPanel(width, height int) []paint.Line {
	lanes, inside := p.status.Lanes, width-2
	if len(lanes) == 1 {
		rows := p.stepRows(lanes[0], inside, height-1)
		return paint.Panel("Steps", nil, paint.Indent(rows, 1), width, min(len(rows)+1, height))
	}
	active, done := 0, 0
	for _, lane := range lanes {
		if underWay(lane) {
			active++
		} else if lane.State == progress.LaneDone {
			done++
		}
	}
	// Each lane has a row, and those under way share what is left.
	share := max((height-1-len(lanes))/max(active, 1), 1)
	var rows []paint.Line
	first := -1
	for _, lane := range lanes {
		if first < 0 && underWay(lane) {
			first = len(rows)
		}
		rows = append(rows, laneRow(lane, inside))
		if underWay(lane) {
			rows = append(rows, paint.Indent(p.stepRows(lane, inside-1, share), 1)...)
		}
	}
	rows = paint.Clip(rows[clamp(first, len(rows)-height+1):], inside, height-1)
	return paint.Panel("Steps", paint.Muted.Textf("%d of %d done", done, len(lanes)), paint.Indent(rows, 1), width, min(len(rows)+1, height))
}

func laneRow(lane progress.Lane, width int) paint.Line {
	var state paint.Line
	switch lane.State {
	case progress.LaneDone:
		state = paint.Good.Text("✓ done")
	case progress.LaneQueued, progress.LaneParked:
		state = paint.Muted.Text(string(lane.State))
	case progress.LaneRunning, progress.LaneStuck:
		for _, step := range lane.Steps {
			state = paint.Join(state, stepMark(lane, step))
		}
	}
	return paint.Spread(paint.Strong.Name(lane.Pool, width-state.Width()-1), state, width)
}

func (p *runPage) stepsText(width int) []paint.Line {
	var blocks [][]paint.Line
	for _, lane := range p.status.Lanes {
		lines := []paint.Line{paint.Join(paint.Strong.Text(report.LaneName(lane.Pool)), dot, paint.Plain.Text(string(lane.State)))}
		if len(lane.Waits) > 0 {
			lines = append(lines, p.waitLine(lane.Waits[0], width)...)
		}
		for _, step := range lane.Steps {
			lines = append(lines, paint.Join(p.stepRow(lane, step, 28), paint.Space(2), paint.Plain.Text(step.Title)))
			if step.State != progress.StepSkipped {
				lines = append(lines, commandLines(step.Commands, width)...)
			}
		}
		blocks = append(blocks, lines)
	}
	return sections(blocks...)
}

// showCommands shows those of the steps under way.
func (p *runPage) showCommands() {
	var steps []progress.StepStatus
	for _, lane := range p.status.Lanes {
		if underWay(lane) && len(lane.Steps) > 0 {
			steps = append(steps, lane.Steps[currentStep(lane)])
		}
	}
	p.root.dialog = &dialog{title: "By hand", tone: paint.Accent, open: true, body: func(width int) []paint.Line {
		var blocks [][]paint.Line
		for _, step := range steps {
			commands := commandLines(step.Commands, width)
			if commands == nil {
				commands = []paint.Line{paint.Muted.Text("This step has no command.")}
			}
			blocks = append(blocks, append(titled(step.ID, step.Title, width), commands...))
		}
		return sections(blocks...)
	}}
}
