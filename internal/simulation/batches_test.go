package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
	"poolmigrate/internal/waiting"
)

const largerDisk = "pools: [{name: web, set: {config: {diskSizeGb: 200}}}]\n"

// withFullPool has two pods on each node, and room for no third.
func withFullPool(t *testing.T, nodes int) (*twin.Builder, *cluster.Workload) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: nodes})
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	return b, b.Deployment(twin.App{Name: "shop/cart", Replicas: 2 * nodes, MilliCPU: 1500, MaxUnavailable: "1"})
}

// released counts the VMs that have been deleted from pool web by name.
func (r *rig) released() (vms int) {
	for _, mutation := range r.Cloud().Mutations() {
		if mutation.Verb == cluster.VerbDeleteInstances && mutation.Pool == "web" {
			vms += len(mutation.Instances)
		}
	}
	return vms
}

func TestAFullPoolMovesWithQuotaForOneMoreNodeAndBack(t *testing.T) {
	b, cart := withFullPool(t, 8)
	b.Cloud().SetHeadroom("CPUS", 4)
	r := newRig(t, b, "spareNodes: auto\n"+largerDisk)
	if spare := r.plan.Pools[0].SpareNodes; spare == nil || *spare != 1 {
		t.Fatalf("auto came to %v", spare)
	}
	r.finish()
	r.expectEvictions(cart, 2*16)
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	r.expectEvictions(cart, 4*16)
	if r.expectFewest(cart, 15); r.Cloud().QuotaFailures > 0 {
		t.Errorf("%d VMs ran into the quota", r.Cloud().QuotaFailures)
	}
}

func TestBatchesCountEachQuotaInItsOwnUnit(t *testing.T) {
	for _, c := range []struct {
		machineType      string
		nodes, spareCPUs int
	}{{"e2-standard-8", 3, 8}, {"e2-standard-2", 12, 4}} {
		t.Run(c.machineType, func(t *testing.T) {
			b, cart := withFullPool(t, 6)
			b.Cloud().SetHeadroom("CPUS", float64(c.spareCPUs))
			r := newRig(t, b, fmt.Sprintf("spareNodes: 1\npools: [{name: web, numNodes: %d, set: {config: {machineType: %s}}}]", c.nodes, c.machineType))
			r.finish()
			if r.expectFewest(cart, 11); r.Cloud().QuotaFailures > 0 {
				t.Errorf("%d VMs ran into the quota\n%s", r.Cloud().QuotaFailures, r.transcript())
			}
		})
	}
}

func TestAJobHoldsOnlyItsOwnNode(t *testing.T) {
	b, _ := withFullPool(t, 6)
	b.Job(twin.App{Name: "data/export", RunsFor: 3 * time.Hour})
	r := newRig(t, b, "spareNodes: 1\n"+largerDisk)
	r.expect(r.run(func(c *engine.Config) { c.Gates.Deadline = r.State().Now.Add(time.Hour) }), progress.Stopped)
	if left := r.State().NodesOf("web"); len(left) != 1 || r.released() != 5 {
		t.Errorf("%d nodes are left\n%s", len(left), r.transcript())
	}
	r.finish()
}

func TestASlowNodeDoesNotHoldTheOthers(t *testing.T) {
	b, _ := withFullPool(t, 6)
	slow := b.Deployment(twin.App{Name: "shop/slow", PreStop: 40 * time.Minute, Spec: func(spec *corev1.PodSpec) {
		spec.TerminationGracePeriodSeconds = new(int64(3600))
	}})
	r := newRig(t, b, "spareNodes: 2\naccept: [downtime:shop/deployment/slow]\n"+largerDisk)
	// Someone's cordon puts its node in the first batch.
	node := *r.State().Workload(slow.UID).Pods[0].Host()
	node.Unschedulable = true
	r.State().SetNode(node)
	r.run(func(c *engine.Config) { c.Gates.Deadline = r.State().Now.Add(30 * time.Minute) })
	if left := r.State().NodesOf("web"); len(left) != 1 || left[0].Name != node.Name {
		t.Errorf("%d nodes are left\n%s", len(left), r.transcript())
	}
}

func TestNoVMIsReleasedWhileTheCanaryFails(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 4})
	cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 2})
	r := newRig(t, b, "spareNodes: 3\n"+toN2)
	r.Break(cart, "n2-standard-4", twin.CrashLoop)
	if r.expect(r.run(), progress.Stopped, "shop/deployment/cart"); r.released() > 0 {
		t.Errorf("an empty node was released\n%s", r.transcript())
	}
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
}

