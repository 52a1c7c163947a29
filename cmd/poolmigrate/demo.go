package main

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
	"poolmigrate/journal"
	"poolmigrate/tui"
)

func (a *app) demo(ctx context.Context, args []string) (ending, error) {
	if a.flags.list {
		return a.listScenarios(), nil
	}
	name := cmp.Or(cmp.Or(args...), demo.Names()[0])
	scenario, found := demo.Find(name)
	if !found {
		return ending{}, badInput("there is no scenario %q. %s", name, choose(name, demo.Names()))
	}
	keyboard := a.keyboard()
	if a.flags.wizard && keyboard == nil {
		return ending{}, badInput("--wizard needs a terminal, and no -o")
	}
	stage, err := scenario.Stage(time.Now(), keyboard != nil)
	if err != nil {
		return ending{}, err
	}
	site := &demoSite{stage: stage}
	if a.flags.wizard {
		return a.demoWizard(ctx, keyboard, site, name)
	}
	j := &job{site: site, change: &change{runbook: stage.Runbook}, writes: true, yes: a.flags.yes || keyboard == nil}
	if keyboard != nil {
		if _, err := j.review(ctx, tui.Choices{}); err != nil {
			return ending{}, err
		}
		return a.show(ctx, keyboard, &screen{app: a}, j, tui.Options{Demo: name, Lesson: scenario.Lesson})
	}
	a.print().Narrate("Demo " + name + ", on a simulated cluster in simulated time. " + scenario.Lesson)
	return a.playStory(ctx, j, stage)
}

// playStory does what the scenario's operator would do after each stop, since there is nobody to ask.
func (a *app) playStory(ctx context.Context, j *job, stage *demo.Stage) (ending, error) {
	var earlier report.Result
	for {
		ended, err := a.carryOut(ctx, j, nil)
		if err != nil || j.result == nil || ctx.Err() != nil {
			return ended, err
		}
		ended.Seconds, ended.DrainSeconds = ended.Seconds+earlier.Seconds, ended.DrainSeconds+earlier.DrainSeconds
		sequel := stage.Sequel(*j.result)
		if sequel == nil {
			if ended.Outcome == engine.RolledBack {
				ended.Outcome = engine.Done // The demo is done, whichever way its story went.
			}
			return ended, nil
		}
		earlier = ended.Result
		a.print().Narrate(strings.Join(append([]string{ended.Message}, ended.Situation...), " "))
		a.print().Narrate(sequel.Narration)
		if j, err = j.reopen(ctx, sequel.Rollback); err != nil {
			return ending{}, err
		}
	}
}

func (a *app) listScenarios() ending {
	var scenarios []report.Scenario
	for _, scenario := range demo.Scenarios() {
		scenarios = append(scenarios, report.Scenario{Name: scenario.Name, Summary: scenario.Summary})
	}
	a.print().Scenarios(scenarios)
	return endingOf(report.Result{Outcome: engine.Done, Message: "The scenarios are " + strings.Join(demo.Names(), ", ") + ".", Implied: true})
}

func (a *app) demoWizard(ctx context.Context, keyboard io.Reader, site *demoSite, name string) (ending, error) {
	s := &screen{app: a}
	return a.show(ctx, keyboard, s, nil, tui.Options{Demo: name, Wizard: &tui.Wizard{
		Unfinished: func(context.Context, cluster.Ref) ([]*engine.Summary, error) { return nil, nil },
		Clusters:   func(context.Context) ([]cluster.Ref, error) { return []cluster.Ref{site.ref()}, nil },
		Observe:    func(ctx context.Context, _ cluster.Ref) (*cluster.State, error) { return site.observe(ctx) },
		Machines:   func(context.Context, cluster.Ref, string) ([]cluster.Machine, error) { return machine.Catalog(), nil },
		Open: func(_ context.Context, _ cluster.Ref, form tui.Change) (*tui.Job, error) {
			asked, err := formChange(form)
			if err != nil {
				return nil, err
			}
			return s.offer(&job{site: site, change: asked, writes: true, yes: a.flags.yes}), nil
		},
	}})
}

// demoSite is a scenario's twin, with the journal and the events in memory.
type demoSite struct {
	stage   *demo.Stage
	journal *journal.Journal
	events  []engine.Event
}

func (s *demoSite) ref() cluster.Ref { return s.stage.Runbook.Cluster }

func (*demoSite) operator() string { return "you" }

func (s *demoSite) observe(context.Context) (*cluster.State, error) {
	return s.stage.Twin.Snapshot(), nil
}

func (s *demoSite) survey(ctx context.Context, _ cluster.Survey) (*cluster.State, error) {
	return s.observe(ctx)
}

func (s *demoSite) begin(ctx context.Context, header engine.Header, local runs.Local) (_ *seat, err error) {
	if s.journal, err = journal.InMemory(nil); err == nil {
		err = engine.Begin(s.journal, s.stage.Twin.State().Now, header)
	}
	if err != nil {
		return nil, err
	}
	return s.resume(ctx, header.ID, false, local)
}

func (s *demoSite) resume(context.Context, string, bool, runs.Local) (*seat, error) {
	config := engine.Config{World: s.stage.Connect(), Journal: s.journal, Holder: "demo", Past: s.events}
	config.OnEvent = func(event engine.Event) error {
		s.events = append(s.events, event)
		return s.stage.OnEvent(event)
	}
	return &seat{config: config, leave: func(engine.Result) {}}, nil
}

func (s *demoSite) find(_ context.Context, id string) (*runs.Run, error) {
	run := runs.Merge(nil, s.ref(), []runs.Copy{{ID: id, Journal: s.journal.Bytes()}})[0]
	return run, run.Err
}

// resumption narrates the resume that follows a stop in the scenario's story. It is empty if none does.
func (s *demoSite) resumption(result engine.Result) string {
	if sequel := s.stage.Sequel(result); sequel != nil && !sequel.Rollback {
		return sequel.Narration
	}
	return ""
}
