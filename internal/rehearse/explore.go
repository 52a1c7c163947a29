package rehearse

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
)

const (
	// Fixing a stall can bring out another behind it. Few clusters need a third round.
	mostRounds = 5
	// A small cluster is simulated this many times, since there one unlucky placement can decide the outcome. A larger
	// one gets as many simulations as podsToSimulate covers, and never fewer than the two that the forecast needs.
	mostSimulations = 24
	podsToSimulate  = 4000
	// A close fit is worth more time: this many simulations, as far as podsToSimulateClose covers them.
	closeSimulations    = 8
	podsToSimulateClose = 48000
	// Each simulation holds a copy of the cluster.
	simulationsAtOnce = 2
)

// explore simulates the assumed cluster, fixes what stalls and simulates it again, until the simulations get through. It returns what stalled
// and the forecast of the last round.
func (s *assumedCluster) explore(ctx context.Context) ([]finding.Finding, Forecast, error) {
	var found []finding.Finding
	enough := map[string]string{}
	for round := 1; ; round++ {
		simulations, err := s.simulateAll(ctx)
		if err != nil {
			return nil, Forecast{}, err
		}
		findings, certain, toFix := classifyStalls(simulations)
		for _, stall := range certain {
			// Once fixed, the pods that lack room ask for none, so a pool's need is sought only when it first shows.
			if _, sought := enough[stall.pool]; stall.lacksRoom() && !sought {
				if enough[stall.pool], err = s.enoughNodes(ctx, stall.pool); err != nil {
					return nil, Forecast{}, err
				}
			}
			stall.enough = enough[stall.pool]
			findings = append(findings, stall.certain())
		}
		found = append(found, s.relevant(findings)...)
		if len(toFix) == 0 || round == mostRounds {
			if len(simulations) < closeSimulations && len(enough) == 0 && slices.ContainsFunc(simulations, (*simulation).isCloseFit) {
				found = append(found, tooFewSimulations(len(simulations)))
			}
			for _, w := range simulations[expectedSimulation].overridden {
				found = append(found, pdbOverridden(w))
			}
			forecast := s.forecast(simulations[expectedSimulation], simulations[slowestSimulation])
			if !s.request.ofFallback && !s.isVeryLarge() {
				forecast.SurgeSaving, err = s.compareSurgeWidth(ctx, simulations[expectedSimulation])
			}
			return append(found, s.checkLandings(simulations)...), forecast, err
		}
		for _, stall := range toFix {
			s.assumeStallFixed(stall)
		}
	}
}

// simulateAll returns the expected simulation, the slowest and, where chance could matter, more that vary the ties and the order.
func (s *assumedCluster) simulateAll(ctx context.Context) ([]*simulation, error) {
	simulations, err := s.simulateForecast(ctx)
	if err != nil {
		return nil, err
	}
	return s.simulateChance(ctx, simulations)
}

// simulateChance adds to the two simulations of the forecast.
func (s *assumedCluster) simulateChance(ctx context.Context, simulations []*simulation) ([]*simulation, error) {
	switch total := min(podsToSimulate/(s.pods+1), mostSimulations); {
	case slices.ContainsFunc(simulations, (*simulation).isCloseFit):
		return s.simulateUpTo(ctx, simulations, max(total, min(podsToSimulateClose/(s.pods+1), closeSimulations)))
	case s.constrained:
		return s.simulateUpTo(ctx, simulations, total)
	}
	return simulations, nil
}

func (s *assumedCluster) simulateForecast(ctx context.Context) ([]*simulation, error) {
	if s.isVeryLarge() {
		return s.simulateWithSample(ctx)
	}
	return s.simulateUpTo(ctx, nil, slowestSimulation+1)
}

// isCloseFit reports whether another simulation could well have gone otherwise.
func (p *simulation) isCloseFit() bool { return p.tight || len(p.fixableStalls()) > 0 }

