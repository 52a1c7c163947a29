package pack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
)

// Shortfall is why some count of nodes did not hold the pods.
type Shortfall struct {
	// Because is a clause.
	Because string
	// More is how many more nodes in each zone are worth trying. It is zero if more would not help.
	More int
}

// Place puts every pod on this many nodes in each zone, as the scheduler would with the hardest pods first. It returns
// nil if all found a node.
func (s *Shape) Place(perZone int) *Shortfall {
	t := &trial{Shape: s, state: s.pods.otherPools(), own: map[*cluster.Node]bool{}}
	t.placer = fit.NewFirstFit(t.state)
	defer t.removeNodes()
	t.addNodes(perZone)
	left := s.hardestFirst()
	// A pod that follows another, or keeps a spread, may fit only once others are there.
	for before := -1; len(left) > 0 && t.held != before; {
		before = t.held
		for i := range left {
			t.place(&left[i])
		}
		left = slices.DeleteFunc(left, func(u unplaced) bool { return u.count == 0 })
	}
	if len(left) == 0 {
		return nil
	}
	var lacking load
	for _, u := range left {
		lacking = lacking.plus(&u.group)
	}
	t.addNodes(1)
	for _, u := range left {
		// More nodes make room beside the pod that it follows, though it cannot use them itself.
		if _, why := t.placer.Place(u.candidate, t.isOwn); why != nil && u.why.Cause != fit.PodAffinity {
			return &Shortfall{Because: fmt.Sprintf("a pod of %s finds no node however many there are: %s", u.workload.ID(), why.Message)}
		}
	}
	free := s.allocatable.Minus(s.perNode)
	nodes := max(lacking.MilliCPU/max(free.MilliCPU, 1), lacking.Memory/max(free.Memory, 1), lacking.Pods/max(free.Pods, 1))
	// In a large pool a step of a fiftieth bounds the number of tries, and what it may overshoot by.
	more := max(1, perZone/50, int(nodes)/len(s.nodes))
	return &Shortfall{fmt.Sprintf("with fewer a pod of %s finds no node: %s", left[0].workload.ID(), left[0].why.Message), more}
}

// unplaced is the pods of a group that have no node yet.
type unplaced struct {
	group
	why *fit.Misfit
}

// hardestFirst has the pods that are tied to a zone first, and then the largest.
func (s *Shape) hardestFirst() []unplaced {
	all := make([]unplaced, len(s.pods.groups))
	for i, g := range s.pods.groups {
		all[i].group = g
	}
	hardness := func(u unplaced) float64 {
		wants := u.candidate.Requests
		share := max(float64(wants.MilliCPU)/float64(max(s.allocatable.MilliCPU, 1)), float64(wants.Memory)/float64(max(s.allocatable.Memory, 1)))
		if u.zone != "" {
			share++
		}
		return share
	}
	slices.SortStableFunc(all, func(a, b unplaced) int { return cmp.Compare(hardness(b), hardness(a)) })
	return all
}

// otherPools is the cluster without the pool. Its pods count for affinity and spread, and its nodes take no pod.
func (p *Pods) otherPools() *cluster.State {
	if p.elsewhere != nil {
		return p.elsewhere
	}
	from, rest := p.state, cluster.NewState(p.state.Ref, p.state.Now)
	rest.Facts, rest.Claims, rest.Volumes, rest.Namespaces = from.Facts, from.Claims, from.Volumes, from.Namespaces
	for _, node := range from.Nodes() {
		if node.Pool() == p.pool {
			continue
		}
		rest.SetNode(*node)
		for _, pod := range from.PodsOn(node.Name) {
			if pod.Live() && !pod.Placeholder() {
				rest.SetPod(cluster.Pod{
					UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Spec: pod.Spec, Node: pod.Node,
					Controller: cluster.OwnerRef{UID: pod.Workload().UID, Custom: true},
				})
			}
		}
	}
	p.elsewhere = rest
	return rest
}

// trial is one attempt. Its nodes are in the State only while it lasts, and its pods are holds.
type trial struct {
	*Shape
	state  *cluster.State
	placer *fit.Placer
	own    map[*cluster.Node]bool
	held   int
}

func (t *trial) isOwn(node *cluster.Node) bool { return t.own[node] }

func (t *trial) addNodes(perZone int) {
	drivers := cluster.Drivers{}
	if present := t.pods.state.NodesOf(t.pods.pool); len(present) > 0 {
		maps.Copy(drivers, t.pods.state.Drivers[present[0].Name])
	}
	if present := t.pods.present[0].Labels[corev1.LabelInstanceTypeStable]; present != t.Machine.Name || drivers[machine.DiskDriver] == 0 {
		drivers[machine.DiskDriver] = machine.AttachLimit(t.Machine)
	}
	for range perZone {
		for _, like := range t.nodes {
			node := *like
			node.Name, node.Labels = fmt.Sprintf("new node %04d", len(t.own)), maps.Clone(like.Labels)
			node.Labels[corev1.LabelHostname] = node.Name
			added := t.state.SetNode(node)
			t.own[added], t.state.Drivers[node.Name] = true, drivers
			for _, each := range t.agents {
				t.hold(each, added)
			}
		}
	}
}

func (t *trial) removeNodes() {
	for node := range t.own {
		delete(t.state.Drivers, node.Name)
		t.state.RemoveNode(node.Name)
	}
}

func (t *trial) hold(c fit.Candidate, node *cluster.Node) {
	t.held++
	t.placer.Hold(types.UID(strconv.Itoa(t.held)), c, node)
}

func (t *trial) place(u *unplaced) {
	for ; u.count > 0; u.count-- {
		var node *cluster.Node
		if node, u.why = t.placer.Place(u.candidate, t.isOwn); node == nil {
			return
		}
		t.hold(u.candidate, node)
	}
}
