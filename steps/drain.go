package steps

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// cordon switches the pool's autoscaler off, and closes the pool to new pods.
func (s step) cordon() Decision {
	source := s.find(s.stage.From)
	if source.live == nil {
		return s.withoutSource(source, skipped)
	}
	if decision, halts := s.haltOnDrift(source); halts && s.Lane.DrainingSince.IsZero() {
		return decision
	}
	hasNodes := len(s.State.NodesOf(source.name)) > 0
	switch question := s.drainQuestion(); {
	case hasNodes && question != nil:
		return Decision{Question: question}
	// Left on, the autoscaler would answer any Pending pod with a new, open node, even during the deletion.
	case mayScaleUp(source):
		return act(&cluster.SetAutoscaling{Name: source.name, Autoscaling: &containerpb.NodePoolAutoscaling{}})
	case !hasNodes:
		return s.finished()
	case s.Hold:
		return Decision{}
	}
	// In batches the drain cordons each node in its turn, so that the others can take an HPA's new pods until then.
	decision := done
	if !s.inBatches() {
		if cordons := s.cordonNodes(cluster.NodeSet{Pool: source.name}); cordons.Actions != nil {
			decision = cordons
		}
	}
	if s.Lane.DrainingSince.IsZero() {
		decision.Record = []history.Entry{&history.Draining{Lane: s.pool.Name}}
	}
	return decision
}

// mayScaleUp is false for a flex-start pool too, whose autoscaler GKE refuses to switch off.
func mayScaleUp(p poolInRole) bool {
	spec := p.live.Spec
	return spec.GetAutoscaling().GetEnabled() && spec.GetStatus() != containerpb.NodePool_ERROR && p.takesPods() && !cluster.IsFlexStart(spec)
}

// drain moves all pods off the pool.
func (s step) drain() Decision {
	source := s.find(s.stage.From)
	if source.live == nil {
		return s.withoutSource(source, skipped)
	}
	if decision, comesFirst := s.provideAgain(); comesFirst {
		return decision
	}
	question := s.drainQuestion()
	decision := s.movePods(question != nil)
	if decision.Drain == nil {
		return decision
	}
	if decision.Drain.Moved && !s.Lane.DrainingSince.IsZero() {
		decision.Record = append(decision.Record, &history.Drained{Lane: s.pool.Name})
	}
	switch empty := decision.Drain.Empty && decision.Actions == nil; {
	case empty && s.Lane.Steps[s.Lane.Stages.FindFor(plan.Cordon, source.role).ID].Skipped:
		decision.Outcome = Skipped
	case empty:
		decision.Outcome = Done
	case question != nil:
		decision.Actions, decision.Question = nil, question
	}
	return decision
}

// withoutSource is the decision of a step whose pool does not exist.
func (s step) withoutSource(source poolInRole, ifExpected Decision) Decision {
	if decision, halts := s.haltOnDrift(source); halts {
		return decision
	}
	return ifExpected
}

// drainQuestion is nil once the operator has agreed to the cordon and the drain.
func (s step) drainQuestion() *waiting.Question {
	if s.Confirmed(waiting.AskDrain, string(s.stage.From)) {
		return nil
	}
	source, destination := s.find(s.stage.From), "other pools"
	if target := s.find(s.stage.To); target.takesPods() {
		destination = target.object()
	}
	workloads := display.Count(len(s.State.WorkloadsOn(source.name)), "workload")
	deletions := "No pool is deleted in this step."
	if s.inBatches() {
		deletions = "The nodes go a few at a time, and you are asked before the first is deleted."
	}
	return &waiting.Question{
		Kind: waiting.AskDrain, Subject: string(source.role), Text: fmt.Sprintf("Cordon and drain %s pool %s?", source.role, source.name),
		Detail: slices.Concat(
			[]string{fmt.Sprintf("The pods of %s move to %s, each workload within its PDB.", workloads, destination)},
			s.acceptedLosses(source.name), []string{"You can pause at any time. " + deletions},
		),
	}
}

