package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// move is a workload that has pods to move, as the drain would see it.
type move struct {
	workloadToMove
	view *workload.View
	// surges is set if the drain would start its replacements first.
	surges bool
	// settling is set when all that it lacks is pods that have only just been started.
	settling bool
}

// unavailable is how many of its replicas are not available before the run.
func (m move) unavailable() int { return m.view.Baseline.Unavailable }

func (m move) isBare() bool { return m.view.Lifecycle == workload.Unmanaged }

// losesLastPod reports whether the drain would have to evict its only available pod.
func (m move) losesLastPod() bool {
	return m.view.Lifecycle == workload.Replicated && m.view.Required == 1 && !m.surges
}

func (c *checker) checkMoves() {
	var addOns []string
	surged := map[string][]string{}
	for _, moved := range c.toMove {
		m := move{workloadToMove: moved, view: c.describe(moved.Workload)}
		m.surges = drain.Surges(m.view, c.Settings.Surge)
		m.settling = m.unavailable() > 0 && c.settling(m.Workload)
		switch {
		case m.view.Manual:
			c.reportManual(m)
			continue
		case m.view.Lifecycle == workload.RunsToCompletion:
			c.reportJob(m)
			continue
		case m.view.Lifecycle == workload.Placeholder:
			c.about(finding.Placeholder, m.Workload,
				m.Title()+" has a negative priority and no ports, probes, volumes or PDB, so it is taken to only hold room. Its pods are evicted last, and may be left Pending.",
				"If it does real work, give it a PDB.")
			continue
		case m.isBare():
		case m.surges, drain.SurgeWidth(m.view) > 0:
			surged[m.Namespace] = append(surged[m.Namespace], m.Name)
		case !m.losesLastPod():
			c.checkParts(m, func(replicas, available int) bool { return replicas == 1 || available == 1 && !m.settling })
		case !slices.ContainsFunc(m.podsToMove, (*cluster.Pod).Ready):
		case drain.RestartsInAnyUpgrade(m.view):
			addOns = append(addOns, m.Namespace+"/"+m.Name)
		default:
			c.reportDowntime(m)
		}
		c.checkPDBs(m)
		c.checkMarks(m)
		c.checkWebhook(m)
		c.checkBroken(m)
	}
	c.checkTerminating()
	c.discloseSurges(surged)
	if len(addOns) > 0 {
		c.add(finding.AddOns.New(c.Plan.Cluster.Name,
			"These add-ons of GKE's have one replica, and each restarts with a short downtime as in any GKE upgrade: "+display.Some(addOns, listed)+".",
			"None is needed. They move last, and are never edited."))
	}
}

// settling tells a workload that is part-way through a start from a broken one, by how long its healthy pods took.
func (c *checker) settling(w *cluster.Workload) bool {
	patience := 2*w.StartTime() + 5*time.Second
	return slices.ContainsFunc(w.Pods, (*cluster.Pod).Ready) && !slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool {
		starting := pod.Problem.Code == "" && pod.Restarts == 0 && c.State.Now.Sub(pod.Created) < patience
		return pod.Live() && !pod.Serving() && !starting
	}) && workload.CreationProblem(c.State, w).Code == ""
}

// obstacle is a blocker, unless it will be gone once the workload's starting pods are Ready.
func (c *checker) obstacle(m move, found finding.Finding, surgeAvoids bool) {
	found.SurgeAvoids = surgeAvoids
	if m.settling {
		found.Severity, found.NeedsFix = finding.Warning, false
		found.Message += " That passes if the pods that are starting become Ready."
	}
	c.add(found)
}

func (c *checker) reportDowntime(m move) {
	cause := "has one replica"
	if m.view.Replicas > 1 {
		cause = fmt.Sprintf("has only 1 of its %d replicas available", m.view.Replicas)
	}
	message := fmt.Sprintf("%s %s, so moving it causes downtime.", m.Title(), cause)
	fix := "Use --surge to start its replacement first, add a replica, or accept the downtime."
	if !m.view.CanSurge {
		message += " A surge cannot avoid it: " + m.view.WhyNoSurge + "."
		fix = "Add a replica if it can have one, or accept the downtime."
	}
	c.obstacle(m, finding.Downtime.ForWorkload(m.Workload, message, fix), m.view.CanSurge)
}

func (c *checker) reportJob(m move) {
	message := fmt.Sprintf("%s has %s running. The drain waits for that to finish, however long it takes", m.Title(), display.Count(len(m.podsToMove), "pod"))
	fix := "Let it finish, or accept this to have it evicted instead." + workload.JobEvictionCost(m.podsToMove[0])
	if job := c.State.Owner(m.podsToMove[0].Controller.UID); job != nil {
		if !job.Deadline.IsZero() {
			message += " up to its deadline, " + job.Deadline.UTC().Format("2006-01-02 15:04 MST")
		}
		fix += fmt.Sprintf(" Each eviction can cost a retry, and it has %d left.", job.RetriesLeft)
	}
	severity := finding.Warning
	if m.ManagedByGKE() {
		severity = finding.Note
	}
	c.add(finding.Job.ForWorkload(m.Workload, message+".", fix).As(severity))
}

