package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
)

// unreadable says, for each topic, what goes unchecked without it and which permission reads it.
var unreadable = map[cluster.Topic]struct{ unchecked, needs string }{
	cluster.TopicSizes:          {"The pools' target sizes (their nodes were counted instead)", "compute.instanceGroupManagers.get"},
	cluster.TopicOperations:     {"Running GKE operations", "container.operations.list"},
	cluster.TopicMachines:       {"Machine types", "compute.machineTypes.get"},
	cluster.TopicMachineList:    {"Which machine types the zones offer (the common ones were taken)", "compute.machineTypes.list"},
	cluster.TopicQuotas:         {"Compute quota", "compute.regions.get and compute.projects.get"},
	cluster.TopicRanges:         {"Pod and node IP space", "compute.subnetworks.get"},
	cluster.TopicReservations:   {"Reservations", "compute.reservations.get"},
	cluster.TopicDisks:          {"The disk types of volumes", "compute.disks.get"},
	cluster.TopicVersions:       {"Node versions", "container.clusters.list"},
	cluster.TopicBetaSettings:   {"Pool settings that only GKE's v1beta1 API shows", "container.clusters.get"},
	cluster.TopicComputeClasses: {"ComputeClasses", "list on computeclasses.cloud.google.com"},
	cluster.TopicHosts:          {"Sole-tenant hosts", "compute.nodeGroups.get and compute.nodeTemplates.get"},
	cluster.TopicPermissions:    {"Your Kubernetes permissions", "create on selfsubjectaccessreviews"},
	cluster.TopicVolumes:        {"Volumes", "list on persistentvolumes, persistentvolumeclaims, volumeattachments and csinodes"},
	cluster.TopicDevices:        {"Whether a node has a free device before a pod that holds one is evicted", "list on resourceclaims and resourceslices, which Kubernetes has from 1.34"},
	cluster.TopicResourceQuotas: {"Whether the ResourceQuotas have room for the extra pods of --surge-width", "list on resourcequotas"},
	cluster.TopicServices:       {"Services", "list on services"},
	cluster.TopicWebhooks:       {"Admission webhooks", "list on validating and mutating webhook configurations"},
	cluster.TopicAutoscalers:    {"HorizontalPodAutoscalers", "list on horizontalpodautoscalers"},
	cluster.TopicNamespaces:     {"Namespace labels", "list on namespaces"},
}

func (c *checker) checkUnread() {
	for _, topic := range slices.Sorted(maps.Keys(c.State.Facts.Unread)) {
		if topic == cluster.TopicDevices && !c.anyPodClaimsDevices() || topic == cluster.TopicResourceQuotas && c.Settings.SurgeWidth == "" {
			continue
		}
		c.add(Unread(c.State, topic)[0])
	}
}

// Unread has a finding for each of these topics that could not be read.
func Unread(state *cluster.State, topics ...cluster.Topic) (findings []finding.Finding) {
	for _, topic := range topics {
		why, unread := state.Facts.Unread[topic]
		if !unread {
			continue
		}
		about := unreadable[topic]
		found := NotChecked(string(topic), cmp.Or(about.unchecked, string(topic)), why, "To have it checked, get "+cmp.Or(about.needs, "the right to read it")+".")
		// Few pools have such settings or are in a class, so this must not drown the warnings that matter to all.
		if topic == cluster.TopicBetaSettings || topic == cluster.TopicComputeClasses {
			found.Severity = finding.Note
		}
		findings = append(findings, found)
	}
	return findings
}

func (c *checker) anyPodClaimsDevices() bool {
	return slices.ContainsFunc(c.State.Nodes(), func(node *cluster.Node) bool {
		return slices.ContainsFunc(c.State.PodsOn(node.Name), func(pod *cluster.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 })
	})
}

// notChecked keeps a check that could not be made from passing in silence. It never blocks.
func (c *checker) notChecked(subject, what, why, fix string) {
	c.add(NotChecked(subject, what, why, fix))
}

// NotChecked is the finding that says what was not checked, and why.
func NotChecked(subject, what, why, fix string) finding.Finding {
	return finding.NotChecked.New(subject, fmt.Sprintf("%s: not checked (%s).", what, display.Clause(why)), fix)
}

func (c *checker) checkPermissions() {
	denied := c.State.Facts.Denied
	if len(denied) == 0 {
		return
	}
	message := "You lack Kubernetes permissions that a run needs: " + strings.Join(denied, ", ") + "."
	found := finding.Permissions.New("kubernetes", message, "Have them granted: docs/permissions.md has the role.").NeedingFix(OnlyWaits)
	if !c.Real {
		found.Severity, found.Fix = finding.Warning, "Whoever carries out the run needs them. docs/permissions.md has a role that grants no more."
	}
	c.add(found)
}

// checkOperations warns only, since the run waits out an operation that is in its way.
func (c *checker) checkOperations() {
	var running []string
	for _, name := range slices.Sorted(maps.Keys(c.State.Operations)) {
		operation := c.State.Operations[name]
		if operation.Done || operation.Type == containerpb.Operation_TYPE_UNSPECIFIED {
			continue
		}
		switch {
		case operation.Pool == "":
			running = append(running, fmt.Sprintf("%s on the cluster (%s)", operation.Type, operation.ID))
		case c.planned[operation.Pool] != nil:
			running = append(running, fmt.Sprintf("%s on pool %s (%s)", operation.Type, operation.Pool, operation.ID))
		}
	}
	if len(running) > 0 {
		c.add(finding.Operation.New(c.Plan.Cluster.Name,
			"GKE is running "+display.Some(running, listed)+". The run waits where that is in its way, which the forecast leaves out.",
			"Let it end first: if it changes a pool of the plan, the run halts."))
	}
}

func (c *checker) checkConcerns() {
	for _, concern := range c.Plan.Origin.Concerns {
		found := finding.Finding{ID: concern.ID, Severity: finding.Warning, Message: concern.Message, Fix: concern.Fix}
		if concern.Blocks {
			found.Severity = finding.Blocker
		}
		c.add(found)
	}
}
