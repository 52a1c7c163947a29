package rehearse

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/preflight"
)

const (
	// Mending a stall can bring out another behind it. Few clusters need a third round.
	mostRounds = 5
	// A small cluster is played this many times, since there one unlucky placement can decide the outcome. A larger
	// one gets as many plays as podsToPlay covers, and never fewer than the two that the forecast needs.
	mostPlays  = 24
	podsToPlay = 4000
	// A close fit is worth more time: this many plays, as far as podsToPlayClose covers them.
	closePlays      = 8
	podsToPlayClose = 48000
	// Each play holds a copy of the cluster.
	playsAtOnce = 2
)

// explore plays the scene, mends what stalls and plays it again, until the plays get through. It returns what stalled
// and the forecast of the last round.
func (s *scene) explore(ctx context.Context) ([]preflight.Finding, Forecast, error) {
	var found []preflight.Finding
	enough := map[string]string{}
	for round := 1; ; round++ {
		plays, err := s.playAll(ctx)
		if err != nil {
			return nil, Forecast{}, err
		}
		findings, certain, toMend := judge(plays)
		for _, stall := range certain {
			// Once mended, the pods that lack room ask for none, so a pool's need is sought only when it first shows.
			if _, sought := enough[stall.pool]; stall.lacksRoom() && !sought {
				if enough[stall.pool], err = s.enoughNodes(ctx, stall.pool); err != nil {
					return nil, Forecast{}, err
				}
			}
			stall.Enough = enough[stall.pool]
			findings = append(findings, stall.Certain())
		}
		found = append(found, s.worthTelling(findings)...)
		if len(toMend) == 0 || round == mostRounds {
			if len(plays) < closePlays && len(enough) == 0 && slices.ContainsFunc(plays, (*play).close) {
				found = append(found, preflight.TooFewPlays(len(plays)))
			}
			for _, w := range plays[expectedPlay].overridden {
				found = append(found, preflight.Overridden(w))
			}
			return append(found, s.landings(plays)...), s.forecast(plays[expectedPlay], plays[slowestPlay]), nil
		}
		for _, stall := range toMend {
			s.mendStall(stall)
		}
	}
}

// landings says where the pods went. A pod that went astray in any of the plays may do so in the run.
func (s *scene) landings(plays []*play) []preflight.Finding {
	var landings []preflight.Landing
	var steered []string
	for _, p := range plays {
		steered = append(steered, p.result.Steered...)
		for _, stray := range p.result.Strays {
			if w := s.request.State.Workload(stray.Workload); w != nil {
				landings = append(landings, preflight.Landing{Workload: w, Pool: stray.To, OntoSpot: stray.OntoSpot})
			}
		}
	}
	slices.Sort(steered)
	return append(preflight.CheckLandings(landings), preflight.DiscloseSteering(s.plan.Cluster, slices.Compact(steered))...)
}

// playAll returns the expected play, the slowest and, where chance could matter, more that vary the ties and the order.
func (s *scene) playAll(ctx context.Context) ([]*play, error) {
	plays, err := s.playForecast(ctx)
	total := min(podsToPlay/(s.pods+1), mostPlays)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(plays, (*play).close):
		return s.playOn(ctx, plays, max(total, min(podsToPlayClose/(s.pods+1), closePlays)))
	case s.constrained:
		return s.playOn(ctx, plays, total)
	}
	return plays, nil
}

func (s *scene) playForecast(ctx context.Context) ([]*play, error) {
	return s.playOn(ctx, nil, slowestPlay+1)
}

// close reports whether another play could well have gone otherwise.
func (p *play) close() bool { return p.tight || len(p.mendable()) > 0 }

// playOn adds plays until there are this many.
func (s *scene) playOn(ctx context.Context, played []*play, total int) ([]*play, error) {
	plays := make([]*play, max(total, len(played)))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(playsAtOnce)
	for i := copy(plays, played); i < len(plays); i++ {
		group.Go(func() (err error) {
			plays[i], err = s.play(ctx, i)
			return err
		})
	}
	return plays, group.Wait()
}

// survey notes what decides how often the scene has to be played.
func (s *scene) survey(w *cluster.Workload) {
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

// judge tells the stalls that are certain from those that hang on chance, and returns the ones to mend before the next
// round. While any is certain the others wait, since mending it may end them too. The findings leave out the certain.
func judge(plays []*play) (findings []preflight.Finding, certain, toMend []stall) {
	troubles, times, stalledPlays := map[string]stall{}, map[string]int{}, 0
	// Going backwards leaves each stall as the expected play met it.
	for _, p := range slices.Backward(plays) {
		mendable := p.mendable()
		for _, stall := range mendable {
			troubles[stall.ID()] = stall
			times[stall.ID()]++
		}
		stalledPlays += min(len(mendable), 1)
	}
	expected := plays[expectedPlay]
	for _, stall := range inOrder(expected.stalls) {
		if !stall.mendable() && (stall.workload == "" || len(expected.mendable()) == 0) {
			findings = append(findings, stall.Certain())
		}
	}
	if stalledPlays < len(plays) {
		for _, stall := range inOrder(troubles) {
			findings = append(findings, stall.Possible(times[stall.ID()], len(plays)))
		}
		// The forecast needs only its own two plays to get through.
		if len(expected.mendable())+len(plays[slowestPlay].mendable()) == 0 {
			return findings, nil, nil
		}
		return findings, nil, inOrder(troubles)
	}
	toMend = slices.DeleteFunc(inOrder(troubles), func(s stall) bool { return times[s.ID()] < len(plays) })
	if len(toMend) == 0 {
		// There is too little room however it goes, and chance only picks who is left out.
		toMend = expected.mendable()
	}
	return findings, toMend, toMend
}

func (p *play) mendable() []stall {
	return slices.DeleteFunc(inOrder(p.stalls), func(s stall) bool { return !s.mendable() })
}

func inOrder(stalls map[string]stall) []stall {
	return slices.SortedFunc(maps.Values(stalls), func(a, b stall) int { return cmp.Compare(a.ID(), b.ID()) })
}

func (s *scene) worthTelling(findings []preflight.Finding) []preflight.Finding {
	// The twin takes a failing pod's replacement to fail too, but going back to the old machines is the cure for that.
	return slices.DeleteFunc(findings, func(f preflight.Finding) bool { return s.rollback && drain.Kind(f.Kind()) == drain.Unready })
}
