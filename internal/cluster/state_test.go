package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

func owned(uid, kind string, by OwnerRef) Owner {
	return Owner{UID: types.UID(uid), Kind: kind, Namespace: "shop", Name: uid, Controller: by, Replicas: 2}
}

func ref(uid, kind string) OwnerRef { return OwnerRef{UID: types.UID(uid), Kind: kind, Name: uid} }

func podOf(uid string, by OwnerRef) Pod {
	return Pod{UID: types.UID(uid), Namespace: "shop", Name: uid, Controller: by, Spec: &corev1.PodSpec{}, Requests: Resources{MilliCPU: 100, Pods: 1}}
}

func TestAPodBelongsToItsTopOwnerFoundByUID(t *testing.T) {
	operator := OwnerRef{UID: "cr", Kind: "Rollout", Name: "cr", Custom: true}
	detached := podOf("detached", OwnerRef{})
	detached.Annotations = map[string]string{DetachedFromAnnotation: "cart"}
	s := NewState(Ref{}, time.Time{})
	for _, owner := range []Owner{
		owned("cart-1", KindReplicaSet, ref("cart", KindDeployment)), owned("cart", KindDeployment, OwnerRef{}),
		owned("nightly-1", KindJob, ref("nightly", KindCronJob)), owned("nightly", KindCronJob, OwnerRef{}),
		owned("cr-1", KindReplicaSet, operator), owned("server", KindDeployment, operator),
		owned("server-1", KindReplicaSet, ref("server", KindDeployment)),
	} {
		s.SetOwner(owner)
	}
	for want, pod := range map[string]Pod{
		"shop/deployment/cart":   detached,
		"shop/cronjob/nightly":   podOf("a", ref("nightly-1", KindJob)),
		"shop/rollout/cr":        podOf("b", ref("cr-1", KindReplicaSet)),
		"shop/deployment/server": podOf("c", ref("server-1", KindReplicaSet)),
		"shop/pod/orphan":        podOf("orphan", OwnerRef{UID: "an-earlier-cart-1", Kind: KindReplicaSet, Name: "cart-1"}),
	} {
		if got := s.SetPod(pod).Workload().ID(); got != want {
			t.Errorf("pod %s belongs to %s, want %s", pod.Name, got, want)
		}
	}
}

// describeIndexes prints everything that the indexes answer.
func describeIndexes(s *State) []string {
	names := func(pods []*Pod) string {
		var all []string
		for _, pod := range pods {
			all = append(all, pod.Name)
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
	var lines []string
	for _, w := range s.Workloads() {
		replicas, known := s.Replicas(w)
		lines = append(lines, fmt.Sprint(w.ID(), " ", replicas, known, ": ", names(w.Pods), w.MovableOn("pool0"), w.MovableOn("pool1")))
	}
	for _, node := range s.Nodes() {
		lines = append(lines, node.Name+" of "+node.Pool())
	}
	for _, pdb := range s.PDBs() {
		lines = append(lines, fmt.Sprint("PDB ", pdb.Name, ": ", names(slices.Collect(pdb.Pods()))))
	}
	for _, pod := range s.Pods() {
		lines = append(lines, fmt.Sprint(pod.Name, " of ", pod.Workload().ID(), " under ", len(pod.PDBs()), " in ", pod.Pool(), pod.Serving(),
			pod.Host() == s.Node(pod.Node), pod.Owner() == s.Owner(pod.Controller.UID)))
	}
	for _, node := range []string{"", "n0", "n1"} {
		lines = append(lines, fmt.Sprint("on ", node, " ", s.Requested(node), ": ", names(s.PodsOn(node))))
	}
	return append(lines, names(slices.Clone(s.PodsMatching("shop", labels.SelectorFromSet(labels.Set{"app": "0"})))))
}

// Watches deliver objects in any order, so the indexes must depend on the objects alone. A clone is built afresh.
func TestIndexesDoNotDependOnTheOrderOfEvents(t *testing.T) {
	custom := OwnerRef{UID: "cr", Kind: "Kafka", Name: "cr", Custom: true}
	owners := []Owner{
		owned("d", KindDeployment, OwnerRef{}), owned("rs", KindReplicaSet, ref("d", KindDeployment)), owned("rs", KindReplicaSet, OwnerRef{}),
		owned("sts", KindStatefulSet, custom), owned("sts", KindStatefulSet, OwnerRef{}), owned("ds", KindDaemonSet, OwnerRef{}),
	}
	controllers := []OwnerRef{{}, ref("rs", KindReplicaSet), ref("sts", KindStatefulSet), ref("ds", KindDaemonSet), custom}
	selectors := []labels.Selector{labels.Everything(), labels.Nothing(), labels.SelectorFromSet(labels.Set{"app": "0"}), labels.SelectorFromSet(labels.Set{"app": "1"})}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := NewState(Ref{}, time.Time{})
		for step := range 60 {
			pod := podOf(fmt.Sprint("p", random.IntN(6)), controllers[random.IntN(len(controllers))])
			pod.Node, pod.Labels = []string{"", "n0", "n1"}[random.IntN(3)], map[string]string{"app": fmt.Sprint(random.IntN(2))}
			pod.Phase = []corev1.PodPhase{corev1.PodRunning, corev1.PodSucceeded}[random.IntN(2)]
			pod.ReadySince, pod.Requests.MilliCPU = time.Unix(1, 0), random.Int64N(2)
			node := Node{Name: fmt.Sprint("n", random.IntN(2)), Ready: random.IntN(2) == 0, Labels: map[string]string{PoolLabel: fmt.Sprint("pool", random.IntN(2))}}
			owner := owners[random.IntN(len(owners))]
			pdb := PDB{Namespace: "shop", Name: fmt.Sprint("b", random.IntN(2)), Selector: selectors[random.IntN(len(selectors))]}
			[]func(){
				func() { s.SetPod(pod) }, func() { s.SetPod(pod) }, func() { s.RemovePod(pod.UID) },
				func() { s.SetOwner(owner) }, func() { s.RemoveOwner(owner.UID) },
				func() { s.SetPDB(pdb) }, func() { s.RemovePDB(pdb.Key()) },
				func() { s.SetNode(node) }, func() { s.RemoveNode(node.Name) },
			}[random.IntN(9)]()
			if diff := cmp.Diff(describeIndexes(s.Clone()), describeIndexes(s)); diff != "" {
				t.Fatalf("seed %d, step %d (-afresh +kept up):\n%s", seed, step, diff)
			}
		}
	}
}

func TestAPodSetHoldsWhatAMapWouldAtAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pods, want := make([]Pod, 4*longestSearch), map[*Pod]bool{}
	var set podSet
	for step := range 5000 {
		if pod := &pods[random.IntN(len(pods))]; random.IntN(2) == 0 {
			set.remove(pod)
			delete(want, pod)
		} else if !want[pod] {
			set.add(pod)
			want[pod] = true
		}
		if len(set.pods) != len(want) || slices.ContainsFunc(set.pods, func(pod *Pod) bool { return !want[pod] }) {
			t.Fatalf("at step %d it has %d pods, want %d and no others", step, len(set.pods), len(want))
		}
	}
	if set.slots == nil {
		t.Error("the set never outgrew its list")
	}
}

