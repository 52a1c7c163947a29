package cloud

import (
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"poolmigrate/internal/cluster"
)

var hosts = cluster.Zonal{Zone: zone, Name: "hosts"}

// onHosts is a pool of which two nodes fill a host.
func onHosts(name string, nodes int32) *containerpb.NodePool {
	spec := poolOf(name, nodes)
	spec.Config.MachineType, spec.Config.NodeGroup = "n2-standard-32", hosts.Name
	return spec
}

func rigWithHost(t *testing.T, autoscaling cluster.GroupAutoscaling) *rig {
	r := newRig(t)
	r.AddTemplate("n2", "n2-node-80-640", nil)
	r.must(r.AddGroup(hosts, cluster.GroupSpec{Template: "n2", Size: 1, Autoscaling: autoscaling}))
	r.must(r.AddPool(onHosts("licensed", 2)))
	return r
}

func TestFullGroupTakesNoVMUntilItGrows(t *testing.T) {
	r := rigWithHost(t, cluster.GroupAutoscaling{})
	if op := r.complete(create(onHosts("next", 1))); !strings.Contains(op.Error, "No feasible nodes") {
		t.Errorf("on a full host the create ended as %+v", op)
	}
	r.complete(&cluster.DeletePool{Name: "next"})

	grow := &cluster.ChangeGroup{Verb: cluster.VerbAddHosts, Group: hosts, Add: 1, RequestID: "once"}
	if first, again := r.complete(grow), r.complete(grow); first.ID != again.ID || r.Group(hosts).Size != 2 {
		t.Errorf("a repeated request left %d hosts", r.Group(hosts).Size)
	}
	if op := r.complete(create(onHosts("next", 1))); op.Error != "" || r.Facts().Quotas["N2_CPUS"].Usage != 160 {
		t.Errorf("with a second host the create ended as %+v, using %+v", op, r.Facts().Quotas["N2_CPUS"])
	}
}

func TestHostUnderAVMCannotBeRemoved(t *testing.T) {
	r := rigWithHost(t, cluster.GroupAutoscaling{})
	before := r.Group(hosts)
	remove := &cluster.ChangeGroup{Verb: cluster.VerbRemoveHosts, Group: hosts, Remove: []string{before.Hosts[0].Name}}
	r.refuses(remove, codes.InvalidArgument, "being used")
	r.refuses(&cluster.ChangeGroup{Verb: cluster.VerbDeleteGroup, Group: hosts}, codes.InvalidArgument, "being used")

	r.complete(&cluster.DeletePool{Name: "licensed"})
	r.complete(remove)
	if r.Group(hosts).Size != 0 || len(before.Hosts[0].VMs) != 2 {
		t.Errorf("the group is %+v, and its earlier reading %+v", r.Group(hosts), before)
	}
}

func TestAutoscaledGroupFollowsItsVMs(t *testing.T) {
	r := rigWithHost(t, cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOn, MinNodes: 1, MaxNodes: 2})
	r.refuses(&cluster.ChangeGroup{Verb: cluster.VerbAddHosts, Group: hosts, Add: 1}, codes.InvalidArgument, "autoscaled")
	if op := r.complete(create(onHosts("next", 3))); r.Group(hosts).Size != 2 || len(r.state.NodesOf("next")) != 2 || op.Error == "" {
		t.Errorf("the group grew to %d hosts, and the create ended as %+v", r.Group(hosts).Size, op)
	}
	if r.complete(&cluster.DeletePool{Name: "next"}); r.Group(hosts).Size != 1 {
		t.Errorf("%d hosts are left, want 1", r.Group(hosts).Size)
	}
}
