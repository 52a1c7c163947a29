package preflight

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// checkBudgets reports a budget only if it holds a pod that has to move.
func (c *checker) checkBudgets(m move) {
	if i := slices.IndexFunc(m.pods, func(pod *cluster.Pod) bool { return len(pod.Budgets()) > 1 }); i >= 0 {
		c.reportOverlap(m, m.pods[i])
		return
	}
	for _, pod := range m.pods {
		for _, budget := range pod.Budgets() {
			if failure := budget.Status.SyncFailed; failure != "" && pod.Ready() {
				c.about(m.Workload, Blocker, KindBudget,
					fmt.Sprintf("Budget %s allows no eviction of %s, because its status cannot be worked out (SyncFailed): %s.", budget.Key(), title(m.Workload), strings.TrimSuffix(failure, ".")),
					"Give it an integer minAvailable, which needs no owner with a scale. "+onlyWaits)
				return
			}
		}
	}
	switch {
	case m.Method == drain.Bare:
		c.checkBarePodBudget(m)
	case m.Replicas > 1 && cordonReaction(m.pods[0]) != "":
		// Its operator opens the budget, by moving the primary or by editing it.
	case m.heldBy(m.Shut) != nil && m.Missing < m.Replicas:
		finding := findingAbout(m.Workload, Blocker, KindBudget,
			fmt.Sprintf("Budget %s (%s) never allows an eviction of %s, which has %s.", m.Shut.Key(), rule(m.Shut), title(m.Workload), cluster.Count(m.Replicas, "replica")),
			m.loosen(m.Shut)+" "+onlyWaits)
		finding.SurgeAvoids = m.surgeAvoids()
		c.add(finding)
	case m.heldBy(m.Shut) != nil:
		c.reportHeldShut(m, m.Shut)
	case m.heldBy(m.HeldShut) != nil:
		c.reportHeldShut(m, m.HeldShut)
	case m.heldBy(m.ShutAtMinimum) != nil && (!c.Settings.Surge || !m.surgeAvoids()):
		c.obstacle(m, kindBudgetAtMinimum,
			fmt.Sprintf("Budget %s (%s) allows no eviction once the HorizontalPodAutoscaler shrinks %s from %d replicas to its minimum of %d.",
				m.ShutAtMinimum.Key(), rule(m.ShutAtMinimum), title(m.Workload), m.Replicas, m.MinReplicas),
			m.loosen(m.ShutAtMinimum)+" If you accept this, the run goes ahead and waits only if it has shrunk by then.", m.surgeAvoids())
	}
}

// checkBarePodBudget goes by the status, since a bare pod has no scale to work a budget out from.
func (c *checker) checkBarePodBudget(m move) {
	for _, budget := range m.pods[0].Budgets() {
		if status := budget.Status; m.heldBy(budget) != nil && !status.Stale && status.Allowed == 0 && status.Healthy >= status.Expected {
			c.about(m.Workload, Blocker, KindBudget, fmt.Sprintf("Budget %s (%s) allows no eviction of %s.", budget.Key(), rule(budget), title(m.Workload)),
				"Delete the pod yourself, or take it out of the budget. "+onlyWaits)
		}
	}
}

func (c *checker) reportOverlap(m move, pod *cluster.Pod) {
	var names []string
	for _, budget := range pod.Budgets() {
		names = append(names, budget.Key().String())
	}
	c.about(m.Workload, Blocker, KindBudgetOverlap,
		fmt.Sprintf("%s is under more than one budget (%s), and Kubernetes refuses to evict such a pod.", title(m.Workload), strings.Join(names, ", ")),
		"Narrow their selectors until one is left. "+onlyWaits)
}

func (c *checker) reportHeldShut(m move, budget *cluster.Budget) {
	pod := m.heldBy(budget)
	message := fmt.Sprintf("Budget %s (%s) is held shut by %s itself, which is broken before the change: %d of %s available.",
		budget.Key(), rule(budget), title(m.Workload), m.Replicas-m.Missing, cluster.Count(m.Replicas, "replica"))
	fix := "Mend its other pods, or loosen the budget."
	if !pod.Ready() {
		fix = "Mend it, set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or run `" +
			cluster.ShellCommand("kubectl", "delete", "pod", "-n", pod.Namespace, pod.Name) + "` once its node is cordoned."
	} else if m.surgeAvoids() {
		fix = "Use --surge, mend its other pods, or loosen the budget."
	}
	c.obstacle(m, KindBudget, message, fix+" "+onlyWaits, pod.Ready() && m.surgeAvoids())
}

// heldBy returns a pod that a shut budget keeps on the pool, an unready one if there is one, or else nil.
func (m move) heldBy(budget *cluster.Budget) *cluster.Pod {
	var held *cluster.Pod
	for _, pod := range m.pods {
		switch {
		case !slices.Contains(pod.Budgets(), budget), pod.Phase == corev1.PodPending:
		case pod.Ready():
			if held == nil && m.Method != drain.Surge {
				held = pod
			}
		case !budget.AlwaysAllowUnready && budget.Status.Healthy < max(budget.Status.DesiredHealthy, 1):
			return pod
		}
	}
	return held
}

func (m move) loosen(budget *cluster.Budget) string {
	ways := []string{"loosen the budget"}
	if budget.MinAvailable != nil && budget.DesiredHealthy(m.Replicas+1) <= m.Replicas {
		ways = append(ways, "raise the number of replicas that it keeps")
	}
	if m.surgeAvoids() {
		ways = slices.Insert(ways, 0, "use --surge to start a replacement first")
	}
	return capitalized(strings.Join(ways, ", or ")) + "."
}

func rule(budget *cluster.Budget) string {
	if budget.MaxUnavailable != nil {
		return "maxUnavailable: " + budget.MaxUnavailable.String()
	}
	return "minAvailable: " + budget.MinAvailable.String()
}
