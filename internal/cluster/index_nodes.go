package cluster

import (
	"cmp"
	"maps"
	"slices"
)

type nodeIndex struct {
	nodes map[string]*Node
	// all is empty after a node has come or gone, until it is asked for.
	all    []*Node
	byPool map[string][]*Node
	sites  map[nodeSummary]*nodeSummary
	edits  int
}

// NodeEdits rises whenever a node comes, goes or changes, so that what is worked out from the nodes can be kept.
func (s *State) NodeEdits() int { return s.edits }

// Node returns the node of this name, or nil.
func (s *State) Node(name string) *Node { return s.nodes[name] }

// Nodes are all nodes, by pool and name. The slice is good until the next change.
func (s *State) Nodes() []*Node {
	if len(s.all) == 0 {
		s.all = s.appendNodes(s.all)
	}
	return s.all
}

func (s *State) appendNodes(to []*Node) []*Node {
	for _, pool := range slices.Sorted(maps.Keys(s.byPool)) {
		to = append(to, s.byPool[pool]...)
	}
	return to
}

// NodesOf are the nodes of a pool, by name. The slice is good until the next change.
func (s *State) NodesOf(pool string) []*Node { return s.byPool[pool] }

// SetNode adds a node, or replaces the one of the same name.
func (s *State) SetNode(node Node) *Node {
	s.changes.Nodes = true
	s.edits++
	held := s.nodes[node.Name]
	if held != nil && held.Pool() == node.Pool() {
		if held.Ready != node.Ready || held.UID != node.UID {
			s.touchPodsOn(node.Name)
		}
		*held = node
		s.hold(held)
		return held
	}
	s.RemoveNode(node.Name)
	held = &node
	s.hold(held)
	s.nodes[node.Name] = held
	s.all = s.all[:0]
	s.byPool[held.Pool()] = insertByName(s.byPool[held.Pool()], held)
	s.touchPodsOn(node.Name)
	return held
}

// RemoveNode forgets a node. Its pods stay until they are removed too, as they do in Kubernetes.
func (s *State) RemoveNode(name string) {
	node := s.nodes[name]
	if node == nil {
		return
	}
	s.changes.Nodes = true
	s.edits++
	delete(s.nodes, name)
	s.all = s.all[:0]
	s.byPool[node.Pool()] = removeByName(s.byPool[node.Pool()], name)
	s.releaseLoad(name)
	s.touchPodsOn(name)
}

func (s *State) touchPodsOn(node string) {
	for _, pod := range s.PodsOn(node) {
		s.touch(pod.Workload())
	}
}

func positionByName(nodes []*Node, name string) int {
	i, _ := slices.BinarySearchFunc(nodes, name, func(n *Node, name string) int { return cmp.Compare(n.Name, name) })
	return i
}

func insertByName(nodes []*Node, node *Node) []*Node {
	return slices.Insert(nodes, positionByName(nodes, node.Name), node)
}

func removeByName(nodes []*Node, name string) []*Node {
	i := positionByName(nodes, name)
	return slices.Delete(nodes, i, i+1)
}
