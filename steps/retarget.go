package steps

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// Editing a template normally starts a rollout, which ignores budgets. Here it starts none, so that the drain moves
// these pods as it does any others: a Deployment is paused while it and its ReplicaSet are given the same edit, and a
// StatefulSet or a DaemonSet is set to OnDelete until the end of the run.

var onDelete = json.RawMessage(`{"type":"OnDelete"}`)

// otherName is the pool that pods which select the original have to run on too.
func (m migration) otherName() string {
	if m.Strategy == plan.Replace {
		return m.FinalName
	}
	return m.TemporaryName
}

func (m migration) wide(before cluster.Editable) cluster.Editable {
	return widened(before, m.Name, m.otherName())
}

// narrowed is the placement that a workload ends with: the one it had, unless the pool's name changes.
func (m migration) narrowed(before cluster.Editable) cluster.Editable {
	if m.back {
		return renamed(before, m.FinalName, m.Name)
	}
	return renamed(before, m.Name, m.FinalName)
}

// widen lets the workloads that select the pool by name run on the other pool too.
type widen struct{ migration }

func (widen) ID() string { return "retarget" }

func (s widen) Title() string {
	if s.back && s.Strategy == plan.Replace {
		return "Let workloads pinned to " + s.FinalName + " run on " + s.Name
	}
	return "Let workloads pinned to " + s.Name + " run on " + s.otherName()
}

func (s widen) Commands(cluster.Ref) []string {
	return []string{fmt.Sprintf("kubectl edit KIND/NAME  # require %s in (%s, %s)", cluster.PoolLabel, s.Name, s.otherName())}
}

func (s widen) Next(in Input) Decision {
	if s.back && s.find(in, s.role(history.Final)).pool == nil || s.Strategy == plan.Recreate && s.plannedSize(s.role(history.Temporary)).PerZone == 0 {
		return skipped
	}
	var found []history.Entry
	var names []string
	for _, owner := range in.State.Owners() {
		if in.Lane.Edits[owner.UID] == nil && drain.Retargetable(in.State, owner) && !samePlacement(owner.Editable(), s.wide(owner.Editable())) {
			found = append(found, &history.Editing{Lane: s.Name, UID: owner.UID, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, Before: owner.Editable()})
			names = append(names, cluster.ObjectID(owner.Namespace, owner.Kind, owner.Name))
		}
	}
	if found != nil {
		return in.askFirst(Ask{
			Kind: "edit", Text: fmt.Sprintf("Edit the workloads that select pool %s by name?", s.Name),
			Detail: []string{"Workloads: " + cluster.Some(names, 8) + ".", "The edit restarts no pod. Their present selectors are journaled first."},
		}, record(found...))
	}
	if len(in.Lane.Edits) == 0 {
		return skipped
	}
	if decision, acts := s.applyWide(in, func(*history.Edit) bool { return true }); acts {
		return decision
	}
	return done
}

// keepWide watches the edits during a drain, which cannot succeed without them.
func (m migration) keepWide(in Input) (Decision, bool) {
	narrowing := in.Lane.Steps[narrow{}.ID()] != nil
	return m.applyWide(in, func(*history.Edit) bool {
		return !narrowing && in.Lane.Done(widen{}.ID()) && !in.Lane.Steps[widen{}.ID()].Skipped
	})
}

// applyWide brings the chosen edits about. One that is undone after this process saw it in place halts the run, since
// putting it back would be a fight with whatever undid it. Resuming is the operator's word to make it once more.
func (m migration) applyWide(in Input, chosen func(*history.Edit) bool) (Decision, bool) {
	return eachEdit(in, func(edit *history.Edit, owner *cluster.Owner) Decision {
		want, now := m.wide(edit.Before), len(in.Run.Invocations)
		switch current := owner.Editable(); {
		case !chosen(edit):
			return Decision{}
		case !m.knownForm(edit, current) && m.back:
			return m.adoptChange(edit, current)
		case !m.knownForm(edit, current):
			return halt(editedObject(edit), "someone else has changed its node selector or affinity during the run", "Undo that change"+drain.OrRollBack, "")
		case edit.WidenedIn == now && !samePlacement(current, want):
			return halt(editedObject(edit), "its edit has been reverted, most likely by GitOps, so it cannot run on pool "+m.otherName(),
				"Suspend its sync and resume"+drain.OrRollBack, "")
		}
		// Once the edit is in place, a pause is the owner's own.
		var decision Decision
		if edit.WidenedIn == 0 || !samePlacement(owner.Editable(), want) {
			decision = m.converge(in, edit, owner, want, onDelete)
		}
		if edit.WidenedIn > 0 && decision.Waits != nil {
			return record(&history.Edited{Lane: m.Name, UID: edit.UID, Narrowed: true, Paused: owner.Paused})
		}
		if decision.Waits == nil && edit.WidenedIn != now {
			return record(&history.Edited{Lane: m.Name, UID: edit.UID})
		}
		return decision
	})
}