func TestARollbackInBatchesGetsPastPodsThatFailOnEveryNewNode(t *testing.T) {
	b, cart := withFullPool(t, 4)
	r := newRig(t, b, "spareNodes: 1\n"+toN2)
	r.expect(r.run(until("drain-original")), progress.Stopped)
	r.Break(cart, "n2-standard-4", twin.CrashLoop)
	for _, node := range r.State().NodesOf("web-tmp") {
		pods := r.State().PodsOn(node.Name)
		r.Crash(pods[slices.IndexFunc(pods, (*cluster.Pod).Movable)])
	}
	r.RemovePDB(cluster.Key{Namespace: "shop", Name: "cart"})
	r.Advance(5 * time.Minute)
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectWhole(floors{cart: 0})
}

func TestWithoutTheRightToChangeGroupsNoPodMovesAndTheRunRollsBack(t *testing.T) {
	b, cart := withFullPool(t, 3)
	r := newRig(t, b, "spareNodes: 0\n"+largerDisk)
	r.Cloud().GroupsReadOnly = true
	r.expect(r.run(), progress.Stopped, "compute.instanceGroupManagers")
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEvictions(cart, 0)
	r.expectEnd(true)
}

func TestWithNoSpareNodePodsThatDoNotFitStayUntilTheLimitIsRaised(t *testing.T) {
	b, cart := withFullPool(t, 3)
	r := &rig{Twin: b.Twin(twin.Options{}), t: t, first: &operator{name: "first"}, ignoresLimit: true}
	r.begin("spareNodes: 0\n" + largerDisk)
	r.expect(r.run(), progress.Stopped, "Raise --spare-nodes")
	r.expectEvictions(cart, 0)
	r.LimitVMs(4, "web", "web-tmp")
	r.finish(func(c *engine.Config) { c.Settings = &plan.Settings{SpareNodes: new(1)} })
}

func TestAnHPAsNewPodsHaveRoomAllThroughTheBatches(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 6})
	cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 6, MilliCPU: 1500, MaxUnavailable: "1"})
	r := newRig(t, b, "spareNodes: 1\n"+largerDisk)
	r.once(progress.EventEvicted, "", func() { r.Scale(cart, 12) })
	r.every(5*time.Second, func() {
		for _, pod := range r.State().PodsOn("") {
			if r.State().Now.Sub(pod.Created) > 5*time.Second {
				t.Fatalf("pod %s is Pending\n%s", pod.Name, r.transcript())
			}
		}
	})
	r.finish()
	r.expectWhole(floors{cart: 0})
}

func TestTheFirstReleaseIsAskedForByThePoolsName(t *testing.T) {
	b, _ := withFullPool(t, 2)
	r, asked := newRig(t, b, "spareNodes: 1\n"+largerDisk), 0
	r.every(time.Second, func() {
		question := r.engine.Status().Question
		if question == nil {
			return
		}
		if question.Kind == waiting.AskDelete && question.Typed == "web" {
			if asked++; r.released() > 0 || !strings.Contains(question.Text, "as they are emptied") {
				t.Errorf("%q came after %d releases", question.Text, r.released())
			}
		}
		r.engine.Send(engine.Confirm{Question: question.ID, Typed: question.Typed})
	})
	if r.finish(func(c *engine.Config) { c.Attended, c.Yes = true, false }); asked == 0 {
		t.Error("nobody was asked")
	}
}

func TestBatchesFollowAnAutoscalerThatHasGrownThePoolSinceThePlan(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 3, Min: 1, Max: 8})
	cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 6, MilliCPU: 1500, MaxUnavailable: "1"})
	r := &rig{Twin: b.Twin(twin.Options{}), t: t, first: &operator{name: "first"}, ignoresLimit: true}
	r.begin("spareNodes: 1\n" + largerDisk)
	for range 2 {
		if _, err := r.AddNode("web", oneZone[0]); err != nil {
			t.Fatal(err)
		}
	}
	r.Scale(cart, 10)
	r.Advance(time.Minute)
	r.LimitVMs(6, "web", "web-tmp")
	r.finish()
	r.expectWhole(floors{cart: 0})
}

func TestABrokenDaemonSetPodOnAnOldNodeDoesNotHoldARollbackInBatches(t *testing.T) {
	b, _ := withFullPool(t, 3)
	r := newRig(t, b, "spareNodes: 1\n"+toN2)
	r.run(func(c *engine.Config) { c.Gates.Deadline = r.State().Now.Add(4 * time.Minute) })
	pods := r.State().PodsOn(r.State().NodesOf("web")[0].Name)
	r.Crash(pods[slices.IndexFunc(pods, (*cluster.Pod).PerNode)])
	if r.expect(r.run(rollback), progress.RolledBack); r.released() == 0 {
		t.Error("no VM had been released")
	}
}

