package steps

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// FallsBack reports whether the lane's step answers a stockout with another machine type.
func FallsBack(state *cluster.State, run *history.Run, lane *history.Lane) bool {
	s := step{Input: Input{State: state, Run: run, Lane: lane}, pool: lane.Pool, stage: lane.Current(), direction: run.Direction()}
	return s.fallBack() != nil
}

// fallBack is the record of a change to the next machine type, or nil.
func (s step) fallBack() *history.FellBack {
	if s.rollingBack() || s.stage.Kind != plan.Provide && s.stage.Kind != plan.Drain || len(s.pool.Fallbacks) == 0 {
		return nil
	}
	source, target := s.find(s.stage.From), s.find(s.stage.To)
	if target.live == nil || s.isOutOfStock(target) {
		return nil
	}
	// The pods have to leave the target again, which they cannot if the source would need machines back that are out of stock.
	if len(s.releasedVMs(source)) > 0 && (s.machineTypeOf(source) == s.machineTypeOf(target) || s.isOutOfStock(source)) {
		return nil
	}
	for _, shortage := range target.live.Shortages() {
		if shortage.Kind() == cluster.Stockout {
			return &history.FellBack{Lane: s.Lane.Name, From: s.machineTypeOf(target), To: s.pool.Fallbacks[0].MachineType, Zone: shortage.Zone}
		}
	}
	return nil
}

func (step) machineTypeOf(p poolInRole) string {
	if p.live == nil {
		return ""
	}
	return p.live.Spec.GetConfig().GetMachineType()
}

// isOutOfStock reports whether the run made the pool of a machine type that it has given up since.
func (s step) isOutOfStock(p poolInRole) bool {
	return p.live != nil && p.made != nil && p.made.Direction == plan.Forward &&
		slices.ContainsFunc(s.pool.OutOfStock, func(f plan.Fallback) bool { return f.MachineType == p.made.MachineType })
}

// deleteOutOfStock takes the pods off a pool whose machine type has been given up, and frees its name.
func (s step) deleteOutOfStock(p poolInRole) Decision {
	source := s.find(s.stage.From)
	if decision, acts := s.uncordon(source); acts {
		return decision
	}
	var decision Decision
	if s.pool.InBatches() && source.live != nil && len(s.releasedVMs(source)) > 0 {
		decision = s.moveInBatches(drain.Request{Nodes: cluster.NodeSet{Pool: p.name}, RollingBack: true}, p, source)
	} else {
		decision, _ = s.emptyNewNodes(cluster.NodeSet{Pool: p.name})
	}
	if decision.Drain == nil || !decision.Drain.Empty || decision.Actions != nil {
		return decision
	}
	decision.Actions = []cluster.Action{s.withdrawalOrDeletion(p, decision.Drain)}
	return s.askFirst(waiting.Question{
		Kind: waiting.AskDelete, Subject: "out of stock " + p.name, Text: fmt.Sprintf("Delete pool %s, and create it again with %s?", p.name, s.pool.Target.GetConfig().GetMachineType()),
		Detail: []string{s.machineTypeOf(p) + " is out of stock. No pod is left on the pool."},
	}, decision)
}

// provideAgain is for a drain during which the run has fallen back. It reports false once the target can take pods.
func (s step) provideAgain() (Decision, bool) {
	if s.rollingBack() || s.pool.OutOfStock == nil {
		return Decision{}, false
	}
	source, target := s.find(s.stage.From), s.find(s.stage.To)
	deletedHere := s.Lane.Last(func(c *history.Call) bool { return c.Is(cluster.VerbDeletePool, target.name) && c.Step == s.stage.ID }) != nil
	if !s.isOutOfStock(target) && (!deletedHere || s.hasBegunToFill(source, target)) {
		return Decision{}, false
	}
	decision := s.provide()
	return decision, decision.Outcome == Unfinished
}

// hasBegunToFill reports whether the source has had a node cordoned or released since the target was made.
func (s step) hasBegunToFill(source, target poolInRole) bool {
	cordoned := slices.ContainsFunc(s.remainingNodes(source), func(node *cluster.Node) bool { return node.CordonedBy == s.Run.ID })
	return target.live != nil && (cordoned || s.hasReleasedSince(source, target.made))
}