// adoptChange lets a rollback go on from a placement that someone else has set, by editing that one instead.
func (m migration) adoptChange(edit *history.Edit, current cluster.Editable) Decision {
	if samePlacement(current, m.wide(current)) {
		return Decision{}
	}
	changed := edit.Editing
	changed.Before.NodeSelector, changed.Before.Affinity = current.NodeSelector, current.Affinity
	return record(&changed)
}

// rollsWhenRestored lists the StatefulSets that will restart any pod with an earlier placement once they leave OnDelete.
func rollsWhenRestored(in Input) []types.UID {
	var sets []types.UID
	for uid, edit := range in.Lane.Edits {
		if edit.Kind == cluster.KindStatefulSet && !isOnDelete(edit.Before.UpdateStrategy) {
			sets = append(sets, uid)
		}
	}
	return sets
}

// narrow gives the workloads their last selector before their last move, so that the pods which that move creates are
// the ones that they keep. DaemonSets wait for the end: the pool that is about to be drained still needs them.
type narrow struct{ migration }

func (narrow) ID() string { return "restore-selectors" }

func (s narrow) Title() string {
	if s.Strategy == plan.Replace && !s.back {
		return "Pin workloads to " + s.FinalName
	}
	return "Restore the selectors of pinned workloads"
}

func (narrow) Commands(cluster.Ref) []string {
	return []string{"kubectl edit KIND/NAME  # select one pool again"}
}

func (s narrow) Next(in Input) Decision {
	// The journal forgets an edit once it is undone, so only the step that made it shows that there was any.
	if widened := in.Lane.Steps[widen{}.ID()]; len(in.Lane.Edits) == 0 && (widened == nil || widened.Skipped) {
		return skipped
	}
	decision, acts := eachEdit(in, func(edit *history.Edit, owner *cluster.Owner) Decision {
		switch {
		case edit.WidenedIn > 0:
			return record(&history.Edited{Lane: s.Name, UID: edit.UID, Narrowed: true, Paused: owner.Paused})
		case owner.Kind != cluster.KindStatefulSet && owner.Kind != cluster.KindDaemonSet:
			return s.finishEdit(in, edit, owner)
		case owner.Kind == cluster.KindDaemonSet || !s.knownForm(edit, owner.Editable()):
			return Decision{}
		}
		return s.converge(in, edit, owner, s.narrowed(edit.Before), owner.UpdateStrategy)
	})
	if acts {
		return decision
	}
	return done
}

// finishEdits takes off whatever is left of every edit.
func (m migration) finishEdits(in Input) (Decision, bool) {
	for _, uid := range slices.Sorted(maps.Keys(in.Lane.Edits)) {
		if in.State.Owner(uid) == nil {
			return record(&history.Unedited{Lane: m.Name, UID: uid}), true
		}
	}
	return eachEdit(in, func(edit *history.Edit, owner *cluster.Owner) Decision { return m.finishEdit(in, edit, owner) })
}

func (m migration) finishEdit(in Input, edit *history.Edit, owner *cluster.Owner) Decision {
	want, strategy, entries := m.narrowed(edit.Before), owner.UpdateStrategy, []history.Entry{&history.Unedited{Lane: m.Name, UID: edit.UID}}
	if isOnDelete(strategy) {
		strategy = edit.Before.UpdateStrategy
	}
	if !m.knownForm(edit, owner.Editable()) {
		want = owner.Editable()
		entries = append(entries, &history.LeftBehind{What: fmt.Sprintf(
			"Someone else changed the selector of %s during the run, so it was not restored. Check it for the name %s.", editedObject(edit), m.otherName())})
	} else if !samePlacement(edit.Before, want) {
		from, to := m.Name, m.FinalName
		if m.back {
			from, to = to, from
		}
		entries = append(entries, &history.LeftBehind{What: fmt.Sprintf(
			"%s now selects pool %s. Commit that to its manifest, by changing %s to %[2]s for %[4]s, or the next sync or deploy leaves its pods Pending.",
			editedObject(edit), to, from, cluster.PoolLabel)})
	}
	if decision := m.converge(in, edit, owner, want, strategy); decision.Waits != nil {
		return decision
	}
	return record(entries...)
}

