package twin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

func TestNewNodesGetTheirAgentsAndDrivers(t *testing.T) {
	b := NewBuilder()
	b.Pool(Pool{Name: "web"})
	everywhere := b.DaemonSet(App{Name: "logs"})
	picky := b.DaemonSet(App{Name: "tuner", Selector: map[string]string{corev1.LabelInstanceTypeStable: "e2-standard-4"}})
	b.MirrorPods(App{Name: "kube-proxy"})
	tw := b.Twin(Options{})
	result := do(t, tw, creationOf("web-tmp", "n4-standard-2"))
	_, listed := tw.State().Operations[result.Operation]
	equal(t, "the operation is listed with its result", listed, true)
	tw.Advance(10 * time.Minute)

	equal(t, "done", tw.State().Operations[result.Operation].Done, true)
	equal(t, "agents", tw.Ready(everywhere), 6)
	equal(t, "picky agents", tw.Ready(picky), 3)
	node := tw.State().NodesOf("web-tmp")[0]
	equal(t, "pods on a new node", len(tw.State().PodsOn(node.Name)), 2)
	m, _ := machine.FromName("n4-standard-2")
	equal(t, "attach limit", tw.State().Drivers[node.Name][machine.DiskDriver], machine.AttachLimit(m))

	cordonPool(t, tw, "web")
	expect(t, tw, deletion(tw, "web"), "")
	tw.Advance(10 * time.Minute)
	equal(t, "pods left", len(tw.State().Pods()), 6)
}

func TestDeleteIsHeldBackUnlessEveryGuardHolds(t *testing.T) {
	b := twoPools()
	db := b.StatefulSet(App{Name: "db", On: "web", Disk: "pd-ssd"})
	moved := b.Deployment(App{Name: "moved", On: "spare", Replicas: 2, Broken: 1})
	safe := func(tw *Twin) *cluster.DeletePool {
		cordonPool(t, tw, "web")
		a := deletion(tw, "web")
		a.Leave, a.Attached, a.Serving = []types.UID{db.Pods[0].UID}, []string{"pvc-default-data-db-0"}, []types.UID{moved.Pods[1].UID}
		return a
	}
	for name, spoil := range map[string]func(*Twin, *cluster.DeletePool){
		"another pool of the name": func(_ *Twin, a *cluster.DeletePool) { a.Identity = cluster.Identity{"other"} },
		"a pod is there":           func(_ *Twin, a *cluster.DeletePool) { a.Leave = nil },
		"a volume is there":        func(_ *Twin, a *cluster.DeletePool) { a.Attached = nil },
		"a moved pod is not ready": func(_ *Twin, a *cluster.DeletePool) { a.Serving[0] = moved.Pods[0].UID },
		"a moved pod has no node":  func(tw *Twin, _ *cluster.DeletePool) { tw.Preempt(moved.Pods[1].Node) },
		"pods cannot be listed":    func(tw *Twin, _ *cluster.DeletePool) { tw.SetKubernetesOutage("connection refused") },
	} {
		t.Run(name, func(t *testing.T) {
			tw := b.Twin(Options{})
			a := safe(tw)
			spoil(tw, a)
			expect(t, tw, a, cluster.NotSent)
			equal(t, "mutations", len(tw.Cloud().Mutations()), 0)
		})
	}
	tw := b.Twin(Options{})
	tw.PermitLoss(db)
	expect(t, tw, safe(tw), "")
	equal(t, "violations", len(tw.Violations()), 0)
}

func TestWitnessSeesAPoolDeletedUnderAPod(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", On: "web", Replicas: 2})
	tw := b.Twin(Options{})
	tw.Unguard()
	expect(t, tw, deletion(tw, "web"), "")
	tw.Advance(time.Hour)
	equal(t, "violations", len(tw.Violations()), 1)
	equal(t, "fewest ready", tw.FewestReady(w), 0)
	equal(t, "ready once the pods are collected", tw.Ready(w), 2)
}

func TestWitnessSeesAPoolMadeTwice(t *testing.T) {
	tw := twoPools().Twin(Options{})
	for round := range 2 {
		expect(t, tw, creationOf("tmp", "e2-medium"), "")
		tw.Advance(time.Hour)
		equal(t, "violations", len(tw.Violations()), round)
		cordonPool(t, tw, "tmp")
		expect(t, tw, deletion(tw, "tmp"), "")
		tw.Advance(time.Hour)
	}
}

func TestHostUnderAVMIsNotRemoved(t *testing.T) {
	b := NewBuilder()
	group := cluster.Zonal{Zone: zoneB, Name: "hosts"}
	b.Cloud().AddTemplate("n2", "n2-node-80-640", nil)
	if err := b.Cloud().AddGroup(group, cluster.GroupSpec{Template: "n2", Size: 1}); err != nil {
		t.Fatal(err)
	}
	b.Pool(Pool{Name: "licensed", Machine: "n2-standard-8", Zones: []string{zoneB}, Edit: func(p *containerpb.NodePool) { p.Config.NodeGroup = "hosts" }})
	tw := b.Twin(Options{})
	host := tw.State().Groups[group].Hosts[0].Name
	expect(t, tw, &cluster.ChangeGroup{Verb: cluster.VerbRemoveHosts, Group: group, Remove: []string{host}}, cluster.NotSent)
	expect(t, tw, &cluster.ChangeGroup{Verb: cluster.VerbDeleteGroup, Group: group}, cluster.NotSent)
	expect(t, tw, &cluster.ChangeGroup{Verb: cluster.VerbAddHosts, Group: group, Add: 1}, "")
}

