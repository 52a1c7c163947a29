package twin

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

func (t *Twin) reconcileReplicaSet(set *cluster.Owner) {
	live := t.countLivePodsOf(set)
	if m := t.podTemplateOf(set); m != nil {
		for range set.Replicas - live {
			if !t.createFor(set, m.pod(set, t.generatedName(set))) {
				return
			}
		}
	}
	if surplus := live - set.Replicas; surplus > 0 {
		pods := slices.DeleteFunc(t.podsOf(set), func(pod *cluster.Pod) bool { return !pod.Live() })
		sortForScaleDown(pods)
		for _, pod := range pods[:surplus] {
			t.terminate(pod)
		}
	}
}

// sortForScaleDown puts first the pods that the ReplicaSet controller gives up first.
func sortForScaleDown(pods []*cluster.Pod) {
	perNode := map[string]int{}
	for _, pod := range pods {
		perNode[pod.Node]++
	}
	progress := func(pod *cluster.Pod) int {
		return slices.Index([]bool{pod.Node == "", pod.Phase == corev1.PodPending, !pod.Ready(), true}, true)
	}
	cost := func(pod *cluster.Pod) int {
		// A cost that is not a number counts as none.
		n, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost])
		return n
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(progress(a), progress(b)), cmp.Compare(cost(a), cost(b)), cmp.Compare(perNode[b.Node], perNode[a.Node]),
			b.ReadySince.Compare(a.ReadySince), cmp.Compare(b.Restarts, a.Restarts), b.Created.Compare(a.Created), cluster.ComparePods(a, b))
	})
}

func (t *Twin) reconcileDeployment(d *cluster.Owner) {
	if !d.Rolling || d.Template == nil {
		return
	}
	sets := slices.Clone(t.state.Children(d.UID))
	slices.SortStableFunc(sets, func(a, b *cluster.Owner) int { return cmp.Compare(revisionOf(b), revisionOf(a)) })
	if d.Paused {
		if active := slices.DeleteFunc(sets, func(set *cluster.Owner) bool { return set.Replicas == 0 }); len(active) == 1 {
			t.scaleSet(active[0], d.Replicas)
		}
		t.setRolling(d, false)
		return
	}
	var current *cluster.Owner
	if i := slices.IndexFunc(sets, func(set *cluster.Owner) bool { return sameTemplate(set.Template, d.Template) }); i >= 0 {
		current = sets[i]
		sets = slices.Delete(sets, i, i+1)
	} else {
		current = t.newReplicaSet(d, sets)
	}
	outdated := slices.ContainsFunc(sets, func(set *cluster.Owner) bool { return set.Replicas > 0 || t.countLivePodsOf(set) > 0 })
	if d.Recreate {
		outdated = t.recreate(d, current, sets)
	} else {
		t.roll(d, current, sets)
	}
	t.setRolling(d, outdated || current.Replicas != d.Replicas)
}

func revisionOf(set *cluster.Owner) int {
	// A ReplicaSet with no revision is the oldest.
	revision, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
	return revision
}

func hashOf(set *cluster.Owner) string {
	if set.Template != nil {
		return set.Template.Labels[cluster.TemplateHashLabel]
	}
	return set.Labels[cluster.TemplateHashLabel]
}

func sameTemplate(set, deployment *cluster.Template) bool {
	return set != nil && maps.Equal(without(set.Labels, cluster.TemplateHashLabel), deployment.Labels) &&
		maps.Equal(set.Annotations, deployment.Annotations) && equality.Semantic.DeepEqual(set.Spec, deployment.Spec)
}

func (t *Twin) newReplicaSet(d *cluster.Owner, newestFirst []*cluster.Owner) *cluster.Owner {
	revision := 1
	if len(newestFirst) > 0 {
		revision += revisionOf(newestFirst[0])
	}
	uid := t.newUID()
	t.changed = true
	return t.state.SetOwner(replicaSetOf(d, cluster.Owner{UID: uid}, templateHash(t.made+int(t.born.Unix())), revision))
}

// replicaSetOf completes a ReplicaSet for the Deployment's present template.
func replicaSetOf(d *cluster.Owner, set cluster.Owner, hash string, revision int) cluster.Owner {
	template := *d.Template
	template.Labels = with(template.Labels, cluster.TemplateHashLabel, hash)
	set.Kind, set.Namespace, set.Name, set.Controller = cluster.KindReplicaSet, d.Namespace, d.Name+"-"+hash, refTo(d)
	set.Labels, set.Annotations = template.Labels, map[string]string{revisionAnnotation: strconv.Itoa(revision)}
	set.Generation, set.Template, set.MinReady = 1, &template, d.MinReady
	return set
}

func (t *Twin) scaleSet(set *cluster.Owner, replicas int) {
	if set.Replicas == replicas {
		return
	}
	t.changeSpec(set, func(o *cluster.Owner) { o.Replicas = replicas })
	if deployment := t.state.Owner(set.Controller.UID); deployment != nil {
		t.wake(deployment)
	}
}

func (t *Twin) retire(set *cluster.Owner, replicas int) {
	if t.scaleSet(set, replicas); replicas == 0 && set.Template != nil {
		t.editOwner(set, func(o *cluster.Owner) { o.Template = nil })
	}
}

// recreate stops every outdated pod before it starts any other, and reports whether it is still waiting for that.
func (t *Twin) recreate(d, current *cluster.Owner, outdated []*cluster.Owner) (waiting bool) {
	for _, set := range outdated {
		t.retire(set, 0)
		waiting = waiting || slices.ContainsFunc(t.podsOf(set), func(pod *cluster.Pod) bool { return !pod.Finished() })
	}
	if !waiting {
		t.scaleSet(current, d.Replicas)
	}
	return waiting
}

// roll takes one step of a rolling update, with the default maxSurge of a quarter.
func (t *Twin) roll(d, current *cluster.Owner, outdated []*cluster.Owner) {
	total, available := current.Replicas, t.available(current)
	unproven := current.Replicas - available
	for _, set := range outdated {
		total, available = total+set.Replicas, available+t.available(set)
	}
	room := max(d.Replicas+(d.Replicas+3)/4-total, 0)
	if wanted := min(current.Replicas+room, d.Replicas); wanted != current.Replicas {
		t.scaleSet(current, wanted)
		return
	}
	// The API server admits only numbers and percentages, so scaling cannot fail.
	spare, _ := intstr.GetScaledValueFromIntOrPercent(&d.MaxUnavailable, d.Replicas, false)
	needed := d.Replicas - spare
	removable, healthyRemovable := max(total-needed-unproven, 0), max(available-needed, 0)
	for _, set := range slices.Backward(outdated) {
		sick := min(set.Replicas-t.available(set), removable)
		healthy := min(set.Replicas-sick, healthyRemovable, removable-sick)
		removable, healthyRemovable = removable-sick-healthy, healthyRemovable-healthy
		t.retire(set, set.Replicas-sick-healthy)
	}
}

func (t *Twin) available(set *cluster.Owner) int {
	count := 0
	for _, pod := range t.podsOf(set) {
		if t.availableNow(pod, set) {
			count++
		}
	}
	return min(count, set.Replicas)
}

func (t *Twin) availableNow(pod *cluster.Pod, owner *cluster.Owner) bool {
	return pod.Ready() && !pod.ReadySince.Add(owner.MinReady).After(t.state.Now)
}
