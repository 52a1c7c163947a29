package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

// randomTenants puts up to three pools on as few hosts as hold them, and returns a runbook that changes them all.
func randomTenants(t failer, random *rand.Rand) (*twin.Builder, string) {
	b, at := twin.NewBuilder(), cluster.Zonal{Zone: oneZone[0], Name: "hosts"}
	b.Cloud().AddTemplate("n2-hosts", "n2-node-80-640", nil)
	b.Cloud().SetQuota("N2_CPUS", 10000)
	shape := func() string { return fmt.Sprint("n2-standard-", 8<<random.IntN(3)) }
	runbook := fmt.Sprintf("nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: %d}\npools:\n", random.IntN(3))
	var pools []twin.Pool
	for _, name := range []string{"a", "b", "c"}[:1+random.IntN(3)] {
		pools = append(pools, twin.Pool{
			Name: name, Machine: shape(), PerZone: 1 + random.IntN(4), Zones: oneZone,
			Edit: func(p *containerpb.NodePool) { p.Config.NodeGroup = at.Name },
		})
		strategy := []string{"recreate", "recreate, temporaryNodes: 1", "replace, newName: " + name + "2", "in-place"}[random.IntN(4)]
		change := "diskSizeGb: 200, machineType: " + shape()
		if strategy != "in-place" && random.IntN(4) == 0 {
			change += ", nodeGroup: null"
		}
		runbook += fmt.Sprintf("  - {name: %s, strategy: %s, set: {config: {%s}}}\n", name, strategy, change)
	}
	// An autoscaler with no room to spare finds the fewest hosts, and then has to be made to grow like any other group.
	err := b.Cloud().AddGroup(at, cluster.GroupSpec{Template: "n2-hosts", Autoscaling: cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOnlyScaleOut, MaxNodes: 100}})
	if err != nil {
		t.Fatalf("%v", err)
	}
	for _, pool := range pools {
		b.Pool(pool)
	}
	policy := cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOff}
	if random.IntN(3) == 0 {
		policy = cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOnlyScaleOut, MaxNodes: b.Cloud().Group(at).Size}
	}
	if _, err := b.Cloud().Do(&cluster.ChangeGroup{Verb: cluster.VerbSetGroupAutoscaling, Group: at, Spec: cluster.GroupSpec{Autoscaling: policy}}); err != nil {
		t.Fatalf("%v", err)
	}
	return b, runbook
}

// The twin seats each VM as it comes and fails a create that finds no room, so it checks the plan's arithmetic.
func TestThePlannedHostsCarryEveryMigrationAndItsRollback(t *testing.T) {
	t.Parallel()
	for seed := range uint64(envNumber(t, "POOLMIGRATE_SEEDS", 120)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b, runbook := randomTenants(t, rand.New(rand.NewPCG(seed, 0)))
			r := newSeededRig(labelled{t, runbook}, b, runbook, seed)
			warned := slices.ContainsFunc(preflight.Check(preflight.Input{State: r.before, Plan: r.plan}), func(f finding.Finding) bool {
				return f.Kind() == "hosts-kept"
			})
			r.expect(r.run(), progress.Done)
			for name, group := range r.Snapshot().Groups {
				empty := slices.ContainsFunc(group.Hosts, func(host cluster.Host) bool { return len(host.VMs) == 0 })
				if was := r.before.Groups[name]; group.Autoscaling != was.Autoscaling || group.Size > was.Size && (empty || !warned && len(r.plan.Pools) == 1) {
					r.t.Errorf("the group was %+v and is %+v", was, group)
				}
			}
			r.expect(r.run(rollback), progress.RolledBack)
		})
	}
}
