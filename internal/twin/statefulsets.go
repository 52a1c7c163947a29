package twin

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"poolmigrate/internal/cluster"
)

const restartAnnotation = "kubectl.kubernetes.io/restartedAt"

func (t *Twin) reconcileStatefulSet(set *cluster.Owner) {
	pods := map[int]*cluster.Pod{}
	for _, pod := range t.podsOf(set) {
		if ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")); err == nil {
			pods[ordinal] = pod
		}
	}
	first := t.firstOrdinal(set, pods)
	settled := true
	for ordinal := first; ordinal < first+set.Replicas && (settled || set.ParallelPods); ordinal++ {
		pod := pods[ordinal]
		switch {
		case pod == nil && t.podTemplateOf(set) != nil:
			t.createFor(set, t.statefulPod(set, ordinal))
		case pod != nil && pod.Finished():
			t.terminate(pod)
		}
		settled = settled && pod != nil && t.availableNow(pod, set)
	}
	lastFirst := slices.Sorted(maps.Keys(pods))
	slices.Reverse(lastFirst)
	for _, ordinal := range lastFirst {
		if ordinal >= first+set.Replicas && (settled || set.ParallelPods) {
			t.terminate(pods[ordinal])
			settled = false
		}
	}
	if !set.Rolling {
		return
	}
	onDelete := bytes.Contains(set.UpdateStrategy, []byte(appsv1.OnDeleteStatefulSetStrategyType))
	next := slices.IndexFunc(lastFirst, func(ordinal int) bool { return !onDelete && t.outdated(pods[ordinal], set) })
	if next >= 0 && settled {
		t.terminate(pods[lastFirst[next]])
	}
	t.setRolling(set, next >= 0)
}

// firstOrdinal is zero unless the set, when it was first seen whole, started higher.
func (t *Twin) firstOrdinal(set *cluster.Owner, pods map[int]*cluster.Pod) int {
	m := t.podTemplateOf(set)
	if m == nil {
		return 0
	}
	if !m.numbered && len(pods) > 0 && len(pods) == set.Replicas {
		m.firstOrdinal = slices.Min(slices.Collect(maps.Keys(pods)))
	}
	m.numbered = true
	return m.firstOrdinal
}

// outdated compares only what the twin's own edits can change.
func (t *Twin) outdated(pod *cluster.Pod, set *cluster.Owner) bool {
	if set.Template == nil {
		return false
	}
	if restart := set.Template.Annotations[restartAnnotation]; restart != "" && restart != pod.Annotations[restartAnnotation] {
		return true
	}
	placement := t.podTemplateOf(set).placement
	return placement != nil &&
		(!maps.Equal(pod.Spec.NodeSelector, placement.NodeSelector) || !equality.Semantic.DeepEqual(pod.Spec.Affinity, placement.Affinity))
}

func (t *Twin) statefulPod(set *cluster.Owner, ordinal int) cluster.Pod {
	m := t.podTemplateOf(set)
	pod := m.pod(set, set.Name+"-"+strconv.Itoa(ordinal))
	if former := t.named[pod.Key()]; former != nil {
		pod.Labels, pod.Spec = former.Labels, m.placed(former.Spec)
	} else {
		pod.Labels, pod.Spec = with(pod.Labels, appsv1.StatefulSetPodNameLabel, pod.Name), withOwnClaims(m.Spec, set, pod.Name)
	}
	if set.Template != nil && set.Template.Annotations[restartAnnotation] != "" {
		pod.Annotations = with(pod.Annotations, restartAnnotation, set.Template.Annotations[restartAnnotation])
	}
	return pod
}

func withOwnClaims(shared *corev1.PodSpec, set *cluster.Owner, pod string) *corev1.PodSpec {
	if len(set.ClaimTemplates) == 0 {
		return shared
	}
	spec := *shared
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool { return slices.Contains(set.ClaimTemplates, v.Name) })
	for _, name := range set.ClaimTemplates {
		spec.Volumes = append(spec.Volumes, claimVolume(name, name+"-"+pod))
	}
	return &spec
}

func claimVolume(name, claim string) corev1.Volume {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return corev1.Volume{Name: name, VolumeSource: source}
}