func TestBatchesMakeUpForAnOldNodeThatIsLostAtAnyTime(t *testing.T) {
	t.Parallel()
	for lostAfter := time.Duration(0); lostAfter < 4*time.Minute; lostAfter += 10 * time.Second {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Zones: []string{"europe-west1-b", "europe-west1-c"}, PerZone: 1})
		db := b.StatefulSet(twin.App{Name: "data/db", Replicas: 2, Disk: "pd-balanced"})
		r := newRig(labelled{t, fmt.Sprint("lost after ", lostAfter)}, b, "spareNodes: 1\n"+toN2)
		r.After(lostAfter, func() {
			if nodes := r.State().NodesOf("web"); len(nodes) > 0 {
				r.Preempt(nodes[len(nodes)-1].Name)
			}
		})
		r.finish()
		r.expectWhole(floors{db: 0})
	}
}

func TestARollbackCreatesThePoolWithinTheLimitThatItIsGiven(t *testing.T) {
	b, _ := withFullPool(t, 3)
	r := newRig(t, b, "spareNodes: 3\n"+toN2)
	r.finish()
	r.LimitVMs(4, "web", "web-tmp")
	r.expect(r.run(rollback, func(c *engine.Config) { c.Settings = &plan.Settings{SpareNodes: new(1)} }), progress.RolledBack)
}

func TestASoakHoldsTheFirstReleaseHoweverLongTheDrainHasStood(t *testing.T) {
	b, cart := withFullPool(t, 2)
	r := newRig(t, b, "soak: 30m\nspareNodes: 1\n"+toN2)
	r.once(progress.EventStepStarted, "drain-original", func() { r.engine.Send(engine.Stop{}) })
	r.run()
	r.Advance(time.Hour)
	r.run(until("drain-original"))
	release := slices.IndexFunc(r.events, func(e progress.Event) bool {
		return callIn(plan.Drain, "web")(e) && strings.HasPrefix(e.Message, "Delete")
	})
	if held := r.events[release].Time.Sub(r.evictions(cart)[1].Time); held < 30*time.Minute {
		t.Errorf("the first VM went %s after its last pod", held)
	}
}

func TestNoFallbackNeedsBackAMachineTypeThatWasGivenUp(t *testing.T) {
	b, _ := withFullPool(t, 3)
	r := newRig(t, b, withFallbacks+"spareNodes: 1\n"+toN2)
	r.Cloud().SetStock("n2-standard-4", 3)
	r.Cloud().SetStock("n2d-standard-4", 2)
	r.expect(r.run(), progress.Stopped, "stockout")
	r.Cloud().SetStock("n2d-standard-4", 1)
	r.finish()
	r.expectMachineType("web", "n2d-standard-4")
}

const withFallbacks = "fallbackMachineTypes: [n2d-standard-4, n1-standard-4]\n"

func (r *rig) expectMachineType(pool, want string) {
	r.t.Helper()
	for _, node := range r.State().NodesOf(pool) {
		if got := node.Labels["node.kubernetes.io/instance-type"]; got != want {
			r.t.Errorf("node %s is of type %s, want %s\n%s", node.Name, got, want, r.transcript())
		}
	}
}

func TestAStockoutAtAnyVMEndsOnOneMachineType(t *testing.T) {
	t.Parallel()
	replace := "pools: [{name: web, strategy: replace, newName: web-v2, set: {config: {machineType: n2-standard-4}}}]"
	for _, asked := range []string{toN2, replace, "spareNodes: 1\n" + toN2, "spareNodes: 1\n" + replace, "spareNodes: 0\n" + toN2} {
		for inStock := range 3 {
			b := twin.NewBuilder()
			floors := fitsOnTwoOfThree(b)
			r := newRig(labelled{t, fmt.Sprint(asked, " with ", inStock)}, b, withFallbacks+asked)
			r.Cloud().SetStock("n2-standard-4", inStock)
			r.Cloud().SetStock("n2d-standard-4", 0)
			r.expect(r.finish(), progress.Done, "has the fallback n1-standard-4, after a stockout of n2-standard-4 and n2d-standard-4")
			r.expectMachineType(r.plan.Pools[0].FinalName, "n1-standard-4")
			r.expectFloors(floors)
		}
	}
}

func TestAStockoutHalfWayBackFromTheTemporaryPoolIsWaitedOut(t *testing.T) {
	b, _ := withFullPool(t, 3)
	r := newRig(t, b, withFallbacks+"spareNodes: 1\n"+toN2)
	r.Cloud().SetStock("n2-standard-4", 5)
	r.expect(r.run(), progress.Stopped, "drain-temporary", "stockout")
	r.Cloud().SetStock("n2-standard-4", 1)
	r.finish()
	r.expectMachineType("web", "n2-standard-4")
}

func TestTheFinalPoolFallsBackThoughGKEHoldsItsCreate(t *testing.T) {
	b, cart := withFullPool(t, 2)
	r := newRig(t, b, withFallbacks+toN2)
	r.Cloud().SetStock("n2-standard-4", 2)
	r.finish()
	r.expectMachineType("web", "n2d-standard-4")
	r.expectEvictions(cart, 2*4)
}

