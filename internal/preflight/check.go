// Package preflight checks a plan against a cluster, and returns findings. It also works out what the plan needs of quota,
// addresses and sole-tenant hosts. It only reads.
package preflight

import (
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// These end a fix where accepting the finding permits nothing.
const (
	OnlyWaits        = "Accepting this only starts a run that waits here."
	googleDecides    = "Accepting this only lets Google Cloud refuse it."
	StoppedAnyway    = "If you accept this, its pods are stopped anyway, and the run waits for as long as they have no node."
	SchedulerDecides = "If you accept this, one pod is evicted for the scheduler to try, and the run waits if it stays Pending."
)

// listed is how many names a message gives before it counts the rest.
const listed = 12

// Input is what the checks look at. They change none of it.
type Input struct {
	State    *cluster.State
	Plan     *plan.Plan
	Settings plan.Settings
	// Real is set when a run will follow, which cannot do without its write permissions.
	Real bool
	// HealthChecks are the URLs among the checks of the Settings' Workloads, by the rules' names.
	HealthChecks map[string]string
	// Ask puts questions that change nothing to the cluster and to registries, and returns a result for each. It is nil
	// where there is nobody to ask, as on a twin.
	Ask func([]cluster.Action) []cluster.Result
}

// Check returns the findings that need no rehearsal, in the order of Sorted. The plan must have been through Size.
func Check(in Input) []finding.Finding {
	c := newChecker(in)
	c.checkConcerns()
	if in.Plan.Empty() {
		return finding.Sorted(c.findings)
	}
	c.checkUnread()
	c.checkPermissions()
	c.checkOperations()
	c.checkCapacity()
	c.findings = append(c.findings, checkHosts(in.State, in.Plan)...)

	c.findWorkloadsToMove()
	for _, pool := range in.Plan.Pools {
		c.checkShape(pool)
		c.checkStrategy(pool)
		c.checkResize(pool)
		c.checkBatches(pool)
		c.checkComputeClasses(pool)
		c.checkSetByHand(pool)
		c.checkPlacement(pool)
		c.checkUnknownDisks(pool)
		c.checkRetargets(pool)
		c.checkStartupTaints(pool)
		c.checkNodeAddresses(pool)
	}
	c.checkMoves()
	c.checkLocalVolumes()
	c.checkLosses()
	c.checkLocalTraffic()
	c.checkOperators()
	c.checkCustomSchedulers()
	c.checkRules()
	c.checkHealth()
	c.checkReplacements()
	c.askAll()
	return finding.Sorted(c.findings)
}

// CheckNodes is the part of Check that asks whether the plan's new nodes can be had. It looks at no pod.
func CheckNodes(in Input) []finding.Finding {
	c := newChecker(in)
	c.checkCapacity()
	c.findings = append(c.findings, checkHosts(in.State, in.Plan)...)
	for _, pool := range in.Plan.Pools {
		c.checkShape(pool)
	}
	return finding.Sorted(c.findings)
}

type checker struct {
	Input
	planned map[string]*plan.Pool
	// drainedPools are those of the planned that are not updated in place.
	drainedPools map[string]bool
	placer       *fit.Placer
	describer    *workload.Describer
	future       map[futurePool][]*cluster.Node
	// workloads are all of the cluster's, and toMove those that a drain of the plan has to move.
	workloads []*cluster.Workload
	toMove    []workloadToMove
	// updated are those whose pods an update in place may stop.
	updated []workloadToMove
	views   map[*cluster.Workload]*workload.View

	// undoing is set when the plan is the reverse of a finished run's.
	undoing bool

	// questions wait for askAll, which then calls what is in afterAnswers.
	questions    []question
	afterAnswers []func()

	findings []finding.Finding
	found    map[string]bool
}

// workloadToMove is a workload with those of its live pods that have to move, by name. There is at least one.
type workloadToMove struct {
	*cluster.Workload
	podsToMove []*cluster.Pod
}

func newChecker(in Input) *checker {
	c := &checker{
		Input: in, planned: map[string]*plan.Pool{}, placer: fit.New(in.State), describer: workload.NewDescriber(in.State, in.Settings),
		future: map[futurePool][]*cluster.Node{}, views: map[*cluster.Workload]*workload.View{}, found: map[string]bool{}, drainedPools: map[string]bool{},
	}
	for _, pool := range in.Plan.Pools {
		c.planned[pool.Name], c.drainedPools[pool.Name] = pool, !pool.Strategy.UpdatesInPlace()
	}
	return c
}

func (c *checker) findWorkloadsToMove() {
	c.workloads = c.State.Workloads()
	c.toMove = withPods(c.workloads, c.mustMove)
}

func (c *checker) workloadsOn(pool *plan.Pool) []workloadToMove {
	return withPods(c.State.WorkloadsOn(pool.Name), func(pod *cluster.Pod) bool { return pod.Live() && c.poolOf(pod) == pool })
}

func withPods(workloads []*cluster.Workload, counts func(*cluster.Pod) bool) []workloadToMove {
	var found []workloadToMove
	for _, w := range workloads {
		pods := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !counts(pod) })
		if len(pods) > 0 {
			slices.SortFunc(pods, cluster.ComparePods)
			found = append(found, workloadToMove{w, pods})
		}
	}
	return found
}

// poolOf is nil unless the pod is on a pool of the plan.
func (c *checker) poolOf(pod *cluster.Pod) *plan.Pool {
	return c.planned[pod.Pool()]
}

// drained reports whether the pod is one that a drain has to see gone.
func (c *checker) drained(pod *cluster.Pod) bool {
	return c.drainedPools[pod.Pool()] && pod.Movable()
}

// mustMove leaves out the pods that are going anyway.
func (c *checker) mustMove(pod *cluster.Pod) bool {
	return c.drained(pod) && pod.Live() && !c.State.Namespaces[pod.Namespace].Terminating
}

func (c *checker) describe(w *cluster.Workload) *workload.View {
	if c.views[w] == nil {
		view := c.describer.DescribeForPlan(w)
		c.views[w] = &view
	}
	return c.views[w]
}

func (c *checker) add(f finding.Finding) {
	c.findings = append(c.findings, f)
	c.found[f.ID] = true
}

func (c *checker) has(id string) bool { return c.found[id] }

func (c *checker) about(kind finding.Kind, w *cluster.Workload, message, fix string) {
	c.add(kind.ForWorkload(w, message, fix))
}

func (c *checker) aboutPool(kind finding.Kind, pool *plan.Pool, message, fix string) {
	c.add(kind.New(pool.Name, message, fix))
}
