package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

func (w *workloadDrain) explainPDB(pod *cluster.Pod) waiting.Wait {
	if pdbs := pod.PDBs(); len(pdbs) > 1 {
		reason := fmt.Sprintf("pod %s is under more than one PDB (%s), so it cannot be evicted", pod.Name, cluster.PDBNames(pdbs))
		return podWait(waiting.ForEviction, waiting.Blocked, pod, reason).WithFix("Narrow the selectors until one PDB is left.")
	}
	view, pdb := &w.view, pod.PDBs()[0]
	status := pdb.Status
	if status.SyncFailed == "" && pod.Ready() && (view.Missing() > 0 || view.Stopping > 0) {
		return w.explainReplacement()
	}
	reason := fmt.Sprintf("PDB %s allows no disruption (%d of %s healthy, %d required)",
		pdb.Key(), status.Healthy, display.Count(status.Expected, "pod"), status.DesiredHealthy)
	blocked := func(reason, fix string) waiting.Wait {
		return podWait(waiting.ForPDB, waiting.Blocked, pod, reason).WithFix(fix)
	}
	switch {
	case status.SyncFailed != "":
		return blocked(fmt.Sprintf("the status of PDB %s cannot be computed (SyncFailed): %s", pdb.Key(), status.SyncFailed), "Give it an integer minAvailable.")
	case !pod.Ready():
		remove := display.ShellCommand("kubectl", "delete", "pod", "-n", pod.Namespace, pod.Name)
		return blocked(reason+". It also protects pod "+pod.Name+", which is not Ready", "Set unhealthyPodEvictionPolicy: AlwaysAllow on the PDB, or run: "+remove)
	}
	if wait := w.explainDisruptedPod(pdb); wait != nil {
		return *wait
	}
	switch pods := w.surveyPDB(pdb); {
	case pods.othersMoving || status.Stale || pods.healthy > status.DesiredHealthy && status.Expected > 0:
		wait := podWait(waiting.ForPDB, waiting.Untimed, pod, fmt.Sprintf("PDB %s is waiting for another pod", pdb.Key()))
		if pods.anyStopping {
			wait.Level = waiting.Timed
		}
		return wait
	case view.PDB.Blocking == pdb:
		return blocked(reason+", and never will", FixForBlockingPDB(pdb, view.Replicas, view.CanSurge && !w.rules.Surge))
	case pods.firstUnready != nil:
		pod = pods.firstUnready
		if reason += ", because pod " + pod.Name + " is not Ready"; pod.Problem.Code != "" {
			reason += ": " + pod.Problem.String()
		}
	}
	return podWait(waiting.ForPDB, waiting.Failing, pod, reason).WithFix("Make the PDB's pods Ready, or loosen it.")
}

// pdbPods sums up the pods under a PDB, of whichever workload.
type pdbPods struct {
	healthy                   int
	othersMoving, anyStopping bool
	firstUnready              *cluster.Pod
}

func (w *workloadDrain) surveyPDB(pdb *cluster.PDB) (found pdbPods) {
	d := w.drainer
	for pod, count := range pdb.Distinct() {
		found.othersMoving = found.othersMoving || pod.Workload() != w.workload && d.movements.Of(pod.Workload()).podsInFlight > 0
		found.anyStopping = found.anyStopping || d.state.Now.Before(pod.GraceEnds)
		if workload.Available(d.state, pod) {
			found.healthy += count
		} else if pod.Live() && !pod.Ready() && (found.firstUnready == nil || pod.Name < found.firstUnready.Name) {
			found.firstUnready = pod
		}
	}
	return found
}

// disruptionTimeout is DeletionTimeout in the disruption controller: how long a pod stays in status.disruptedPods.
const disruptionTimeout = 2 * time.Minute

// explainDisruptedPod is nil unless the PDB counts a pod that is still running as evicted.
func (w *workloadDrain) explainDisruptedPod(pdb *cluster.PDB) *waiting.Wait {
	if len(pdb.Disrupted) == 0 {
		return nil
	}
	now := w.drain.state.Now
	for _, pod := range slices.SortedFunc(pdb.Pods(), cluster.ComparePods) {
		since, listed := pdb.Disrupted[pod.Name]
		if !listed || !pod.Live() || now.Sub(since) >= disruptionTimeout {
			continue
		}
		// For a moment after any eviction, the status is ahead of the pod.
		if staleAt := since.Add(5 * time.Second); now.Before(staleAt) {
			w.recheckAt(staleAt)
			continue
		}
		wait := podWait(waiting.ForPDB, waiting.Timed, pod, fmt.Sprintf(
			"PDB %s counts pod %s as evicted (status.disruptedPods), though it is still running. That entry expires at %s",
			pdb.Key(), pod.Name, display.Clock(since.Add(disruptionTimeout))))
		wait.Code = "DisruptedPods"
		w.recheckAt(since.Add(disruptionTimeout))
		return &wait
	}
	return nil
}

// FixForBlockingPDB says how to open a PDB that allows no eviction of a workload with this many healthy replicas.
func FixForBlockingPDB(pdb *cluster.PDB, replicas int, offerSurge bool) string {
	var ways []string
	if offerSurge {
		ways = append(ways, "use --surge to start a replacement first")
	}
	field, present, loose := "maxUnavailable", pdb.MaxUnavailable, 1
	if present == nil {
		field, present, loose = "minAvailable", pdb.MinAvailable, max(replicas-1, 0)
		if pdb.DesiredHealthy(replicas+1) <= replicas {
			ways = append(ways, "add a replica")
		}
	}
	patch := func(value *intstr.IntOrString) string {
		encoded, _ := value.MarshalJSON() // A number or a string always encodes.
		return "`" + display.ShellCommand("kubectl", "patch", "pdb", pdb.Name, "-n", pdb.Namespace, "-p", fmt.Sprintf(`{"spec":{%q:%s}}`, field, encoded)) + "`"
	}
	ways = append(ways, "loosen the PDB with "+patch(new(intstr.FromInt(loose)))+" and, since every drain needs that, restore it only when the run is over with "+patch(present))
	return display.Capitalize(strings.Join(ways, ", or ")) + "."
}
