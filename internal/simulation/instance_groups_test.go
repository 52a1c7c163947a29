package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

const toThreeN2 = "pools: [{name: web, numNodes: 3, set: {config: {machineType: n2-standard-4}}}]\n"

const countedOrigin = "origin: {tool: terraform, addresses: {web: a.web}, counted: [web]}\n"

func (r *rig) creations() (specs []*containerpb.NodePool) {
	for _, mutation := range r.Cloud().Mutations() {
		if create, is := mutation.Request.(*containerpb.CreateNodePoolRequest); is {
			specs = append(specs, create.GetNodePool())
		}
	}
	return specs
}

func (r *rig) firstEvent(kind progress.EventType, phrase string) progress.Event {
	r.t.Helper()
	i := slices.IndexFunc(r.events, func(e progress.Event) bool { return e.Type == kind && strings.Contains(e.Message, phrase) })
	if i < 0 {
		r.t.Fatalf("no %s event says %q\n%s", kind, phrase, r.transcript())
	}
	return r.events[i]
}

func emptyAutoscaled(spec *containerpb.NodePool) {
	spec.InitialNodeCount, spec.Autoscaling = 0, &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 1, MaxNodeCount: 3}
}

func TestNoPoolIsDeletedBeforeGKEHasAcceptedItsClone(t *testing.T) {
	for name, c := range map[string]struct {
		runbook    string
		edit       func(*containerpb.NodePool)
		staysEmpty bool
	}{
		"an ordinary pool":          {toN2, nil, false},
		"an empty pool":             {toN2, func(spec *containerpb.NodePool) { spec.InitialNodeCount = 0 }, true},
		"an empty, autoscaled pool": {toN2, emptyAutoscaled, false},
		"no temporary nodes": {"temporaryNodes: 0\n" + toN2, func(spec *containerpb.NodePool) {
			spec.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 1, MaxNodeCount: 3}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", Edit: c.edit})
			r := newRig(t, b, c.runbook)
			refuseCreate := cloud.Fault{Kind: cloud.Forbidden, Verb: cluster.VerbCreatePool}
			r.Cloud().Inject(refuseCreate)
			r.expect(r.run(), progress.Stopped, "create-temporary")
			r.expectOriginalKept()
			r.finish()
			first := r.creations()[0]
			tainted := slices.ContainsFunc(first.GetConfig().GetTaints(), func(taint *containerpb.NodeTaint) bool { return taint.GetKey() == cluster.StaysEmptyTaint })
			if first.GetName() != "web-tmp" || first.GetInitialNodeCount() != 0 || tainted != c.staysEmpty || tainted && first.GetAutoscaling().GetMinNodeCount() > 0 {
				t.Errorf("the first pool was created as %v", first)
			}

			r.Cloud().Inject(refuseCreate)
			final := r.Cloud().Pool("web").Identity()
			r.expect(r.run(rollback), progress.Stopped, "create-temporary")
			if pool := r.Cloud().Pool("web"); pool == nil || !pool.Identity().Same(final) {
				t.Errorf("the rollback deleted the pool before it had tried the original's clone")
			}
			r.expect(r.run(), progress.RolledBack)
			r.expectEnd(true)
		})
	}
}

func TestEveryStrategySizesItsPoolsWithoutRewritingTheInitialCount(t *testing.T) {
	for change, perZone := range map[string]int{
		"numNodes: 3, set: {config: {spot: true}}": 3, "numNodes: 1, set: {config: {spot: true}}": 1,
		"numNodes: 3, strategy: replace, newName: next": 3, "numNodes: 1, strategy: replace, newName: next": 1,
		"numNodes: 3, strategy: in-place": 3,
	} {
		t.Run(change, func(t *testing.T) {
			r, w := withCart(t, "pools: [{name: web, "+change+"}]")
			r.finish()
			r.expectFloors(floors{w: 3})
			name := r.plan.Pools[0].FinalName
			count, nodes := r.Cloud().Pool(name).Spec.GetInitialNodeCount(), len(r.State().NodesOf(name))
			if resizes := r.accepted(cluster.VerbResizePool); resizes > 0 || count != 2 || nodes != 3*perZone {
				t.Errorf("%d resizes left %d nodes and an initialNodeCount of %d", resizes, nodes, count)
			}
		})
	}
}

