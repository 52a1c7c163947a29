package rehearse

import (
	"context"
	"fmt"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/price"
)

// Every plan waits for this note. So a count is rehearsed only for a few pods, and in a very large pool the pods are not
// even placed: there the headroom leaves room for all but a pod that Shape.Fewest has counted anyway.
const (
	mostPodsToRehearseFewer = 2000
	mostPodsToPlace         = 10000
	mostCountsTried         = 4
)

// checkFewerNodes says so if a pool that gets new nodes, or another number of them, would do with fewer.
func checkFewerNodes(ctx context.Context, request Request, pool *plan.Pool, pods *pack.Pods, prices *price.List) ([]finding.Finding, error) {
	spec := pool.Target.NodePool
	m, sized := MachineOf(request.State, spec)
	keepsItsNodes := pool.Strategy.UpdatesInPlace() && !pool.Disruption(plan.Forward).Replaces && !plan.Changed(pool.Changes, plan.FieldNodeCount)
	if !sized || keepsItsNodes || pods.Count == 0 {
		return nil, nil
	}
	count, err := fewestNodes(ctx, request, pool, pods, pods.On(spec, m, pack.DefaultHeadroom))
	if count == 0 || err != nil {
		return nil, err
	}
	zones := len(request.State.Zones(spec))
	message := fmt.Sprintf("Pool %s would hold its pods' requests on %s per zone in place of %d, with %d%% to spare.",
		pool.Name, display.Count(count, "node"), pool.Size.PerZone, pack.DefaultHeadroom)
	if prices != nil {
		if node, err := prices.Node(request.State.Cluster, spec, m); err == nil {
			message += fmt.Sprintf(" That is %s a month.", price.Format(node.Times(count*zones)))
		}
	}
	fix := fmt.Sprintf("Give --num-nodes %d, or numNodes in a runbook.", count)
	if least, _ := plan.ZoneLimits(spec.GetAutoscaling(), zones); count < least {
		fix = fmt.Sprintf("Its autoscaler keeps at least %d, so lower that minimum.", least)
	} else if pool.LargestCount(zones) == 0 {
		fix = "None is needed if its autoscaler is on, which removes nodes that it can empty. Otherwise give --num-nodes in a later run."
	}
	return []finding.Finding{finding.FewerNodes.New(pool.Name, message, fix+" poolmigrate advise compares machine types.")}, nil
}

// fewestNodes is zero unless a count below the planned one will do.
func fewestNodes(ctx context.Context, request Request, pool *plan.Pool, pods *pack.Pods, shape *pack.Shape) (int, error) {
	count, all := shape.Fewest, request.State.PodCount()
	for tries := 0; shape.Misfit == "" && count < pool.Size.PerZone && tries < mostCountsTried; tries++ {
		if pods.Count > mostPodsToPlace {
			return count, nil
		}
		if short := shape.Place(count); short != nil && short.More == 0 {
			break
		} else if short != nil {
			count += short.More
			continue
		}
		if all > mostPodsToRehearseFewer {
			return count, nil
		}
		smaller := pool.AsFallback()
		if smaller.Size = (plan.Size{PerZone: count, Fixed: true}); pool.HasTemporaryNodes() && !pool.TemporarySize.Fixed {
			smaller.TemporarySize = smaller.Size
		}
		request.Plan, request.Ask = &plan.Plan{Cluster: request.Plan.Cluster, Pools: []*plan.Pool{pool.With(smaller)}, Revision: plan.CurrentRevision}, nil
		if trial, err := Try(ctx, request); err != nil || trial.LacksRoom == "" {
			return count, err
		}
		count++
	}
	return 0, nil
}
