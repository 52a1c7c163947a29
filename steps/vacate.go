package steps

import (
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
)

// transfer is the move of all pods from one pool to another. Its three steps are cordon, empty and remove.
type transfer struct {
	migration
	source, target member
}

// sourcePool returns the pool to be vacated, or else the decision of a step that has none to work on.
func (t transfer) sourcePool(in Input) (*cluster.Pool, Decision) {
	f := t.find(in, t.source)
	if f.pool != nil {
		return f.pool, Decision{}
	}
	if decision, halts := t.haltOnDrift(in, t.source); halts {
		return nil, decision
	}
	return nil, skipped
}

func (t transfer) called(in Input, step string) bool {
	return in.Lane.Last(func(c *history.Call) bool { return c.Step == step && c.Back == t.back }) != nil
}

func (t transfer) askToDrain(in Input) Ask {
	ask := Ask{Kind: "drain", Text: fmt.Sprintf("Cordon and drain %s pool %s?", t.source.role, t.source.name)}
	if in.Confirmed(ask.Text) {
		return ask
	}
	to := "other pools"
	if t.find(in, t.target).pool != nil {
		to = t.target.object() + ", or any other that the scheduler picks"
	}
	ask.Detail = []string{
		fmt.Sprintf("The pods of %s move to %s, each workload within its budget.", cluster.Count(len(in.State.WorkloadsOn(t.source.name)), "workload"), to),
		"You can pause at any time. No pool is deleted in this step.",
	}
	return ask
}

// cordonOpen closes the nodes that are not closed yet, among them any that have just joined or been repaired.
func cordonOpen(in Input, pool string) Decision {
	var decision Decision
	open := in.Drain.Close(pool)
	for _, node := range open {
		decision.Actions = append(decision.Actions, &cluster.Cordon{Node: node.Name, UID: node.UID, Run: in.Run.ID})
	}
	if len(open) > 0 {
		decision.Waits = []drain.Wait{{Object: "pool " + pool, Reason: "cordoning " + cluster.Count(len(open), "node")}}
	}
	return decision
}

// evacuate keeps a pool cordoned and moves its pods.
func (m migration) evacuate(in Input, request drain.Request) Decision {
	decision := cordonOpen(in, request.Source)
	request.Hold = request.Hold || in.Hold || in.HoldEvictions
	report := in.Drain.Next(request, in.Lane.Moved)
	decision.Drain, decision.Wake, decision.Evicts = report, report.Wake, !report.Moved
	decision.Actions = append(decision.Actions, report.Actions...)
	decision.Record = append(decision.Record, m.noteMoving(in, report.Joined)...)
	return decision
}

// noteMoving is the record of those workloads that the journal does not yet have as moved. It is nil if there are none.
func (m migration) noteMoving(in Input, workloads []*cluster.Workload) []history.Entry {
	var joined []string
	for _, w := range workloads {
		if !in.Lane.Moved.Has(w) {
			joined = append(joined, drain.Fingerprint(w))
		}
	}
	if joined == nil {
		return nil
	}
	return []history.Entry{&history.Moving{Lane: m.Name, Workloads: joined}}
}

// move evacuates the source towards the target, and grows an autoscaled target that runs out of room: no pod of ours
// goes Pending, so its autoscaler would never see the need.
func (t transfer) move(in Input, step string, hold bool) Decision {
	if decision, acts := t.keepWide(in); acts {
		return decision
	}
	target, source := t.find(in, t.target), t.find(in, t.source)
	if target.pool == nil && (t.target.role != history.Temporary || !t.back && t.HasTemporary()) {
		return halt(t.target.object(), "someone else has deleted it, so the pods have nowhere to go", "Roll back.", "")
	}
	request := drain.Request{Source: t.source.name, Hold: hold, Abandoned: t.back, MayStrand: target.pool == nil}
	var joining []drain.Wait
	size, most, zones := 0, 0, 1
	if target.pool != nil {
		request.Target = t.target.name
		request.SameShape = t.back && t.target.role == history.Temporary && !target.made.Back
		request.Proven = target.made == nil || t.source.role == history.Temporary && source.made.Back == t.back
		size, zones = in.State.FullestZone(t.target.name), max(len(zonesOf(in.State, target.pool.Spec)), 1)
		most = mostPerZone(target.pool.Spec.GetAutoscaling(), zones)
		joining = t.awaitGrowth(in, target, step)
		request.MayGrow = !t.plannedSize(t.target).Fixed && (size < most || joining != nil)
		request.Hold = hold || joining != nil
	}
	decision := t.evacuate(in, request)
	if !decision.Drain.Moved {
		decision.Waits = append(decision.Waits, joining...)
	}
	if more := decision.Drain.MoreNodes; more > 0 && request.MayGrow && !request.Hold {
		decision.Actions = append(decision.Actions, resizeOf(target.pool, min(size+(more+zones-1)/zones, most)))
	}
	return decision
}

