package twin

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// Attaching has no time of its own: it is part of the time that a pod's siblings took to start.
const (
	detachTime        = 2 * time.Second
	slowestDetachTime = 20 * time.Second
)

// volumes is the attach and detach controller.
type volumes struct {
	// attachable are the drivers that use VolumeAttachments at all.
	attachable map[string]bool
	// attachments maps a volume to the nodes that have it, and those to the name of the VolumeAttachment.
	attachments map[string]map[string]string
	// queued are the pods that wait for a volume to leave another node.
	queued map[string][]*cluster.Pod
}

func (t *Twin) startVolumes() {
	t.attachable, t.attachments, t.queued = map[string]bool{}, map[string]map[string]string{}, map[string][]*cluster.Pod{}
	for _, node := range t.state.Nodes() {
		attached := t.state.AttachedTo(node.Name)
		for _, name := range slices.Sorted(maps.Keys(attached)) {
			volume := attached[name]
			t.attachable[t.state.Volumes[volume].Driver] = true
			t.noteAttachment(name, volume, node.Name)
			if !t.inUse(volume, node.Name) {
				t.detachSoon(volume, node.Name)
			}
		}
	}
	delete(t.attachable, "")
}

func (t *Twin) noteAttachment(name, volume, node string) {
	if t.attachments[volume] == nil {
		t.attachments[volume] = map[string]string{}
	}
	t.attachments[volume][node] = name
}

// attachVolumes reports whether the pod has all its volumes. If not, it is launched again when one comes free.
func (t *Twin) attachVolumes(pod *cluster.Pod) bool {
	for _, key := range pod.Claims() {
		claim := t.state.Claims[key]
		nodes := t.attachments[claim.Volume]
		if !t.attachable[t.state.Volumes[claim.Volume].Driver] || nodes[pod.Node] != "" {
			continue
		}
		shared := slices.Contains(claim.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.AccessModes, corev1.ReadOnlyMany)
		if len(nodes) > 0 && !shared {
			t.queued[claim.Volume] = append(t.queued[claim.Volume], pod)
			return false
		}
		name := attachmentName(claim.Volume, pod.Node)
		t.noteAttachment(name, claim.Volume, pod.Node)
		t.state.SetAttachment(name, cluster.Attachment{Volume: claim.Volume, Node: pod.Node})
		t.changed = true
	}
	return true
}

func attachmentName(volume, node string) string { return "csi-" + volume + "-" + node }

func (t *Twin) releaseVolumes(pod *cluster.Pod) {
	for _, key := range pod.Claims() {
		t.detachSoon(t.state.Claims[key].Volume, pod.Node)
	}
}

func (t *Twin) detachSoon(volume, node string) {
	if t.attachments[volume][node] == "" {
		return
	}
	delay := detachTime
	if t.options.Slowest {
		delay = slowestDetachTime
	}
	t.After(max(delay, t.detachDelay), func() {
		if t.alive(node) && !t.inUse(volume, node) {
			t.detachVolume(volume, node)
		}
	})
}

func (t *Twin) inUse(volume, node string) bool {
	return slices.ContainsFunc(t.state.PodsOn(node), func(pod *cluster.Pod) bool {
		return !pod.Finished() && slices.ContainsFunc(pod.Claims(), func(key cluster.Key) bool { return t.state.Claims[key].Volume == volume })
	})
}

func (t *Twin) detachVolume(volume, node string) {
	t.state.RemoveAttachment(t.attachments[volume][node])
	delete(t.attachments[volume], node)
	t.changed = true
	queued := t.queued[volume]
	delete(t.queued, volume)
	for _, pod := range queued {
		t.launch(pod)
	}
	t.retryUnschedulable()
}
