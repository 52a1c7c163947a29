package twin

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
)

// evict is the Eviction API.
func (t *Twin) evict(a *cluster.Evict) cluster.Result {
	if namespace := a.Pod.Namespace; t.state.Namespaces[namespace].Terminating {
		return failure(cluster.NamespaceTerminating, beingTerminated(namespace))
	}
	pod, refusal := t.podOf(a.Pod, a.UID)
	if pod == nil {
		return refusal
	}
	if pdbs := pod.PDBs(); len(pdbs) > 0 && pod.Live() && pod.Phase != corev1.PodPending {
		if len(pdbs) > 1 {
			return failure(cluster.PDBsOverlap, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.")
		}
		if refusal := t.spend(pdbs[0], pod); refusal.Fault != "" {
			return refusal
		}
	}
	t.witnessStop(pod)
	t.terminate(pod)
	return cluster.Result{}
}

func beingTerminated(namespace string) string {
	return "unable to create new content in namespace " + namespace + " because it is being terminated"
}

func (t *Twin) spend(pdb *cluster.PDB, pod *cluster.Pod) cluster.Result {
	const refused = "Cannot evict pod as it would violate the pod's PDB. The PDB "
	status := pdb.Status
	switch healthy := status.Healthy >= status.DesiredHealthy && status.DesiredHealthy > 0; {
	case !pod.Ready() && (pdb.AlwaysAllowUnready || healthy):
		return cluster.Result{}
	case status.Stale:
		return failure(cluster.PDBStale, refused+pdb.Name+" is still being processed by the server.")
	case status.Allowed <= 0:
		return failure(cluster.PDBSpent, fmt.Sprintf("%s%s needs %d healthy pods and has %d currently",
			refused, pdb.Name, status.DesiredHealthy, status.Healthy))
	}
	status.Allowed--
	t.state.SetPDBStatus(pdb, status)
	return cluster.Result{}
}

// syncPDB is the disruption controller.
func (t *Twin) syncPDB(key cluster.Key) {
	pdb := t.state.PDB(key)
	if pdb == nil {
		return
	}
	status := pdbStatus(t.state, pdb, func(w *cluster.Workload) int { return t.profileOf(w).size })
	if status != pdb.Status {
		t.state.SetPDBStatus(pdb, status)
		t.changed = true
	}
}

// pdbStatus works a PDB's status out. customSize stands in for the scale subresource of a custom kind.
func pdbStatus(s *cluster.State, pdb *cluster.PDB, customSize func(*cluster.Workload) int) cluster.PDBStatus {
	var status cluster.PDBStatus
	byScale := pdb.MaxUnavailable != nil || pdb.MinAvailable != nil && pdb.MinAvailable.Type == intstr.String
	scales, failed := map[types.UID]int{}, ""
	var previous types.UID
	for pod, count := range pdb.Distinct() {
		if pod.Ready() {
			status.Healthy += count
		}
		if byScale && pod.Controller.UID == previous {
			continue
		}
		previous = pod.Controller.UID
		switch owner := s.Owner(pod.Controller.UID); {
		case !byScale:
			status.Expected += count
		case pod.Controller.UID == "":
		case pod.Controller.Custom:
			// Only the real controller could tell whether the kind has a scale, so its verdict stands.
			scales[pod.Controller.UID], failed = customSize(pod.Workload()), max(failed, pdb.Status.SyncFailed)
		case owner == nil:
			failed = max(failed, "found no controller "+pod.Controller.Name)
		case owner.Kind == cluster.KindJob, owner.Kind == cluster.KindDaemonSet:
			failed = max(failed, strings.ToLower(owner.Kind)+"s do not implement the scale subresource")
		default:
			if parent := s.Owner(owner.Controller.UID); parent != nil && parent.Kind == cluster.KindDeployment {
				owner = parent
			}
			scales[owner.UID] = owner.Replicas
		}
	}
	if failed != "" {
		status = pdb.Status
		status.Allowed, status.Stale, status.SyncFailed = 0, false, failed
		return status
	}
	for _, scale := range scales {
		status.Expected += scale
	}
	if pdb.MaxUnavailable == nil && pdb.MinAvailable == nil {
		status.Expected = 0
	}
	status.DesiredHealthy = pdb.DesiredHealthy(status.Expected)
	if status.Expected > 0 {
		status.Allowed = max(status.Healthy-status.DesiredHealthy, 0)
	}
	return status
}
