// Package demo has the built-in scenarios: a made-up cluster, a change to make to it, and a script of what the rest of
// the world does meanwhile. The migration itself is never scripted: it is the real engine, running on the twin.
package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/twin"
)

// On the screen, virtual time runs slowly enough to watch pods move, and quickly while there is only GKE to wait for.
const (
	watchingSpeed = 5
	waitingSpeed  = 35
)

// errKilled is how a script ends an invocation, before the engine can start anything else.
var errKilled = errors.New("the demo has killed the process")

// Scenario is one demo.
type Scenario struct {
	Name string
	// Summary is a phrase for a list. Lesson says, in a sentence or two, what there is to see.
	Summary, Lesson string

	runbook string
	build   func(*twin.Builder) error
	script  func(*Stage)
}

// Scenarios lists the scenarios. The first is the default.
func Scenarios() []*Scenario {
	return []*Scenario{shop(), stuckBudget(), pinnedPods(), stockout(), severalPools(), crash(), soleTenant()}
}

// Names are those of the Scenarios.
func Names() []string {
	var names []string
	for _, scenario := range Scenarios() {
		names = append(names, scenario.Name)
	}
	return names
}

// Find returns the scenario of this name.
func Find(name string) (*Scenario, bool) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return nil, false
	}
	return Scenarios()[i], true
}

// Stage is a scenario that is ready to play. Like its twin, it is for one goroutine at a time.
type Stage struct {
	Twin    *twin.Twin
	Runbook *plan.Runbook

	paced    bool
	draining map[string]bool
	// cue is the script's reaction to an event, and sequel what it wants after the first stop.
	cue    func(engine.Event)
	sequel *Sequel
	// killed lasts until the next Connect.
	killed bool
}

// Sequel is what the operator of the story does once the run has stopped.
type Sequel struct {
	// Rollback is false for a resume.
	Rollback bool
	// Narration tells the audience so.
	Narration string
}

// Stage builds the scenario's cluster as of now. Unless it is paced, a run on it takes no real time.
func (s *Scenario) Stage(now time.Time, paced bool) (*Stage, error) {
	runbook, err := plan.ParseRunbook(s.Name, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+s.runbook))
	if err != nil {
		return nil, fmt.Errorf("read the runbook of demo %s: %w", s.Name, err)
	}
	runbook.Cluster = cluster.Ref{Project: "demo-shop", Location: "europe-west1", Name: "prod"}
	b := twin.NewBuilderOf(runbook.Cluster, now.UTC().Truncate(time.Second))
	limitRanges(b)
	if err := s.build(b); err != nil {
		return nil, fmt.Errorf("build the cluster of demo %s: %w", s.Name, err)
	}
	limitQuotas(b)
	stage := &Stage{Twin: b.Twin(twin.Options{}), Runbook: runbook, paced: paced, draining: map[string]bool{}}
	if s.script != nil {
		s.script(stage)
	}
	return stage, nil
}

// Connect returns the world of one invocation.
func (s *Stage) Connect() World {
	clear(s.draining)
	s.killed = false
	return World{s.Twin.Connect(), s}
}

// OnEvent is the engine.Config.OnEvent of every run on the stage.
func (s *Stage) OnEvent(event engine.Event) error {
	switch {
	case event.Type == engine.EventStepStarted && strings.HasPrefix(event.Step, "drain-"):
		s.draining[event.Pool] = true
	case event.Type == engine.EventStepDone:
		delete(s.draining, event.Pool)
	}
	if s.cue != nil {
		s.cue(event)
	}
	return nil
}

// Sequel says how to go on after an invocation has ended, when there is no operator to ask. It is nil at the end.
func (s *Stage) Sequel(result engine.Result) *Sequel {
	if result.Outcome != engine.Stopped {
		return nil
	}
	sequel := s.sequel
	s.sequel = nil
	return sequel
}

// World is a session of the twin that sets its own pace.
type World struct {
	*twin.Session
	stage *Stage
}

// Wait is the session's, at the speed that suits what is going on.
func (w World) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	if w.stage.killed {
		return nil, errKilled
	}
	if w.stage.paced {
		w.stage.Twin.SetSpeed(w.stage.speed())
	}
	return w.Session.Wait(ctx, until)
}

func (s *Stage) speed() float64 {
	for operation := range maps.Values(s.Twin.State().Operations) {
		if !operation.Done && len(s.draining) == 0 {
			return waitingSpeed
		}
	}
	return watchingSpeed
}
