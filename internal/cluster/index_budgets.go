package cluster

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

type budgetIndex struct {
	budgets  map[Key]*Budget
	byAnchor map[anchor][]*Budget
	// restated have had a new status since the changes were taken. Every eviction gives one, and going through a large
	// budget's pods each time would be quadratic.
	restated []*Budget
}

// anchor is one label that every pod of a budget has, so that a pod is tried only against budgets that could select
// it. A budget that pins no label has the anchor of its namespace alone.
type anchor struct{ namespace, key, value string }

// Budget returns the budget of this name, or nil.
func (s *State) Budget(key Key) *Budget { return s.budgets[key] }

// Budgets returns all budgets by namespace and name. It sorts them each time.
func (s *State) Budgets() []*Budget { return slices.SortedFunc(maps.Values(s.budgets), compareBudgets) }

func compareBudgets(a, b *Budget) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// SetBudget adds a budget, or replaces the one of the same name.
func (s *State) SetBudget(budget Budget) *Budget {
	held := s.budgets[budget.Key()]
	if held != nil && sameSelector(held.Selector, budget.Selector) {
		budget.pods, budget.restated = held.pods, held.restated
		*held = budget
		s.touchPodsOf(held)
		return held
	}
	s.RemoveBudget(budget.Key())
	held = new(budget)
	held.pods, held.restated = podSet{}, false
	s.budgets[held.Key()] = held
	at := s.leastUsedAnchor(held)
	s.byAnchor[at] = append(s.byAnchor[at], held)
	for pod := range s.PodsMatching(held.Namespace, held.Selector) {
		enter(held, pod)
	}
	s.touchPodsOf(held)
	return held
}

// SetBudgetStatus changes the status of one of the State's own budgets.
func (s *State) SetBudgetStatus(held *Budget, status BudgetStatus) {
	if held.Status = status; !held.restated {
		held.restated, s.restated = true, append(s.restated, held)
	}
}

// RemoveBudget forgets a budget.
func (s *State) RemoveBudget(key Key) {
	budget := s.budgets[key]
	if budget == nil {
		return
	}
	delete(s.budgets, key)
	isIt := func(b *Budget) bool { return b == budget }
	for _, at := range anchorsOf(budget) {
		s.byAnchor[at] = slices.DeleteFunc(s.byAnchor[at], isIt)
	}
	for _, pod := range budget.pods.pods {
		pod.links.budgets = slices.DeleteFunc(pod.links.budgets, isIt)
	}
	s.touchPodsOf(budget)
}

// sameSelector also tells "everything" from "nothing", which print alike.
func sameSelector(a, b labels.Selector) bool {
	return a.Empty() == b.Empty() && a.String() == b.String()
}

func anchorsOf(budget *Budget) []anchor {
	var anchors []anchor
	for key, value := range exactLabels(budget.Selector) {
		anchors = append(anchors, anchor{budget.Namespace, key, value})
	}
	if anchors == nil {
		return []anchor{{namespace: budget.Namespace}}
	}
	return anchors
}

func (s *State) leastUsedAnchor(budget *Budget) anchor {
	return slices.MinFunc(anchorsOf(budget), func(a, b anchor) int { return cmp.Compare(len(s.byAnchor[a]), len(s.byAnchor[b])) })
}

func (s *State) enterBudgets(pod *Pod) {
	try := func(at anchor) {
		for _, budget := range s.byAnchor[at] {
			if budget.Selector.Matches(labels.Set(pod.Labels)) {
				enter(budget, pod)
			}
		}
	}
	try(anchor{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		try(anchor{pod.Namespace, key, value})
	}
}

func enter(budget *Budget, pod *Pod) {
	budget.pods.add(pod)
	pod.links.budgets = append(pod.links.budgets, budget)
	slices.SortFunc(pod.links.budgets, compareBudgets)
}

func (s *State) touchPodsOf(budget *Budget) {
	first := len(s.changes.Workloads)
	for _, pod := range budget.pods.pods {
		s.touch(pod.Workload())
	}
	slices.SortFunc(s.changes.Workloads[first:], CompareWorkloads)
}
