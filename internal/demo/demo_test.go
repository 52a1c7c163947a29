package demo

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/journal"
)

type performance struct {
	*Simulation
	before   *cluster.State
	review   *rehearse.Review
	outcomes []progress.Outcome
	events   []progress.Event
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// perform simulates a scenario to its end, as the command does when there is no terminal.
func perform(t *testing.T, name string, paced bool) *performance {
	t.Helper()
	scenario, _ := Find(name)
	p := &performance{Simulation: must(scenario.Build(time.Now(), paced))(t)}
	p.before = p.Twin.Snapshot()
	request := rehearse.Request{State: p.before, Plan: must(runbook.Resolve(p.Runbook, p.before))(t), Settings: p.Runbook.Settings(), Accept: p.Runbook.Accept}
	p.review = must(rehearse.Rehearse(t.Context(), request))(t)
	for _, found := range p.review.Findings {
		if found.Severity != finding.Note && !found.Accepted {
			t.Logf("%s %s: %s", found.Severity, found.ID, found.Message)
		}
		if found.Severity == finding.Blocker && !found.Accepted {
			t.Fatal("the scenario is refused")
		}
	}
	j := must(journal.InMemory(nil))(t)
	header := p.review.FirstRecord("demo", "", "", nil)
	if err := history.Begin(j, p.before.Now, header); err != nil {
		t.Fatal(err)
	}
	for followUp := (&FollowUp{}); followUp != nil; {
		result := must(engine.New(engine.Config{World: p.Connect(), Journal: j, Yes: true, Rollback: followUp.Rollback, OnEvent: func(e progress.Event) error {
			p.events = append(p.events, e)
			return p.OnEvent(e)
		}}))(t).Run(t.Context())
		t.Log(result.Outcome, result.Message)
		p.outcomes, followUp = append(p.outcomes, result.Outcome), p.FollowUp(result)
	}
	return p
}

func (p *performance) said(phrase string) bool {
	return slices.ContainsFunc(p.events, func(e progress.Event) bool { return strings.Contains(e.Message, phrase) })
}

func (p *performance) machineOf(pool string) string {
	if held := p.Twin.State().Pools[pool]; held != nil {
		return held.Spec.GetConfig().GetMachineType()
	}
	return ""
}

func TestEveryScenarioShowsWhatItPromisesWithNoDowntime(t *testing.T) {
	done, changed := []progress.Outcome{progress.Done}, func(p *performance) bool { return p.machineOf(web) == newMachine }
	promises := map[string]struct {
		outcomes []progress.Outcome
		kept     func(*performance) bool
	}{
		"shop":         {done, func(p *performance) bool { return changed(p) && p.said("Start a replacement") }},
		"stuck-budget": {done, func(p *performance) bool { return changed(p) && p.said("PDB shop/checkout allows no disruption") }},
		"pinned-pods": {done, func(p *performance) bool {
			payments := p.Twin.Workload("shop/deployment/payments").Owner
			return changed(p) && payments.Generation > 1 && payments.Template.Spec.NodeSelector[cluster.PoolLabel] == web
		}},
		"stockout": {[]progress.Outcome{progress.Stopped, progress.RolledBack}, func(p *performance) bool {
			return p.machineOf(web) == "e2-standard-4" && p.said("does not have enough resources")
		}},
		"fallback": {done, func(p *performance) bool { return p.machineOf(web) == "n2d-standard-4" && p.said("is out of stock") }},
		"batches": {done, func(p *performance) bool {
			return p.machineOf("web-v2") != "" && p.said("Delete 1 VM of pool web") && p.Twin.Cloud().QuotaFailures == 0
		}},
		"several-pools": {done, func(p *performance) bool {
			return changed(p) && p.machineOf("search") == "" && p.machineOf("search-v2") != "" && p.Twin.State().NodesOf("workers")[0].Labels["team"] != ""
		}},
		"crash": {[]progress.Outcome{progress.Stopped, progress.Done}, changed},
		"sole-tenant": {done, func(p *performance) bool {
			group := p.Twin.State().Groups[cluster.Zonal{Zone: "europe-west1-b", Name: "licensed-hosts"}]
			return p.machineOf("licensed") == "n2-highmem-16" && p.said("Add 1 host") && len(group.Hosts) == 1
		}},
	}
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			p, promise := perform(t, name, false), promises[name]
			if !slices.Equal(p.outcomes, promise.outcomes) || !promise.kept(p) {
				for _, event := range p.events {
					t.Log(event.Message)
				}
				t.Fatalf("it ended in %v, or did not show what it should", p.outcomes)
			}
			if violations := p.Twin.Violations(); violations != nil {
				t.Error(violations)
			}
			for _, w := range p.before.Workloads() {
				if w.Owner != nil && w.Name != "checkout-next" && p.Twin.FewestReady(w) == 0 {
					t.Errorf("%s was down", w.ID())
				}
			}
		})
	}
}

func TestScenarioTakesAboutAMinuteOnScreen(t *testing.T) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			// The clock in here is virtual too, so this measures the pacing and not the machine.
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				perform(t, name, true)
				took := time.Since(began)
				if t.Log(took); took < 40*time.Second || took > 2*time.Minute {
					t.Errorf("it takes %v", took)
				}
			})
		})
	}
}