// checkMarks reports what the pods' own specs say about being moved.
func (c *checker) checkMarks(m move) {
	switch {
	case m.isBare():
	case m.view.NodeName != "":
		c.about(finding.Returns, m.Workload, fmt.Sprintf("%s cannot leave its node: %s (nodeName).", m.Title(), m.view.WhyItReturns()),
			"Take nodeName out of its template, or accept that its pods are deleted with the pool and do not come back.")
	case m.view.ToleratesCordon:
		c.add(finding.Returns.ForWorkload(m.Workload,
			fmt.Sprintf("%s may come back to the pool that is being emptied, because %s. It moves last, and the run waits if it keeps returning.", m.Title(), m.view.WhyItReturns()),
			"Narrow its tolerations, or accept this to let pods that keep returning be deleted with the pool.").As(finding.Warning))
	}
}

func (c *checker) checkBroken(m move) {
	if m.unavailable() == 0 || m.settling {
		return
	}
	cause := workload.CreationProblem(c.State, m.Workload).String()
	for _, pod := range slices.SortedFunc(slices.Values(m.Pods), cluster.ComparePods) {
		if cause == "" && pod.Live() && !pod.Serving() {
			cause = "pod " + pod.Name + " is not Ready"
			if pod.Problem.Code != "" {
				cause += ", " + pod.Problem.String()
			}
		}
	}
	message := fmt.Sprintf("%s is broken before the change: %d of its %s are available", m.Title(), m.view.Replicas-m.unavailable(), display.Count(m.view.Replicas, "replica"))
	if cause != "" {
		message += " (" + cause + ")"
	}
	c.about(finding.Broken, m.Workload, message+".", "Fix it first if you can. Its unready pods move first, and are not waited for.")
}

// checkTerminating finds the pods that were told to stop before the run and have not.
func (c *checker) checkTerminating() {
	overdue := func(pod *cluster.Pod) bool {
		return c.drained(pod) && workload.Overdue(c.State, pod)
	}
	for _, m := range withPods(c.workloads, overdue) {
		pod := m.podsToMove[0]
		cause, fix := "node "+pod.Node+" has not confirmed that it stopped", "Repair the node or delete its VM"
		if len(pod.Finalizers) > 0 && c.State.Node(pod.Node).Ready {
			cause, fix = "the finalizer "+strings.Join(pod.Finalizers, ", ")+" holds it", "Find the controller that should remove the finalizer"
		}
		c.about(finding.Terminating, m.Workload, fmt.Sprintf("Pod %s has outlived its grace period: %s.", pod.Key(), cause),
			fix+", or accept this to delete the pool with the pod still on it.")
	}
}

func (c *checker) discloseSurges(surged map[string][]string) {
	edits := "--surge edits the pods of these Deployments, and each runs one extra pod"
	if width := c.Settings.SurgeWidth; width != "" {
		edits = "--surge-width " + string(width) + " edits the pods of these Deployments, and each runs extra pods"
	}
	for namespace, names := range surged {
		c.add(finding.Surge.New(namespace,
			fmt.Sprintf("In namespace %s, %s for a moment: %s.", namespace, edits, strings.Join(names, ", ")),
			"None is needed. A pod loses its "+cluster.TemplateHashLabel+" label until it is replaced; the Deployment stays as it is, so GitOps and autoscalers see no edit.").In(namespace))
	}
}

func (c *checker) checkRetargets(pool *plan.Pool) {
	for _, w := range c.workloads {
		if !c.retargets(pool, w) {
			continue
		}
		message := fmt.Sprintf("--retarget edits %s, which selects pool %s by name, so that it can also run on %s. The selector is restored at the end.", w.Title(), pool.Name, pool.TemporaryName)
		severity, fixes := finding.Note, []string{}
		if pool.Strategy.Renames() {
			message = fmt.Sprintf("--retarget edits %s to select pool %s in place of %s. That edit stays.", w.Title(), pool.FinalName, pool.Name)
			fixes = append(fixes, "Make the same change in its manifest afterwards.")
		}
		if tool := gitOpsTool(w.Owner); tool != "" {
			severity, message = finding.Warning, message+" "+tool+" manages it and may revert the edit, which stops the run."
			fixes = slices.Insert(fixes, 0, "Suspend its reconciliation for the length of the run.")
		}
		c.add(finding.Retarget.ForWorkload(w, message, cmp.Or(strings.Join(fixes, " "), "None is needed. The edit starts no rollout.")).As(severity))
	}
}
