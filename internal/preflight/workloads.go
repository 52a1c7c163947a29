package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/plan"
)

// move is a workload with what the drain would do about it.
type move struct {
	moving
	drain.Approach
	// settling is set when all that it lacks is pods that have only just been started.
	settling bool
}

func (m move) surgeAvoids() bool { return m.NoSurge == "" }

func (c *checker) checkMoves() {
	var addOns []string
	surged := map[string][]string{}
	for _, moved := range c.moved {
		m := move{moving: moved, Approach: c.assess(moved.Workload)}
		m.settling = m.Missing > 0 && c.settling(m.Workload)
		switch m.Method {
		case drain.AwaitJob:
			c.reportJob(m)
			continue
		case drain.Bare:
		case drain.Surge:
			surged[m.Namespace] = append(surged[m.Namespace], m.Name)
		case drain.Gap:
			switch {
			case !slices.ContainsFunc(m.pods, (*cluster.Pod).Ready):
			case m.Exempt:
				addOns = append(addOns, m.Namespace+"/"+m.Name)
			default:
				c.reportGap(m)
			}
		case drain.Evict:
			c.checkParts(m, func(replicas, available int) bool { return replicas == 1 || available == 1 && !m.settling })
		}
		c.checkBudgets(m)
		c.checkMarks(m)
		c.checkWebhook(m)
		c.checkBroken(m)
	}
	c.checkTerminating()
	c.discloseSurges(surged)
	if len(addOns) > 0 {
		c.add(Finding{
			ID: id(kindAddOns, c.Plan.Cluster.Name), Severity: Note,
			Message: "These add-ons of GKE's have one replica, and each restarts with a short gap as in any GKE upgrade: " + cluster.Some(addOns, listed) + ".",
			Fix:     "None is needed. They move last, and are never edited.",
		})
	}
}

// settling tells a workload that is part-way through a start from a broken one, by how long its healthy pods took.
func (c *checker) settling(w *cluster.Workload) bool {
	patience := 2*w.StartTime() + 5*time.Second
	return slices.ContainsFunc(w.Pods, (*cluster.Pod).Ready) && !slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool {
		starting := pod.Problem.Reason == "" && pod.Restarts == 0 && c.State.Now.Sub(pod.Created) < patience
		return pod.Live() && !pod.Serving() && !starting
	}) && c.creationProblem(w) == ""
}

func (c *checker) creationProblem(w *cluster.Workload) string {
	for _, owner := range append([]*cluster.Owner{w.Owner}, c.State.Children(w.UID)...) {
		if owner != nil && owner.Problem.Reason != "" {
			return owner.Problem.String()
		}
	}
	return ""
}

// obstacle is a blocker, unless it will be gone once the workload's starting pods are Ready.
func (c *checker) obstacle(m move, kind, message, fix string, surgeAvoids bool) {
	finding := findingAbout(m.Workload, Blocker, kind, message, fix)
	finding.SurgeAvoids = surgeAvoids
	if m.settling {
		finding.Severity = Warning
		finding.Message += " That passes if the pods that are starting become Ready."
	}
	c.add(finding)
}

func (c *checker) reportGap(m move) {
	cause := "has one replica"
	if m.Replicas > 1 {
		cause = fmt.Sprintf("has only 1 of its %d replicas available", m.Replicas)
	}
	message := fmt.Sprintf("%s %s, so moving it leaves a gap.", title(m.Workload), cause)
	fix := "Use --surge to start its replacement first, add a replica, or accept the gap."
	if !m.surgeAvoids() {
		message += " A surge cannot avoid it: " + m.NoSurge + "."
		fix = "Add a replica if it can have one, or accept the gap."
	}
	c.obstacle(m, string(drain.Downtime), message, fix, m.surgeAvoids())
}

func (c *checker) reportJob(m move) {
	message := fmt.Sprintf("%s has %s running. The drain waits for that to finish, however long it takes", title(m.Workload), cluster.Count(len(m.pods), "pod"))
	fix := "Let it finish, or accept this to have it evicted instead."
	if job := c.State.Owner(m.pods[0].Controller.UID); job != nil {
		if !job.Deadline.IsZero() {
			message += " up to its deadline, " + job.Deadline.UTC().Format("2006-01-02 15:04 MST")
		}
		fix += fmt.Sprintf(" Each eviction can cost a retry, and it has %d left.", job.RetriesLeft)
	}
	severity := Warning
	if m.ManagedByGKE() {
		severity = Note
	}
	c.about(m.Workload, severity, string(drain.Job), message+".", fix)
}

