package twin

import (
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// wants reports whether a DaemonSet makes a pod for the node, which it does even if the node is too small.
func (t *Twin) wants(set *cluster.Owner, node *cluster.Node) bool {
	if t.state.Owner(set.UID) != set || set.Template == nil || set.Deleting {
		return false
	}
	misfit := t.placer.Suits(fit.FromTemplate(set), node)
	return misfit == nil || misfit.Cause == fit.Resources
}

func (t *Twin) startDaemon(set *cluster.Owner, node *cluster.Node) {
	pod := t.podTemplateOf(set).pod(set, t.generatedName(set))
	pod.Node = node.Name
	t.createFor(set, pod)
}

func (t *Twin) reconcileDaemonSet(set *cluster.Owner) {
	for _, node := range t.state.Nodes() {
		t.reconcileDaemon(set, node)
	}
	t.setRolling(set, false)
}

// reconcileDaemon leaves a pod that only a taint is against, since NoSchedule removes nothing.
func (t *Twin) reconcileDaemon(set *cluster.Owner, node *cluster.Node) {
	pods := t.state.PodsOn(node.Name)
	i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.Controller.UID == set.UID && pod.Live() })
	switch {
	case i < 0 && t.wants(set, node):
		t.startDaemon(set, node)
	case i >= 0 && set.Template != nil:
		if misfit := t.placer.Suits(fit.FromTemplate(set), node); misfit != nil && misfit.Cause == fit.Selector {
			t.terminate(pods[i])
		}
	}
}
