package drain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
)

// Policy is what the operator has allowed.
type Policy struct {
	Surge bool
	// MaxMoving limits the pods in flight across all pools. Zero is no limit.
	MaxMoving int
	Accepted  finding.Consents
	// Began is when the Baselines were first taken.
	Began time.Time
}

// Method is how a workload's pods leave a pool.
type Method int

// The methods.
const (
	// Evict stops as many pods as the workload can spare, then waits for their replacements.
	Evict Method = iota
	// Surge starts a replacement first.
	Surge
	// Gap stops the only ready pod. It needs Downtime accepted, unless the workload is Exempt.
	Gap
	// AwaitJob waits for the pods to finish, unless Job is accepted.
	AwaitJob
	// Bare stops a pod that nothing replaces. It needs BarePod accepted.
	Bare
)

// Approach is how a workload would move, and why.
type Approach struct {
	Method Method
	// Replicas is how many pods it wants, and Missing how many of those were not available before the run.
	Replicas, Missing int
	// MinReplicas is Replicas, or the minimum of its HorizontalPodAutoscaler if that is lower.
	MinReplicas int
	// Limit is how many pods may be unavailable at once by our own rule. A budget can only lower it.
	Limit int
	// Guarded is set when budgets cover every pod, and keep at least one.
	Guarded bool

	// Shut is a budget that allows no eviction even with every replica healthy. ShutAtMinimum is one that would be so
	// at MinReplicas, and HeldShut one that is so because of the missing pods. At most one of the three is set.
	Shut, ShutAtMinimum, HeldShut *cluster.Budget
	// Overlap are the budgets of a pod that has more than one, which makes it impossible to evict.
	Overlap []*cluster.Budget

	// Exempt is set for one of GKE's own single replicas, whose gap needs no consent: every GKE upgrade has it too.
	Exempt bool
	// NeedsSurge is set when eviction would leave a gap or is shut out by a budget.
	NeedsSurge bool
	// NoSurge says, as a clause, why a replacement cannot start first. It is empty when one can.
	NoSurge string

	// Returns says, as a clause, why a cordon will not keep its pods off a node. Bound is set when the template names
	// the node, so that they are sure to come back.
	Returns string
	Bound   bool
	// Webhook is a fail-closed pod webhook that the workload serves.
	Webhook *cluster.Webhook
	DNS     bool

	lastSpec  *corev1.PodSpec
	lastOwner *cluster.Owner
}

// Assess says how a workload would move if a run began now.
func (x *Assessor) Assess(w *cluster.Workload, policy Policy) Approach {
	state := x.state
	c := takeCensus(state, w, nil, 0)
	a := x.assess(w, policy, c.wanted, max(c.wanted-c.available, 0))
	if a.Method == AwaitJob || a.Method == Bare {
		return a
	}
	a.NoSurge = x.whyNoSurge(w, a)
	a.MinReplicas = x.minReplicas(w, a.Replicas)
	if a.Shut == nil && a.HeldShut == nil {
		a.ShutAtMinimum = findBudget(w, func(b *cluster.Budget) bool {
			expected := expectedPods(state, b) - (a.Replicas - a.MinReplicas)
			return a.MinReplicas < a.Replicas && b.DesiredHealthy(expected) >= expected
		})
	}
	return a
}

// assess leaves out what only a finding needs, since a drain calls it on every change to a workload.
func (x *Assessor) assess(w *cluster.Workload, policy Policy, replicas, missing int) Approach {
	state := x.state
	a := Approach{Replicas: replicas, Missing: min(missing, replicas), MinReplicas: replicas, Limit: 1}
	for _, pod := range w.Pods {
		if pod.Live() {
			a.noteMarks(state, pod)
		}
	}
	switch {
	case w.Kind == cluster.KindPod:
		a.Method = Bare
		return a
	case RunsToCompletion(state, w):
		a.Method, a.Missing = AwaitJob, 0
		return a
	}
	a.Webhook = servedWebhook(state, w)
	a.judgeBudgets(state, w)

	onePod := replicas-a.Missing == 1
	a.Exempt = replicas == 1 && w.ManagedByGKE()
	a.NeedsSurge = onePod || replicas > a.Missing && (a.Shut != nil || a.HeldShut != nil)
	if a.NeedsSurge {
		a.NoSurge = x.whyNoSurge(w, a)
	}
	switch {
	case a.NeedsSurge && policy.Surge && a.NoSurge == "":
		a.Method = Surge
	case onePod:
		a.Method = Gap
	}
	return a
}

