package twin

import (
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

const zoneB = "europe-west1-b"

// twoPools has the pools web and spare, each with a node in three zones.
func twoPools() *Builder {
	b := NewBuilder()
	b.Pool(Pool{Name: "web"})
	b.Pool(Pool{Name: "spare", Machine: "n2-standard-4"})
	return b
}

// do sends an action through a new session and waits for its result.
func do(t *testing.T, tw *Twin, action cluster.Action) cluster.Result {
	t.Helper()
	session := tw.Connect()
	session.Start(t.Context(), action)
	for {
		results, err := session.Wait(t.Context(), tw.State().Now.Add(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		if len(results) > 0 {
			return results[0]
		}
	}
}

func expect(t *testing.T, tw *Twin, action cluster.Action, fault cluster.Fault) {
	t.Helper()
	if result := do(t, tw, action); result.Fault != fault {
		t.Fatalf("%s: got fault %q (%s), want %q", action, result.Fault, result.Message, fault)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// podsOf are the twin's own pods of a workload, by name.
func podsOf(tw *Twin, w *cluster.Workload) []*cluster.Pod {
	var pods []*cluster.Pod
	for _, pod := range tw.State().Pods() {
		if pod.Workload().UID == w.UID {
			pods = append(pods, pod)
		}
	}
	return pods
}

func onSpare(tw *Twin, w *cluster.Workload) int {
	count := 0
	for _, pod := range podsOf(tw, w) {
		if node := tw.State().Node(pod.Node); node != nil && node.Pool() == "spare" {
			count++
		}
	}
	return count
}

func eviction(pod *cluster.Pod) *cluster.Evict { return &cluster.Evict{Pod: pod.Key(), UID: pod.UID} }

func cordonPool(t *testing.T, tw *Twin, pool string) {
	t.Helper()
	for _, node := range tw.State().NodesOf(pool) {
		expect(t, tw, &cluster.Cordon{Node: node.Name, UID: node.UID, Run: "run"}, "")
	}
}

func deletion(tw *Twin, pool string) *cluster.DeletePool {
	return &cluster.DeletePool{Name: pool, Identity: tw.State().Pools[pool].Identity()}
}

func creationOf(name, machineType string) *cluster.CreatePool {
	return &cluster.CreatePool{Spec: &containerpb.NodePool{Name: name, InitialNodeCount: 1, Config: &containerpb.NodeConfig{MachineType: machineType}}}
}

// timeUntil is the virtual time that passes before the condition holds.
func timeUntil(t *testing.T, tw *Twin, holds func() bool) time.Duration {
	t.Helper()
	start := tw.State().Now
	for !holds() {
		if tw.Advance(100 * time.Millisecond); tw.State().Now.Sub(start) > time.Hour {
			t.Fatal("the condition did not hold within an hour")
		}
	}
	return tw.State().Now.Sub(start).Round(time.Second)
}
