package cluster

import corev1 "k8s.io/api/core/v1"

type loadIndex struct {
	// loads is keyed by node name, and by "" for pods that are not scheduled.
	loads   map[string]*load
	unbound int
	// belowZero counts the pods of negative priority.
	belowZero int
}

// load is the pods that name one node, or none. That of a node lasts while there are any, or the node exists.
type load struct {
	requested Resources
	pods      []*Pod
	node      *Node
	claims    int
}

// nodeSummary is what a drain asks of every pod's node on every look. Nodes that are alike share one, so that it stays in the
// CPU's cache however many there are.
type nodeSummary struct {
	pool, zone string
	ready      bool
}

var nowhere = &nodeSummary{}

// PodsOn are the pods bound to a node or, for "", those not scheduled. The slice is good until the next change.
func (s *loadIndex) PodsOn(node string) []*Pod {
	if load := s.loads[node]; load != nil {
		return load.pods
	}
	return nil
}

// ClaimsOn is how many claims the pods of a node mount, counted once for each pod.
func (s *loadIndex) ClaimsOn(node string) int {
	if load := s.loads[node]; load != nil {
		return load.claims
	}
	return 0
}

// RoomEdits rises whenever what a node has free may have grown.
func (s *loadIndex) RoomEdits() int { return s.unbound }

// MayHavePlaceholders is false if no pod has a negative priority.
func (s *loadIndex) MayHavePlaceholders() bool { return s.belowZero > 0 }

// Requested is the sum of the requests of a node's unfinished pods.
func (s *loadIndex) Requested(node string) Resources {
	if load := s.loads[node]; load != nil {
		return load.requested
	}
	return Resources{}
}

// Requested is State.Requested for the State that has the node. It is zero for a node that none has.
func (n *Node) Requested() Resources {
	if n.held.of != n {
		return Resources{}
	}
	return n.held.load.requested
}

func (s *loadIndex) loadOf(node string) *load {
	on := s.loads[node]
	if on == nil {
		on = &load{}
		s.loads[node] = on
	}
	return on
}

func (s *loadIndex) dropIfIdle(node string, on *load) {
	if len(on.pods) == 0 && on.node == nil && node != "" {
		delete(s.loads, node)
	}
}

// hold ties a node that has come or changed to its pods.
func (s *State) hold(node *Node) {
	at := nodeSummary{node.Labels[PoolLabel], node.Labels[corev1.LabelTopologyZone], node.Ready}
	if s.sites[at] == nil {
		s.sites[at] = new(at)
	}
	node.held = heldNode{of: node, site: s.sites[at], isHostname: node.Labels[corev1.LabelHostname] == node.Name, load: s.loadOf(node.Name)}
	node.held.load.setNode(node)
}

func (s *State) releaseLoad(node string) {
	on := s.loads[node]
	on.setNode(nil)
	s.dropIfIdle(node, on)
}

func (l *load) setNode(node *Node) {
	l.node = node
	for _, pod := range l.pods {
		countMovable(pod, -1)
		l.locate(pod)
		countMovable(pod, +1)
	}
}

func (l *load) locate(pod *Pod) {
	site := nowhere
	if l.node != nil {
		site = l.node.held.site
	}
	if site != pod.links.site {
		ungroup(pod)
	}
	pod.links.host, pod.links.site = l.node, site
}

func (s *loadIndex) bind(pod *Pod) {
	on := s.loadOf(pod.Node)
	pod.links.load, pod.links.nodeSlot = on, int32(len(on.pods))
	on.locate(pod)
	pod.links.claims = int16(len(pod.Claims()))
	on.pods, on.claims = append(on.pods, pod), on.claims+int(pod.links.claims)
	if Priority(pod.Spec) < 0 {
		s.belowZero++
	}
	if !pod.Finished() {
		on.requested = on.requested.Plus(pod.Requests)
	}
}

func (s *loadIndex) unbind(pod *Pod) {
	s.unbound++
	if Priority(pod.Spec) < 0 {
		s.belowZero--
	}
	on := pod.links.load
	on.claims -= int(pod.links.claims)
	on.pods = vacate(on.pods, pod, func(p *Pod) *int32 { return &p.links.nodeSlot })
	if !pod.Finished() {
		on.requested = on.requested.Minus(pod.Requests)
	}
	s.dropIfIdle(pod.Node, on)
}

// sameLoad reports whether two versions of a pod take the same from the same node.
func sameLoad(a, b *Pod) bool {
	return a.Node == b.Node && a.Finished() == b.Finished() && a.Requests.Equal(b.Requests)
}
