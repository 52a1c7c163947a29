package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/display"
)

// Marks are what a run that was killed can leave on objects outside its own pools.
type Marks struct {
	// Detached are the pods that a surge has taken out of their ReplicaSets.
	Detached []string
	// Tainted are the pools with a node that has the SteeringTaint.
	Tainted []string
	// PullPods are those that were pulling images.
	PullPods []string
}

// MarksOf finds the marks in a State, which needs only its nodes and pods.
func MarksOf(state *State) Marks {
	var marks Marks
	for _, node := range state.Nodes() {
		if node.Steered() && !slices.Contains(marks.Tainted, node.Pool()) {
			marks.Tainted = append(marks.Tainted, node.Pool())
		}
		for _, pod := range state.PodsOn(node.Name) {
			if pod.Live() && pod.Detached() {
				marks.Detached = append(marks.Detached, pod.Key().String())
			}
		}
	}
	for key := range state.PullPods {
		marks.PullPods = append(marks.PullPods, key.String())
	}
	slices.Sort(marks.PullPods)
	slices.Sort(marks.Detached)
	return marks
}

// Sentences tells the operator of the marks.
func (m Marks) Sentences() []string {
	var sentences []string
	if m.Detached != nil {
		sentences = append(sentences, fmt.Sprintf(
			"A surge has left %s outside a ReplicaSet, where no rollout replaces it: %s. A resume or a rollback puts that right.",
			display.Count(len(m.Detached), "pod"), display.Some(m.Detached, 8)))
	}
	if m.Tainted != nil {
		sentences = append(sentences, fmt.Sprintf(
			"The taint %s:PreferNoSchedule is still on nodes of %s. A resume or a rollback removes it.", SteeringTaint, display.Some(m.Tainted, 8)))
	}
	if m.PullPods != nil {
		sentences = append(sentences, "Pods that only pull images are left: "+display.Some(m.PullPods, 8)+". A resume or a rollback removes them.")
	}
	return sentences
}

// Steered reports whether the node has the SteeringTaint.
func (n *Node) Steered() bool { return slices.ContainsFunc(n.Taints, isSteeringTaint) }

// Steering returns the action that gives the node the SteeringTaint of this run or, for "", takes it away.
func (n *Node) Steering(run string) *SetTaints {
	taints := slices.DeleteFunc(slices.Clone(n.Taints), isSteeringTaint)
	if run != "" {
		taints = append(taints, corev1.Taint{Key: SteeringTaint, Value: run, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	return &SetTaints{Node: n.Name, ResourceVersion: n.ResourceVersion, Taints: taints}
}

func isSteeringTaint(taint corev1.Taint) bool { return taint.Key == SteeringTaint }