// acceptedLosses recalls the downtime and the loss of data that the operator has allowed for the workloads on a pool.
func (s step) acceptedLosses(pool string) []string {
	var down, erased, sentences []string
	for _, w := range s.State.WorkloadsOn(pool) {
		if s.Run.Accepted.Cover(finding.Downtime.ID(w.ID())) {
			down = append(down, w.Namespace+"/"+w.Name)
		}
		if s.acceptedDataLoss(w) != nil {
			erased = append(erased, w.Namespace+"/"+w.Name)
		}
	}
	const named = 4
	if erased != nil {
		sentences = append(sentences, "Data is erased, as was accepted: "+display.Some(erased, named)+".")
	}
	if down != nil {
		sentences = append(sentences, "Downtime is accepted for "+display.Some(down, named)+".")
	}
	return sentences
}

func (s step) acceptedDataLoss(w *cluster.Workload) *workload.Loss {
	for _, loss := range workload.Losses(s.State, w, w.Pods) {
		if loss.Kind.LosesData() && s.Run.Accepted.Cover(loss.Consent.ID, loss.Consent.Covers...) {
			return &loss
		}
	}
	return nil
}

func (s step) outagesQuestion(pool string, outages []*cluster.Workload) *waiting.Question {
	question := &waiting.Question{Kind: waiting.AskOutages, Subject: pool, Text: "Stop " + outages[0].ID() + " now?"}
	if len(outages) > 1 {
		question.Text = fmt.Sprintf("Take these %d outages now, one at a time?", len(outages))
	}
	for i, w := range outages {
		line := fmt.Sprintf("%d. %s", i+1, w.ID())
		if forecast := s.Downtime(w.ID()); forecast > 0 {
			line += ": about " + display.Duration(forecast) + " down in this run"
		}
		if loss := s.acceptedDataLoss(w); loss != nil {
			line += ". It " + loss.Description
		}
		question.Detail = append(question.Detail, line+".")
	}
	return question
}

// cordonNodes cordons those that are not cordoned yet, among them any that have just joined or been repaired.
func (s step) cordonNodes(nodes cluster.NodeSet) Decision {
	open := s.Drainer.MarkEmptying(nodes)
	if len(open) == 0 {
		return Decision{}
	}
	decision := wait(waiting.New(waiting.ForNodes, waiting.Untimed, "pool "+nodes.Pool, "cordoning "+display.Count(len(open), "node")))
	for _, node := range open {
		decision.Actions = append(decision.Actions, &cluster.Cordon{Node: node.Name, UID: node.UID, Run: s.Run.ID})
	}
	return decision
}

// evacuate keeps some nodes cordoned and moves their pods.
func (s step) evacuate(request drain.Request) Decision {
	decision := s.cordonNodes(request.Nodes)
	request.Lane, request.Moved, request.Hold = s.Lane.Name, s.Lane.Moved, request.Hold || s.Hold || s.HoldEvictions
	request.HoldOutages = !s.Confirmed(waiting.AskOutages, request.Nodes.Pool)
	report := s.Drainer.Next(request)
	if report.Outages != nil {
		decision.Question = s.outagesQuestion(request.Nodes.Pool, report.Outages)
	}
	decision.Drain, decision.Wake, decision.Evicts = report, report.Wake, !report.Moved
	decision.Actions, decision.Record = append(decision.Actions, report.Actions...), s.noteMoving(report.Joined)
	return decision
}

// noteMoving is the record of those workloads that the journal does not yet have as moved. It is nil if there are none.
func (s step) noteMoving(workloads []*cluster.Workload) []history.Entry {
	var joined []string
	for _, w := range workloads {
		if !s.Lane.Moved.Has(w) {
			joined = append(joined, workload.Fingerprint(w))
		}
	}
	if joined == nil {
		return nil
	}
	return []history.Entry{&history.Moving{Lane: s.pool.Name, Workloads: joined}}
}

// movePods empties the stage's source into its target.
func (s step) movePods(hold bool) Decision {
	if decision, acts := s.keepSelectorsWide(); acts {
		return decision
	}
	source, target := s.find(s.stage.From), s.find(s.stage.To)
	for _, p := range []poolInRole{source, target} {
		// GKE's upgrade drains nodes itself, and two drains at once would leave the pods little to run on.
		if decision, waits := s.awaitOperation(p); waits && p.live != nil {
			return decision
		}
	}
	request := drain.Request{Nodes: cluster.NodeSet{Pool: source.name}, Hold: hold, RollingBack: s.rollingBack()}
	if !target.takesPods() {
		if mayBeAbsent := target.role == plan.Temporary && (s.rollingBack() || !s.pool.HasTemporaryNodes()); !mayBeAbsent {
			return wait(halt(target.object(), "someone else has deleted it, so the pods have nowhere to go").WithFix("Roll back."))
		}
		request.AllowPending = true
		return s.evacuate(request)
	}
	if s.inBatches() {
		return s.moveInBatches(request, source, target)
	}
	return s.moveAndGrow(request, source, target)
}

