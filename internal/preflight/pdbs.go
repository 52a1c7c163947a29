package preflight

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
)

// checkPDBs reports a PDB only if it holds a pod that has to move.
func (c *checker) checkPDBs(m move) {
	if i := slices.IndexFunc(m.podsToMove, func(pod *cluster.Pod) bool { return len(pod.PDBs()) > 1 }); i >= 0 {
		c.add(finding.PDBOverlap.ForWorkload(m.Workload,
			fmt.Sprintf("%s is under more than one PDB (%s), and Kubernetes refuses to evict such a pod.", m.Title(), cluster.PDBNames(m.podsToMove[i].PDBs())),
			"Narrow their selectors until one is left.").NeedingFix(OnlyWaits))
		return
	}
	for _, pod := range m.podsToMove {
		for _, pdb := range pod.PDBs() {
			if failure := pdb.Status.SyncFailed; failure != "" && pod.Ready() {
				c.add(finding.PDB.ForWorkload(m.Workload,
					fmt.Sprintf("PDB %s allows no eviction of %s, because its status cannot be computed (SyncFailed): %s.", pdb.Key(), m.Title(), strings.TrimSuffix(failure, ".")),
					"Give it an integer minAvailable, which needs no owner with a scale.").NeedingFix(OnlyWaits))
				return
			}
		}
	}
	switch {
	case m.isBare():
		c.checkBarePodPDB(m)
	case m.view.Replicas > 1 && cordonReaction(m.podsToMove[0]) != "":
		// Its operator opens the PDB, by moving the primary or by editing it.
	case m.heldBy(m.view.PDB.Blocking) != nil && m.unavailable() < m.view.Replicas:
		found := finding.PDB.ForWorkload(m.Workload,
			fmt.Sprintf("PDB %s (%s) never allows an eviction of %s, which has %s.", m.view.PDB.Blocking.Key(), rule(m.view.PDB.Blocking), m.Title(), display.Count(m.view.Replicas, "replica")),
			drain.FixForBlockingPDB(m.view.PDB.Blocking, m.view.Replicas, m.view.CanSurge)).NeedingFix(OnlyWaits)
		found.SurgeAvoids = m.view.CanSurge
		c.add(found)
	case m.heldBy(m.view.PDB.Blocking) != nil:
		c.reportBlockedWhileDegraded(m, m.view.PDB.Blocking)
	case m.heldBy(m.view.PDB.BlockingWhileDegraded) != nil:
		c.reportBlockedWhileDegraded(m, m.view.PDB.BlockingWhileDegraded)
	case m.heldBy(m.view.PDB.BlockingAtMinimum) != nil && (!c.Settings.Surge || !m.view.CanSurge):
		c.obstacle(m, finding.PDBAtMinimum.ForWorkload(m.Workload,
			fmt.Sprintf("PDB %s (%s) allows no eviction once the HorizontalPodAutoscaler shrinks %s from %d replicas to its minimum of %d.",
				m.view.PDB.BlockingAtMinimum.Key(), rule(m.view.PDB.BlockingAtMinimum), m.Title(), m.view.Replicas, c.describer.MinReplicas(m.Workload, m.view.Replicas)),
			drain.FixForBlockingPDB(m.view.PDB.BlockingAtMinimum, c.describer.MinReplicas(m.Workload, m.view.Replicas), m.view.CanSurge)+
				" If you accept this, the run goes ahead and waits only if it has shrunk by then."), m.view.CanSurge)
	}
}

// checkBarePodPDB goes by the status, since a bare pod has no scale to work a PDB out from.
func (c *checker) checkBarePodPDB(m move) {
	for _, pdb := range m.podsToMove[0].PDBs() {
		if status := pdb.Status; m.heldBy(pdb) != nil && !status.Stale && status.Allowed == 0 && status.Healthy >= status.Expected {
			c.add(finding.PDB.ForWorkload(m.Workload, fmt.Sprintf("PDB %s (%s) allows no eviction of %s.", pdb.Key(), rule(pdb), m.Title()),
				"Delete the pod yourself, or take it out of the PDB.").NeedingFix(OnlyWaits))
		}
	}
}

func (c *checker) reportBlockedWhileDegraded(m move, pdb *cluster.PDB) {
	pod := m.heldBy(pdb)
	message := fmt.Sprintf("PDB %s (%s) allows no eviction because of %s itself, which is broken before the change: %d of %s available.",
		pdb.Key(), rule(pdb), m.Title(), m.view.Replicas-m.unavailable(), display.Count(m.view.Replicas, "replica"))
	fix := "Fix its other pods, or loosen the PDB."
	if !pod.Ready() {
		fix = "Fix it, set unhealthyPodEvictionPolicy: AlwaysAllow on the PDB, or run `" +
			display.ShellCommand("kubectl", "delete", "pod", "-n", pod.Namespace, pod.Name) + "` once its node is cordoned."
	} else if m.view.CanSurge {
		fix = "Use --surge, fix its other pods, or loosen the PDB."
	}
	c.obstacle(m, finding.PDB.ForWorkload(m.Workload, message, fix).NeedingFix(OnlyWaits), pod.Ready() && m.view.CanSurge)
}

// heldBy returns a pod that a blocking PDB keeps on the pool, an unready one if there is one, or else nil.
func (m move) heldBy(pdb *cluster.PDB) *cluster.Pod {
	var held *cluster.Pod
	for _, pod := range m.podsToMove {
		switch {
		case !slices.Contains(pod.PDBs(), pdb), pod.Phase == corev1.PodPending:
		case pod.Ready():
			if held == nil && !m.surges {
				held = pod
			}
		case !pdb.AlwaysAllowUnready && pdb.Status.Healthy < max(pdb.Status.DesiredHealthy, 1):
			return pod
		}
	}
	return held
}

func rule(pdb *cluster.PDB) string {
	if pdb.MaxUnavailable != nil {
		return "maxUnavailable: " + pdb.MaxUnavailable.String()
	}
	return "minAvailable: " + pdb.MinAvailable.String()
}
