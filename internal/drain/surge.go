package drain

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
)

// setSurgeWidth lowers the width to what the namespace's quota has room for.
func (w *workloadDrain) setSurgeWidth() {
	d, view := w.drainer, &w.view
	if w.rules.SurgeWidth = SurgeWidth(view); w.rules.SurgeWidth == 0 {
		return
	}
	_, unread := d.state.Facts.Unread[cluster.TopicResourceQuotas]
	room := math.MaxInt32
	if len(view.ToMove) > 0 || view.Live < view.Replicas {
		room = d.roomInQuota(w.workload)
	}
	w.rules.SurgeWidth = min(w.rules.SurgeWidth, len(view.Surged)+max(room, 0))
	w.rules.AwaitsQuota = room <= 0 && room+view.Stopping > 0
	w.rules.QuotaRefusesSurge = (unread || room < 0) && view.CannotCreate.Code != ""
}

// roomInQuota is how many more pods of the workload its namespace may have. It goes by the pods, since a quota's status
// lags behind them, and counts the replacements that have yet to be created.
func (d *Drainer) roomInQuota(w *cluster.Workload) int {
	room, quota := math.MaxInt32, d.state.Facts.PodQuotas[w.Namespace]
	if len(quota) == 0 || len(w.Pods) == 0 {
		return room
	}
	pods, counted := map[*corev1.PodSpec]int64{}, map[*cluster.Workload]bool{}
	for _, pod := range d.state.PodsMatching(w.Namespace, labels.Everything()) {
		if !pod.Finished() {
			pods[pod.Spec]++
		}
		if other := pod.Workload(); !counted[other] && d.movements.Of(other).podsInFlight > 0 {
			counts := d.describe(other)
			counted[other] = true
			pods[other.Pods[0].Spec] += int64(max(counts.Replicas-counts.Live, 0))
		}
	}
	for name, each := range d.quotaUsageOf(w.Pods[0].Spec) {
		free, limited := quota[name]
		if !limited || each == 0 {
			continue
		}
		for spec, count := range pods {
			free -= count * d.quotaUsageOf(spec)[name]
		}
		room = min(room, int(math.Floor(float64(free)/float64(each))))
	}
	return room
}

func (d *Drainer) quotaUsageOf(spec *corev1.PodSpec) cluster.PodQuota {
	if d.quotaUsage[spec] == nil {
		d.quotaUsage[spec] = cluster.QuotaUsageOf(spec)
	}
	return d.quotaUsage[spec]
}
