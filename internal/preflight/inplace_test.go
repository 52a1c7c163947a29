package preflight_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/twin"
)

func TestAnUpdateInPlaceNamesWhatItWouldHarm(t *testing.T) {
	const (
		roll, taint   = "strategy: in-place, " + newMachines, "strategy: in-place, set: {config: {taints: [{key: a, value: b, effect: NO_EXECUTE}]}}"
		rolls, evicts = "blocker in-place-roll:web", "blocker no-execute:web"
		downtimeID    = "blocker downtime:shop/deployment/cart"
	)
	tolerating := func(seconds *int64) twin.App {
		return twin.App{Replicas: 4, Spec: func(spec *corev1.PodSpec) {
			spec.Tolerations = []corev1.Toleration{{Key: "a", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds}}
		}}
	}
	others := func(b *twin.Builder) {
		b.BarePod(twin.App{Name: "shop/debug"})
		b.Job(twin.App{Name: "shop/export"})
		b.Deployment(twin.App{Name: "shop/cart"})
	}
	harmed := []string{rolls, downtimeID, "blocker bare-pod:shop/pod/debug", "warning job:shop/job/export"}
	runScenarios(t, []scenario{
		{name: "a label", build: others, change: "strategy: in-place, set: {config: {labels: {a: b}}}"},
		{name: "a roll", build: others, change: roll, want: harmed},
		{name: "fewer nodes", build: others, change: "strategy: in-place, numNodes: 0", want: append(slices.Clone(harmed), "warning gke-resize:web")},
		{name: "no PDB", build: deployment(twin.App{Replicas: 4}), change: roll, want: []string{rolls}, says: []string{"may have downtime: shop/cart."}},
		{name: "a shut PDB", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "0"}), change: roll, want: []string{rolls, "blocker budget-overridden:shop/deployment/cart"}},
		{name: "NoExecute", build: deployment(twin.App{Replicas: 4}), change: taint, want: []string{evicts, downtimeID, "blocker untolerated:shop/deployment/cart"}, says: []string{"4 pods now"}},
		{name: "tolerated for good", build: deployment(tolerating(nil)), change: taint, want: []string{evicts}, says: []string{"0 pods now"}},
		{name: "tolerated for a while", build: deployment(tolerating(new(int64(5)))), change: taint, want: []string{evicts, downtimeID}, says: []string{"4 pods now"}},
	})
}