// A node that has not become ready for pods in this time is not worth holding a drain for.
const joinAllowance = 5 * time.Minute

// awaitGrowth waits for nodes that are on their way into the target, so that no pod lands on one ahead of its agents.
func (t transfer) awaitGrowth(in Input, target found, step string) []drain.Wait {
	joining, began := in.Drain.Joining(t.target.name, t.source.name), in.Lane.Steps[step].Started.Truncate(time.Second)
	for node := range joining {
		if node.Created.Before(began) || in.State.Now.Sub(node.Created) > joinAllowance {
			delete(joining, node)
		}
	}
	waits := joiningWaits(joining)
	grown := in.Lane.Last(func(c *history.Call) bool { return c.State == history.Succeeded })
	if grown == nil || grown.Step != step || grown.Target.Verb != cluster.VerbResizePool || in.State.Now.Sub(grown.Time) > joinAllowance {
		return waits
	}
	if wanted, present := grown.Size*len(zonesOf(in.State, target.pool.Spec)), len(in.State.NodesOf(t.target.name)); present < wanted {
		waits = append(waits, drain.Wait{Object: t.target.object(), Reason: fmt.Sprintf("%d of %s have joined", present, cluster.Count(wanted, "node"))})
	}
	return waits
}

// cordon freezes the source and closes it to new pods.
type cordon struct{ transfer }

func (s cordon) ID() string    { return "cordon-" + string(s.source.role) }
func (s cordon) Title() string { return "Cordon pool " + s.source.name }

func (s cordon) Commands(ref cluster.Ref) []string {
	var commands []string
	if s.Original.GetAutoscaling().GetEnabled() || s.Target.GetAutoscaling().GetEnabled() {
		commands = append(commands, gcloudPools(ref, "update", s.source.name, "--no-enable-autoscaling"))
	}
	return append(commands, kubectlNodes("cordon", s.source.name))
}

func (s cordon) Next(in Input) Decision {
	pool, decision := s.sourcePool(in)
	if pool == nil {
		return decision
	}
	if in.Lane.DrainingSince.IsZero() {
		if decision, halts := s.haltOnDrift(in, s.source); halts {
			return decision
		}
	}
	nodeless := len(in.State.NodesOf(s.source.name)) == 0
	if ask := s.askToDrain(in); !nodeless && !in.Confirmed(ask.Text) {
		return Decision{Ask: &ask}
	}
	// Left on, the autoscaler would answer any Pending pod with a fresh, open node, even during the deletion.
	if pool.Spec.GetAutoscaling().GetEnabled() && pool.Spec.GetStatus() != containerpb.NodePool_ERROR {
		return act(&cluster.SetAutoscaling{Name: s.source.name, Autoscaling: &containerpb.NodePoolAutoscaling{}})
	}
	if nodeless {
		return Decision{Done: true, Skipped: !s.called(in, s.ID())}
	}
	if in.Hold {
		return Decision{}
	}
	decision = cordonOpen(in, s.source.name)
	decision.Done = decision.Actions == nil
	if in.Lane.DrainingSince.IsZero() {
		decision.Record = []history.Entry{&history.Draining{Lane: s.Name}}
	}
	return decision
}

// empty drains the source.
type empty struct{ transfer }

func (s empty) ID() string    { return "drain-" + string(s.source.role) }
func (s empty) Title() string { return "Drain pool " + s.source.name }

func (s empty) Commands(cluster.Ref) []string {
	return []string{kubectlNodes("drain", s.source.name, "--ignore-daemonsets", "--delete-emptydir-data")}
}

