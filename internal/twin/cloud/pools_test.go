package cloud

import (
	"bytes"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"poolmigrate/internal/cluster"
)

func TestPoolComesAndGoesWithItsNodesAndQuota(t *testing.T) {
	r := newRig(t)
	spec, began := poolOf("web", 3), r.Now()
	unknown := protowire.AppendVarint(protowire.AppendTag(nil, 9999, protowire.VarintType), 7)
	spec.Config.ProtoReflect().SetUnknown(unknown)

	r.start(create(spec))
	if got := r.Pool("web").Spec.GetStatus(); got != pb.NodePool_PROVISIONING || len(r.state.Nodes()) > 0 {
		t.Errorf("at first the pool is %v with %d nodes", got, len(r.state.Nodes()))
	}
	r.finishAll()
	first := r.Pool("web")
	if took := r.Now().Sub(began); first.Spec.GetStatus() != pb.NodePool_RUNNING || len(r.state.NodesOf("web")) != 3 || took != UsualTimes().Create {
		t.Errorf("after %v the pool is %v with %d nodes", took, first.Spec.GetStatus(), len(r.state.Nodes()))
	}
	if !bytes.Equal(first.Spec.GetConfig().ProtoReflect().GetUnknown(), unknown) {
		t.Error("the unknown field was lost")
	}
	if used := r.Facts().Quotas["N2_CPUS"].Usage; used != 12 {
		t.Errorf("%v CPUs are used, want 12", used)
	}

	r.complete(&cluster.DeletePool{Name: "web"})
	if diff := cmp.Diff(newRig(t).Facts(), r.Facts()); diff != "" || r.Pool("web") != nil || len(r.state.Nodes()) > 0 {
		t.Errorf("the pool left something behind:\n%s", diff)
	}
	r.complete(create(spec))
	if r.Pool("web").Identity().Same(first.Identity()) {
		t.Error("a pool created again has its predecessor's identity")
	}
}

func TestCreateRefusesWhatACarelessCloneWouldSend(t *testing.T) {
	for text, spoil := range map[string]func(*pb.NodePool){
		"less than 40":        func(p *pb.NodePool) { p.Name = strings.Repeat("a", 40) },
		"must match":          func(p *pb.NodePool) { p.Name = "web-" },
		"etag":                func(p *pb.NodePool) { p.Etag = "x" },
		"node_image_config":   func(p *pb.NodePool) { p.Config.NodeImageConfig = &pb.CustomImageConfig{Image: "gke-1"} },
		"pod_ipv4_cidr_block": func(p *pb.NodePool) { p.NetworkConfig = &pb.NodeNetworkConfig{PodIpv4CidrBlock: "10.0.0.0/14"} },
		"goog-gke-x":          func(p *pb.NodePool) { p.Config.ResourceLabels = map[string]string{"goog-gke-x": "y"} },
		"metadata.kube-env":   func(p *pb.NodePool) { p.Config.Metadata = map[string]string{"kube-env": "x"} },
		"managed by GKE":      func(p *pb.NodePool) { p.Config.Labels = map[string]string{cluster.PoolLabel: "web"} },
		"reserved for gke":    func(p *pb.NodePool) { p.Config.Labels = map[string]string{"sandbox.gke.io/runtime": "gvisor"} },
		"Invalid resource":    func(p *pb.NodePool) { p.Config.ResourceLabels = map[string]string{"run": "Web"} },
		"must agree":          func(p *pb.NodePool) { p.Config.DiskSizeGb, p.Config.BootDisk = 50, &pb.BootDisk{SizeGb: 100} },
		"is unsupported":      func(p *pb.NodePool) { p.Version = "1.20.0" },
		"does not exist in":   func(p *pb.NodePool) { p.Config.MachineType = "n2-standard-7" },
		"are not compatible":  func(p *pb.NodePool) { p.Config.MachineType, p.Config.DiskType = "n4-standard-4", "pd-balanced" },
		"at least min_node": func(p *pb.NodePool) {
			p.Autoscaling = &pb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 3, MaxNodeCount: 2}
		},
		"Node group \"hosts\"": func(p *pb.NodePool) { p.Config.NodeGroup = "hosts" },
		"more than one taint": func(p *pb.NodePool) {
			p.Config.SandboxConfig = &pb.SandboxConfig{Type: pb.SandboxConfig_GVISOR}
			p.Config.Taints = ownTaints(p.Config)
		},
	} {
		spec := poolOf("web", 1)
		spoil(spec)
		newRig(t).refuses(create(spec), codes.InvalidArgument, text)
	}
}

