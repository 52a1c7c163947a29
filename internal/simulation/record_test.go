package simulation

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

// recorded gives each operator an event log of their own, so that they share only what the holder publishes.
type recorded struct {
	*rig
	logs      map[*operator][]progress.Event
	published string
	singles   []*cluster.Workload
}

const acceptAll = "accept: [downtime:data/statefulset/postgres, downtime:shop/deployment/admin]\n"

func newRecorded(t failer, seed uint64) *recorded {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
	b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "1"})
	singles := []*cluster.Workload{
		b.StatefulSet(twin.App{Name: "data/postgres", Disk: "pd-balanced", Start: 40 * time.Second}),
		b.Deployment(twin.App{Name: "shop/admin", Start: 8 * time.Second}),
	}
	return &recorded{rig: newSeededRig(t, b, acceptAll+toN2, seed), logs: map[*operator][]progress.Event{}, singles: singles}
}

func (r *recorded) publish() {
	if status := r.engine.Status(); status.Lanes != nil {
		encoded, err := json.Marshal(progress.Publish(status))
		if err != nil {
			r.t.Fatalf("%v", err)
		}
		r.published = string(encoded)
	}
}

func (r *recorded) invoke(who *operator, options ...option) progress.Result {
	ended := false
	var renew func()
	renew = func() {
		if !ended {
			r.publish()
			r.After(5*time.Second, renew)
		}
	}
	r.After(5*time.Second, renew)
	r.events = r.logs[who]
	result := r.runAs(who, append(options, func(c *engine.Config) { c.Published = progress.LatestPublished(r.published) })...)
	if ended = true; result.Outcome != died {
		r.publish()
	}
	r.logs[who] = r.events
	return result
}

func (r *recorded) recall(who *operator) progress.Earlier {
	data := r.Copy()
	if data == nil {
		data = r.first.disk
	}
	run, err := history.Replay(mustOpen(r.t, data).Records())
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	return progress.Recall(run, r.logs[who], progress.LatestPublished(r.published))
}

// compare returns how many of the downtimes that the operator's record has are exact.
func (r *recorded) compare(who *operator) (exact int) {
	const rounding = 0.01
	earlier := r.recall(who)
	for _, w := range r.singles {
		witnessed := r.Downtime(w).Seconds()
		record := progress.WorkloadRecord{LowerBound: earlier.Incomplete}
		if i := slices.IndexFunc(earlier.Workloads, func(record progress.WorkloadRecord) bool { return record.ID() == w.ID() }); i >= 0 {
			record = earlier.Workloads[i]
		}
		if record.DowntimeSeconds > witnessed+rounding || record.DowntimeSeconds < witnessed-rounding && !record.LowerBound {
			r.t.Errorf("%s was down for %.2fs, and the record of %s says %s (%.2fs)\n%s", w.ID(), witnessed, who.name, record.Downtime(), record.DowntimeSeconds, r.transcript())
		}
		if !record.LowerBound && witnessed > 0 {
			exact++
		}
	}
	return exact
}

func TestTheRecordNeverShortensADowntimeWithoutSayingSo(t *testing.T) {
	t.Parallel()
	exact, inexact := 0, 0
	for seed := range uint64(envNumber(t, "POOLMIGRATE_SEEDS", 300)) {
		r, random := newRecorded(labelled{t, fmt.Sprint("seed ", seed)}, seed), rand.New(rand.NewPCG(seed, 1))
		operators, back := []*operator{r.first, {name: "second"}}, false
		for left := random.IntN(5); left >= 0; left-- {
			who := operators[random.IntN(2)]
			if r.Copy() == nil {
				who = r.first
			}
			r.dieAt, back = 0, back || random.IntN(8) == 0
			if left > 0 && random.IntN(4) == 0 {
				stopped := r.engine
				r.After(time.Duration(random.IntN(400))*time.Second, func() {
					if r.running && r.engine != stopped && left > 0 {
						r.engine.Send(engine.Stop{})
					}
				})
			} else if left > 0 {
				r.dieAt = r.points + 1 + random.IntN(120)
			}
			r.invoke(who, func(c *engine.Config) { c.Rollback = back })
			r.Advance(pauses[random.IntN(len(pauses))])
			for _, reader := range operators {
				found := r.compare(reader)
				if left == 0 {
					exact, inexact = exact+found, inexact+len(r.singles)-found
				}
			}
		}
	}
	if exact < inexact/2 || inexact == 0 {
		t.Errorf("%d downtimes were exact and %d were not: a record that is always a lower bound says little", exact, inexact)
	}
}

func TestADowntimeFarPastItsForecastNeedsAPersonAndSurvivesATakeover(t *testing.T) {
	t.Parallel()
	r := newRecorded(t, 1)
	postgres := r.singles[0]
	r.Break(postgres, "n2-standard-4", cluster.Problem{Code: "CrashLoopBackOff"})
	forecast := progress.WorkloadRecord{Namespace: "data", Kind: postgres.Kind, Name: "postgres", DowntimeSeconds: 90}
	checked := r.atEach(func(e progress.Event) bool { return e.Type == progress.EventDown }, func(e progress.Event) {
		if down := r.Downtime(postgres); e.Object != postgres.ID() || down != 3*time.Minute {
			t.Errorf("after %v: %+v", down, e)
		}
	})
	stop := r.invoke(r.first, func(c *engine.Config) { c.Forecast = []progress.WorkloadRecord{forecast} })
	r.expect(stop, progress.Stopped)
	checked()
	if !strings.Contains(stop.Situation[0], "postgres") {
		t.Errorf("the closing lines are %q", stop.Situation)
	}
	if first := progress.LatestPublished(r.published).Waits[0]; first.Object != postgres.ID() || !first.Down || !first.NeedsPerson {
		t.Errorf("the first published wait is %+v", first)
	}

	second := &operator{name: "second"}
	r.Fix(postgres)
	r.expect(r.invoke(second), progress.Done)
	earlier := r.recall(second)
	for _, kind := range []progress.EventType{progress.EventDown, progress.EventStalled} {
		if !slices.ContainsFunc(earlier.Notable, func(e progress.Event) bool { return e.Type == kind }) {
			t.Errorf("no %s event is among %+v", kind, earlier.Notable)
		}
	}
	if record := earlier.Workloads[0]; record.ID() != postgres.ID() || record.DowntimeSeconds < 15*60 {
		t.Errorf("%+v", record)
	}
}

func TestARollbackOfOnePoolLeavesTheFinishedOne(t *testing.T) {
	t.Parallel()
	r, floors := scenarioNamed(t, "two pools").stage(t, 1)
	r.finish()
	web := r.Cloud().Pool("web").Identity()
	only := func(c *engine.Config) { c.Rollback, c.OnlyPools = true, []string{"api"} }
	r.dieAt = r.points + 30
	r.expect(r.run(only), died)
	r.expect(r.runAs(&operator{name: "second"}), progress.RolledBack)
	r.expectFloors(floors)
	if kept := r.Cloud().Pool("web"); !kept.Identity().Same(web) || !kept.Spec.GetConfig().GetSpot() {
		t.Errorf("pool web is %v", kept.Spec)
	}
	if got, want := r.Cloud().Pool("api").Spec.GetConfig().GetMachineType(), r.before.Pools["api"].Spec.GetConfig().GetMachineType(); got != want {
		t.Errorf("pool api has %s, want %s", got, want)
	}
}
