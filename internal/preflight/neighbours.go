package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
)

// The checks in this file are about what else reacts when pods move: load balancers, webhooks and operators.

func (c *checker) checkLocalTraffic() {
	services := map[string][]string{}
	for key, service := range c.State.Services {
		if !service.LocalTraffic {
			continue
		}
		if moving, _ := c.backends(key); len(moving) > 0 {
			services[key.Namespace] = append(services[key.Namespace], key.String())
		}
	}
	for namespace, names := range services {
		slices.Sort(names)
		c.add(finding.LocalTraffic.New(namespace,
			"With externalTrafficPolicy: Local, a load balancer keeps sending to a node for some seconds after its pod has left, and finds the new one late: "+
				display.Some(names, listed)+".",
			"Give the pods a preStop sleep and minReadySeconds longer than the balancer's health check, and watch it with --health-check.").In(namespace))
	}
}

// backends returns the moved workloads that serve a Service, and whether any ready pod of it stays where it is.
func (c *checker) backends(key cluster.Key) (moving []*cluster.Workload, someStay bool) {
	selector := c.State.Services[key].Selector
	if len(selector) == 0 {
		return nil, false
	}
	found := map[*cluster.Workload]bool{}
	for _, pod := range c.State.PodsMatching(key.Namespace, labels.SelectorFromValidatedSet(selector)) {
		switch {
		case c.mustMove(pod):
			found[pod.Workload()] = true
		case pod.Ready():
			someStay = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), cluster.CompareWorkloads), someStay
}

func (c *checker) checkWebhook(m move) {
	if m.view.Webhook == nil || m.ManagedByGKE() {
		return
	}
	serves := fmt.Sprintf("%s serves webhook %s, without which the pods that it covers cannot be created.", m.Title(), m.view.Webhook.Name)
	backends, someStay := c.backends(m.view.Webhook.Service)
	switch {
	case !m.losesLastPod() || someStay || len(backends) > 1:
		c.add(finding.Webhook.ForWorkload(m.Workload, serves+" It moves one pod at a time.", "None is needed.").As(finding.Note))
	case c.guardsItself(*m.view.Webhook, m.podsToMove[0]):
		fix := "Add a replica, or exempt its namespace from the webhook."
		if m.view.CanSurge {
			fix = "Use --surge, add a replica, or exempt its namespace from the webhook."
		}
		c.obstacle(m, finding.Webhook.ForWorkload(m.Workload, serves+" That includes its own replacement, so once its only pod stops it cannot come back.",
			fix+" Accepting this and its downtime leaves the cluster so until someone removes the webhook."), m.view.CanSurge)
	default:
		message := serves + " That lasts for its downtime, in which nothing else is moved."
		c.add(finding.Webhook.ForWorkload(m.Workload, message, "Add a replica, or use --surge if it can.").As(finding.Warning))
	}
}

// guardsItself reports whether the webhook is called for the pod's own replacement.
func (c *checker) guardsItself(webhook cluster.Webhook, pod *cluster.Pod) bool {
	matches := func(selector labels.Selector, set map[string]string) bool {
		return selector == nil || selector.Matches(labels.Set(set))
	}
	return matches(webhook.NamespaceSelector, c.State.Namespaces[pod.Namespace].Labels) && matches(webhook.ObjectSelector, pod.Labels)
}

const strimziLabel = "strimzi.io/cluster"

// reactsToCordon maps a label that an operator puts on its pods to what the operator does about a drain.
var reactsToCordon = map[string]string{
	"cnpg.io/cluster": "once the primary's node is cordoned, CloudNativePG switches over as soon as every replica is Ready on a node that is not",
	"spilo-role": "unless its node_readiness_label is on the nodes, the Zalando operator answers the cordon by deleting a replica and switching over to it, " +
		"whatever the PDB allows, and it deletes a primary that has no replica",
	strimziLabel:            "Strimzi's Drain Cleaner refuses each eviction and has the operator restart the broker instead",
	"ceph-osd-id":           "Rook changes its PDBs when a node is cordoned, and lets one failure domain go at a time",
	"longhorn.io/component": "Longhorn changes its PDBs when a node is cordoned, and keeps a node that holds a volume's last replica",
}

// cordonReaction is empty unless the pod belongs to an operator that is known to act on a drain.
func cordonReaction(pod *cluster.Pod) string {
	for _, label := range slices.Sorted(maps.Keys(reactsToCordon)) {
		if _, has := pod.Labels[label]; has {
			return reactsToCordon[label]
		}
	}
	return ""
}

func (c *checker) checkOperators() {
	var others []string
	for _, m := range c.toMove {
		switch reaction := cordonReaction(m.podsToMove[0]); {
		case m.podsToMove[0].Labels[strimziLabel] != "" && !c.hasDrainCleaner():
			c.about(finding.Operator, m.Workload,
				m.Title()+" is run by Strimzi, and no Drain Cleaner was found. A Kafka that is Ready may still have replicas that are not in sync.",
				"Install Drain Cleaner, or give it a healthCheck in the runbook's workloads that fails while partitions are under-replicated.")
		case reaction != "":
			c.about(finding.Operator, m.Workload,
				fmt.Sprintf("%s is run by an operator: %s. The rehearsal cannot simulate that, and assumes that its PDBs will allow evictions.", m.Title(), reaction),
				"Tell its owners before the run. All of a pool's nodes are cordoned at once.")
		case m.Owner == nil && m.Kind != cluster.KindPod && !m.ManagedByGKE():
			others = append(others, m.ID())
		}
	}
	if len(others) > 0 {
		c.add(finding.NotChecked.New("operators",
			"How their controllers replace an evicted pod: not checked (the rehearsal takes them to do so at once) for "+display.Some(others, listed)+".",
			"If one does not, the run waits and says so.").As(finding.Note))
	}
}

// gitOpsMarks maps the prefix of a label or an annotation to the tool that sets it on what it keeps in step with Git.
var gitOpsMarks = []struct{ prefix, tool string }{
	{"argocd.argoproj.io/", "Argo CD"},
	{"kustomize.toolkit.fluxcd.io/", "Flux"},
	{"helm.toolkit.fluxcd.io/", "Flux"},
	{"configmanagement.gke.io/", "Config Sync"},
	{"configsync.gke.io/", "Config Sync"},
}

// gitOpsTool names what would put an edited owner back, if anything is known to.
func gitOpsTool(owner *cluster.Owner) string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(owner.Labels)), maps.Keys(owner.Annotations))
	for _, mark := range gitOpsMarks {
		if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, mark.prefix) }) {
			return mark.tool
		}
	}
	return ""
}
