package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/waiting"
)

// watchedWorld lets a test look at the screen, and press keys, each time that the loop waits.
type watchedWorld struct {
	engine.World
	look func()
}

func (w watchedWorld) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	results, err := w.World.Wait(context.WithoutCancel(ctx), until)
	w.look()
	return results, err
}

// attending answers each new question with what answer returns, if anything.
func (r *rig) attending(answer func(*waiting.Question) engine.Command) option {
	return func(c *engine.Config) {
		seen := 0
		c.Attended, c.Yes = true, false
		c.World = watchedWorld{c.World, func() {
			if question := r.engine.Status().Question; question != nil && question.ID != seen {
				seen = question.ID
				if command := answer(question); command != nil {
					r.engine.Send(command)
				}
			}
		}}
	}
}

func yes(q *waiting.Question) engine.Command { return engine.Confirm{Question: q.ID, Typed: q.Typed} }

func TestTheOperatorIsAskedBeforeEachCreateDrainAndDelete(t *testing.T) {
	r, w := withCart(t, toN2)
	var asked []string
	r.finish(r.attending(func(q *waiting.Question) engine.Command {
		asked = append(asked, fmt.Sprintf("%s after %d calls and %d evictions, typing %q", q.Text, len(r.Cloud().Mutations()), len(r.evictions(w)), q.Typed))
		return yes(q)
	}))
	want := []string{
		`Create temporary pool web-tmp? after 0 calls and 0 evictions, typing ""`,
		`Cordon and drain original pool web? after 4 calls and 0 evictions, typing ""`,
		`Delete original pool web? after 4 calls and 4 evictions, typing "web"`,
		`Create final pool web? after 5 calls and 4 evictions, typing ""`,
		`Cordon and drain temporary pool web-tmp? after 6 calls and 4 evictions, typing ""`,
		`Delete temporary pool web-tmp? after 6 calls and 8 evictions, typing ""`,
	}
	if diff := cmp.Diff(want, asked); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyThePoolsNameForThisVeryQuestionDeletesTheOriginal(t *testing.T) {
	r, _ := withCart(t, toN2)
	result := r.run(r.attending(func(q *waiting.Question) engine.Command {
		if q.Typed == "" {
			return yes(q)
		}
		r.engine.Send(engine.Confirm{Question: q.ID})
		r.engine.Send(engine.Confirm{Question: q.ID, Typed: "web-tmp"})
		r.engine.Send(engine.Confirm{Question: q.ID - 1, Typed: "web"})
		r.After(time.Hour, func() { r.engine.Send(engine.Stop{}) })
		return nil
	}))
	r.expect(result, progress.Stopped, "by the operator")
	r.expectOriginalKept()
}

func TestAnAttendedStallAsksAndTakesAnException(t *testing.T) {
	b := withWeb(t)
	b.BarePod(twin.App{Name: "ops/debug"})
	r := newRig(t, b, toN2)
	stalls := 0
	r.finish(r.attending(func(q *waiting.Question) engine.Command {
		if q.Kind != waiting.AskStalled {
			return yes(q)
		}
		if stalls++; stalls == 1 {
			return yes(q)
		}
		return engine.Accept{Consent: finding.Consent{ID: q.Waits[0].Finding}, Reason: "only a shell"}
	}))
	summary, err := progress.Summarize(mustOpen(t, r.Copy()).Records())
	if err != nil {
		t.Fatal(err)
	}
	if c := summary.Consents; stalls != 2 || len(c) != 1 || c[0].Finding != "bare-pod:ops/pod/debug" || c[0].Reason != "only a shell" {
		t.Errorf("%d stalls, and the consents %+v", stalls, c)
	}
}

// expectQuiet checks that no pod was evicted in a span after the first eviction.
func (r *rig) expectQuiet(span time.Duration) {
	r.t.Helper()
	if evictions := r.evictions(nil); evictions[1].Time.Sub(evictions[0].Time) < span {
		r.t.Errorf("the second eviction did not wait:\n%s", r.transcript())
	}
}

func TestAPauseStopsEvictionsAndIsNoStall(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.once(progress.EventEvicted, "", func() {
		r.engine.Send(engine.Pause{})
		r.After(time.Hour, func() { r.engine.Send(engine.Continue{}) })
	})
	r.finish()
	r.expectQuiet(time.Hour)
}

func TestAFailingHealthCheckHoldsStepsAndEvictions(t *testing.T) {
	r, _ := withCart(t, toN2)
	checked := func(c *engine.Config) { c.Gates.HealthCheck = "true" }
	r.FailHealthCheck("503 from the shop")
	r.expect(r.run(checked), progress.Stopped, "health check", "503 from the shop")
	if mutations := r.Cloud().Mutations(); len(mutations) > 0 {
		t.Errorf("the cloud was changed: %v", mutations)
	}
	r.FailHealthCheck("")
	r.once(progress.EventEvicted, "", func() {
		r.FailHealthCheck("503")
		r.After(5*time.Minute, func() { r.FailHealthCheck("") })
	})
	r.finish(checked)
	r.expectQuiet(5 * time.Minute)
}

func TestNothingStartsAfterTheDeadline(t *testing.T) {
	t.Parallel()
	calls := 0
	for after := time.Second; ; after += 17 * time.Second {
		r, floors := scenarios[0].stage(t, 1)
		deadline := r.State().Now.Add(after)
		result := r.run(func(c *engine.Config) { c.Gates.Deadline = deadline })
		if result.Outcome == progress.Done {
			if calls == 0 {
				t.Error("no run that stopped had made a call")
			}
			return
		}
		r.expect(result, progress.Stopped, "deadline")
		for _, e := range r.events {
			call := e.Type == progress.EventAction && e.Step != "" && strings.HasPrefix(e.Object, "pool ")
			if call {
				calls++
			}
			starts := e.Type == progress.EventStepStarted || e.Type == progress.EventEvicted || call
			if starts && e.Time.After(deadline.Add(time.Second)) {
				t.Errorf("after the deadline: %s", e.Message)
			}
		}
		r.finish()
		r.expectFloors(floors)
	}
}

func TestARunCanBeParkedAfterEveryStep(t *testing.T) {
	r, w := withCart(t, toN2)
	ids := r.plan.StepIDs(plan.Forward)
	want := "check create-temporary cordon-original drain-original delete-original create-final cordon-temporary drain-temporary delete-temporary verify"
	if got := strings.Join(ids, " "); got != want {
		t.Fatalf("the steps are %s", got)
	}
	for i, id := range ids[:len(ids)-1] {
		result := r.run(until(id))
		r.expect(result, progress.Stopped, "after step "+id)
		if steps := result.Lanes[0].Steps; steps[i].State != progress.StepDone || steps[i+1].State != progress.StepPending {
			t.Errorf("parked after %s, it is %s and the next is %s", id, steps[i].State, steps[i+1].State)
		}
		r.Advance(72 * time.Hour)
	}
	r.finish(until("verify"))
	r.expectFewest(w, 3)
}

func threePools(t *testing.T, limit int, prepare func(*twin.Builder)) (*rig, *cluster.Workload) {
	t.Parallel()
	b := twin.NewBuilder()
	var pools []string
	for _, name := range []string{"web", "api", "jobs"} {
		b.Pool(twin.Pool{Name: name, Zones: oneZone})
		pools = append(pools, fmt.Sprintf("{name: %s, set: {config: {diskSizeGb: 50}}}", name))
	}
	db := b.StatefulSet(twin.App{Name: "db", Replicas: 6})
	prepare(b)
	return newRig(t, b, fmt.Sprintf("nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: %d}\npools: [%s]", limit, strings.Join(pools, ", "))), db
}

func (r *rig) mostUnderWay() int {
	underWay, most := 0, 0
	for _, e := range r.events {
		switch {
		case e.Type == progress.EventStepStarted && e.Step == "check":
			underWay++
		case e.Type == progress.EventStepDone && e.Step == "verify":
			underWay--
		}
		most = max(most, underWay)
	}
	return most
}

func TestPoolsAreAdmittedUpToTheLimitAndTheQuota(t *testing.T) {
	for _, c := range []struct{ limit, cpus, want int }{{1, 100, 1}, {2, 100, 2}, {0, 100, 3}, {0, 8, 2}, {0, 4, 1}} {
		t.Run(fmt.Sprintf("limit %d with %d CPUs free", c.limit, c.cpus), func(t *testing.T) {
			r, db := threePools(t, c.limit, func(b *twin.Builder) { b.Cloud().SetHeadroom("CPUS", float64(c.cpus)) })
			r.finish()
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
			r.expectFewest(db, 5)
			if most := r.mostUnderWay(); most != c.want {
				t.Errorf("at most %d pools were under way, want %d", most, c.want)
			}
			if i := slices.IndexFunc(r.events, func(e progress.Event) bool { return strings.Contains(e.Message, "quota") }); i >= 0 {
				t.Errorf("a create ran into the quota: %s", r.events[i].Message)
			}
		})
	}
}

func TestAStuckPoolKeepsItsSlotWhileTheOthersGoOn(t *testing.T) {
	r, _ := threePools(t, 2, func(b *twin.Builder) { b.BarePod(twin.App{Name: "debug", On: "web"}) })
	result := r.run()
	r.expect(result, progress.Stopped, "pool web", "default/pod/debug")
	var states []progress.LaneState
	for _, lane := range result.Lanes {
		states = append(states, lane.State)
	}
	if want := []progress.LaneState{progress.LaneStuck, progress.LaneDone, progress.LaneDone}; !slices.Equal(states, want) || r.mostUnderWay() != 2 {
		t.Errorf("the lanes are %v, with at most %d under way", states, r.mostUnderWay())
	}
}

func TestAStepThatEditsAWorkloadIsNotCalledSkipped(t *testing.T) {
	for _, strategy := range []string{"recreate", "replace, newName: web2"} {
		t.Run(strategy, func(t *testing.T) {
			b := withWeb(t)
			b.Deployment(twin.App{Name: "cart", Replicas: 2, Selector: map[string]string{cluster.PoolLabel: "web"}})
			r := newRig(t, b, "retarget: true\npools: [{name: web, strategy: "+strategy+", set: {config: {spot: true}}}]")
			for _, result := range []progress.Result{r.finish(), r.run(rollback)} {
				if slices.ContainsFunc(result.Lanes[0].Steps, func(s progress.StepStatus) bool { return s.State != progress.StepDone }) {
					t.Errorf("got %+v", result.Lanes[0].Steps)
				}
			}
		})
	}
}
