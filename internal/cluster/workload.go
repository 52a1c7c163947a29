package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Workload is a top owner with its pods. A pod with no controller, or whose controller is gone, is a workload of KindPod.
type Workload struct {
	UID                   types.UID
	Kind, Namespace, Name string
	// Owner is nil for KindPod and for a custom kind.
	Owner *Owner
	// Pods includes terminating and finished ones, in no meaningful order.
	Pods []*Pod

	id      string
	movable []podsOfPool
	// The first grouped of the Pods are in groups.
	groups        []*podGroup
	grouped, row  int
	changed, gone bool
}

type podsOfPool struct {
	pool string
	pods int
}

// MovableOn is how many of the workload's Movable pods are on the nodes of a pool.
func (w *Workload) MovableOn(pool string) int {
	for _, on := range w.movable {
		if on.pool == pool {
			return on.pods
		}
	}
	return 0
}

// countMovable is called with -1 before any change to a pod, its node or its workload, and with +1 after it.
func countMovable(pod *Pod, change int) {
	w, pool := pod.Workload(), pod.Pool()
	if pool == "" || !pod.Movable() {
		return
	}
	i := slices.IndexFunc(w.movable, func(on podsOfPool) bool { return on.pool == pool })
	if i < 0 {
		i, w.movable = len(w.movable), append(w.movable, podsOfPool{pool: pool})
	}
	if w.movable[i].pods += change; w.movable[i].pods == 0 {
		w.movable = slices.Delete(w.movable, i, i+1)
	}
}

// ID is the workload's stable name, such as shop/deployment/cart.
func (w *Workload) ID() string {
	if w.id == "" {
		return ObjectID(w.Namespace, w.Kind, w.Name)
	}
	return w.id
}

// Title names the workload at the start of a sentence.
func (w *Workload) Title() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Gone reports whether the workload has been removed from its State. One of a custom kind is so with its last pod, and
// comes back as a new value with the next.
func (w *Workload) Gone() bool { return w.gone }

// ObjectID is the form in which findings and events name an object.
func ObjectID(namespace, kind, name string) string {
	return namespace + "/" + strings.ToLower(kind) + "/" + name
}

// CompareWorkloads orders workloads by namespace, name and kind.
func CompareWorkloads(a, b *Workload) int {
	if order := cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.UID, b.UID))
}

// gkeNamespaces are those that GKE makes for its own components. Anyone can make one whose name only starts alike.
var gkeNamespaces = []string{
	"gke-gmp-system", "gmp-system", "gke-connect", "gke-mcs",
	"gke-managed-cim", "gke-managed-dpv2-observability", "gke-managed-filestorecsi",
	"gke-managed-networking-dra-driver", "gke-managed-parallelstorecsi", "gke-managed-system",
	"gke-managed-volumepopulator",
}

// AddOnLabel is on what GKE's add-on manager keeps. Manifests that users copy from upstream often carry it too.
const AddOnLabel = "addonmanager.kubernetes.io/mode"

// ManagedByGKE reports whether the workload is one of GKE's own add-ons, which GKE would revert any edit to.
func (w *Workload) ManagedByGKE() bool {
	if w.Namespace == "kube-system" {
		return w.Owner != nil && w.Owner.Labels[AddOnLabel] != ""
	}
	return slices.Contains(gkeNamespaces, w.Namespace)
}

const (
	// DefaultStartTime is assumed of a workload none of whose pods shows how long it took.
	DefaultStartTime = 10 * time.Second
	// A pod that turned Ready later than this has more likely flapped than started slowly.
	longestCredibleStart = 30 * time.Minute
)

// StartTime is how long the workload's pods took from being scheduled to being Ready. Timestamps are whole seconds, so
// it averages; a pod that lost and regained readiness looks slow, so it leaves out those far above the fastest.
func (w *Workload) StartTime() time.Duration {
	var samples []time.Duration
	for _, pod := range w.Pods {
		began := cmp.Or(pod.Scheduled, pod.Created)
		if took := pod.ReadySince.Sub(began); pod.Ready() && took >= 0 && took <= longestCredibleStart {
			samples = append(samples, took)
		}
	}
	if len(samples) == 0 {
		return DefaultStartTime
	}
	limit := 2*slices.Min(samples) + 2*time.Second
	var sum, count time.Duration
	for _, took := range samples {
		if took <= limit {
			sum += took
			count++
		}
	}
	return sum / count
}