func TestCloudRefusalsAreToldApart(t *testing.T) {
	for kind, want := range map[cloud.FaultKind]cluster.Fault{
		cloud.LostReply: cluster.Unknown, cloud.Unavailable: cluster.Unknown, cloud.Busy: cluster.Busy,
		cloud.Expired: cluster.Unauthenticated, cloud.Forbidden: cluster.Forbidden, cloud.QuotaRefused: cluster.NoQuota,
	} {
		tw := twoPools().Twin(Options{})
		tw.Cloud().Inject(cloud.Fault{Kind: kind})
		expect(t, tw, creationOf("tmp", "e2-medium"), want)
		equal(t, string(kind)+" made the pool", tw.State().Pools["tmp"] != nil, kind == cloud.LostReply)
	}
	tw := twoPools().Twin(Options{})
	expect(t, tw, creationOf("web", "e2-medium"), cluster.Exists)
	expect(t, tw, creationOf("Not A Name", "e2-medium"), cluster.Invalid)
	expect(t, tw, &cluster.ResizePool{Name: "missing"}, cluster.Gone)
}

func TestCloudDataIsOldDuringItsOutage(t *testing.T) {
	tw := twoPools().Twin(Options{})
	id := do(t, tw, creationOf("tmp", "e2-medium")).Operation
	tw.Cloud().SetOutage(cloud.ErrUnavailable)
	tw.Advance(time.Hour)
	equal(t, "seen as done", tw.State().Operations[id].Done || tw.State().CloudOutage == "", false)
	tw.Cloud().SetOutage(nil)
	tw.Advance(time.Second)
	equal(t, "seen as done", tw.State().Operations[id].Done && tw.State().CloudOutage == "", true)
}

func TestGKEsOwnRollHonoursPDBs(t *testing.T) {
	b := NewBuilder()
	b.Pool(Pool{Name: "web"})
	w := b.Deployment(App{Name: "app", Replicas: 6, MaxUnavailable: "1"})
	tw := b.Twin(Options{})
	expect(t, tw, &cluster.UpdatePool{Name: "web", Request: &containerpb.UpdateNodePoolRequest{MachineType: "n2-standard-4"}}, "")
	tw.Advance(time.Hour)
	for _, pod := range podsOf(tw, w) {
		equal(t, "machine type", tw.State().Node(pod.Node).Labels[corev1.LabelInstanceTypeStable], "n2-standard-4")
	}
	equal(t, "fewest ready", tw.FewestReady(w), 5)
}

func TestReplacedNodeHasItsNameAndNothingElse(t *testing.T) {
	for name, replace := range map[string]func(*Twin, string){"preempted": (*Twin).Preempt, "repaired": (*Twin).Repair} {
		t.Run(name, func(t *testing.T) {
			b := twoPools()
			w := b.StatefulSet(App{Name: "db", On: "web", Disk: "pd-ssd"})
			tw := b.Twin(Options{})
			cordonPool(t, tw, "web")
			before := *tw.State().Node(w.Pods[0].Node)
			replace(tw, before.Name)
			tw.Advance(10 * time.Minute)
			equal(t, "cordoned", tw.State().Node(before.Name).Unschedulable, false)
			equal(t, "ready", tw.Ready(w), 1)
			expect(t, tw, &cluster.Cordon{Node: before.Name, UID: before.UID}, cluster.Conflict)
		})
	}
}

func TestPodsOfASilentNodeStayTerminating(t *testing.T) {
	b := twoPools()
	w := b.StatefulSet(App{Name: "db", Disk: "pd-ssd"})
	tw := b.Twin(Options{})
	pod := podsOf(tw, w)[0]
	tw.Silence(pod.Node)
	tw.Advance(time.Hour)
	equal(t, "stuck", !pod.Gone() && pod.Terminating() && len(tw.State().AttachedTo(pod.Node)) == 1, true)
}

func TestTakeoverShutsOutTheEarlierSessionButLetsItsRequestLand(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Replicas: 2})
	tw := b.Twin(Options{})
	pods, first := podsOf(tw, w), tw.Connect()
	equal(t, "commit", first.Commit(t.Context(), []byte("one")), nil)
	first.Start(t.Context(), eviction(pods[0]))
	tw.Connect()
	first.Start(t.Context(), eviction(pods[1]))
	results, err := first.Wait(t.Context(), tw.State().Now.Add(time.Minute))
	equal(t, "wait is refused", errors.Is(err, cluster.ErrNotOurs), true)
	equal(t, "fault", results[0].Fault, cluster.NotSent)
	equal(t, "commit is refused", errors.Is(first.Commit(t.Context(), []byte("two")), cluster.ErrNotOurs), true)
	equal(t, "copy", string(tw.Copy()), "one")
	tw.Advance(time.Minute)
	equal(t, "only the first pod went", pods[0].Gone() && !pods[1].Gone(), true)
}

