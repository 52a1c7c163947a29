package rehearse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/plan"
)

const (
	// A pool that is eight times as large and still has no room lacks something other than nodes.
	mostDoublings = 3
	// The search takes half a dozen rounds of plays, which a larger cluster would keep the operator waiting for.
	mostPodsToEnlarge = 6000
)

// enoughNodes returns flags with which no pod of the pool lacks room, or nothing if it finds none. It comes within a
// tenth of the fewest nodes that would do.
func (s *scene) enoughNodes(ctx context.Context, name string) (string, error) {
	index := slices.IndexFunc(s.plan.Pools, func(pool *plan.Pool) bool { return pool.Name == name })
	if index < 0 || s.request.Journal != nil || s.pods > mostPodsToEnlarge {
		return "", nil
	}
	pool := s.plan.Pools[index]
	zones := len(plan.Zones(s.state, pool.Target.NodePool))
	tooFew, enough, found := max(mostNodes(pool, zones), 1), 0, ""
	if pool.TemporarySize.Fixed && pool.HasTemporary() {
		tooFew = min(tooFew, pool.TemporarySize.PerZone)
	}
	for limit := mostNodes(pool, zones) << mostDoublings; tooFew < limit && (enough == 0 || enough-tooFew > max(1, enough/10)); {
		nodes := min(2*tooFew, limit)
		if enough > 0 {
			nodes = (tooFew + enough) / 2
		}
		larger, flags := enlarged(pool, zones, nodes)
		switch fits, err := s.hasRoomWith(ctx, index, larger); {
		case err != nil:
			return "", err
		case fits:
			enough, found = nodes, flags
		default:
			tooFew = nodes
		}
	}
	return found, nil
}

// hasRoomWith plays the scene with another plan for one pool. A quota that this exceeds is for the next plan to report.
func (s *scene) hasRoomWith(ctx context.Context, index int, pool *plan.Pool) (bool, error) {
	trial := *s
	trial.state = s.state.Clone()
	trial.liftLimits()
	trial.plan.Pools = slices.Clone(trial.plan.Pools)
	trial.plan.Pools[index] = pool
	plays, err := trial.playOn(ctx, nil, slowestPlay+1)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(plays, func(p *play) bool {
		return p.stopped() || slices.ContainsFunc(p.mendable(), func(found stall) bool { return found.lacksRoom() && found.pool == pool.Name })
	}), nil
}

func grows(pool *plan.Pool) bool {
	return pool.Target.GetAutoscaling().GetEnabled() && !pool.Size.Fixed
}

// mostNodes is the size in each zone that the final pool may reach.
func mostNodes(pool *plan.Pool, zones int) int {
	limits := pool.Target.GetAutoscaling()
	if !grows(pool) {
		return pool.Size.PerZone
	}
	return max(int(limits.GetMaxNodeCount()), int(limits.GetTotalMaxNodeCount())/zones)
}

// enlarged returns a plan whose pools may have this many nodes in each zone, and the flags that would ask for it.
func enlarged(pool *plan.Pool, zones, nodes int) (*plan.Pool, string) {
	larger := *pool
	var flags []string
	switch {
	case nodes <= mostNodes(pool, zones):
	case !grows(pool):
		larger.Size = plan.Size{PerZone: nodes, Fixed: true}
		flags = append(flags, fmt.Sprint("--num-nodes ", nodes))
	default:
		larger.Target.NodePool = proto.CloneOf(pool.Target.NodePool)
		if limits := larger.Target.Autoscaling; limits.TotalMaxNodeCount > 0 {
			limits.TotalMaxNodeCount = int32(nodes * zones)
			flags = append(flags, fmt.Sprint("--set autoscaling.totalMaxNodeCount=", nodes*zones))
		} else {
			limits.MaxNodeCount = int32(nodes)
			flags = append(flags, fmt.Sprint("--set autoscaling.maxNodeCount=", nodes))
		}
	}
	switch {
	case !pool.HasTemporary():
	case !pool.TemporarySize.Fixed:
		larger.TemporarySize = larger.Size
	case nodes > pool.TemporarySize.PerZone:
		larger.TemporarySize.PerZone = nodes
		flags = append(flags, fmt.Sprint("--temporary-nodes ", nodes))
	}
	return &larger, strings.Join(flags, " ")
}
