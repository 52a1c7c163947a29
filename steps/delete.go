package steps

import (
	"cmp"
	"fmt"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// delete goes on draining until it sends the request: nodes join, pods come back and Spot nodes vanish while a run soaks
// or waits for an answer.
func (s step) delete() Decision {
	source := s.find(s.stage.From)
	if source.live == nil {
		return s.withoutSource(source, s.finished())
	}
	if decision, comesFirst := s.checkGroupAccess(); comesFirst {
		return decision
	}
	decision := s.movePods(false)
	if decision.Drain == nil || !decision.Drain.Empty || decision.Actions != nil {
		return decision
	}
	if hold, holds := s.holdDeletion(source, s.Lane.Steps[s.stage.ID].Started); holds {
		decision.Waits, decision.Wake = hold.Waits, hold.Wake
	} else if s.Confirmed(waiting.AskDelete, string(source.role)) {
		decision.Actions = []cluster.Action{s.withdrawalOrDeletion(source, decision.Drain)}
	} else {
		decision.Question = s.deleteQuestion(source)
	}
	return decision
}

func (s step) withdrawalOrDeletion(p poolInRole, emptied *drain.Report) cluster.CloudAction {
	return cmp.Or[cluster.CloudAction](s.withdrawal(p), deletionOf(p.live, emptied))
}

// holdDeletion returns whatever stands between an empty pool and its deletion.
func (s step) holdDeletion(source poolInRole, soakBegan time.Time) (Decision, bool) {
	if decision, halts := s.haltOnDrift(source); halts {
		return decision, true
	}
	if source.role != plan.Temporary && !s.pool.Strategy.Renames() {
		// The control plane may have moved on since the plan.
		version, id := s.creationVersion(), finding.Version.ID(s.pool.Name)
		if why := s.versionRefusal(version); why != "" && !s.Run.Accepted.Cover(id) {
			return wait(halt(source.object(), "it might not be created again with version "+version+", which "+why).
				WithFix("Upgrade it or the temporary pool, or roll back and plan again with another version. Or accept the finding to try.").WithFinding(id)), true
		}
	}
	until := soakBegan.Add(s.Run.Settings.Soak)
	soaking := waiting.New(waiting.ForSoak, waiting.Timed, source.object(), "it is empty, and soaking until "+display.Clock(until))
	if s.inBatches() {
		soaking.Reason = "its first nodes are empty, and soaking until " + display.Clock(until)
	}
	return Decision{Wake: until, Waits: []waiting.Wait{soaking}}, source.takesPods() && len(s.remainingNodes(source)) > 0 && s.State.Now.Before(until)
}

func (s step) deleteQuestion(source poolInRole) *waiting.Question {
	nodes := display.Count(len(s.State.NodesOf(source.name)), "node")
	question := &waiting.Question{
		Kind: waiting.AskDelete, Subject: string(source.role), Text: fmt.Sprintf("Delete %s pool %s?", source.role, source.name),
		Detail: []string{"No pod is left to move from its " + nodes + ", and every workload that left is available. Both are checked again just before."},
	}
	if s.inBatches() && s.stage.Kind == plan.Drain {
		question.Text = fmt.Sprintf("Delete the nodes of %s pool %s as they are emptied, and then the pool?", source.role, source.name)
		question.Detail = []string{"A VM is deleted only if no pod is left to move from it, and the pods that left have been replaced. Both are checked again just before."}
	}
	if source.role != plan.Temporary {
		question.Typed = source.name
	}
	if source.role == plan.Original {
		machineType := s.pool.Original.GetConfig().GetMachineType()
		question.Detail = append(question.Detail, "After this, a rollback needs "+machineType+" machines to be in stock.")
	}
	return question
}