// eachEdit merges the decisions about the edited workloads that still exist, and reports whether any wants something.
func eachEdit(in Input, decide func(*history.Edit, *cluster.Owner) Decision) (Decision, bool) {
	var all Decision
	for _, uid := range slices.Sorted(maps.Keys(in.Lane.Edits)) {
		if owner := in.State.Owner(uid); owner != nil {
			one := decide(in.Lane.Edits[uid], owner)
			all.Record, all.Actions, all.Waits = append(all.Record, one.Record...), append(all.Actions, one.Actions...), append(all.Waits, one.Waits...)
		}
	}
	return all, all.Record != nil || all.Waits != nil
}

// knownForm reports whether a placement is one that the workload had or that the run gave it.
func (m migration) knownForm(edit *history.Edit, current cluster.Editable) bool {
	return slices.ContainsFunc([]cluster.Editable{
		edit.Before, m.wide(edit.Before), renamed(edit.Before, m.Name, m.FinalName), renamed(edit.Before, m.FinalName, m.Name),
	}, func(form cluster.Editable) bool { return samePlacement(current, form) })
}

// converge takes the next stride towards a placement. It has no Waits once the workload is there.
func (m migration) converge(in Input, edit *history.Edit, owner *cluster.Owner, want cluster.Editable, strategy json.RawMessage) Decision {
	editing := wait(drain.Wait{Object: editedObject(edit), Reason: "its selector is being edited"})
	set := func(o *cluster.Owner, paused bool, strategy json.RawMessage) Decision {
		to := cluster.Editable{NodeSelector: want.NodeSelector, Affinity: want.Affinity, Paused: paused, UpdateStrategy: strategy}
		editing.Actions = []cluster.Action{&cluster.EditOwner{Kind: o.Kind, Owner: cluster.Key{Namespace: o.Namespace, Name: o.Name}, UID: o.UID, Generation: o.Generation, To: to}}
		return editing
	}
	placed := samePlacement(owner.Editable(), want)
	if owner.Kind != cluster.KindDeployment {
		if owner.Kind != cluster.KindStatefulSet && owner.Kind != cluster.KindDaemonSet {
			strategy = nil
		}
		if !placed || isOnDelete(strategy) != isOnDelete(owner.UpdateStrategy) {
			return set(owner, false, strategy)
		}
		return Decision{}
	}
	if !placed {
		return set(owner, true, nil)
	}
	if !owner.Paused {
		return Decision{}
	}
	// Each write waits until the controller has seen the one before. If it saw them out of order, it would find no
	// ReplicaSet that matches the Deployment, and roll.
	if owner.Rolling {
		return editing
	}
	children := in.State.Children(owner.UID)
	if slices.ContainsFunc(children, func(child *cluster.Owner) bool { return child.Rolling }) {
		return editing
	}
	for _, child := range children {
		if child.Replicas == 0 || child.Template == nil || !m.knownForm(edit, child.Editable()) || samePlacement(child.Editable(), want) {
			continue
		}
		// The controller rolls out to the oldest ReplicaSet that matches, so an empty one that would match swaps with this one.
		for _, empty := range children {
			if empty.Replicas == 0 && empty.Template != nil && empty.TemplateDigest == child.TemplateDigest && samePlacement(empty.Editable(), want) {
				want = child.Editable()
				return set(empty, false, nil)
			}
		}
		return set(child, false, nil)
	}
	if edit.Before.Paused {
		return Decision{}
	}
	return set(owner, false, nil)
}

func isOnDelete(strategy json.RawMessage) bool { return bytes.Contains(strategy, []byte(`"OnDelete"`)) }

func editedObject(edit *history.Edit) string {
	return cluster.ObjectID(edit.Namespace, edit.Kind, edit.Name)
}
