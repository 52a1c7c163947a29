package simulation

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
	"poolmigrate/internal/waiting"
)

const rollToN2 = "pools: [{name: web, strategy: in-place, set: {config: {machineType: n2-standard-4}}}]"

func TestAnUpdateInPlaceIsNotDoneWhilePodsHaveNoNode(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "cart", Replicas: 9, MilliCPU: 1100})
	r := newRig(t, b, "pools: [{name: web, strategy: in-place, set: {config: {machineType: n2-standard-2}}}]")
	r.expect(r.run(), progress.Stopped, "verify", "cannot be scheduled")
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
}

func TestAResumedUpdateInPlaceGoesOnWatchingItsWorkloads(t *testing.T) {
	r, _ := withCart(t, rollToN2)
	r.once(progress.EventAction, "update", func() { r.engine.Send(engine.Stop{}) })
	r.expect(r.run(), progress.Stopped)
	if got := r.finish().Workloads; len(got) != 1 || got[0].Moves < 4 || got[0].MinReady != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestTheProgressOfARollIsToldToWhoeverAwaitsIt(t *testing.T) {
	for name, next := range map[string][]option{"resume": nil, "rollback": {rollback}} {
		t.Run(name, func(t *testing.T) {
			r, _ := withCart(t, rollToN2)
			r.once(progress.EventWaiting, "update", func() { r.engine.Send(engine.Stop{}) })
			r.expect(r.run(), progress.Stopped)
			r.events = nil
			r.run(next...)
			told := func(e progress.Event) bool {
				return e.Type == progress.EventWaiting && strings.Contains(e.Message, ", 2 of ")
			}
			reverts := func(e progress.Event) bool { return e.Type == progress.EventAction }
			if at, sent := slices.IndexFunc(r.events, told), slices.IndexFunc(r.events, reverts); at < 0 || sent >= 0 && sent < at {
				t.Errorf("the first roll went untold\n%s", r.transcript())
			}
		})
	}
}

func TestNoWorkloadLooksSettledWhileGKEHasYetToMoveIt(t *testing.T) {
	r, _ := withCart(t, rollToN2)
	looks := 0
	r.finish(func(c *engine.Config) {
		c.World = watchedWorld{c.World, func() {
			for _, w := range r.engine.Status().Workloads {
				if looks++; (w.Moves == 0 || w.Ready < w.Replicas) && w.Remaining == 0 && w.Wait == nil {
					t.Errorf("got %+v", w)
				}
			}
		}}
	})
	if looks == 0 {
		t.Error("the workload was never shown")
	}
}

func TestAnUpdateInPlaceSaysWhatEachDirectionDoesToPods(t *testing.T) {
	const harmless, drains = "no pod is moved", "GKE drains nodes"
	for change, want := range map[string][2]string{
		"numNodes: 5": {harmless, drains},
		"set: {config: {taints: [{key: a, effect: NO_EXECUTE}]}}": {"stops every pod", harmless},
		"set: {config: {machineType: n2-standard-4}}":             {drains, drains},
	} {
		t.Run(change, func(t *testing.T) {
			r := newRig(t, withWeb(t), "pools: [{name: web, strategy: in-place, "+change+"}]")
			var said []string
			asked := r.attending(func(q *waiting.Question) engine.Command {
				said = append(said, strings.Join(q.Detail, " "))
				return yes(q)
			})
			r.expect(r.run(asked), progress.Done)
			r.expect(r.run(asked, rollback), progress.RolledBack)
			if len(said) != 2 || !strings.Contains(said[0], want[0]) || !strings.Contains(said[1], want[1]) {
				t.Errorf("got %q, want %q", said, want)
			}
		})
	}
}

func TestARollThatFailsPartWayIsSentAgainOrTurnedBack(t *testing.T) {
	for want, options := range map[string][]option{"e2-standard-8": nil, "e2-standard-4": {rollback}} {
		t.Run(want, func(t *testing.T) {
			r, _ := withCart(t, "pools: [{name: web, strategy: in-place, set: {config: {machineType: e2-standard-8}}}]")
			r.Cloud().SetHeadroom("CPUS", 16)
			r.expect(r.run(), progress.Stopped, "Resuming tries again")
			r.Cloud().SetHeadroom("CPUS", 1000)
			if result := r.run(options...); result.Outcome == progress.Stopped {
				t.Fatalf("%s\n%s", result.Message, r.transcript())
			}
			for _, node := range r.State().NodesOf("web") {
				if got := node.Labels[corev1.LabelInstanceTypeStable]; got != want {
					t.Errorf("node %s is an %s\n%s", node.Name, got, r.transcript())
				}
			}
		})
	}
}

func TestARollWhoseReplyIsLostIsNotTakenForDoneIfItFailed(t *testing.T) {
	r, _ := withCart(t, "pools: [{name: web, strategy: in-place, set: {config: {diskSizeGb: 200}}}]")
	r.Cloud().SetHeadroom("CPUS", 0)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.LostReply})
	r.expect(r.run(), progress.Stopped, "CPUS")
	r.Cloud().SetHeadroom("CPUS", 100)
	if got := r.finish().Workloads[0]; got.Moves < 4 {
		t.Errorf("the roll was not sent again: %+v", got)
	}
}