func TestOperationsConflictAsGKEsDo(t *testing.T) {
	r := newRig(t, poolOf("a", 1), poolOf("b", 1), poolOf("c", 1))
	r.refuses(create(poolOf("a", 1)), codes.AlreadyExists, "zones/europe-west1-b/clusters/prod/nodePools/a.")
	r.refuses(&cluster.DeletePool{Name: "d"}, codes.NotFound, `node pool "d" not found`)

	resize := r.start(&cluster.ResizePool{Name: "a", PerZone: 2})
	r.refuses(&cluster.DeletePool{Name: "a"}, codes.FailedPrecondition, resize)
	r.refuses(&cluster.SetAutoscaling{Name: "b"}, codes.FailedPrecondition, resize)
	r.start(&cluster.SetManagement{Name: "a", Management: &pb.NodeManagement{}})
	r.start(&cluster.DeletePool{Name: "b"})
	r.OperationCap = 3
	r.refuses(&cluster.DeletePool{Name: "c"}, codes.ResourceExhausted, "Too many operations")
	r.OneAtATime = true
	r.refuses(&cluster.DeletePool{Name: "c"}, codes.FailedPrecondition, "incompatible operation")

	r.finishAll()
	r.OneAtATime = false
	upgrade := r.Occupy(pb.Operation_UPGRADE_MASTER, "", time.Hour)
	r.refuses(&cluster.DeletePool{Name: "c"}, codes.FailedPrecondition, upgrade)
}

func TestResizeRewritesTheInitialCount(t *testing.T) {
	r := newRig(t, poolOf("web", 2))
	for _, size := range []int{5, 1} {
		r.complete(&cluster.ResizePool{Name: "web", PerZone: size})
		if pool := r.Pool("web"); pool.Sizes[zone] != size || len(r.state.Nodes()) != size || int(pool.Spec.GetInitialNodeCount()) != size {
			t.Errorf("resized to %d: sizes %v, %d nodes, initial count %d", size, pool.Sizes, len(r.state.Nodes()), pool.Spec.GetInitialNodeCount())
		}
	}
}

func TestFailedCreateLeavesThePoolBehind(t *testing.T) {
	reserved := poolOf("web", 3)
	reserved.Config.ReservationAffinity = &pb.ReservationAffinity{ConsumeReservationType: pb.ReservationAffinity_SPECIFIC_RESERVATION, Values: []string{"mine"}}
	inject := func(kind FaultKind) func(*rig) { return func(r *rig) { r.Inject(Fault{Kind: kind}) } }
	for name, c := range map[string]struct {
		spec    *pb.NodePool
		prepare func(*rig)
		text    string
		status  pb.NodePool_Status
		nodes   int
	}{
		"stockout":   {poolOf("web", 3), inject(Stockout), "GCE_STOCKOUT", pb.NodePool_ERROR, 0},
		"late quota": {poolOf("web", 3), inject(QuotaLate), "GCE_QUOTA_EXCEEDED", pb.NodePool_ERROR, 0},
		"silent":     {poolOf("web", 3), inject(PoolError), "", pb.NodePool_ERROR, 0},
		"addresses":  {poolOf("web", 3), func(r *rig) { r.SetPodRange(DefaultPodRange, "10.64.0.0/23") }, "IP_SPACE", pb.NodePool_RUNNING_WITH_ERROR, 2},
		"reservation": {reserved, func(r *rig) {
			r.SetReservation(cluster.Zonal{Zone: zone, Name: "mine"}, cluster.Reservation{MachineType: "n2-standard-4", Count: 1})
		}, "reservation 'mine'", pb.NodePool_RUNNING_WITH_ERROR, 1},
	} {
		r := newRig(t)
		c.prepare(r)
		op := r.complete(create(c.spec))
		status, nodes := r.Pool("web").Spec.GetStatus(), len(r.state.Nodes())
		if !op.Done || !strings.Contains(op.Error, c.text) || (c.text == "") != (op.Error == "") || status != c.status || nodes != c.nodes {
			t.Errorf("%s: pool %v with %d nodes, operation %+v", name, status, nodes, op)
		}
		r.refuses(create(c.spec), codes.AlreadyExists, "web")
	}
}

