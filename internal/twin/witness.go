package twin

import (
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
)

// witness keeps the twin's own account of harm done, which owes nothing to what a run reports.
type witness struct {
	serving    cluster.Table[served]
	violations []string
	created    map[string]*creation
}

// served is how many pods of a workload are serving, and the least that this has been.
type served struct{ now, fewest int }

func (t *Twin) startWitness(workloads []*cluster.Workload) {
	t.created = map[string]*creation{}
	for _, workload := range workloads {
		for _, pod := range workload.Pods {
			t.countServing(pod, +1)
		}
		count := t.serving.Of(workload)
		count.fewest = count.now
	}
}

func (t *Twin) countServing(pod *cluster.Pod, change int) {
	if pod.Serving() {
		t.serving.Of(pod.Workload()).now += change
	}
}

func (t *Twin) noteFewest(w *cluster.Workload) {
	count := t.serving.Of(w)
	count.fewest = min(count.fewest, count.now)
}

// servedOf takes a workload of the snapshot too.
func (t *Twin) servedOf(w *cluster.Workload) served {
	if own := t.state.Workload(w.UID); own != nil {
		return *t.serving.Of(own)
	}
	return served{}
}

// Ready is how many of the workload's pods are serving now. The workload may be the snapshot's or the twin's.
func (t *Twin) Ready(w *cluster.Workload) int { return t.servedOf(w).now }

// FewestReady is the least that Ready has been, at any moment.
func (t *Twin) FewestReady(w *cluster.Workload) int { return t.servedOf(w).fewest }

// Violations describes everything that the cloud was made to do and never should be.
func (t *Twin) Violations() []string { return slices.Clone(t.violations) }

// creation is the latest accepted create of a pool's name.
type creation struct {
	spec      *containerpb.NodePool
	operation string
	deleted   bool
}

// harmOf says what would be destroyed along with the machines that the action removes. It does not use the
// action's own Objection, so that it can show a fault there.
func (t *Twin) harmOf(action cluster.CloudAction) string {
	switch a := action.(type) {
	case *cluster.DeletePool:
		for _, node := range t.state.NodesOf(a.Name) {
			for _, pod := range t.state.PodsOn(node.Name) {
				if pod.Movable() && !slices.Contains(a.Leave, pod.UID) {
					return fmt.Sprintf("pod %s is on node %s", pod.Key(), node.Name)
				}
			}
		}
	case *cluster.ChangeGroup:
		group := t.cloud.Group(a.Group)
		if group == nil {
			return ""
		}
		for _, host := range group.Hosts {
			goes := a.Verb == cluster.VerbDeleteGroup || a.Verb == cluster.VerbRemoveHosts && slices.Contains(a.Remove, host.Name)
			if goes && len(host.VMs) > 0 {
				return fmt.Sprintf("VM %s is on host %s", host.VMs[0], host.Name)
			}
		}
	}
	return ""
}

// witnessMutation notes an action that the cloud has accepted. A pool that is made, deleted and made again just the
// same, though nothing was wrong with it, is what a repeated create or delete looks like.
func (t *Twin) witnessMutation(action cluster.CloudAction, operation, harm string) {
	if harm != "" {
		t.violations = append(t.violations, action.String()+" was accepted while "+harm)
	}
	earlier := t.created[action.Target().Pool]
	switch a := action.(type) {
	case *cluster.CreatePool:
		if earlier != nil && earlier.deleted && proto.Equal(earlier.spec, a.Spec) {
			t.violations = append(t.violations, action.String()+" was accepted twice")
		}
		t.created[a.Spec.GetName()] = &creation{spec: a.Spec, operation: operation}
	case *cluster.DeletePool:
		if pool := t.state.Pools[a.Name]; earlier != nil && pool != nil {
			earlier.deleted = pool.Spec.GetStatus() == containerpb.NodePool_RUNNING && t.state.Operations[earlier.operation].Error == ""
		}
	}
}

func stopping(pool *cluster.Pool) bool { return pool.Spec.GetStatus() == containerpb.NodePool_STOPPING }