func TestAPreemptedNodeStaysAwayOnceARollHasReplacedIt(t *testing.T) {
	r, _ := withCart(t, rollToN2)
	r.Unguard()
	r.once(progress.EventAction, "update", func() {
		r.After(2*time.Minute, func() {
			for _, node := range slices.Clone(r.State().NodesOf("web")) {
				r.Preempt(node.Name)
			}
		})
	})
	r.finish()
	if nodes := len(r.State().NodesOf("web")); nodes != 6 {
		t.Errorf("the pool has %d nodes", nodes)
	}
}

func TestTheRollbackOfAnUpdateInPlaceStopsAtALaterChangeOfTheSameField(t *testing.T) {
	for change, later := range map[string]cluster.CloudAction{
		"numNodes: 3":                      &cluster.ResizePool{Name: "web", PerZone: 6},
		"set: {config: {diskSizeGb: 200}}": &cluster.UpdatePool{Name: "web", Request: &containerpb.UpdateNodePoolRequest{DiskSizeGb: 300}},
	} {
		t.Run(change, func(t *testing.T) {
			r, _ := withCart(t, "pools: [{name: web, strategy: in-place, "+change+"}]")
			r.finish()
			r.changeByHand(later)
			r.Advance(time.Hour)
			stop := r.run(rollback)
			r.expect(stop, progress.Stopped, "changed since the run")
			r.expect(r.run(rollback, acceptingShown(stop)), progress.RolledBack)
		})
	}
}

func TestTheRestOfARollIsForecastFromTheMiddleOfIt(t *testing.T) {
	r, _ := withCart(t, rollToN2)
	r.once(progress.EventAction, "update", func() { r.After(5*time.Minute, func() { r.engine.Send(engine.Stop{}) }) })
	r.Advance(time.Minute)
	r.expect(r.run(), progress.Stopped)
	review, err := rehearse.Rehearse(t.Context(), rehearse.Request{State: r.Snapshot(), Journal: r.first.disk})
	if err != nil {
		t.Fatal(err)
	}
	result, forecast := r.finish(), review.Forecast
	if off := forecast.Total.Expected.Seconds()/result.Seconds - 1; math.Abs(off) > 0.2 || forecast.Workloads[0].MinReady != result.Workloads[0].MinReady {
		t.Errorf("forecast %s and %+v, but it took %.0f s and %+v", forecast.Total.Expected, forecast.Workloads, result.Seconds, result.Workloads)
	}
}

func TestARollbackSaysThatItLeavesUnevenZonesEven(t *testing.T) {
	b := withWeb(t)
	if _, err := b.Cloud().AddNode("web", oneZone[0]); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, b, "pools: [{name: web, strategy: in-place, numNodes: 4}]")
	r.finish()
	result := r.run(rollback)
	if said := strings.Join(result.Situation, " "); !strings.Contains(said, "had 2, 2, 3 nodes") || !strings.Contains(said, "with 9 nodes") {
		t.Errorf("got %s", said)
	}
}