func TestAFallbackSurvivesACrashAtEveryPoint(t *testing.T) {
	t.Parallel()
	s := scenario{runbook: withFallbacks + "spareNodes: 1\npools: [{name: web, strategy: replace, newName: web-v2, set: {config: {machineType: n2-standard-4}}}]", build: withDisksInTwoZones}
	shortage := func(r *rig) { r.Cloud().SetStock("n2-standard-4", 1) }
	atEveryPoint(t, s, shortage, nil, func(r *rig) {
		r.finish()
		r.expectMachineType("web-v2", "n2d-standard-4")
	})
	atEveryPoint(t, s, shortage, nil, func(r *rig) {
		r.expect(r.run(rollback), progress.RolledBack)
		r.expectEnd(true)
	})
}

// TestSimulationOfBatches harasses migrations in batches of seeded shapes, as the simulation of faults does those of the scenarios.
func TestSimulationOfBatches(t *testing.T) {
	t.Parallel()
	first, last := 1, envNumber(t, "POOLMIGRATE_SEEDS", 100)
	if only := envNumber(t, "POOLMIGRATE_SEED", 0); only > 0 {
		first, last = only, only
	}
	for seed := first; seed <= last; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		zones, perZone := []string{"europe-west1-b", "europe-west1-c", "europe-west1-d"}[:1+random.IntN(3)], 2+random.IntN(2)
		asked := fmt.Sprintf("spareNodes: %d\n", random.IntN(4)) + []string{"", withFallbacks}[random.IntN(2)] +
			[]string{toN2, "pools: [{name: web, strategy: replace, newName: web-v2, set: {config: {machineType: n2-standard-4}}}]"}[random.IntN(2)]
		n := newSeededRun(labelled{t, fmt.Sprint("seed ", seed, ": ", asked)}, uint64(seed), scenario{runbook: asked, build: func(b *twin.Builder) floors {
			b.Pool(twin.Pool{Name: "web", Zones: zones, PerZone: perZone})
			b.DaemonSet(twin.App{Name: "kube-system/logs"})
			nodes := len(zones) * perZone
			return floors{
				b.StatefulSet(twin.App{Name: "data/db", Replicas: 3, MilliCPU: 400, Disk: "pd-balanced"}):      2,
				b.Deployment(twin.App{Name: "shop/cart", Replicas: nodes, MilliCPU: 900, MaxUnavailable: "1"}): nodes - 1,
			}
		}})
		n.After(n.within(20*time.Minute), func() {
			if n.harassed {
				n.Cloud().Inject(cloud.Fault{Kind: cloud.Stockout, Times: 1 + n.random.IntN(3)})
			}
		})
		n.play()
	}
}

// BenchmarkBatches sets the drains of 40 nodes with 4 spare against the least time that they could take.
func BenchmarkBatches(b *testing.B) {
	const nodes, spare, start, members = 40, 4, 10 * time.Second, 3
	for b.Loop() {
		builder := twin.NewBuilder()
		builder.Pool(twin.Pool{Name: "web", PerZone: nodes / 3})
		if _, err := builder.Cloud().AddNode("web", oneZone[0]); err != nil {
			b.Fatal(err)
		}
		builder.DaemonSet(twin.App{Name: "kube-system/logs"})
		for i := range 10 {
			builder.StatefulSet(twin.App{Name: fmt.Sprint("data/db-", i), Replicas: members, MilliCPU: 800, Disk: "pd-balanced", Start: start, MaxUnavailable: "1"})
		}
		for i := range 20 {
			builder.Deployment(twin.App{Name: fmt.Sprint("shop/app-", i), Replicas: 10, MilliCPU: 400, Start: start, MaxUnavailable: "1"})
		}
		r := newRig(b, builder, fmt.Sprintf("spareNodes: %d\npools: [{name: web, numNodes: 13, strategy: replace, newName: web-v2, set: {config: {machineType: n2-standard-4}}}]", spare))
		result := r.finish()
		// Each spare node boots, takes a node's pods, and is given back, one after another. No PDB may be faster than that.
		times := r.Cloud().Times
		floor := max(nodes/spare*(times.Resize+start+times.DeleteVM), 10*start) + times.Setting + times.Create
		b.ReportMetric(result.Seconds, "s/run")
		b.ReportMetric(floor.Seconds(), "s/floor")
		if b.ReportMetric(result.Seconds/floor.Seconds(), "x-floor"); result.Seconds > 1.25*floor.Seconds() {
			b.Errorf("the run took %.0f s, and the floor is %s\n%s", result.Seconds, floor, r.transcript())
		}
	}
}
