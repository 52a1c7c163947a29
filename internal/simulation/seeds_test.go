package simulation

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin/cloud"
	"poolmigrate/internal/waiting"
)

// TestSimulationOfFaultsCrashesAndTwoOperators runs seeds 1 to POOLMIGRATE_SEEDS, or POOLMIGRATE_SEED alone.
func TestSimulationOfFaultsCrashesAndTwoOperators(t *testing.T) {
	first, last := 1, envNumber(t, "POOLMIGRATE_SEEDS", 200)
	if only := envNumber(t, "POOLMIGRATE_SEED", 0); only > 0 {
		first, last = only, only
	}
	var tally struct{ invocations, crashes, takeovers, rollbacks, lagged atomic.Int64 }
	workers := runtime.GOMAXPROCS(0)
	t.Run("seeds", func(t *testing.T) {
		for worker := range workers {
			t.Run(strconv.Itoa(worker), func(t *testing.T) {
				t.Parallel()
				for seed := first + worker; seed <= last; seed += workers {
					n := newSeededRun(labelled{t, fmt.Sprint("seed ", seed)}, uint64(seed), scenarios...)
					n.play()
					tally.invocations.Add(n.invocations)
					tally.crashes.Add(n.crashes)
					tally.takeovers.Add(n.takeovers)
					if n.mostLag > 0 {
						tally.lagged.Add(1)
					}
					if n.back {
						tally.rollbacks.Add(1)
					}
				}
			})
		}
	})
	t.Logf("%d seeds, %d with caches that lag: %d invocations, %d crashes, %d takeovers from a sleeping process, %d rollbacks",
		last-first+1, tally.lagged.Load(), tally.invocations.Load(), tally.crashes.Load(), tally.takeovers.Load(), tally.rollbacks.Load())
}

