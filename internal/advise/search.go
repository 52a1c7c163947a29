package advise

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/price"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
)

const (
	mostOptions = 5
	// A type that still lacks room after this many counts is given up.
	mostTries = 8
	// No rehearsal starts once those so far have simulated this many pods, so a large cluster gets only one or two.
	podsToSimulate = 50_000
	// The search ends once it has placed this many pods, but not before it has tried this many counts.
	podsToPlace      = 1_000_000
	fewestPlacements = 12
)

// search always takes the best candidate further: from the bounds, to placing the pods, to a rehearsal. A candidate that
// fails gets more nodes and so ranks lower. The first to pass is therefore the best, and most types are never placed.
type search struct {
	Request
	spec   *containerpb.NodePool
	zones  []string
	pods   *pack.Pods
	prices *price.List
	// presentCPUs are those of one of the pool's nodes.
	presentCPUs   int
	lacksHeadroom bool

	// all are the types that the zones offer, ranked those that may be suggested, and accepted the options so far.
	all, ranked, accepted []*candidate
	byPrice               bool
	placements, simulated int
	gaveUp                bool
	// autoscalers counts the HPAs that could add pods.
	autoscalers int
	caveats     []string
	// The images are looked up once, for the first candidate of another architecture.
	askedForImages  bool
	uncheckedImages []finding.Finding
}

// nodes is over all zones.
func (s *search) nodes(c *candidate, perZone int) int {
	if c.unchanged && perZone == c.perZone {
		return s.State.TotalSize(s.Pool)
	}
	return perZone * len(s.zones)
}

// score is lower for a better pool.
func (s *search) score(c *candidate, perZone int) float64 {
	switch nodes := s.nodes(c, perZone); {
	case s.byPrice:
		return *c.monthly(nodes)
	case s.hasGPUs():
		// They cost more than the rest of a node, and the waste is below 1.
		return float64(nodes) + c.Waste(nodes)
	default:
		return c.Waste(nodes)
	}
}

// compare prefers, of two that score the same, the smaller pool and then the smaller change.
func (s *search) compare(a *candidate, aPerZone int, b *candidate, bPerZone int) int {
	if order := cmp.Compare(s.score(a, aPerZone), s.score(b, bPerZone)); order != 0 {
		return order
	}
	present := machine.TypeOf(s.spec.GetConfig())
	change := func(c *candidate) int {
		name := c.Machine.Name
		return slices.Index([]bool{name == present, machine.Family(name) == machine.Family(present), c.change.DiskType == "", true}, true)
	}
	return cmp.Or(cmp.Compare(aPerZone*a.Machine.CPUs, bPerZone*b.Machine.CPUs), cmp.Compare(aPerZone*a.Machine.MemoryMiB, bPerZone*b.Machine.MemoryMiB),
		cmp.Compare(change(a), change(b)), cmp.Compare(a.Machine.Name, b.Machine.Name))
}

func (s *search) run(ctx context.Context) error {
	for len(s.accepted) < mostOptions {
		open := slices.DeleteFunc(slices.Clone(s.ranked), func(c *candidate) bool {
			return slices.Contains(s.accepted, c) || c.rejected != "" || s.repeatsAnOption(c)
		})
		if len(open) == 0 {
			return nil
		}
		if s.gaveUp = s.placements >= max(podsToPlace/s.pods.Count, fewestPlacements); s.gaveUp {
			return nil
		}
		best := slices.MinFunc(open, func(a, b *candidate) int { return s.compare(a, a.perZone, b, b.perZone) })
		if err := cmp.Or(context.Cause(ctx), s.try(ctx, best)); err != nil {
			return err
		}
	}
	return nil
}

// repeatsAnOption keeps a ranking without prices from listing one size in five families.
func (s *search) repeatsAnOption(c *candidate) bool {
	return !s.byPrice && slices.ContainsFunc(s.accepted, func(other *candidate) bool {
		return other.Machine.CPUs == c.Machine.CPUs && other.Machine.MemoryMiB == c.Machine.MemoryMiB
	})
}

// try accepts the candidate at its present count, rejects it, or gives it more nodes.
func (s *search) try(ctx context.Context, c *candidate) error {
	if !c.unchanged {
		if holds, err := s.holds(ctx, c); !holds {
			s.keepUnlessSmaller(c)
			return err
		}
	}
	s.accepted = append(s.accepted, c)
	return nil
}

func (s *search) holds(ctx context.Context, c *candidate) (bool, error) {
	resolved := s.resolveWithinLimits(c)
	if resolved == nil {
		return false, nil
	}
	s.placements++
	if short := c.Place(c.perZone); short != nil {
		c.grow(short.More, short.Because)
		return false, nil
	}
	return s.rehearse(ctx, c, resolved)
}

func (c *candidate) grow(more int, because string) {
	if c.tries++; more == 0 {
		c.rejected = because
	} else if c.perZone, c.because = c.perZone+more, because; c.tries == mostTries {
		c.rejected = c.needs()
	}
}

func (c *candidate) needs() string {
	needs := "it takes at least " + display.Count(c.perZone, "node") + " per zone"
	if c.because != "" {
		needs += ", as " + c.because
	}
	return needs
}

