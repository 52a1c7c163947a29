package simulation

import (
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin/cloud"
)

func TestAPoolMadeByHandAfterAFailedCreateIsNeverTouched(t *testing.T) {
	for _, step := range []string{"create-temporary", "create-final"} {
		for _, machineType := range []string{"e2-medium", "n2-standard-4"} {
			t.Run(step+"/"+machineType, func(t *testing.T) {
				r, _ := withCart(t, "stallTimeout: 1h\n"+toN2)
				name := map[string]string{"create-temporary": "web-tmp", "create-final": "web"}[step]
				r.Cloud().Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreatePool, Pool: name})
				r.once(progress.EventAction, step, func() { r.dieAt = r.points + 1 })
				r.expect(r.run(), died)
				r.Advance(time.Hour)
				if err := r.MakePoolByHand(&containerpb.NodePool{Name: name, InitialNodeCount: 1, Config: &containerpb.NodeConfig{MachineType: machineType}}); err != nil {
					t.Fatal(err)
				}
				r.Advance(time.Minute)
				r.expect(r.run(), progress.Stopped, "no record of creating it")
				r.expect(r.run(rollback), progress.Stopped, "no record of creating it")
			})
		}
	}
}

func TestEveryCallIsSettledByWhatIsObserved(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			answered, _ := s.stage(t, 1)
			answered.finish()
			r, _ := s.stage(t, 1)
			r.LoseReplies(func(action cluster.Action) bool {
				change, changesCloud := action.(cluster.CloudAction)
				// A probe and a refusal have no effect to observe.
				return changesCloud && change.Target().Verb != cluster.VerbProbeGroup && (!r.Cloud().GroupsReadOnly || !change.Target().Verb.ChangesInstances())
			})
			r.finish()
			if got, want := len(r.Cloud().Mutations()), len(answered.Cloud().Mutations()); got != want {
				t.Errorf("%d requests were accepted, and %d when all were answered\n%s", got, want, r.transcript())
			}
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
		})
	}
}

func TestARefusedCreateAdoptsNobodysPool(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.QuotaRefused, Verb: cluster.VerbCreatePool, Pool: "web", Times: cloud.Always})
	r.expect(r.run(), progress.Stopped, "quota")
	r.Cloud().ClearFaults()
	r.Advance(time.Hour)
	if err := r.Cloud().AddPool(r.plan.Pools[0].Target.NodePool); err != nil {
		t.Fatal(err)
	}
	theirs := r.Cloud().Pool("web").Identity()
	r.expect(r.run(rollback), progress.Stopped, "no record of creating it")
	if pool := r.Cloud().Pool("web"); pool == nil || !pool.Identity().Same(theirs) {
		t.Errorf("someone else's pool was deleted")
	}
}
