package simulation

import (
	"strings"
	"testing"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/twin"
)

const rollToN2 = "pools: [{name: web, strategy: in-place, set: {config: {machineType: n2-standard-4}}}]"

func TestAnUpdateInPlaceIsNotDoneWhilePodsHaveNoNode(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "cart", Replicas: 9, MilliCPU: 1100})
	r := newRig(t, b, "pools: [{name: web, strategy: in-place, set: {config: {machineType: n2-standard-2}}}]")
	r.expect(r.run(), engine.Stopped, "verify", "cannot be scheduled")
	r.expect(r.run(rollback), engine.RolledBack)
	r.expectEnd(true)
}

func TestAResumedUpdateInPlaceGoesOnWatchingItsWorkloads(t *testing.T) {
	r, _ := withCart(t, rollToN2)
	r.once(engine.EventAction, "update", func() { r.engine.Send(engine.Stop{}) })
	r.expect(r.run(), engine.Stopped)
	if got := r.finish().Workloads; len(got) != 1 || got[0].Moves < 4 || got[0].MinReady != 3 {
		t.Errorf("got %+v", got)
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
			asked := r.attending(func(q *engine.Question) engine.Command {
				said = append(said, strings.Join(q.Detail, " "))
				return yes(q)
			})
			r.expect(r.run(asked), engine.Done)
			r.expect(r.run(asked, rollback), engine.RolledBack)
			if len(said) != 2 || !strings.Contains(said[0], want[0]) || !strings.Contains(said[1], want[1]) {
				t.Errorf("got %q, want %q", said, want)
			}
		})
	}
}
