package rehearse

import (
	"context"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/progress"
)

// Trial is what a review that is cut short can tell of a fresh plan.
type Trial struct {
	Findings, Blockers []finding.Finding
	// LacksRoom is a clause on a pod that more nodes would help. It is empty if no simulation had one.
	LacksRoom string
	// PodsSimulated is what it cost: the sum over its simulations.
	PodsSimulated int
}

// Try checks a fresh plan and simulates it for one round, with no forecast. A large cluster gets one simulation.
func Try(ctx context.Context, request Request) (Trial, error) {
	review, _, err := check(request)
	if err != nil {
		return Trial{}, err
	}
	s := newAssumedCluster(request, review, review.Findings)
	s.explainsStrays = true
	isSmall, first := s.pods <= mostPodsToEnlarge, expectedSimulation
	if isSmall {
		first = slowestSimulation
	}
	simulations, err := s.simulateUpTo(ctx, nil, first+1)
	if err == nil && isSmall && whyNoRoom(simulations) == "" {
		simulations, err = s.simulateChance(ctx, simulations)
	}
	if err != nil {
		return Trial{}, err
	}
	trial := Trial{LacksRoom: whyNoRoom(simulations), PodsSimulated: (s.pods + podsPerSimulation) * len(simulations)}
	for _, found := range simulations[expectedSimulation].fixableStalls() {
		if !slices.ContainsFunc(simulations, func(other *simulation) bool { return !other.stalls[found.ID()].hasFailed() }) {
			review.Findings = append(review.Findings, found.certain())
		}
	}
	review.Findings = finding.Sorted(review.Findings)
	trial.Findings, trial.Blockers = review.Findings, review.Blockers()
	return trial, nil
}

// A simulation of no pods takes as long as this many add.
const podsPerSimulation = 50

func whyNoRoom(simulations []*simulation) string {
	for _, simulated := range simulations {
		for _, found := range simulated.fixableStalls() {
			if found.lacksRoom() && slices.Contains(helpedByNodes, found.Obstacle) {
				return "a pod of " + found.Object + " finds no node"
			}
		}
		if simulated.crowdedOut != "" {
			return "pods of " + simulated.crowdedOut + " are left to other pools"
		}
	}
	return ""
}

var helpedByNodes = []fit.Cause{fit.Resources, fit.HostPort, fit.AttachLimit, fit.PodAntiAffinity, fit.Spread}

// crowdedOutOf names a workload with a pod that went to another pool and would not fit on the final one, or none.
func (s *assumedCluster) crowdedOutOf(state *cluster.State, strays []progress.Stray) string {
	placer := fit.New(state)
	for _, stray := range strays {
		w, final := state.Workload(stray.Workload), s.plan.Pool(stray.From).FinalName
		if w == nil {
			continue
		}
		for _, pod := range w.Pods {
			if pod.Pool() != stray.To {
				continue
			}
			if _, why := placer.Place(fit.Replacement(state, pod), func(node *cluster.Node) bool { return node.Pool() == final }); why != nil && why.Cause == fit.Resources {
				return stray.ID
			}
		}
	}
	return ""
}