// checkMarks reports what the pods' own specs say about being moved.
func (c *checker) checkMarks(m move) {
	switch {
	case m.Method == drain.Bare:
	case m.Bound:
		c.about(m.Workload, Blocker, string(drain.Returns), fmt.Sprintf("%s cannot leave its node: %s (nodeName).", title(m.Workload), m.Returns),
			"Take nodeName out of its template, or accept that its pods are deleted with the pool and do not come back.")
	case m.Returns != "":
		c.about(m.Workload, Warning, string(drain.Returns),
			fmt.Sprintf("%s may come back to the pool that is being emptied, because %s. It moves last, and the run waits if it keeps returning.", title(m.Workload), m.Returns),
			"Narrow its tolerations, or accept this to let pods that keep returning be deleted with the pool.")
	}
}

func (c *checker) checkBroken(m move) {
	if m.Missing == 0 || m.settling {
		return
	}
	cause := c.creationProblem(m.Workload)
	for _, pod := range slices.SortedFunc(slices.Values(m.Pods), cluster.ComparePods) {
		if cause == "" && pod.Live() && !pod.Serving() {
			cause = "pod " + pod.Name + " is not Ready"
			if pod.Problem.Reason != "" {
				cause += ", " + pod.Problem.String()
			}
		}
	}
	message := fmt.Sprintf("%s is broken before the change: %d of its %s are available", title(m.Workload), m.Replicas-m.Missing, cluster.Count(m.Replicas, "replica"))
	if cause != "" {
		message += " (" + cause + ")"
	}
	c.about(m.Workload, Warning, kindBroken, message+".", "Mend it first if you can. Its unready pods move first, and are not waited for.")
}

// checkTerminating finds the pods that were told to stop before the run and have not.
func (c *checker) checkTerminating() {
	overdue := func(pod *cluster.Pod) bool {
		return c.drained(pod) && pod.Terminating() && c.State.Now.Sub(pod.GraceEnds) > 5*time.Second
	}
	for _, m := range withPods(c.workloads, overdue) {
		pod := m.pods[0]
		cause, fix := "node "+pod.Node+" has not confirmed that it stopped", "Repair the node or delete its VM"
		if len(pod.Finalizers) > 0 && c.State.Node(pod.Node).Ready {
			cause, fix = "the finalizer "+strings.Join(pod.Finalizers, ", ")+" holds it", "Find the controller that should remove the finalizer"
		}
		c.about(m.Workload, Blocker, string(drain.Terminating), fmt.Sprintf("Pod %s has outlived its grace period: %s.", pod.Key(), cause),
			fix+", or accept this to delete the pool with the pod still on it.")
	}
}

func (c *checker) discloseSurges(surged map[string][]string) {
	for namespace, names := range surged {
		c.add(Finding{
			ID: id(kindSurge, namespace), Severity: Note, Namespace: namespace,
			Message: fmt.Sprintf("In namespace %s, --surge edits the pods of these Deployments, and each runs one extra pod for a moment: %s.", namespace, strings.Join(names, ", ")),
			Fix:     "None is needed. A pod loses its " + cluster.TemplateHashLabel + " label until it is replaced; the Deployment stays as it is, so GitOps and autoscalers see no edit.",
		})
	}
}

func (c *checker) checkRetargets(pool *plan.Pool) {
	for _, w := range c.workloads {
		if !c.retargets(pool, w) {
			continue
		}
		finding := findingAbout(w, Note, kindRetarget,
			fmt.Sprintf("--retarget edits %s, which selects pool %s by name, so that it can also run on %s. The selector is restored at the end.", title(w), pool.Name, pool.TemporaryName),
			"None is needed. The edit starts no rollout.")
		if pool.Strategy == plan.Replace {
			finding.Message = fmt.Sprintf("--retarget edits %s to select pool %s in place of %s. That edit stays.", title(w), pool.FinalName, pool.Name)
			finding.Fix = "Make the same change in its manifest afterwards."
		}
		if tool := keeper(w.Owner); tool != "" {
			finding.Severity = Warning
			finding.Message += " " + tool + " manages it and may revert the edit, which stops the run."
			finding.Fix = "Suspend its reconciliation for the length of the run. " + strings.TrimPrefix(finding.Fix, "None is needed. ")
		}
		c.add(finding)
	}
}
