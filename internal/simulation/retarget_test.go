package simulation

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestAWorkloadPinnedToTwoPoolsIsNeverRolled(t *testing.T) {
	b := withWeb(t)
	b.Pool(twin.Pool{Name: "api"})
	w := b.Deployment(twin.App{Name: "app", Replicas: 6, Spec: func(s *corev1.PodSpec) {
		s.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: cluster.PoolLabel, Operator: "In", Values: []string{"web", "api"}}}}}}}}
	}})
	r := newRig(t, b, "retarget: true\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}\npools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {spot: true}}}]")
	r.finish()
	if sets := r.State().Children(w.UID); len(sets) != 1 || strings.Contains(r.transcript(), "cannot go on") {
		t.Errorf("it ends with %d ReplicaSets:\n%s", len(sets), r.transcript())
	}
}

func TestRetargetKeepsAPauseThatWasSetDuringTheRun(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 3, Selector: map[string]string{cluster.PoolLabel: "web"}})
	r := newRig(t, b, "retarget: true\n"+toN2)
	r.expect(r.run(until("create-temporary")), progress.Stopped)
	owner := *r.State().Owner(w.UID)
	owner.Paused = true
	r.State().SetOwner(owner)
	r.expect(r.run(), progress.Done)
	if !r.State().Owner(w.UID).Paused {
		t.Errorf("the pause was lifted")
	}
}

func TestARevertedRetargetStopsTheRunInsteadOfBeingRepeated(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 3, Selector: map[string]string{cluster.PoolLabel: "web"}})
	was := w.Owner.Editable()
	r := newRig(t, b, "retarget: true\n"+toN2)
	r.once(progress.EventStepStarted, "create-temporary", func() {
		owner := *r.State().Owner(w.UID)
		template, spec := *owner.Template, *owner.Template.Spec
		spec.NodeSelector, spec.Affinity = was.NodeSelector, was.Affinity
		template.Spec, owner.Template = &spec, &template
		r.State().SetOwner(owner)
	})
	r.expect(r.run(), progress.Stopped, "reverted", w.ID())
	r.expectEvictions(w, 0)
	r.finish()
	r.expectFewest(w, 2)
}