func TestQuotaIsRefusedAtOnce(t *testing.T) {
	r := newRig(t, poolOf("web", 2))
	r.SetHeadroom("N2_CPUS", 8)
	r.refuses(create(poolOf("next", 3)), codes.PermissionDenied, `"N2_CPUS": request requires '12.0' and is short '4.0'`)
	r.start(create(poolOf("next", 2)))
	r.refuses(&cluster.ResizePool{Name: "web", PerZone: 3}, codes.PermissionDenied, "N2_CPUS")
}

func TestOnlyALostReplyHasAnEffect(t *testing.T) {
	r := newRig(t, poolOf("web", 1))
	remove := &cluster.DeletePool{Name: "web"}
	for kind, code := range map[FaultKind]codes.Code{
		Unavailable: codes.Unavailable, Busy: codes.FailedPrecondition, Expired: codes.Unauthenticated, Forbidden: codes.PermissionDenied,
	} {
		r.Inject(Fault{Kind: kind, Verb: cluster.VerbDeletePool, Times: 2})
		r.refuses(remove, code, "")
		r.refuses(remove, code, "")
	}
	r.Inject(Fault{Kind: Unavailable, Pool: "another", Times: Always})
	r.Inject(Fault{Kind: LostReply})
	if _, err := r.Do(remove); err == nil {
		t.Error("the reply was not lost")
	}
	if r.finishAll(); r.Pool("web") != nil || len(r.Mutations()) != 1 {
		t.Errorf("the pool is %v after %v", r.Pool("web"), r.Mutations())
	}
}

func TestLabelUpdateKeepsNodesAndMachineUpdateRollsThem(t *testing.T) {
	spec := poolOf("web", 3)
	spec.Config.Labels = map[string]string{"old": "x"}
	r := newRig(t, spec)
	first := r.state.Nodes()[0].Name
	r.resetExtremes()

	r.complete(&cluster.UpdatePool{Name: "web", Request: &pb.UpdateNodePoolRequest{Labels: &pb.NodeLabels{Labels: map[string]string{"new": "y"}}}})
	if node := r.state.Node(first); node == nil || node.Labels["new"] != "y" || node.Labels["old"] != "" {
		t.Fatalf("after a change of labels the node is %+v", node)
	}
	r.refuses(&cluster.UpdatePool{Name: "web", Request: &pb.UpdateNodePoolRequest{MachineType: "e2-medium", Etag: "stale"}}, codes.Aborted, "etag")

	op := r.complete(&cluster.UpdatePool{Name: "web", Request: &pb.UpdateNodePoolRequest{MachineType: "e2-medium"}})
	if op.NodesDone != 3 || op.NodesTotal != 3 || r.fewest != 3 || r.most != 4 || r.Facts().Quotas["N2_CPUS"].Usage != 0 {
		t.Errorf("the roll had from %d to %d nodes and ended as %+v", r.fewest, r.most, op)
	}
}

func TestSnapshotCarriesOnWhereItsCloudWas(t *testing.T) {
	r := newRig(t, poolOf("web", 2))
	r.start(create(poolOf("next", 3)))
	r.start(&cluster.DeletePool{Name: "web"})
	snapshot := r.snapshot()
	copied := rigFrom(t, snapshot.Clone())
	if diff := cmp.Diff(snapshot.Facts, copied.Facts()); diff != "" {
		t.Errorf("facts at the start (-want +got):\n%s", diff)
	}

	r.finishAll()
	copied.finishAll()
	if diff := cmp.Diff(r.Facts(), copied.Facts()); diff != "" {
		t.Errorf("facts at the end (-want +got):\n%s", diff)
	}
	if !copied.Idle() || copied.Pool("web") != nil || len(copied.state.NodesOf("next")) != 3 || len(copied.state.Nodes()) != 3 {
		t.Errorf("the copy ended with pools %v and %d nodes", copied.PoolNames(), len(copied.state.Nodes()))
	}
	if got := snapshot.Pools["next"].Spec.GetStatus(); got != pb.NodePool_PROVISIONING {
		t.Errorf("the snapshot's own pool became %v", got)
	}
}