func TestEndedContextLosesNoResult(t *testing.T) {
	tw := twoPools().Twin(Options{})
	session := tw.Connect()
	tw.FailHealthCheck("503")
	session.Start(t.Context(), &cluster.Probe{})
	ended, end := context.WithCancel(t.Context())
	end()
	_, err := session.Wait(ended, tw.State().Now.Add(time.Minute))
	equal(t, "error", err, nil)
	results, _ := session.Wait(t.Context(), tw.State().Now.Add(time.Minute))
	equal(t, "message", results[0].Message, "503")
}

func TestPacedTwinKeepsToItsSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tw := twoPools().Twin(Options{Speed: 60})
		session, began, end := tw.Connect(), time.Now(), tw.State().Now.Add(10*time.Minute)
		waits := 0
		for ; tw.State().Now.Before(end); waits++ {
			if _, err := session.Wait(t.Context(), end); err != nil {
				t.Fatal(err)
			}
		}
		equal(t, "real time", time.Since(began), 10*time.Second)
		equal(t, "frames", waits, 100)
	})
}

// churn evicts every pod of the web pool as fast as PDBs allow, and returns where all pods end up.
func churn(ctx context.Context, snapshot *cluster.State, seed uint64) string {
	tw := New(snapshot, Options{Seed: seed})
	session := tw.Connect()
	for _, node := range tw.State().NodesOf("web") {
		session.Start(ctx, &cluster.Cordon{Node: node.Name, UID: node.UID})
	}
	for workloads := tw.State().WorkloadsOn("web"); len(workloads) > 0; workloads = tw.State().WorkloadsOn("web") {
		for _, w := range workloads {
			for _, pod := range w.Pods {
				if tw.State().Node(pod.Node).Pool() == "web" {
					session.Start(ctx, eviction(pod))
					break
				}
			}
		}
		tw.Advance(10 * time.Second)
	}
	var history strings.Builder
	for _, pod := range tw.State().Pods() {
		fmt.Fprintln(&history, pod.Name, pod.UID, pod.Node, pod.ReadySince.UnixMilli())
	}
	return history.String()
}

func busyCluster(perZone int) *cluster.State {
	b := NewBuilder()
	b.Pool(Pool{Name: "web", Machine: "n2-standard-8", PerZone: perZone})
	b.Pool(Pool{Name: "spare", Machine: "n2-standard-8", PerZone: perZone})
	b.DaemonSet(App{Name: "agent"})
	for i := range 9 * perZone {
		name := fmt.Sprint("app-", i)
		own := &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: name}}
		b.Deployment(App{Name: fmt.Sprintf("team-%d/%s", i%7, name), Replicas: 10, On: "web", MaxUnavailable: "1", Spec: func(spec *corev1.PodSpec) {
			switch i % 3 {
			case 1:
				spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
					RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: corev1.LabelHostname}},
				}}
			case 2:
				spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
					{LabelSelector: own, TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule},
				}
			}
		}})
	}
	return b.State()
}

func TestHistoryDependsOnTheSeedAlone(t *testing.T) {
	snapshot := busyCluster(4)
	first := churn(t.Context(), snapshot, 1)
	equal(t, "the same seed repeats", churn(t.Context(), snapshot, 1) == first, true)
	equal(t, "another seed differs", churn(t.Context(), snapshot, 2) != first, true)
}

// BenchmarkMoveEveryPod reports the cost of one move, which should not rise with the size of the cluster.
func BenchmarkMoveEveryPod(b *testing.B) {
	for _, perZone := range []int{34, 340} {
		snapshot := busyCluster(perZone)
		b.Run(fmt.Sprintf("%d nodes", 3*perZone), func(b *testing.B) {
			for b.Loop() {
				churn(b.Context(), snapshot, 0)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*90*perZone), "µs/move")
		})
	}
}

func TestNodeThatTheSnapshotCaughtJoiningFinishes(t *testing.T) {
	b := twoPools()
	agent := b.DaemonSet(App{Name: "agent"})
	s := b.State()
	young, old := *s.NodesOf("spare")[0], *s.NodesOf("spare")[1]
	young.Ready, young.Created, old.Ready = false, s.Now, false
	s.SetNode(young)
	s.SetNode(old)
	s.RemovePod(s.PodsOn(young.Name)[0].UID)
	delete(s.Drivers, young.Name)
	tw := New(s, Options{})
	tw.Advance(time.Minute)
	equal(t, "has its drivers", len(tw.State().Drivers[young.Name]), 1)
	equal(t, "agents, but for the one on the dead node", tw.Ready(agent), 5)
}
