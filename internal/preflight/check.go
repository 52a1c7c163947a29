package preflight

import (
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
)

// Input is what the checks look at. They change none of it.
type Input struct {
	State    *cluster.State
	Plan     *plan.Plan
	Settings plan.Settings
	// Real is set when a run will follow, which cannot do without its write permissions.
	Real bool
}

// Check returns the findings that need no rehearsal, in the order of Sorted. The plan must have been through Size.
func Check(in Input) []Finding {
	c := newChecker(in)
	c.checkConcerns()
	if in.Plan.Empty() {
		return Sorted(c.findings)
	}
	c.checkUnread()
	c.checkPermissions()
	c.checkOperations()
	c.checkCapacity()
	c.findings = append(c.findings, checkHosts(in.State, in.Plan)...)

	c.findMoved()
	for _, pool := range in.Plan.Pools {
		c.checkShape(pool)
		c.checkStrategy(pool)
		c.checkSetByHand(pool)
		c.checkPlacement(pool)
		c.checkUnknownDisks(pool)
		c.checkRetargets(pool)
	}
	c.checkMoves()
	c.checkLocalVolumes()
	c.checkLosses()
	c.checkLocalTraffic()
	c.checkOperators()
	c.checkCustomSchedulers()
	return Sorted(c.findings)
}

type checker struct {
	Input
	planned  map[string]*plan.Pool
	placer   *fit.Placer
	assessor *drain.Assessor
	future   map[futurePool][]*cluster.Node
	// workloads are all of the cluster's, and moved those that a drain of the plan has to move.
	workloads []*cluster.Workload
	moved     []moving
	// updated are those whose pods an update in place may stop.
	updated    []moving
	approaches map[*cluster.Workload]drain.Approach

	// undoing is set when the plan is the reverse of a finished run's.
	undoing bool

	findings []Finding
	found    map[string]bool
}

// moving is a workload with those of its live pods that have to move, by name. There is at least one.
type moving struct {
	*cluster.Workload
	pods []*cluster.Pod
}

func newChecker(in Input) *checker {
	c := &checker{
		Input: in, planned: map[string]*plan.Pool{}, placer: fit.New(in.State), assessor: drain.NewAssessor(in.State),
		future: map[futurePool][]*cluster.Node{}, approaches: map[*cluster.Workload]drain.Approach{}, found: map[string]bool{},
	}
	for _, pool := range in.Plan.Pools {
		c.planned[pool.Name] = pool
	}
	return c
}

func (c *checker) findMoved() {
	c.workloads = c.State.Workloads()
	c.moved = withPods(c.workloads, c.moves)
}

func (c *checker) workloadsOn(pool *plan.Pool) []moving {
	return withPods(c.State.WorkloadsOn(pool.Name), func(pod *cluster.Pod) bool { return pod.Live() && c.poolOf(pod) == pool })
}

func withPods(workloads []*cluster.Workload, counts func(*cluster.Pod) bool) []moving {
	var found []moving
	for _, w := range workloads {
		pods := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !counts(pod) })
		if len(pods) > 0 {
			slices.SortFunc(pods, cluster.ComparePods)
			found = append(found, moving{w, pods})
		}
	}
	return found
}

// poolOf is nil unless the pod is on a pool of the plan.
func (c *checker) poolOf(pod *cluster.Pod) *plan.Pool {
	if node := c.State.Node(pod.Node); node != nil {
		return c.planned[node.Pool()]
	}
	return nil
}

// drained reports whether the pod is one that a drain has to see gone.
func (c *checker) drained(pod *cluster.Pod) bool {
	pool := c.poolOf(pod)
	return pool != nil && pool.Strategy != plan.InPlace && pod.Movable()
}

// moves leaves out the pods that are going anyway.
func (c *checker) moves(pod *cluster.Pod) bool {
	return c.drained(pod) && pod.Live() && !c.State.Namespaces[pod.Namespace].Terminating
}

func (c *checker) assess(w *cluster.Workload) drain.Approach {
	approach, known := c.approaches[w]
	if !known {
		approach = c.assessor.Assess(w, drain.Policy{Surge: c.Settings.Surge})
		c.approaches[w] = approach
	}
	return approach
}

func (c *checker) add(finding Finding) {
	c.findings = append(c.findings, finding)
	c.found[finding.ID] = true
}

func (c *checker) has(id string) bool { return c.found[id] }

func (c *checker) about(w *cluster.Workload, severity Severity, kind, message, fix string) {
	c.add(findingAbout(w, severity, kind, message, fix))
}

func findingAbout(w *cluster.Workload, severity Severity, kind, message, fix string) Finding {
	return Finding{ID: id(kind, w.ID()), Severity: severity, Message: message, Fix: fix, Namespace: w.Namespace}
}

func (c *checker) aboutPool(pool *plan.Pool, severity Severity, kind, message, fix string) {
	c.add(Finding{ID: id(kind, pool.Name), Severity: severity, Message: message, Fix: fix})
}

// title names a workload at the start of a sentence.
func title(w *cluster.Workload) string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// capitalized takes one of our own clauses, which start in ASCII.
func capitalized(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] }
