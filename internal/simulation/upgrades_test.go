package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

func withOldWeb(t *testing.T, runbook string) *rig {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2, Edit: func(spec *containerpb.NodePool) { spec.Version = cloud.PreviousVersion }})
	b.Deployment(twin.App{Name: "cart", Replicas: 4, MaxUnavailable: "1"})
	return newRig(t, b, runbook)
}

func (r *rig) expectOnlyWebAt(version, machineType string) {
	r.t.Helper()
	spec := r.Cloud().Pool("web").Spec
	if names := r.Cloud().PoolNames(); len(names) != 1 || spec.GetVersion() != version || spec.GetConfig().GetMachineType() != machineType {
		r.t.Errorf("the pools are %v, and web has %s on %s\n%s", names, spec.GetVersion(), spec.GetConfig().GetMachineType(), r.transcript())
	}
}

func TestAnUpgradeByGKEDuringAStopIsFollowed(t *testing.T) {
	for _, at := range [][2]string{{"create-temporary", "web"}, {"drain-original", "web"}, {"delete-original", "web-tmp"}, {"drain-temporary", "web"}} {
		for _, blueGreen := range []bool{false, true} {
			upgraded := func(t *testing.T) *rig {
				r := withOldWeb(t, toN2)
				r.expect(r.run(until(at[0])), progress.Stopped)
				r.Advance(time.Hour)
				r.Cloud().UpgradePool(at[1], cloud.Version, blueGreen)
				return r
			}
			t.Run(fmt.Sprint(at, blueGreen, " resumed"), func(t *testing.T) {
				r := upgraded(t)
				result := r.run()
				r.expect(result, progress.Done)
				r.expectOnlyWebAt(cloud.Version, "n2-standard-4")
				if r.firstEvent(progress.EventWarning, cloud.Version); !strings.Contains(strings.Join(result.Situation, " "), cloud.Version) {
					t.Errorf("the result does not give the version: %q", result.Situation)
				}
			})
			t.Run(fmt.Sprint(at, blueGreen, " rolled back"), func(t *testing.T) {
				r := upgraded(t)
				r.expect(r.run(rollback), progress.RolledBack)
				r.expectOnlyWebAt(cloud.Version, r.plan.Pools[0].Original.GetConfig().GetMachineType())
			})
		}
	}
}

func TestOtherInstanceGroupsWithNoOperationToExplainThemNeedConsent(t *testing.T) {
	r := withOldWeb(t, toN2)
	r.expect(r.run(until("create-temporary")), progress.Stopped)
	regroup := func(suffix string) {
		r.Cloud().EditPool("web", func(spec *containerpb.NodePool) { spec.InstanceGroupUrls[0] += suffix })
	}
	regroup("-green")
	first := r.run()
	r.expect(first, progress.Stopped, "identity:web")
	regroup("-again")
	second := r.run(acceptingShown(first))
	r.expect(second, progress.Stopped, "identity:web")
	r.finish(acceptingShown(second))
}

func TestAPoolThatWasSeenToBeCreatedAgainCannotBeAccepted(t *testing.T) {
	r := withOldWeb(t, toN2)
	r.expect(r.run(until("drain-original")), progress.Stopped)
	for _, action := range []cluster.CloudAction{&cluster.DeletePool{Name: "web"}, &cluster.CreatePool{Spec: plan.Clone(r.plan.Pools[0].Original.NodePool)}} {
		r.Advance(10 * time.Minute)
		r.changeByHand(action)
	}
	r.Advance(10 * time.Minute)
	r.Cloud().UpgradePool("web", cloud.Version, true)
	stop := r.run()
	if r.expect(stop, progress.Stopped, "no record of creating it"); stop.Stalls[0].Finding != "" {
		t.Errorf("it offers %s", stop.Stalls[0].Finding)
	}
}

func (r *rig) upgradeControlPlane() {
	const version = "1.35.2-gke.1000"
	r.Cloud().EditCluster(func(owner *containerpb.Cluster) { owner.CurrentMasterVersion = version })
	r.Cloud().SetVersions([]string{version, cloud.Version, cloud.PreviousVersion}, nil)
	r.Cloud().Occupy(containerpb.Operation_UPGRADE_MASTER, "", time.Second)
}

func TestThePoolIsKeptOnceTheControlPlaneHasLeftItsVersionBehind(t *testing.T) {
	r := withOldWeb(t, toN2)
	r.once(progress.EventEvicted, "drain-original", func() { r.upgradeControlPlane() })
	r.expect(r.run(), progress.Stopped, "2 minor versions behind", "version:web")
	r.expectOriginalKept()
	r.Cloud().UpgradePool("web-tmp", cloud.Version, false)
	r.expect(r.run(), progress.Done)
	r.expectOnlyWebAt(cloud.Version, "n2-standard-4")
}

func TestARollbackTakesAVersionThatCanStillBeCreated(t *testing.T) {
	const toNewer = "pools: [{name: web, set: {config: {spot: true}, version: " + cloud.Version + "}}]"
	for name, want := range map[string]string{"the original's": cloud.PreviousVersion, "a newer one": cloud.Version} {
		t.Run(name, func(t *testing.T) {
			r := withOldWeb(t, toNewer)
			if r.finish(); want != cloud.PreviousVersion {
				r.upgradeControlPlane()
			}
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectOnlyWebAt(want, r.plan.Pools[0].Original.GetConfig().GetMachineType())
		})
	}
}

func TestANodeThatARollLeftOutIsFoundWhateverFieldCausedTheRoll(t *testing.T) {
	for _, set := range []string{"{config: {diskSizeGb: 200}}", "{version: " + cloud.Version + "}", "{config: {resourceLabels: {a: b}}}"} {
		t.Run(set, func(t *testing.T) {
			r := withOldWeb(t, "stallTimeout: 1m\npools: [{name: web, strategy: in-place, set: "+set+"}]")
			// GKE changes the pool's record, and reports success with every node as it was.
			r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
				if _, updates := action.(*cluster.UpdatePool); !updates {
					return cluster.Result{}, false
				}
				r.Cloud().EditPool("web", func(spec *containerpb.NodePool) {
					target := r.plan.Pools[0].Target.NodePool
					spec.Version, spec.Config = target.GetVersion(), target.GetConfig()
				})
				return cluster.Result{Operation: r.Cloud().Occupy(containerpb.Operation_UPGRADE_NODES, "web", time.Second)}, true
			})
			stop := r.run()
			r.expect(stop, progress.Stopped, "has not been replaced", "clone:web")
			r.expect(r.run(acceptingShown(stop)), progress.Done, "differences")
		})
	}
}

func TestNothingIsMovedOrDeletedWhileGKEUpgradesEitherPool(t *testing.T) {
	for _, at := range [][2]string{{"cordon-original", "web"}, {"cordon-original", "web-tmp"}, {"drain-original", "web-tmp"}, {"delete-original", "web-tmp"}} {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			r := withOldWeb(t, toN2)
			r.expect(r.run(until(at[0])), progress.Stopped)
			r.Cloud().Occupy(containerpb.Operation_UPGRADE_NODES, at[1], 3*time.Hour)
			over := r.State().Now.Add(3 * time.Hour)
			expectChecked := r.atEach(func(e progress.Event) bool { return e.Type == progress.EventEvicted || e.Type == progress.EventAction }, func(e progress.Event) {
				if e.Time.Before(over) && !strings.HasPrefix(e.Message, "Cordon") {
					t.Errorf("during the upgrade: %s", e.Message)
				}
			})
			r.finish()
			expectChecked()
		})
	}
}
