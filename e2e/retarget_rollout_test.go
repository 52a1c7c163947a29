package e2e

import (
	"maps"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

var toWeb2 = []string{"--retarget", "--strategy", "replace", "--name", "web-2"}

// recreating stops all its pods together in any rollout.
func recreating(replicas int, pool string) *appsv1.Deployment {
	d := harness.Deployment("cart", replicas, harness.Selects(cluster.PoolLabel, pool))
	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	return d
}

func (r drainRig) awaitReplicaSets(count int) {
	r.t.Helper()
	r.Eventually("the ReplicaSets", func() bool {
		sets, err := r.Client.AppsV1().ReplicaSets(harness.Namespace).List(r.t.Context(), metav1.ListOptions{})
		return err == nil && len(sets.Items) == count
	})
}

func TestRetargetDoesNotRollOutToAnOlderReplicaSet(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, recreating(0, "web-2"))
	r.awaitReplicaSets(1)
	// The controller tells the older of two ReplicaSets by a time in whole seconds.
	second := time.Now().Unix()
	r.Eventually("the next second", func() bool { return time.Now().Unix() > second })
	r.Apply(recreating(3, "web"))
	r.Settle()
	r.migrate(toWeb2...).Wait().Expect(0, "done")
	r.expectAtLeast(map[string]int{"cart": 2})
}

func TestRetargetDoesNotRollOutADeploymentThatScalesFromZero(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, recreating(0, "web"))
	r.awaitReplicaSets(1)
	r.migrate("--retarget", "--until", "drain-original").Wait().Expect(4, "stopped")
	r.patchDeployment("cart", `{"spec":{"replicas":3}}`)
	r.Settle()
	r.expectDone(r.resume())
	r.expectAtLeast(map[string]int{"cart": 2})
}

func TestRetargetEvictsTheOutdatedPodsOfAStatefulSetItself(t *testing.T) {
	harness.Long(t)
	onEither := func(pod *corev1.PodTemplateSpec) {
		pools := corev1.NodeSelectorRequirement{Key: cluster.PoolLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"web", "other"}}
		required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{pools}}}}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	r := newDrainRig(t, 0)
	r.AddPool(harness.Pool("other", 1))
	r.Apply(harness.StatefulSet("single", 1, onEither), harness.StatefulSet("pair", 2, onEither))
	r.Settle()
	r.expectBlockers(r.plan(toWeb2...), "downtime:shop/statefulset/single")
	r.migrate(append(toWeb2, "--accept", "downtime:shop/statefulset/single")...).Wait().Expect(0, "done")
	r.expectEvictions("pair", 2, 2)
	r.expectAtLeast(map[string]int{"pair": 1})
}

func TestRetargetLeavesAPartitionedStatefulSetAlone(t *testing.T) {
	set := harness.StatefulSet("db", 3, harness.Selects(cluster.PoolLabel, "web"))
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
		Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))},
	}
	r := newDrainRig(t, 2, set)
	r.expectBlockers(r.plan("--retarget"), "pinned:shop/statefulset/db")
}

func TestARollbackIsHeldByNeitherASoakNorSomeoneElsesSelector(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.StatefulSet("db", 2, harness.Selects(cluster.PoolLabel, "web")))
	r.migrate(append(toWeb2, "--soak", "1h", "--until", "drain-original")...).Wait().Expect(4, "stopped")
	patch := `{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/os":"linux"}}}}}`
	_, err := r.Client.AppsV1().StatefulSets(harness.Namespace).Patch(t.Context(), "db", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)
	r.Run("rollback", "--yes").Expect(0, "rolled-back")
	want := map[string]string{cluster.PoolLabel: "web", corev1.LabelOSStable: "linux"}
	if got := r.Pods("db")[0].Spec.NodeSelector; !maps.Equal(got, want) {
		t.Errorf("the pods select %v", got)
	}
	r.expectAtLeast(map[string]int{"db": 1})
}