func TestANewPoolLosesTheVMsThatHaveNoPods(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 4})
	w := b.StatefulSet(twin.App{Name: "db"})
	r := newRig(t, b, `accept: ["downtime:default/statefulset/db"]`+"\npools: [{name: web, numNodes: 1, temporaryNodes: 0, set: {config: {spot: true}}}]")
	r.Unguard()
	r.once(progress.EventAction, "create-final", func() { r.engine.Send(engine.Stop{}) })
	r.expect(r.run(), progress.Stopped)
	// The waiting pod lands on one of the four nodes meanwhile.
	r.Advance(5 * time.Minute)
	r.finish()
	r.expectEvictions(w, 1)
}

func TestAShortageIsNamedAtOnceAndARollbackFromItIsPrompt(t *testing.T) {
	always := func(kind cloud.FaultKind) func(*cloud.Cloud) {
		return func(c *cloud.Cloud) {
			c.Inject(cloud.Fault{Kind: kind, Verb: cluster.VerbCreateInstances, Skip: 1, Times: cloud.Always})
		}
	}
	for says, cause := range map[string]func(*cloud.Cloud){
		"europe-west1-c because of a stockout":            always(cloud.Stockout),
		"europe-west1-c because of an exceeded quota":     always(cloud.QuotaLate),
		"europe-west1-c because of an exhausted IP range": func(c *cloud.Cloud) { c.SetPodRange(cloud.DefaultPodRange, "10.64.0.0/21") },
	} {
		t.Run(says, func(t *testing.T) {
			r, w := withCart(t, "stallTimeout: 5m\n"+toN2)
			cause(r.Cloud())
			r.expect(r.run(), progress.Stopped, says)
			asked, named := r.firstEvent(progress.EventAction, "in europe-west1-c").Time, r.firstEvent(progress.EventWaiting, says).Time
			if stopped := r.State().Now; named.Sub(asked) > 10*time.Second || stopped.Sub(named) > 5*time.Minute+time.Second {
				t.Errorf("named after %s, and stopped %s later", named.Sub(asked), stopped.Sub(named))
			}
			back := r.run(rollback)
			r.expect(back, progress.RolledBack)
			if back.Seconds > 5*60 {
				t.Errorf("the rollback took %.0f s", back.Seconds)
			}
			r.expectEnd(true)
			r.expectEvictions(w, 0)
		})
	}
}

func TestARunGoesOnByItselfWhenAStockoutEnds(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreateInstances, Times: 4})
	r.finish()
	r.firstEvent(progress.EventWaiting, "stockout")
	if vms := r.requestedVMs(); vms != 6 {
		t.Errorf("%d VMs were asked for", vms)
	}
}

func TestAStockoutInsideGKEsOperationIsNamedAsSoon(t *testing.T) {
	r, _ := withCart(t, "stallTimeout: 5m\n"+toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreatePool, Pool: "web"})
	r.expect(r.run(), progress.Stopped, "europe-west1-b because of a stockout", "35 minutes")
	asked, named := r.firstEvent(progress.EventAction, "Create pool web (").Time, r.firstEvent(progress.EventWaiting, "stockout").Time
	if named.Sub(asked) > 10*time.Second || r.State().Now.Sub(asked) > 6*time.Minute {
		t.Errorf("named after %s, and stopped after %s", named.Sub(asked), r.State().Now.Sub(asked))
	}
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
}

func TestAVMThatIsStillOnItsWayIsWithdrawnBeforeItsPoolIsDeleted(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.once(progress.EventAction, "create-temporary", func() { r.After(20*time.Second, func() { r.engine.Send(engine.Stop{}) }) })
	r.expect(r.run(), progress.Stopped)
	r.onEvent = func(progress.Event) {
		if nodes := r.State().NodesOf("web-tmp"); len(nodes) > 0 {
			t.Fatalf("node %s joined a pool that is being deleted", nodes[0].Name)
		}
	}
	r.expect(r.run(rollback), progress.RolledBack)
	if deletes := r.accepted(cluster.VerbDeleteInstances); deletes != 3 {
		t.Errorf("VMs were withdrawn in %d zones", deletes)
	}
}