// simulateUpTo adds simulations until there are this many.
func (s *assumedCluster) simulateUpTo(ctx context.Context, done []*simulation, total int) ([]*simulation, error) {
	simulations := make([]*simulation, max(total, len(done)))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(simulationsAtOnce)
	for i := copy(simulations, done); i < len(simulations); i++ {
		group.Go(func() (err error) {
			simulations[i], err = s.simulate(ctx, i)
			return err
		})
	}
	return simulations, group.Wait()
}

// survey notes what decides how often the assumed cluster has to be simulated.
func (s *assumedCluster) survey(w *cluster.Workload) {
	s.pods += len(w.Pods)
	for _, pod := range w.Pods {
		if !pod.Movable() {
			continue
		}
		s.mostPods = max(s.mostPods, len(w.Pods))
		wants := pod.Requests
		s.largest = cluster.Resources{
			MilliCPU: max(s.largest.MilliCPU, wants.MilliCPU), Memory: max(s.largest.Memory, wants.Memory),
			Storage: max(s.largest.Storage, wants.Storage), Pods: 1,
		}
		s.constrained = s.constrained || len(wants.Extended) > 0 || len(pod.Claims()) > 0 || mindsOtherPods(pod.Spec)
	}
}

func mindsOtherPods(spec *corev1.PodSpec) bool {
	hard := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	onHost := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	}
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	return slices.ContainsFunc(spec.TopologySpreadConstraints, hard) || slices.ContainsFunc(spec.Containers, onHost) ||
		affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

// classifyStalls tells the stalls that are certain from those that depend on chance, and returns the ones to fix before the next
// round. While any is certain the others wait, since fixing it may end them too. The findings leave out the certain.
func classifyStalls(simulations []*simulation) (findings []finding.Finding, certain, toFix []stall) {
	troubles, times, stalledSimulations := map[string]stall{}, map[string]int{}, 0
	// Going backwards leaves each stall as the expected simulation met it.
	for _, p := range slices.Backward(simulations) {
		fixable := p.fixableStalls()
		for _, stall := range fixable {
			troubles[stall.ID()] = stall
			times[stall.ID()]++
		}
		stalledSimulations += min(len(fixable), 1)
	}
	expected := simulations[expectedSimulation]
	for _, stall := range inOrder(expected.stalls) {
		if !stall.fixable() && (stall.workload == nil || len(expected.fixableStalls()) == 0) {
			findings = append(findings, stall.certain())
		}
	}
	if stalledSimulations < len(simulations) {
		for _, stall := range inOrder(troubles) {
			findings = append(findings, stall.possible(times[stall.ID()], len(simulations)))
		}
		// The forecast needs only its own two simulations to get through.
		if len(expected.fixableStalls())+len(simulations[slowestSimulation].fixableStalls()) == 0 {
			return findings, nil, nil
		}
		return findings, nil, inOrder(troubles)
	}
	toFix = slices.DeleteFunc(inOrder(troubles), func(s stall) bool { return times[s.ID()] < len(simulations) })
	if len(toFix) == 0 {
		// There is too little room however it goes, and chance only picks who is left out.
		toFix = expected.fixableStalls()
	}
	return findings, toFix, toFix
}

func (p *simulation) fixableStalls() []stall {
	return slices.DeleteFunc(inOrder(p.stalls), func(s stall) bool { return !s.fixable() })
}

func inOrder(stalls map[string]stall) []stall {
	return slices.SortedFunc(maps.Values(stalls), func(a, b stall) int { return cmp.Compare(a.ID(), b.ID()) })
}

func (s *assumedCluster) relevant(findings []finding.Finding) []finding.Finding {
	// The twin takes a failing pod's replacement to fail too, but going back to the old machines is the cure for that.
	return slices.DeleteFunc(findings, func(f finding.Finding) bool { return s.rollback && f.Kind() == finding.Unready })
}
