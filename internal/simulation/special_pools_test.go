package simulation

import (
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestAnEmptyFlexStartPoolKeepsItsAutoscalerAndItsCounts(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Edit: func(spec *containerpb.NodePool) {
		emptyAutoscaled(spec)
		spec.Autoscaling.MinNodeCount, spec.Config.FlexStart, spec.QueuedProvisioning = 0, new(true), &containerpb.NodePool_QueuedProvisioning{Enabled: true}
	}})
	r := newRig(t, b, toN2)
	r.finish()
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	if sent := len(r.Cloud().Mutations()); sent != 8 {
		t.Errorf("%d requests were sent for four creates and four deletes\n%s", sent, r.transcript())
	}
}

func TestAGPUPoolEndsWithTheTaintThatThePlanShows(t *testing.T) {
	for name, c := range map[string]struct{ tainted, besideOthers, want bool }{
		"set by hand in a cluster of GPU pools": {true, false, true},
		"none in a cluster of GPU pools":        {false, false, false},
		"none, but GKE will add it":             {false, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", Machine: "n1-standard-4", Edit: func(spec *containerpb.NodePool) {
				if spec.Config.Accelerators = []*containerpb.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 1}}; c.tainted {
					spec.Config.Taints = append(spec.Config.Taints, machine.GPUTaint())
				}
			}})
			if c.besideOthers {
				b.Pool(twin.Pool{Name: "other"})
			}
			r := newRig(t, b, "pools: [{name: web, set: {config: {diskSizeGb: 200}}}]")
			r.finish()
			shown := plan.Changed(r.plan.Pools[0].Changes, "config.taints")
			if has := plan.HasTaint(r.Cloud().Pool("web").Spec, machine.GPUTaint()); has != c.want || shown != (c.want != c.tainted) {
				t.Errorf("the pool has the taint: %t, and the plan shows a change: %t", has, shown)
			}
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
		})
	}
}