func envNumber(t *testing.T, name string, otherwise int) int {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// seededRun is one seed: a run that is harassed for a while, and then left in peace to end.
type seededRun struct {
	*rig
	random    *rand.Rand
	floors    floors
	operators [2]*operator
	// harassed is set while faults may still strike.
	harassed, back bool
	// preemptedAt is when pods were last lost to something other than the run.
	preemptedAt time.Time
	// losesEveryReply has every request take effect and none be answered.
	losesEveryReply bool
	// mostLag bounds how far each of a process's caches is behind. It is zero if they are not.
	mostLag time.Duration
	// handMade is the name of the pool that someone else has put in the run's way.
	handMade                        string
	invocations, crashes, takeovers int64
}

func newSeededRun(t failer, seed uint64, scenarios ...scenario) *seededRun {
	n := &seededRun{random: rand.New(rand.NewPCG(seed, 0)), harassed: true}
	n.rig, n.floors = scenarios[n.random.IntN(len(scenarios))].stage(t, seed)
	n.operators = [2]*operator{n.first, {name: "second"}}
	n.Cloud().OneAtATime = n.chance(4)
	n.losesEveryReply = n.chance(10)
	if n.chance(4) {
		n.mostLag = []time.Duration{200 * time.Millisecond, 2 * time.Second, 10 * time.Second}[n.random.IntN(3)]
	}
	n.Intercept(n.spoil)
	return n
}

func (n *seededRun) chance(in int) bool { return n.random.IntN(in) == 0 }

func (n *seededRun) within(d time.Duration) time.Duration {
	return time.Duration(n.random.Int64N(int64(d)))
}

func (n *seededRun) play() {
	for range 1 + n.random.IntN(6) {
		for range n.random.IntN(4) {
			n.After(n.within(12*time.Minute), n.strike)
		}
		n.dieAt = 0
		switch n.random.IntN(4) {
		case 0, 1:
			n.dieAt = n.points + 1 + n.random.IntN(150)
		case 2:
			n.sleepAndLoseTheRun(n.points + 1 + n.random.IntN(150))
		}
		n.invoke(n.anyone())
		n.onPoint = nil
		n.Advance(pauses[n.random.IntN(len(pauses))])
		if n.chance(5) {
			n.makePoolByHand()
		}
	}

	n.harassed, n.dieAt = false, 0
	if n.handMade != "" {
		n.Cloud().RemovePool(n.handMade)
	}
	n.Cloud().ClearFaults()
	n.Advance(n.Cloud().Times.Stockout)
	// A create that was doomed while the faults lasted can still fail once, in front of each pool's lane.
	result := n.invoke(n.anyone())
	for retries := len(n.plan.Pools); result.Outcome == progress.Stopped && retries > 0; retries-- {
		n.freeRoomIfAsked(result)
		result = n.invoke(n.anyone())
	}
	if n.back {
		n.expect(result, progress.RolledBack)
	} else {
		n.expect(result, progress.Done)
	}
	n.Advance(10 * time.Minute)
	n.expectEnd(n.back)
	n.expectWhole(n.floors)
	if n.preemptedAt.IsZero() {
		n.expectFloors(n.floors)
	}
}

// freeRoomIfAsked follows the advice of a run that has stopped for want of room. The pods of a lost node can fill the
// zone that a pod with a disk needs, in a pool that may not grow. That excuses no eviction into a full zone.
func (n *seededRun) freeRoomIfAsked(stop progress.Result) {
	lacksRoom := slices.ContainsFunc(stop.Stalls, func(wait waiting.Wait) bool { return wait.Obstacle == fit.Resources })
	for _, pod := range n.State().PodsOn("") {
		evictions := n.evictions(pod.Workload())
		if len(evictions) > 0 && evictions[len(evictions)-1].Time.After(n.preemptedAt) {
			return
		}
		lacksRoom = lacksRoom || n.Obstacle(pod) == fit.Resources
	}
	for w := range n.floors {
		if lacksRoom && !n.preemptedAt.IsZero() && w.Kind == cluster.KindDeployment {
			n.Scale(w, 0)
		}
	}
}

// anyone is an operator who can see the run. The second can only once it is in the cluster.
func (n *seededRun) anyone() *operator {
	if n.Copy() == nil {
		return n.first
	}
	return n.operators[n.random.IntN(2)]
}

func (n *seededRun) invoke(who *operator) progress.Result {
	n.invocations++
	n.back = n.back || n.harassed && n.chance(6)
	n.SetHeld(false)
	options := []option{func(c *engine.Config) { c.Rollback = n.back }}
	if n.mostLag > 0 {
		options = append(options, lagging(n.random, n.mostLag))
	}
	result := n.runAs(who, options...)
	if result.Outcome == died {
		n.crashes++
	}
	n.expect(result, result.Outcome)
	return result
}

// sleepAndLoseTheRun freezes the next process at a point, as a closed laptop does, while the other operator takes over.
// When it wakes, it must change nothing.
func (n *seededRun) sleepAndLoseTheRun(at int) {
	n.onPoint = func() {
		if n.points < at || n.Copy() == nil {
			return
		}
		n.onPoint = nil
		n.takeovers++
		sleeper := n.engine
		n.Advance(20*time.Second + n.within(5*time.Minute))
		n.dieAt = n.points + 1 + n.random.IntN(300)
		n.invoke(&operator{name: "third"})
		n.dieAt, n.engine = 0, sleeper
		n.Advance(time.Second)
		copied := string(n.Copy())
		n.onPoint = func() {
			if string(n.Copy()) != copied {
				n.t.Errorf("a process that had lost the run wrote to the cluster\n%s", n.transcript())
			}
		}
	}
}

var faultKinds = []cloud.FaultKind{
	cloud.LostReply, cloud.Unavailable, cloud.Busy, cloud.Expired, cloud.QuotaRefused, cloud.QuotaLate, cloud.Stockout, cloud.PoolError,
}

func (n *seededRun) strike() {
	if !n.harassed {
		return
	}
	lasts := n.within(5 * time.Minute)
	switch n.random.IntN(11) {
	case 0:
		n.SetKubernetesOutage("connection refused")
		n.After(lasts, func() { n.SetKubernetesOutage("") })
	case 1:
		n.Cloud().SetOutage(cloud.ErrExpired)
		n.After(lasts, func() { n.Cloud().SetOutage(nil) })
	case 2:
		n.Cloud().Occupy(containerpb.Operation_UPGRADE_MASTER, "", lasts)
	case 3:
		if nodes := n.State().Nodes(); len(nodes) > 0 {
			n.preemptedAt = n.State().Now
			n.Preempt(nodes[n.random.IntN(len(nodes))].Name)
		}
	case 4, 5:
		n.blip()
	case 6:
		if n.running {
			n.SetHeld(true)
			n.engine.Send(engine.Stop{})
		}
	default:
		n.Cloud().Inject(cloud.Fault{Kind: faultKinds[n.random.IntN(len(faultKinds))], Times: 1 + n.random.IntN(3)})
	}
}

// blip makes all pods of one workload unready for less time than the drain gives them to recover.
func (n *seededRun) blip() {
	workloads := n.State().Workloads()
	lasts := time.Second + n.within(20*time.Second)
	for _, pod := range slices.Clone(workloads[n.random.IntN(len(workloads))].Pods) {
		n.Blip(pod, lasts)
	}
}

// makePoolByHand takes a name that the run needs, if one is free or held by a pool whose creation failed. Nothing can run
// on the new pool, so that the workloads do not come to depend on it.
func (n *seededRun) makePoolByHand() {
	p := n.plan.Pools[n.random.IntN(len(n.plan.Pools))]
	name := []string{p.FinalName, p.TemporaryName}[n.random.IntN(2)]
	pool := n.Cloud().Pool(name)
	failed := pool != nil && pool.Spec.GetStatus() == containerpb.NodePool_ERROR && len(n.State().WorkloadsOn(name)) == 0
	if n.handMade != "" || name == "" || pool != nil && !failed || !n.Cloud().Idle() {
		return
	}
	n.handMade = name
	err := n.MakePoolByHand(&containerpb.NodePool{Name: name, InitialNodeCount: 1, Locations: oneZone, Config: &containerpb.NodeConfig{
		MachineType: "e2-medium", Taints: []*containerpb.NodeTaint{{Key: "theirs", Effect: containerpb.NodeTaint_NO_SCHEDULE}},
	}})
	if err != nil {
		n.t.Fatalf("make pool %s by hand: %v", name, err)
	}
}

// spoil loses some requests on the way there, and some on the way back.
func (n *seededRun) spoil(action cluster.Action, carryOut func() cluster.Result) (cluster.Result, bool) {
	switch action.(type) {
	case *cluster.RefreshCloud, *cluster.FollowOperation:
		return cluster.Result{}, false
	}
	if !n.harassed || !n.losesEveryReply && !n.chance(12) {
		return cluster.Result{}, false
	}
	if n.losesEveryReply || n.chance(2) {
		carryOut()
	}
	return cluster.Result{Fault: cluster.Unknown, Message: "the connection was reset"}, true
}
