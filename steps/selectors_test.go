package steps

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"poolmigrate/internal/cluster"
)

func requiring(terms ...[]corev1.NodeSelectorRequirement) *corev1.Affinity {
	selector := &corev1.NodeSelector{}
	for _, term := range terms {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: term})
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}}
}

func in(key string, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func runsOn(t *testing.T, placement cluster.Editable, pool, disk string) bool {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: placement.NodeSelector, Affinity: placement.Affinity}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{cluster.PoolLabel: pool, "disk": disk}}}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	if err != nil {
		t.Fatal(err)
	}
	return matches
}

func TestAnEditedSelectorTreatsTheOtherPoolAsItDidTheOriginalAndChangesNothingElse(t *testing.T) {
	pinned := map[string]string{cluster.PoolLabel: "web"}
	for name, before := range map[string]cluster.Editable{
		"selector":              {NodeSelector: pinned},
		"selector and label":    {NodeSelector: map[string]string{cluster.PoolLabel: "web", "disk": "ssd"}},
		"selector and terms":    {NodeSelector: pinned, Affinity: requiring(in("disk", "ssd"), in("disk", "nvme"))},
		"affinity":              {Affinity: requiring(in(cluster.PoolLabel, "web", "api"))},
		"one of two terms":      {Affinity: requiring(in(cluster.PoolLabel, "web"), in("disk", "ssd"))},
		"selector and affinity": {NodeSelector: pinned, Affinity: requiring(in(cluster.PoolLabel, "web"))},
		"another pool":          {NodeSelector: map[string]string{cluster.PoolLabel: "api"}},
	} {
		untouched := editValues(before, func(values []string) []string { return values })
		wide, moved := widened(before, "web", "new"), renamed(before, "web", "new")
		for _, disk := range []string{"ssd", "hdd"} {
			onWeb := runsOn(t, before, "web", disk)
			if runsOn(t, wide, "web", disk) != onWeb || runsOn(t, wide, "new", disk) != onWeb || runsOn(t, moved, "new", disk) != onWeb {
				t.Errorf("%s: on %s the two pools are not treated alike", name, disk)
			}
			if onAPI := runsOn(t, before, "api", disk); runsOn(t, wide, "api", disk) != onAPI || runsOn(t, moved, "api", disk) != onAPI {
				t.Errorf("%s: on %s a third pool is treated differently", name, disk)
			}
		}
		if !samePlacement(before, untouched) || !samePlacement(before, renamed(moved, "new", "web")) {
			t.Errorf("%s: the earlier placement cannot be had back", name)
		}
	}
}
