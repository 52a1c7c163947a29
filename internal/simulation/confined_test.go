package simulation

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestNoMoveTakesTheOnlyNodeOfAPodThatIsStillStopping(t *testing.T) {
	t.Parallel()
	for kind, add := range map[string]func(*twin.Builder, twin.App) *cluster.Workload{"Deployment": (*twin.Builder).Deployment, "StatefulSet": (*twin.Builder).StatefulSet} {
		for _, c := range []struct{ rivals, otherNodes int }{{2, 1}, {2, 2}, {4, 2}, {8, 2}} {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 4})
			b.Pool(twin.Pool{Name: "other", Zones: []string{"europe-west1-c"}, PerZone: c.otherNodes, Edit: func(p *containerpb.NodePool) {
				p.Config.Taints = []*containerpb.NodeTaint{{Key: "last-resort", Effect: containerpb.NodeTaint_PREFER_NO_SCHEDULE}}
			}})
			b.Deployment(twin.App{Name: "canary", On: "web", Replicas: 3, MilliCPU: 10, Start: time.Second})
			db := b.StatefulSet(twin.App{Name: "data/db", On: "web", Replicas: 2, MilliCPU: 1800, Disk: "pd-balanced", PreStop: 20 * time.Second})
			add(b, twin.App{Name: "shop/rival", On: "web", Replicas: c.rivals, MilliCPU: 5000 / int64(c.rivals), MaxUnavailable: "50%"})
			r := newRig(labelled{t, fmt.Sprintf("%s, %+v", kind, c)}, b, "temporaryNodes: 1\n"+toN2)
			r.run(until("drain-original"))
			if r.expectWhole(floors{db: 0}); len(r.evictions(db)) == 0 {
				r.t.Errorf("no member moved\n%s", r.transcript())
			}
		}
	}
}

func TestRoomIsNotKeptForGoodForAPodThatIsNeverCreated(t *testing.T) {
	t.Parallel()
	for _, short := range []string{"db", "rival"} {
		for _, milliCPU := range []int64{300, 700} {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web"})
			b.Deployment(twin.App{Name: "canary", Replicas: 3, MilliCPU: 10, Start: time.Second})
			w := map[string]*cluster.Workload{
				"db":    b.StatefulSet(twin.App{Name: "data/db", Replicas: 3, MilliCPU: 2300, Disk: "pd-balanced"}),
				"rival": b.Deployment(twin.App{Name: "shop/rival", Replicas: 3, MilliCPU: milliCPU, Start: time.Minute}),
			}[short]
			state := b.State()
			for _, owner := range append([]*cluster.Owner{state.Owner(w.UID)}, state.Children(w.UID)...) {
				wantsMore := *owner
				wantsMore.Replicas, wantsMore.Problem = 5, cluster.Problem{Code: "FailedCreate", Message: "exceeded quota"}
				state.SetOwner(wantsMore)
			}
			r := &rig{Twin: twin.New(state, twin.Options{}), t: labelled{t, fmt.Sprint(short, " beside ", milliCPU)}, first: &operator{name: "first"}}
			r.begin(toN2)
			r.expect(r.run(), progress.Done)
		}
	}
}

func TestPodsThatCannotUseAMembersOnlyNodeDoNotWaitForIt(t *testing.T) {
	t.Parallel()
	b, data, front := twin.NewBuilder(), map[string]string{"tier": "data"}, map[string]string{"tier": "front"}
	b.Pool(twin.Pool{Name: "data", Labels: data})
	b.Pool(twin.Pool{Name: "web", PerZone: 2, Labels: front})
	db := b.StatefulSet(twin.App{Name: "db", Selector: data, Replicas: 3, MilliCPU: 3000, Disk: "pd-balanced", PreStop: time.Hour, Spec: func(spec *corev1.PodSpec) {
		spec.TerminationGracePeriodSeconds = new(int64(7200))
	}})
	cart := b.Deployment(twin.App{Name: "cart", Selector: front, Replicas: 6, MilliCPU: 1500, Start: time.Minute})
	r := newRig(t, b, `nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 2}
pools: [{name: data, set: {config: {machineType: n2-standard-4}}}, {name: web, set: {config: {machineType: n2-standard-4}}}]`)
	r.finish()
	if moves := r.evictions(cart); moves[len(moves)-1].Time.Sub(r.evictions(db)[0].Time) > time.Hour {
		t.Errorf("cart was still moving when the first member had stopped\n%s", r.transcript())
	}
}