func TestWithoutThePermissionGKEsResizeIsUsedAndAnnouncedInTime(t *testing.T) {
	for _, options := range []string{"", "temporaryNodes: 0\n"} {
		t.Run(options, func(t *testing.T) {
			b := withWeb(t)
			r := newRig(t, b, options+toThreeN2)
			r.Cloud().GroupsReadOnly = true
			stop := r.run(until("create-final"))
			r.expect(stop, progress.Stopped, "--until")
			warning, deletion := r.firstEvent(progress.EventWarning, "ignore_changes"), r.firstEvent(progress.EventAction, "Delete pool web:")
			if !warning.Time.Before(deletion.Time) || stop.InitialNodeCounts["web"] != 3 {
				t.Errorf("the stop gives the counts %v\n%s", stop.InitialNodeCounts, r.transcript())
			}
			r.finish()
		})
	}
}

func TestCodeThatSetsTheCountNeedsConsentToGKEsResize(t *testing.T) {
	for _, change := range []string{"set: {config: {spot: true}}", "temporaryNodes: 0", "strategy: replace, newName: next", "strategy: in-place"} {
		t.Run(change, func(t *testing.T) {
			r := newRig(t, withWeb(t), countedOrigin+"pools: [{name: web, numNodes: 3, "+change+"}]")
			r.Cloud().GroupsReadOnly = true
			stop := r.run()
			r.expect(stop, progress.Stopped, "gke-resize:web", "add to a.web: lifecycle { ignore_changes = [initial_node_count] }")
			r.expectOriginalKept()
			r.finish(acceptingShown(stop))
		})
	}
	t.Run("or else the permission", func(t *testing.T) {
		r := newRig(t, withWeb(t), countedOrigin+toThreeN2)
		r.Cloud().GroupsReadOnly = true
		r.expect(r.run(), progress.Stopped, "gke-resize:web")
		r.Cloud().GroupsReadOnly = false
		r.finish()
	})
}

func TestGrowthInPlaceThatGotNoNodeIsRolledBackWithNoDrainAndNoResize(t *testing.T) {
	for name, cause := range map[string]func(*cloud.Cloud){
		"a stockout":    func(c *cloud.Cloud) { c.Inject(cloud.Fault{Kind: cloud.Stockout, Times: cloud.Always}) },
		"no permission": func(c *cloud.Cloud) { c.GroupsReadOnly = true },
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := withCart(t, countedOrigin+"pools: [{name: web, strategy: in-place, numNodes: 3}]")
			r.noFurtherConsent = true
			cause(r.Cloud())
			r.expect(r.run(), progress.Stopped)
			r.expect(r.run(rollback), progress.RolledBack)
			if resizes, size := r.accepted(cluster.VerbResizePool), r.State().TotalSize("web"); resizes > 0 || size != 6 {
				t.Errorf("%d resizes left %d VMs", resizes, size)
			}
		})
	}
}

func TestAPermissionThatIsLostLaterStillNeedsConsentToGKEsResize(t *testing.T) {
	for _, step := range []string{"drain-original", "delete-original"} {
		t.Run(step, func(t *testing.T) {
			r, _ := withCart(t, countedOrigin+toThreeN2)
			r.expect(r.run(until(step)), progress.Stopped)
			r.Cloud().GroupsReadOnly = true
			r.expect(r.run(), progress.Stopped, "gke-resize:web")
			if deletes := r.accepted(cluster.VerbDeletePool); r.accepted(cluster.VerbResizePool) > 0 || deletes > 0 && step == "drain-original" {
				t.Errorf("it went too far first\n%s", r.transcript())
			}
		})
	}
}

func TestAnAutoscaledPoolKeepsTheInitialNodeThatAPodHasLandedOn(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		t.Run(fmt.Sprint("read-only groups ", readOnly), func(t *testing.T) {
			t.Parallel()
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", Zones: oneZone, Edit: func(spec *containerpb.NodePool) {
				spec.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 3}
			}})
			w := b.Deployment(twin.App{Name: "train"})
			r := newRig(t, b, toN2)
			// The plan found the pool scaled to zero.
			r.Cloud().RemoveNode(r.State().Nodes()[0].Name)
			r.Advance(time.Minute)
			r.begin(toN2)
			r.Cloud().GroupsReadOnly = readOnly
			r.finish()
			r.expectWhole(floors{w: 0})
			r.expectEvictions(w, 0)
		})
	}
}
