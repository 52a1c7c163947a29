package twin

import (
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// violations judges what a run does by what the test has said to be true. It uses no rule of the drain's or the
// guard's, and trusts nothing that an action says of itself, so that it can show a fault there.
type violations struct {
	found   []string
	created map[string]*creation
	// requested are the VMs that runs have asked each instance group for.
	requested map[cluster.Zonal][]string
	// permitted are the workloads whose pods and data the operator has given up.
	permitted map[types.UID]bool
	// handMade are the pools that someone else has created since the twin began, and deleting those that a run deletes.
	handMade, deleting []cluster.Identity
	// limits are the most VMs that some pools may have together.
	limits []vmLimit
	// released are the VMs that a run deletes.
	released []string
	held     bool
	// drainable are the pools whose nodes the operator has left for GKE to drain.
	drainable []string
}

// dataAnnotation marks the pods of an App that HoldsData.
const dataAnnotation = "twin.poolmigrate/holds-data"

// creation is the latest accepted create of a pool's name.
type creation struct {
	spec      *containerpb.NodePool
	operation string
	deleted   bool
}

// Violations describes everything that a run did and never should.
func (t *Twin) Violations() []string { return slices.Clone(t.found) }

// PermitLoss says that the operator has given up the workload's pods and data.
func (t *Twin) PermitLoss(w *cluster.Workload) { t.permitted[w.UID] = true }

// PermitDrainByGKE says that the operator lets GKE drain and remove nodes of the pool.
func (t *Twin) PermitDrainByGKE(pool string) { t.drainable = append(t.drainable, pool) }

type vmLimit struct {
	pools []string
	most  int
}

// LimitVMs says that no request may leave these pools with more VMs, counting those that are asked for or being deleted.
func (t *Twin) LimitVMs(most int, pools ...string) { t.limits = append(t.limits, vmLimit{pools, most}) }

// SetHeld says whether the operator has paused or stopped the run, after which it may only undo its own marks.
func (t *Twin) SetHeld(held bool) { t.held = held }

// MakePoolByHand creates a pool as someone else would, in place of any that has its name. No run may touch it.
func (t *Twin) MakePoolByHand(spec *containerpb.NodePool) error {
	t.cloud.RemovePool(spec.GetName())
	err := t.cloud.AddPool(spec)
	if pool := t.cloud.Pool(spec.GetName()); pool != nil {
		t.handMade = append(t.handMade, pool.Identity())
	}
	return err
}

func (t *Twin) violate(format string, args ...any) {
	t.found = append(t.found, fmt.Sprintf(format, args...))
}

func (t *Twin) poolIsAmong(name string, identities []cluster.Identity) bool {
	identity := t.cloud.IdentityOf(name)
	return identity != nil && slices.ContainsFunc(identities, identity.Same)
}

func (t *Twin) witnessSending(action cluster.Action) {
	switch a := action.(type) {
	case *cluster.RefreshCloud, *cluster.FollowOperation, *cluster.Probe, *cluster.ReadEvents, *cluster.Reattach, *cluster.RemovePullPod:
		return
	case *cluster.SetTaints:
		if node := t.state.Node(a.Node); node == nil || len(a.Taints) <= len(node.Taints) {
			return
		}
	}
	if t.held {
		t.violate("%s was sent after a pause or a stop", action)
	}
}

// witnessEdit notes a change to a node or a pod of someone else's pool.
func (t *Twin) witnessEdit(action cluster.Action) {
	if len(t.handMade) == 0 {
		return
	}
	var node *cluster.Node
	switch a := action.(type) {
	case *cluster.Cordon:
		if named := t.state.Node(a.Node); named != nil && named.UID == a.UID {
			node = named
		}
	case *cluster.Evict:
		if pod := t.state.Pod(a.UID); pod != nil {
			node = pod.Host()
		}
	}
	if node != nil && t.poolIsAmong(node.Pool(), t.handMade) {
		t.violate("%s was sent to a pool that is someone else's", action)
	}
}

// witnessStop notes a pod that is told to stop by a run, or by GKE at a run's request.
func (t *Twin) witnessStop(pod *cluster.Pod) {
	if pod.Annotations[dataAnnotation] != "" && pod.Live() && !t.permitted[pod.Workload().UID] {
		t.violate("the data of pod %s was erased without consent", pod.Key())
	}
}

// witnessNodeRemoval notes the pods that have come to a node between the acceptance of its deletion, or its pool's, and its end.
func (t *Twin) witnessNodeRemoval(name string) {
	if node := t.state.Node(name); node != nil && (t.poolIsAmong(node.Pool(), t.deleting) || slices.Contains(t.released, name)) {
		for _, pod := range t.victimsOn(node) {
			t.violate("node %s was removed under pod %s", name, pod.Key())
		}
	}
}

func (t *Twin) victimsOn(node *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(t.state.PodsOn(node.Name)), func(pod *cluster.Pod) bool {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		daemon := pod.Controller.Kind == "DaemonSet" && t.state.Owner(pod.Controller.UID) != nil
		ended := pod.Phase == corev1.PodSucceeded || pod.Phase == corev1.PodFailed
		return static || daemon || ended || t.permitted[pod.Workload().UID]
	})
}

