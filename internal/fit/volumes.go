package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

type boundVolume struct {
	cluster.Volume
	name string
	// reach is nil for a volume that any node can use.
	reach *nodeaffinity.LazyErrorNodeSelector
}

// boundVolumes leaves out claims that have no volume yet: theirs is made where the pod lands.
func (p *Placer) boundVolumes(claims []cluster.Key) []boundVolume {
	var volumes []boundVolume
	for _, claim := range claims {
		name := p.state.Claims[claim].Volume
		volume, known := p.state.Volumes[name]
		if !known {
			continue
		}
		bound := boundVolume{Volume: volume, name: name}
		bound.Claim = claim
		if volume.NodeAffinity != nil {
			bound.reach = p.reachOf(volume.NodeAffinity)
		}
		volumes = append(volumes, bound)
	}
	return volumes
}

// reachOf remembers what it has parsed, as selector does.
func (p *Placer) reachOf(affinity *corev1.NodeSelector) *nodeaffinity.LazyErrorNodeSelector {
	if p.reaches[affinity] == nil {
		p.reaches[affinity] = nodeaffinity.NewLazyErrorNodeSelector(affinity)
	}
	return p.reaches[affinity]
}

// unreachableVolume finds a volume that the node cannot use. The scheduler does not look at disk types, but a pod
// that it sent to the wrong family would never start.
func (q *query) unreachableVolume(n *cluster.Node) (stage, *boundVolume) {
	for i := range q.volumes {
		volume := &q.volumes[i]
		if volume.reach != nil {
			if reaches, _ := volume.reach.Match(q.asAPINodeFor(volume.NodeAffinity, n)); !reaches && volume.Local {
				return atLocalVolume, volume
			} else if !reaches {
				return atVolumeZone, volume
			}
		}
		diskType := q.state.Facts.DiskTypes[volume.name]
		if diskType != "" && machine.Attaches(n.Labels[corev1.LabelInstanceTypeStable], diskType) == machine.No {
			return atDiskType, volume
		}
	}
	return passed, nil
}

// asAPINodeFor leaves the name out unless the selector asks for it, since the library makes a map of it for each match.
func (q *query) asAPINodeFor(selector *corev1.NodeSelector, n *cluster.Node) *corev1.Node {
	node := q.asAPINode(n)
	if !slices.ContainsFunc(selector.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }) {
		node.Name = ""
	}
	return node
}

func (q *query) overAttachLimit(n *cluster.Node) bool {
	if len(q.volumes) == 0 {
		return false
	}
	var attached map[string]bool
	atMost := len(q.volumes) + len(q.state.AttachedTo(n.Name)) + q.state.ClaimsOn(n.Name) + q.held.ClaimsOn(n.Name)
	for _, volume := range q.volumes {
		limit, registered := q.state.Drivers[n.Name][volume.Driver]
		if !registered || limit == cluster.NoAttachLimit || atMost <= limit && q.agents == nil {
			continue
		}
		if attached == nil {
			attached = q.volumesOn(n)
		}
		if attached[volume.name] {
			continue
		}
		attached[volume.name] = true
		count := 0
		for name := range attached {
			if q.state.Volumes[name].Driver == volume.Driver {
				count++
			}
		}
		if count > limit {
			return true
		}
	}
	return false
}

// volumesOn are the volumes that the node's pods use, and those that are still attached after their pods have gone.
func (q *query) volumesOn(n *cluster.Node) map[string]bool {
	names := map[string]bool{}
	for _, name := range q.state.AttachedTo(n.Name) {
		names[name] = true
	}
	for pod := range q.podsOn(n) {
		if len(pod.Spec.Volumes) == 0 {
			continue
		}
		var claims []cluster.Key
		if q.state.Pod(pod.UID) == pod {
			claims = pod.Claims()
		} else if h := q.byID[pod.UID]; h != nil {
			claims = h.Claims
		}
		for _, claim := range claims {
			if name := q.state.Claims[claim].Volume; name != "" {
				names[name] = true
			}
		}
	}
	return names
}