// resolveWithinLimits returns the candidate's plan, in batches if quota or IP space is short. It returns nil, and rejects
// the candidate, if its nodes cannot be had.
func (s *search) resolveWithinLimits(c *candidate) *plan.Plan {
	if _, most := plan.ZoneLimits(s.spec.GetAutoscaling(), len(s.zones)); c.perZone > most {
		c.rejected = fmt.Sprintf("%s; the pool may have %d", c.needs(), most)
		return nil
	}
	c.change.NumNodes, c.spareNodes = new(c.perZone), nil
	for {
		resolved, err := resolve(s.State, c.change, c.spareNodes)
		if err != nil {
			c.rejected = display.Clause(err.Error())
			return nil
		}
		preflight.Size(s.State, resolved)
		review := rehearse.Review{Findings: preflight.CheckNodes(preflight.Input{State: s.State, Plan: resolved})}
		blockers, spare := review.Blockers(), review.SpareNodesThatFit()
		switch {
		case len(blockers) == 0:
			return resolved
		case c.spareNodes != nil || spare == nil || *spare == 0:
			c.rejected = display.Clause(blockers[0].Message)
			return nil
		}
		c.spareNodes = spare
	}
}

// rehearse passes a candidate unseen once the simulations have had their share of time.
func (s *search) rehearse(ctx context.Context, c *candidate, resolved *plan.Plan) (passed bool, err error) {
	// Only another architecture can make an image the type's problem.
	asks := !s.askedForImages && c.Machine.Arm != machine.IsArm(machine.TypeOf(s.spec.GetConfig()))
	if s.simulated >= podsToSimulate && !asks {
		return true, nil
	}
	request := rehearse.Request{State: s.State, Plan: resolved, Settings: new(runbook.Runbook).Settings()}
	if asks {
		request.Ask, s.askedForImages = s.Ask, true
	}
	trial, err := rehearse.Try(ctx, request)
	if s.simulated += trial.PodsSimulated; err != nil {
		return false, err
	}
	if asks {
		s.uncheckedImages = slices.DeleteFunc(trial.Findings, func(f finding.Finding) bool { return f.ID != finding.NotChecked.ID("images") })
	}
	if i := slices.IndexFunc(trial.Blockers, func(f finding.Finding) bool { return f.Kind() == finding.Image }); i >= 0 && asks {
		for _, other := range s.ranked {
			if other.Machine.Arm == c.Machine.Arm {
				other.rejected = cmp.Or(other.rejected, display.Clause(trial.Blockers[i].Message))
			}
		}
		return false, nil
	}
	if trial.LacksRoom != "" {
		c.grow(max(1, c.perZone/20), "in a rehearsal with fewer "+trial.LacksRoom)
		return false, nil
	}
	c.blockers = append([]string{}, display.Each(trial.Blockers, func(f finding.Finding) string { return f.ID })...)
	return true, nil
}

func (s *search) options(now rehearse.Size) []Option {
	var grown *pack.Pods
	grown, s.autoscalers = s.pods.AtMaximum()
	options := make([]Option, len(s.accepted))
	for i, c := range s.accepted {
		nodes := s.nodes(c, c.perZone)
		o := Option{
			Size: rehearse.Size{Capacity: c.Capacity(nodes), Monthly: c.monthly(nodes)}, NodesPerZone: c.perZone, Because: c.because,
			Unchanged: c.unchanged, Rehearsed: c.blockers != nil, Blockers: c.blockers, Flags: c.flags(), Change: c.change, SpareNodes: c.spareNodes,
		}
		if c.price != nil {
			s.caveats = append(s.caveats, c.price.Caveats...)
		}
		if now.Monthly != nil && o.Monthly != nil {
			o.Saving = new(price.Cents(*now.Monthly - *o.Monthly))
		}
		if s.autoscalers > 0 {
			perZone := max(grown.On(c.spec, c.Machine, s.Headroom).Fewest, c.perZone)
			o.AtMaximum = &AtMaximum{perZone, c.monthly(perZone * len(s.zones))}
		}
		options[i] = o
	}
	return options
}

// looksBetter reports whether someone might wonder why the candidate is no option: by total CPU and memory it beats one,
// or it is ruled out and its machines are cheaper than the first's.
func (s *search) looksBetter(c *candidate) bool {
	first, last := s.accepted[0], s.accepted[len(s.accepted)-1]
	return s.score(c, c.ByTotals) < s.score(last, last.perZone) || c.rejected != "" && s.score(c, 1) < s.score(first, 1)
}

func (s *search) rejections() []Rejection {
	passedOver := slices.DeleteFunc(slices.Clone(s.ranked), func(c *candidate) bool {
		if slices.Contains(s.accepted, c) || c.rejected == "" && c.perZone == c.ByTotals || s.repeatsAnOption(c) {
			return true
		}
		return len(s.accepted) > 0 && !s.looksBetter(c)
	})
	slices.SortFunc(passedOver, func(a, b *candidate) int { return s.compare(a, a.ByTotals, b, b.ByTotals) })
	rejections := make([]Rejection, len(passedOver))
	for i, c := range passedOver {
		rejections[i] = Rejection{c.Machine.Name, display.Sentence(display.Capitalize(cmp.Or(c.rejected, c.needs())))}
		if c.rejected == "" && s.byPrice {
			rejections[i].Reason += " That is " + price.Format(s.score(c, c.perZone)) + " a month."
		}
	}
	return rejections
}