// harmsOf says what is wrong with the action, if the cloud accepts it.
func (t *Twin) harmsOf(action cluster.CloudAction) []string {
	var harms []string
	name := action.Target().Pool
	if t.poolIsAmong(name, t.handMade) {
		harms = append(harms, "the pool is someone else's")
	}
	removable := func(*cluster.Node) bool { return false }
	switch a := action.(type) {
	case *cluster.DeletePool:
		removable = func(*cluster.Node) bool { return true }
	case *cluster.ResizePool:
		sizes := t.sizesOf(name)
		removable = func(node *cluster.Node) bool {
			return sizes[node.Zone()] > a.PerZone && !slices.Contains(t.drainable, name)
		}
	case *cluster.ChangeInstances:
		removable = func(node *cluster.Node) bool {
			return a.Verb != cluster.VerbCreateInstances && slices.Contains(a.Names, node.Name)
		}
	case *cluster.ChangeGroup:
		return t.harmsToHosts(a)
	}
	for _, node := range t.state.NodesOf(name) {
		if !removable(node) {
			continue
		}
		if victims := t.victimsOn(node); len(victims) > 0 {
			return append(harms, fmt.Sprintf("pod %s is on node %s", victims[0].Key(), node.Name))
		}
	}
	return harms
}

func (t *Twin) harmsToHosts(a *cluster.ChangeGroup) []string {
	group := t.cloud.Group(a.Group)
	if group == nil {
		return nil
	}
	for _, host := range group.Hosts {
		goes := a.Verb == cluster.VerbDeleteGroup || a.Verb == cluster.VerbRemoveHosts && slices.Contains(a.Remove, host.Name)
		if goes && len(host.VMs) > 0 {
			return []string{fmt.Sprintf("VM %s is on host %s", host.VMs[0], host.Name)}
		}
	}
	return nil
}

// witnessMutation notes an action that the cloud has accepted. A pool that is made, deleted and made again just the
// same, though nothing was wrong with it, is what a repeated create or delete looks like.
func (t *Twin) witnessMutation(action cluster.CloudAction, operation string, harms []string) {
	for _, harm := range harms {
		t.violate("%s was accepted while %s", action, harm)
	}
	for _, limit := range t.limits {
		adds := action.Target().Verb == cluster.VerbCreateInstances || action.Target().Verb == cluster.VerbCreatePool || action.Target().Verb == cluster.VerbResizePool
		if vms := t.cloud.VMs(limit.pools...); adds && slices.Contains(limit.pools, action.Target().Pool) && vms > limit.most {
			t.violate("%s left %d VMs, past the limit of %d", action, vms, limit.most)
		}
	}
	earlier := t.created[action.Target().Pool]
	switch a := action.(type) {
	case *cluster.CreatePool:
		if earlier != nil && earlier.deleted && proto.Equal(earlier.spec, a.Spec) {
			t.violate("%s was accepted twice", action)
		}
		t.created[a.Spec.GetName()] = &creation{spec: a.Spec, operation: operation}
	case *cluster.ChangeInstances:
		if t.witnessInstances(a); a.Verb == cluster.VerbDeleteInstances && harms == nil {
			t.released = append(t.released, a.Names...)
		}
	case *cluster.DeletePool:
		pool := t.state.Pools[a.Name]
		if pool != nil && harms == nil {
			t.deleting = append(t.deleting, pool.Identity())
		}
		if earlier != nil && pool != nil {
			earlier.deleted = pool.Spec.GetStatus() == containerpb.NodePool_RUNNING && t.state.Operations[earlier.operation].Error == ""
		}
	}
}

// witnessInstances notes VMs that are asked for twice: under one name, or by more requests than their zone has need of.
func (t *Twin) witnessInstances(a *cluster.ChangeInstances) {
	if a.Verb != cluster.VerbCreateInstances {
		return
	}
	for _, name := range a.Names {
		if slices.Contains(t.requested[a.Group], name) {
			t.violate("VM %s was asked for twice", name)
		}
	}
	t.requested[a.Group] = append(t.requested[a.Group], a.Names...)
	existing := slices.DeleteFunc(slices.Clone(t.requested[a.Group]), func(name string) bool { return !t.cloud.HasVM(a.Pool, name) })
	if len(existing) > a.Size {
		t.violate("%s left %d requested VMs where %d were wanted", a, len(existing), a.Size)
	}
}
