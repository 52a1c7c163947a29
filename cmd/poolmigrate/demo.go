package main

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/app"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runbook"
	"poolmigrate/tui"
)

func (a *cli) demo(ctx context.Context, args []string) (ending, error) {
	if a.flags.list {
		return a.listScenarios(), nil
	}
	name := cmp.Or(cmp.Or(args...), demo.Names()[0])
	scenario, found := demo.Find(name)
	if !found {
		return ending{}, display.BadInput("there is no scenario %q. %s", name, display.Suggest(name, demo.Names()))
	}
	keyboard := a.keyboard()
	if a.flags.wizard && keyboard == nil {
		return ending{}, display.BadInput("--wizard needs a terminal, and no -o")
	}
	simulation, err := scenario.Build(time.Now(), keyboard != nil)
	if err != nil {
		return ending{}, err
	}
	backend := &app.DemoBackend{Simulation: simulation}
	if a.flags.wizard {
		return a.demoWizard(ctx, keyboard, backend, name)
	}
	task := app.NewDemoTask(backend, &app.Change{Runbook: simulation.Runbook}, a.flags.yes || keyboard == nil)
	if keyboard != nil {
		if _, err := task.Review(ctx, app.Choices{}); err != nil {
			return ending{}, err
		}
		return a.show(ctx, keyboard, &screen{cli: a}, task, tui.Options{Demo: name, Lesson: scenario.Lesson})
	}
	a.print().Narrate("Demo " + name + ", on a simulated cluster in simulated time. " + scenario.Lesson)
	return a.runScenario(ctx, task, simulation)
}

// runScenario does what the scenario's operator would do after each stop, since there is nobody to ask.
func (a *cli) runScenario(ctx context.Context, task *app.Task, simulation *demo.Simulation) (ending, error) {
	var earlier report.Result
	for {
		ended, err := a.carryOut(ctx, task, nil)
		if err != nil || ended.observed == nil || ctx.Err() != nil {
			return ended, err
		}
		ended.Seconds, ended.DrainSeconds = ended.Seconds+earlier.Seconds, ended.DrainSeconds+earlier.DrainSeconds
		followUp := simulation.FollowUp(*ended.observed)
		if followUp == nil {
			if ended.Outcome == progress.RolledBack {
				ended.Outcome = progress.Done // A scenario that is meant to roll back has succeeded.
			}
			return ended, nil
		}
		earlier = ended.Result
		a.print().Narrate(strings.Join(append([]string{ended.Message}, ended.Situation...), " "))
		a.print().Narrate(followUp.Narration)
		if task, err = task.Reopen(ctx, followUp.Rollback); err != nil {
			return ending{}, err
		}
	}
}

func (a *cli) listScenarios() ending {
	var scenarios []report.Scenario
	for _, scenario := range demo.Scenarios() {
		scenarios = append(scenarios, report.Scenario{Name: scenario.Name, Summary: scenario.Summary})
	}
	a.print().Scenarios(scenarios)
	return endingOf(report.Result{Outcome: progress.Done, Message: "The scenarios are " + strings.Join(demo.Names(), ", ") + ".", Implied: true})
}

func (a *cli) demoWizard(ctx context.Context, keyboard io.Reader, backend *app.DemoBackend, name string) (ending, error) {
	s := &screen{cli: a}
	return a.show(ctx, keyboard, s, nil, tui.Options{Demo: name, Wizard: &tui.Wizard{
		Unfinished: func(context.Context, cluster.Ref) ([]*progress.Summary, error) { return nil, nil },
		Clusters:   func(context.Context) ([]cluster.Ref, error) { return []cluster.Ref{backend.Ref()}, nil },
		Observe:    func(ctx context.Context, _ cluster.Ref) (*cluster.State, error) { return backend.Observe(ctx) },
		Advise: func(ctx context.Context, _ cluster.Ref, question advise.Question) (*advise.Advice, error) {
			return app.Advise(ctx, backend, question)
		},
		Open: func(_ context.Context, _ cluster.Ref, form runbook.ChangeFlags, options runbook.Options) (*tui.Task, error) {
			asked, err := app.ChangeFromFlags(form, options)
			if err != nil {
				return nil, err
			}
			return s.offer(app.NewDemoTask(backend, asked, a.flags.yes)), nil
		},
	}})
}
