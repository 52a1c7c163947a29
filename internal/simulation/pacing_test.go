package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

const bothPoolsAtOnce = `nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 2}
pools: [{name: web, set: {config: {machineType: n2-standard-4}}}, {name: api, set: {config: {machineType: n2-standard-4}}}]
`

func withWebAndAPI() *twin.Builder {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone})
	b.Pool(twin.Pool{Name: "api", Zones: oneZone})
	return b
}

// every calls do again and again, for as long as the twin runs.
func (r *rig) every(pause time.Duration, do func()) {
	r.After(pause, func() {
		do()
		r.every(pause, do)
	})
}

func withCheck(rule string) option {
	return func(c *engine.Config) { c.Gates.WorkloadChecks = map[string]string{rule: "check"} }
}

func TestABlipOfOneReplacementDoesNotHoldADeploymentOnceAnotherHasSettled(t *testing.T) {
	b := withWeb(t)
	cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 3})
	r, blipped := newRig(t, b, toN2), false
	r.every(time.Second, func() {
		if pod := r.newestPod(cart); !blipped && len(r.evictions(cart)) == 2 && r.Ready(cart) == 3 && r.State().Now.Sub(pod.ReadySince) > 3*time.Second {
			blipped = true
			r.Blip(pod, 2*time.Second)
		}
	})
	if r.finish(); !blipped {
		t.Error("no pod lost its readiness")
	}
}

func TestTheLastOldPodIsKeptWhicheverPoolIsDrainedLater(t *testing.T) {
	t.Parallel()
	for _, late := range []string{"web-tmp", "api-tmp"} {
		b := withWebAndAPI()
		cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 7, Start: 10 * time.Second})
		r := newRig(t, b, "settle: 5m\n"+bothPoolsAtOnce)
		from := r.State().Now.Add(10 * time.Second)
		r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
			create, creates := action.(*cluster.CreatePool)
			return cluster.Result{Fault: cluster.NotSent}, creates && create.Spec.GetName() == late && r.State().Now.Before(from)
		})
		r.run(until("drain-original"))
		if evicted := r.evictions(cart); len(evicted) != 7 || evicted[6].Time.Sub(evicted[0].Time) < 5*time.Minute {
			t.Errorf("with %s late:\n%s", late, r.transcript())
		}
	}
}

func TestTheLeaderGoesLastAcrossPools(t *testing.T) {
	t.Parallel()
	for _, leader := range []string{"db-0", "db-1", "db-2"} {
		b := withWebAndAPI()
		db := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Owner: startsInParallel})
		r := newRig(t, b, "workloads: [{match: [default/*/db], moveLast: statefulset.kubernetes.io/pod-name="+leader+"}]\n"+bothPoolsAtOnce)
		r.run(until("drain-original"))
		if evicted := r.evictions(db); len(evicted) != 3 || !strings.HasSuffix(evicted[2].Message, leader) {
			t.Errorf("%s was not last:\n%s", leader, r.transcript())
		}
	}
}

func TestAHealthCheckDoesNotHoldMembersThatAreLeftPendingOnPurpose(t *testing.T) {
	b := withWeb(t)
	db := b.StatefulSet(twin.App{Name: "data/db", Replicas: 3, Owner: startsInParallel})
	r := newRig(t, b, "workloads: [{match: [data/*], healthCheck: check}]\naccept: [downtime:data/statefulset/db]\ntemporaryNodes: 0\n"+toN2)
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		_, isCheck := action.(*cluster.Probe)
		return cluster.Result{Fault: cluster.Invalid, Message: "exit status 1"}, isCheck && r.Ready(db) < 3
	})
	r.finish(withCheck("data/*"))
}

func TestSurgesThatNeverTurnReadyTakeTheirOutagesOneAtATime(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "canary", Replicas: 3})
	first, second := b.Deployment(twin.App{Name: "a"}), b.Deployment(twin.App{Name: "b"})
	r := newRig(t, b, "surge: true\n"+toN2)
	r.Break(first, "n2-standard-4", cluster.Problem{})
	r.Break(second, "n2-standard-4", cluster.Problem{})
	r.expect(r.run(accepting("downtime:default/deployment/a", "downtime:default/deployment/b")), progress.Stopped)
	r.expectFewest(first, 0)
	r.expectFewest(second, 1)
}

func TestAFailingPeerHoldsAMigrationAndNoRollback(t *testing.T) {
	t.Parallel()
	b := withWebAndAPI()
	peer := b.StatefulSet(twin.App{Name: "a", Replicas: 2, Selector: map[string]string{cluster.PoolLabel: "api"}})
	b.StatefulSet(twin.App{Name: "b", Replicas: 2, On: "web"})
	r := newRig(t, b, "workloads: [{match: [default/*], oneAtATime: true}]\n"+toN2)
	r.run(until("drain-original"))
	r.Crash(r.newestPod(peer))
	r.expect(r.run(), progress.Stopped, "takes turns with default/statefulset/a", "unhealthy:default/statefulset/b")
	r.expect(r.run(rollback), progress.RolledBack)
}

func TestAHealthCheckOfManyWorkloadsRunsOnceAtATime(t *testing.T) {
	b := withWeb(t)
	for i := range 40 {
		b.Deployment(twin.App{Name: fmt.Sprint("shop/app-", i), Replicas: 2})
	}
	r, started := newRig(t, b, "workloads: [{match: [shop/*], healthCheck: check}]\n"+toN2), map[time.Time]int{}
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		if _, isCheck := action.(*cluster.Probe); isCheck {
			if started[r.State().Now]++; started[r.State().Now] == 2 {
				t.Errorf("two checks began at %s", r.State().Now)
			}
		}
		return cluster.Result{}, false
	})
	if r.finish(withCheck("shop/*")); len(started) == 0 {
		t.Error("the check never ran")
	}
}

func TestWorkThatLooksLikePlaceholdersLosesOnlyOnePodToMachinesThatItFailsOn(t *testing.T) {
	b := withWeb(t)
	worker := b.Deployment(twin.App{Name: "shop/worker", Replicas: 3, Spec: func(spec *corev1.PodSpec) {
		spec.Priority, spec.Containers[0].ReadinessProbe = new(int32(-5)), nil
	}})
	r := newRig(t, b, toN2)
	r.Break(worker, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "shop/deployment/worker")
	r.expectFewest(worker, 2)
	r.expectOriginalKept()
}