func (s step) targetOf(source, target poolInRole) drain.Target {
	provenOnTemporary := source.role == plan.Temporary && s.madeThisWay(source) && s.machineTypeOf(source) == s.machineTypeOf(target)
	return drain.Target{
		Pool:    target.name,
		Untried: target.made != nil && !provenOnTemporary,
		GivenUp: target.role == plan.Temporary && !s.madeThisWay(target),
	}
}

// moveAndGrow grows an autoscaled target that runs out of room: no moved pod goes Pending, so the autoscaler would never
// see the need.
func (s step) moveAndGrow(request drain.Request, source, target poolInRole) Decision {
	size, maxSize := s.State.FullestZone(target.name), plan.AutoscalerMaximum(s.State, target.live.Spec)
	if cluster.IsFlexStart(target.live.Spec) {
		maxSize = 0
	}
	joining, shortages := s.awaitGrowth(source, target), waiting.ForShortages(target.live)
	request.Hold, request.Target = request.Hold || joining != nil, s.targetOf(source, target)
	request.Target.MayGrow = !s.pool.SizeOf(target.role, s.direction).Fixed && (size < maxSize || joining != nil || shortages != nil)
	decision := s.evacuate(request)
	if !decision.Drain.Moved {
		decision.Waits = append(decision.Waits, joining...)
	}
	growth := s.restOfGrowth(target, s.lastSizing(target))
	switch more, zones := decision.Drain.MoreNodes, len(s.State.Zones(target.live.Spec)); {
	case growth != nil || more == 0 || !request.Target.MayGrow || request.Hold:
	case shortages != nil:
		decision.Waits = append(decision.Waits, shortages...)
	default:
		growth = s.growth(target, min(size+(more+zones-1)/zones, maxSize), "")
	}
	if announcement, comesFirst := s.announceIfResize(target, growth); comesFirst {
		decision.Record, decision.Waits = append(decision.Record, announcement.Record...), append(decision.Waits, announcement.Waits...)
		if announcement.Waits != nil {
			return decision
		}
	}
	if growth != nil && !decision.Drain.Moved {
		decision.Actions = append(decision.Actions, growth)
	}
	return decision
}

// A node that has not become ready for pods in this time is not worth holding a drain for.
const joinTimeout = 5 * time.Minute

// joiningSinceStepBegan leaves out older nodes, which have carried pods or were waited for by an earlier step.
func (s step) joiningSinceStepBegan(target, like poolInRole) map[*cluster.Node]waiting.Wait {
	began, joining := s.Lane.Steps[s.stage.ID].Started.Truncate(time.Second), s.Drainer.Joining(target.name, like.name)
	maps.DeleteFunc(joining, func(node *cluster.Node, _ waiting.Wait) bool { return node.Created.Before(began) })
	return joining
}

// awaitJoining waits for nodes that are joining the target, so that no pod lands on one ahead of its DaemonSet pods.
func (s step) awaitJoining(source, target poolInRole) []waiting.Wait {
	joining := s.joiningSinceStepBegan(target, source)
	maps.DeleteFunc(joining, func(node *cluster.Node, _ waiting.Wait) bool { return s.State.Now.Sub(node.Created) > joinTimeout })
	return oneWaitPerObject(joining)
}

// awaitGrowth also waits for the nodes that have been asked for.
func (s step) awaitGrowth(source, target poolInRole) []waiting.Wait {
	waits, last := s.awaitJoining(source, target), s.lastSizing(target)
	if last == nil || s.State.Now.Sub(last.Time) > joinTimeout || target.live.Shortages() != nil {
		return waits
	}
	return append(waits, s.awaitNodeCount(target, last.Size)...)
}
