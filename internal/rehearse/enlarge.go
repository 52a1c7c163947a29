package rehearse

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
)

const (
	// A pool that is eight times as large and still has no room lacks something other than nodes.
	mostDoublings     = 3
	mostConfirmations = 4
	// The search takes half a dozen rounds of simulations, which a larger cluster would keep the operator waiting for.
	mostPodsToEnlarge = 6000
)

// enoughNodes returns the settings, as the operator would give them, with which no pod of the pool lacks room. It comes
// near the fewest nodes that would do, and returns nothing if it finds no such count.
func (s *assumedCluster) enoughNodes(ctx context.Context, name string) (string, error) {
	index := slices.IndexFunc(s.plan.Pools, func(pool *plan.Pool) bool { return pool.Name == name })
	if index < 0 || s.request.Journal != nil || s.pods > mostPodsToEnlarge {
		return "", nil
	}
	pool := s.plan.Pools[index]
	zones := len(s.state.Zones(pool.Target.NodePool))
	tooFew, limit := s.searchRange(pool, zones)
	step := func(nodes int) int { return max(1, nodes/10) }
	enough := 0
	for tooFew < limit && (enough == 0 || enough-tooFew > step(enough)) {
		nodes := min(2*tooFew, limit)
		if enough > 0 {
			nodes = (tooFew + enough) / 2
		}
		larger, _ := s.enlarged(pool, zones, nodes)
		switch fits, err := s.hasRoomWith(ctx, index, larger, (*assumedCluster).simulateForecast); {
		case err != nil:
			return "", err
		case fits:
			enough = nodes
		default:
			tooFew = nodes
		}
	}
	// The search ends at the tightest count, where chance matters most.
	for tries := 0; enough > 0 && tries < mostConfirmations; tries++ {
		larger, settings := s.enlarged(pool, zones, enough)
		if fits, err := s.hasRoomWith(ctx, index, larger, (*assumedCluster).simulateAll); fits || err != nil {
			return s.asFlagsOrKeys(pool, settings), err
		}
		if enough == limit {
			break
		}
		enough = min(enough+step(enough)<<tries, limit)
	}
	return "", nil
}

// searchRange is the count that has proved too small, and the highest that is worth trying and would not be refused.
func (s *assumedCluster) searchRange(pool *plan.Pool, zones int) (tooFew, limit int) {
	tooFew, limit = max(s.mostNodes(pool), 1), s.mostNodes(pool)<<mostDoublings
	if pool.TemporarySize.Fixed && pool.HasTemporaryNodes() {
		tooFew = min(tooFew, pool.TemporarySize.PerZone)
	}
	if !grows(pool) {
		limit = min(limit, max(pool.LargestCount(zones), pool.Size.PerZone))
	}
	return tooFew, limit
}

// hasRoomWith simulates the assumed cluster with another plan for one pool. A quota that this exceeds is for the next plan to report.
func (s *assumedCluster) hasRoomWith(ctx context.Context, index int, pool *plan.Pool, simulate func(*assumedCluster, context.Context) ([]*simulation, error)) (bool, error) {
	trial := *s
	trial.state = s.state.Clone()
	trial.liftLimits()
	trial.plan.Pools = slices.Clone(trial.plan.Pools)
	if trial.plan.Pools[index] = pool; pool.InBatches() {
		// Batches go by the layout, which has the sizes.
		preflight.Size(s.state, &plan.Plan{Pools: []*plan.Pool{pool}})
	}
	simulations, err := simulate(&trial, ctx)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(simulations, func(p *simulation) bool {
		return p.stopped() || slices.ContainsFunc(p.fixableStalls(), func(found stall) bool { return found.lacksRoom() && (found.pool == pool.Name || found.pool == "") })
	}), nil
}

func grows(pool *plan.Pool) bool {
	return pool.Target.GetAutoscaling().GetEnabled() && !pool.Size.Fixed
}

// mostNodes is the size in each zone that the final pool may reach.
func (s *assumedCluster) mostNodes(pool *plan.Pool) int {
	if !grows(pool) {
		return pool.Size.PerZone
	}
	return plan.AutoscalerMaximum(s.state, pool.Target.NodePool)
}

// setting is a count, with the flag and the runbook key that set it.
type setting struct {
	flag, key string
	count     int
}

// asFlagsOrKeys gives flags for a single pool. Among several, a flag would be refused or apply to them all.
func (s *assumedCluster) asFlagsOrKeys(pool *plan.Pool, settings []setting) string {
	var flags, keys []string
	for _, each := range settings {
		flags, keys = append(flags, fmt.Sprint(each.flag, each.count)), append(keys, fmt.Sprint(each.key, ": ", each.count))
	}
	if len(s.plan.Pools)+len(s.plan.Unchanged) > 1 {
		return strings.Join(keys, " and ") + " for pool " + pool.Name
	}
	return strings.Join(flags, " ")
}

// enlarged returns a plan whose pools may have this many nodes in each zone, and the settings that would ask for it.
func (s *assumedCluster) enlarged(pool *plan.Pool, zones, nodes int) (*plan.Pool, []setting) {
	larger := *pool
	larger.Fallbacks = nil
	var settings []setting
	switch {
	case nodes <= s.mostNodes(pool):
	case !grows(pool):
		larger.Size = plan.Size{PerZone: nodes, Fixed: true}
		// An update in place resizes only a pool whose count is among its changes.
		larger.Changes = append(slices.DeleteFunc(slices.Clone(pool.Changes), func(c plan.Change) bool { return c.Field == plan.FieldNodeCount }),
			plan.Change{Pool: pool.Name, Field: plan.FieldNodeCount, From: strconv.Itoa(pool.OriginalSize.PerZone), To: strconv.Itoa(nodes)})
		settings = append(settings, setting{"--num-nodes ", "numNodes", nodes})
	default:
		larger.Target.NodePool = proto.CloneOf(pool.Target.NodePool)
		if limits := larger.Target.Autoscaling; limits.TotalMaxNodeCount > 0 {
			limits.TotalMaxNodeCount = int32(nodes * zones)
			settings = append(settings, setting{"--set autoscaling.totalMaxNodeCount=", "autoscaling.totalMaxNodeCount", nodes * zones})
		} else {
			limits.MaxNodeCount = int32(nodes)
			settings = append(settings, setting{"--set autoscaling.maxNodeCount=", "autoscaling.maxNodeCount", nodes})
		}
	}
	switch {
	case !pool.HasTemporaryNodes():
	case !pool.TemporarySize.Fixed:
		larger.TemporarySize = larger.Size
	case nodes > pool.TemporarySize.PerZone:
		larger.TemporarySize.PerZone = nodes
		settings = append(settings, setting{"--temporary-nodes ", "temporaryNodes", nodes})
	}
	return &larger, settings
}