const (
	safeToEvictAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

func (a *Approach) noteMarks(state *cluster.State, pod *cluster.Pod) {
	if len(pod.Budgets()) > 1 {
		a.Overlap = slices.Clone(pod.Budgets())
	}
	a.DNS = a.DNS || pod.Workload().Namespace == "kube-system" && pod.Labels["k8s-app"] == "kube-dns"
	// Siblings mostly share their spec and their controller, and this is asked on every change.
	if a.lastSpec == pod.Spec && a.lastOwner == pod.Owner() {
		return
	}
	a.lastSpec, a.lastOwner = pod.Spec, pod.Owner()
	if node := state.ReplacementSpec(pod).NodeName; node != "" {
		a.Returns, a.Bound = "its template names the node "+node, true
	} else if !a.Bound && slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon) {
		a.Returns = "it tolerates the taint of a cordoned node"
	}
}

// protection is the annotation by which a pod asks not to be evicted, if it has one.
func protection(pod *cluster.Pod) string {
	switch {
	case pod.Annotations[safeToEvictAnnotation] == "false":
		return safeToEvictAnnotation + `: "false"`
	case pod.Annotations[doNotDisruptAnnotation] == "true":
		return doNotDisruptAnnotation + `: "true"`
	}
	return ""
}

func toleratesCordon(t corev1.Toleration) bool {
	anyKey := t.Key == "" && t.Operator == corev1.TolerationOpExists
	return (anyKey || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}

// RunsToCompletion reports whether a workload is a Job or like one. That covers workflow engines, whose pods belong to a custom kind and are not restarted.
func RunsToCompletion(state *cluster.State, w *cluster.Workload) bool {
	if w.Owner != nil {
		return w.Kind == cluster.KindJob || w.Kind == cluster.KindCronJob
	}
	if _, scaled := state.Replicas(w); scaled || len(w.Pods) == 0 {
		return false
	}
	policy := w.Pods[0].Spec.RestartPolicy
	return policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure
}

func servedWebhook(state *cluster.State, w *cluster.Workload) *cluster.Webhook {
	var found *cluster.Webhook
	for _, hooks := range state.Webhooks {
		for i, hook := range hooks {
			if hook.Service.Namespace != w.Namespace || found != nil && found.Name <= hook.Name {
				continue
			}
			if selectsAny(state.Services[hook.Service].Selector, w) {
				found = &hooks[i]
			}
		}
	}
	return found
}

func selectsAny(selector map[string]string, w *cluster.Workload) bool {
	return len(selector) > 0 && slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool {
		return labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels))
	})
}

// judgeBudgets sets Limit, Shut and HeldShut.
func (a *Approach) judgeBudgets(state *cluster.State, w *cluster.Workload) {
	guarding := 0
	budgets := budgetsOf(w)
	for _, budget := range budgets {
		expected := expectedPods(state, budget)
		switch desired := budget.DesiredHealthy(expected); {
		case desired >= expected:
			a.Shut, a.HeldShut = budget, nil
		case a.Missing > 0 && desired >= expected-a.Missing && a.Shut == nil:
			a.HeldShut = budget
		case desired > 0:
			guarding++
		}
	}
	uncovered := slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Live() && len(pod.Budgets()) == 0 })
	a.Guarded = guarding > 0 && !uncovered || a.Shut != nil || a.HeldShut != nil
	// Budgets that cover only some pods, as an operator's do by role, say nothing of how many may go at once.
	partly := len(budgets) > 1 || uncovered
	switch {
	case a.Webhook != nil || a.DNS:
	case guarding > 0 && !partly:
		a.Limit = max(a.Replicas, 1)
	case w.Owner != nil && w.Kind == cluster.KindDeployment && !w.Owner.Recreate:
		// A rollout rounds this down too. The API server admits only numbers and percentages.
		spare, _ := intstr.GetScaledValueFromIntOrPercent(&w.Owner.MaxUnavailable, a.Replicas, false)
		a.Limit = max(spare, 1)
	}
}