func TestATableKnowsAWorkloadThatComesBack(t *testing.T) {
	s := NewState(Ref{}, time.Time{})
	var table Table[int]
	operated := func(i int) Pod {
		return podOf(fmt.Sprint("p", i), OwnerRef{UID: types.UID(fmt.Sprint("cr", i)), Kind: "Kafka", Custom: true})
	}
	for i := range 3 * tablePage {
		w := s.SetPod(operated(i)).Workload()
		*table.Of(w) = i
		if s.RemovePod(operated(i).UID); !w.Gone() {
			t.Fatal("a custom kind's workload outlasted its pods")
		}
	}
	for i := range 3 * tablePage {
		if got := *table.Of(s.SetPod(operated(i)).Workload()); got != i {
			t.Errorf("workload %d has the value of %d", i, got)
		}
	}
}

func TestChangesNameOnlyTheWorkloadsThatWereTouched(t *testing.T) {
	s := NewState(Ref{}, time.Time{})
	for _, name := range []string{"a", "b"} {
		s.SetOwner(owned(name, KindStatefulSet, OwnerRef{}))
		pod := podOf(name+"-0", ref(name, KindStatefulSet))
		pod.Node, pod.Labels = "node-"+name, map[string]string{"app": name}
		s.SetNode(Node{Name: pod.Node, Ready: true})
		s.SetPod(pod)
	}
	for what, change := range map[string]func(){
		"its owner": func() { s.SetOwner(owned("a", KindStatefulSet, OwnerRef{})) },
		"its pod":   func() { s.SetPod(*s.Pod("a-0")) },
		"its PDB": func() {
			s.SetPDB(PDB{Namespace: "shop", Name: "a", Selector: labels.SelectorFromSet(labels.Set{"app": "a"})})
		},
		"its node": func() { s.RemoveNode("node-a") },
	} {
		s.TakeChanges()
		change()
		if changed := s.TakeChanges().Workloads; len(changed) != 1 || changed[0].Name != "a" {
			t.Errorf("a change to %s touched %d workloads", what, len(changed))
		}
	}
}

func TestAPodStaysItsDeploymentsThroughASurgeAndBack(t *testing.T) {
	s := NewState(Ref{}, time.Time{})
	s.SetOwner(owned("cart", KindDeployment, OwnerRef{}))
	s.SetOwner(owned("cart-1", KindReplicaSet, ref("cart", KindDeployment)))
	set, mark := ref("cart-1", KindReplicaSet), map[string]string{DetachedFromAnnotation: "cart"}
	for i, stage := range []struct {
		by   OwnerRef
		mark map[string]string
	}{{set, nil}, {set, mark}, {OwnerRef{}, mark}, {OwnerRef{}, nil}, {set, nil}} {
		pod := podOf("p", stage.by)
		pod.Annotations = stage.mark
		if got := s.SetPod(pod).Workload().ID(); got != "shop/deployment/cart" {
			t.Errorf("at stage %d it belongs to %s", i, got)
		}
	}
}
