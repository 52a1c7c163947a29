// Package demo has the built-in scenarios: a made-up cluster, a change to make to it, and a script of what the rest of
// the world does meanwhile. The migration itself is never scripted: it is the real engine, running on the twin.
package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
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
	script  func(*Simulation)
}

// Scenarios lists the scenarios. The first is the default.
func Scenarios() []*Scenario {
	return []*Scenario{shop(), stuckPDB(), pinnedPods(), stockout(), fallback(), batches(), severalPools(), crash(), soleTenant()}
}

// Names are those of the Scenarios.
func Names() []string {
	return display.Each(Scenarios(), func(scenario *Scenario) string { return scenario.Name })
}

// Find returns the scenario of this name.
func Find(name string) (*Scenario, bool) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return nil, false
	}
	return Scenarios()[i], true
}

// Simulation is a scenario that is ready to run. Like its twin, it is for one goroutine at a time.
type Simulation struct {
	Twin    *twin.Twin
	Runbook *runbook.Runbook

	paced    bool
	draining map[string]bool
	// react is the script's reaction to an event, and followUp what it wants after the first stop.
	react    func(progress.Event)
	followUp *FollowUp
	// killed lasts until the next Connect.
	killed bool
}

// FollowUp is what the scenario's operator does once the run has stopped.
type FollowUp struct {
	// Rollback is false for a resume.
	Rollback bool
	// Narration tells the audience so.
	Narration string
}

// Build builds the scenario's cluster as of now. Unless it is paced, a run on it takes no real time.
func (s *Scenario) Build(now time.Time, paced bool) (*Simulation, error) {
	runbook, err := runbook.Parse(s.Name, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+s.runbook))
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
	simulation := &Simulation{Twin: b.Twin(twin.Options{}), Runbook: runbook, paced: paced, draining: map[string]bool{}}
	if s.script != nil {
		s.script(simulation)
	}
	return simulation, nil
}

// Connect returns the world of one invocation.
func (s *Simulation) Connect() World {
	clear(s.draining)
	s.killed = false
	return World{s.Twin.Connect(), s}
}

// OnEvent is the engine.Config.OnEvent of every run of the simulation.
func (s *Simulation) OnEvent(event progress.Event) error {
	switch {
	case event.Type == progress.EventStepStarted && event.Stage == plan.Drain:
		s.draining[event.Pool] = true
	case event.Type == progress.EventStepDone:
		delete(s.draining, event.Pool)
	}
	if s.react != nil {
		s.react(event)
	}
	return nil
}

// FollowUp says how to go on after an invocation has ended, when there is no operator to ask. It is nil at the end.
func (s *Simulation) FollowUp(result progress.Result) *FollowUp {
	if result.Outcome != progress.Stopped {
		return nil
	}
	followUp := s.followUp
	s.followUp = nil
	return followUp
}

// World is a session of the twin that sets its own pace.
type World struct {
	*twin.Session
	simulation *Simulation
}

// Wait is the session's, at the speed that suits what is going on.
func (w World) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	if w.simulation.killed {
		return nil, errKilled
	}
	if w.simulation.paced {
		w.simulation.Twin.SetSpeed(w.simulation.speed())
	}
	return w.Session.Wait(ctx, until)
}

func (s *Simulation) speed() float64 {
	for operation := range maps.Values(s.Twin.State().Operations) {
		if !operation.Done && len(s.draining) == 0 {
			return waitingSpeed
		}
	}
	return watchingSpeed
}