func budgetsOf(w *cluster.Workload) []*cluster.Budget {
	var budgets []*cluster.Budget
	for _, pod := range w.Pods {
		for _, budget := range pod.Budgets() {
			if pod.Live() && !slices.Contains(budgets, budget) {
				budgets = append(budgets, budget)
			}
		}
	}
	return budgets
}

func findBudget(w *cluster.Workload, matches func(*cluster.Budget) bool) *cluster.Budget {
	budgets := budgetsOf(w)
	if i := slices.IndexFunc(budgets, matches); i >= 0 {
		return budgets[i]
	}
	return nil
}

// expectedPods is how many pods a budget covers when all is well.
func expectedPods(state *cluster.State, budget *cluster.Budget) int {
	var counted []*cluster.Workload
	expected := 0
	for pod := range budget.Pods() {
		w := pod.Workload()
		replicas, scaled := state.Replicas(w)
		switch {
		case !scaled && !pod.Finished():
			expected++
		case scaled && !slices.Contains(counted, w):
			counted = append(counted, w)
			expected += replicas - uncovered(w, budget)
		}
	}
	return expected
}

func uncovered(w *cluster.Workload, budget *cluster.Budget) int {
	// With a percentage or a maximum, the controller goes by the owner's scale whichever pods the budget selects.
	if budget.MinAvailable == nil || budget.MinAvailable.Type != intstr.Int {
		return 0
	}
	n := 0
	for _, pod := range w.Pods {
		if pod.Live() && !slices.Contains(pod.Budgets(), budget) {
			n++
		}
	}
	return n
}

func (x *Assessor) whyNoSurge(w *cluster.Workload, a Approach) string {
	state := x.state
	switch {
	case w.Owner == nil || w.Kind != cluster.KindDeployment:
		return fmt.Sprintf("a %s cannot start a replacement first", w.Kind)
	case w.ManagedByGKE():
		return "GKE manages it"
	case w.Owner.Recreate:
		return "its strategy is Recreate, which forbids two copies"
	}
	for _, budget := range []*cluster.Budget{a.Shut, a.HeldShut} {
		if budget == nil {
			continue
		}
		if expected := expectedPods(state, budget); budget.DesiredHealthy(expected) > expected-a.Missing {
			return fmt.Sprintf("budget %s would stay shut even with one more pod", budget.Key())
		}
	}
	for _, pod := range w.Pods {
		if why := whyNoSecondCopy(state, pod); pod.Live() && why != "" {
			return why
		}
	}
	return x.hashSelector(w)
}

func whyNoSecondCopy(state *cluster.State, pod *cluster.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		key := cluster.Key{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}
		modes := state.Claims[key].AccessModes
		if !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
			return fmt.Sprintf("only one node at a time can mount its claim %s", key.Name)
		}
	}
	if !pod.Detached() && pod.Labels[cluster.TemplateHashLabel] == "" {
		return "its pods have no " + cluster.TemplateHashLabel + " label to release them by"
	}
	return ""
}

// Retargetable reports whether --retarget may edit an owner. A Job's template cannot change, and whatever another
// controller or GKE owns would be put back. A partition has no effect under OnDelete, so pods that it holds back would
// be upgraded.
func Retargetable(state *cluster.State, owner *cluster.Owner) bool {
	w := state.Workload(owner.UID)
	return w != nil && owner.Template != nil && cluster.SelectsPoolByName(owner.Template.Spec) &&
		owner.Kind != cluster.KindJob && owner.Controller.UID == "" && !w.ManagedByGKE() && !owner.Partitioned
}