func (s empty) Next(in Input) Decision {
	if pool, decision := s.sourcePool(in); pool == nil {
		return decision
	}
	ask := s.askToDrain(in)
	decision := s.move(in, s.ID(), !in.Confirmed(ask.Text))
	if decision.Drain == nil {
		return decision
	}
	if decision.Drain.Moved && !in.Lane.DrainingSince.IsZero() {
		decision.Record = append(decision.Record, &history.Drained{Lane: s.Name})
	}
	decision.Done = decision.Drain.Empty && decision.Actions == nil
	decision.Skipped = decision.Done && in.Lane.Steps[cordon(s).ID()].Skipped
	if !decision.Done && !in.Confirmed(ask.Text) {
		decision.Actions, decision.Ask = nil, &ask
	}
	return decision
}

// remove deletes the source. It goes on draining until the very moment: nodes join, pods come back and Spot nodes vanish
// while a run soaks or waits for an answer.
type remove struct{ transfer }

func (s remove) ID() string    { return "delete-" + string(s.source.role) }
func (s remove) Title() string { return fmt.Sprintf("Delete %s pool %s", s.source.role, s.source.name) }

func (s remove) Commands(ref cluster.Ref) []string {
	return []string{gcloudPools(ref, "delete", s.source.name)}
}

func (s remove) Next(in Input) Decision {
	pool, decision := s.sourcePool(in)
	if pool == nil {
		decision.Skipped = decision.Skipped && !s.called(in, s.ID())
		return decision
	}
	if decision, waits := awaitOperation(in, s.source); waits {
		return decision
	}
	if decision = s.move(in, s.ID(), false); decision.Drain == nil || !decision.Drain.Empty || decision.Actions != nil {
		return decision
	}
	if obstacle, stands := s.obstacle(in); stands {
		decision.Waits, decision.Wake = obstacle.Waits, obstacle.Wake
		return decision
	}
	if ask := s.ask(in); !in.Confirmed(ask.Text) {
		decision.Ask = &ask
		return decision
	}
	decision.Actions = []cluster.Action{deletionOf(pool, decision.Drain)}
	return decision
}

func deletionOf(pool *cluster.Pool, emptied *drain.Report) *cluster.DeletePool {
	return &cluster.DeletePool{Name: pool.Spec.GetName(), Identity: pool.Identity(), Vacated: emptied.Vacated()}
}

// obstacle is whatever stands between an empty pool and its deletion.
func (s remove) obstacle(in Input) (Decision, bool) {
	if decision, halts := s.haltOnDrift(in, s.source); halts {
		return decision, true
	}
	version, valid, finding := s.goalSpec().GetVersion(), in.State.Facts.Versions, "version:"+s.Name
	lastOfItsName := s.source.role != history.Temporary && s.source.name == s.FinalName && s.Name == s.FinalName
	if lastOfItsName && version != "" && len(valid) > 0 && !slices.Contains(valid, version) && !in.Run.Accepted.Cover(finding) {
		return halt(s.source.object(), fmt.Sprintf("GKE no longer offers its version %s, so it might not be created again", version),
			"Roll back and plan again with a newer version, or accept the finding to try.", finding), true
	}
	if until := in.Lane.Steps[s.ID()].Started.Add(in.Run.Settings.Soak); in.State.Now.Before(until) {
		reason := "it is empty, and soaking until " + until.UTC().Format("15:04:05 MST")
		return Decision{Wake: until, Waits: []drain.Wait{{Object: s.source.object(), Reason: reason, Patient: true}}}, true
	}
	return Decision{}, false
}

func (s remove) ask(in Input) Ask {
	ask := Ask{
		Kind: "delete", Text: fmt.Sprintf("Delete %s pool %s?", s.source.role, s.source.name),
		Detail: []string{fmt.Sprintf("No pod is left to move from its %s, and every workload that left is available. Both are checked again just before.",
			cluster.Count(len(in.State.NodesOf(s.source.name)), "node"))},
	}
	if s.source.role != history.Temporary {
		ask.Typed = s.source.name
	}
	if s.source.role == history.Original {
		ask.Detail = append(ask.Detail, fmt.Sprintf("After this, a rollback needs %s machines to be in stock.", s.Original.GetConfig().GetMachineType()))
	}
	return ask
}
