package steps

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// Editing a template normally starts a rollout, which ignores PDBs. Here it starts none, so that the drain moves
// these pods as it does any others: a Deployment is paused while it and its ReplicaSet are given the same edit, and a
// StatefulSet or a DaemonSet is set to OnDelete until the end of the run.

var onDelete = json.RawMessage(`{"type":"OnDelete"}`)

func (s step) wide(before cluster.Editable) cluster.Editable {
	return widened(before, s.pool.Name, s.pool.OtherName())
}

// narrowed is the placement that a workload ends with: the one it had, unless the pool's name changes.
func (s step) narrowed(before cluster.Editable) cluster.Editable {
	from, to := s.endNames()
	return renamed(before, from, to)
}

func (s step) endNames() (from, to string) {
	first, last := s.direction.Ends()
	return s.pool.NameOf(first), s.pool.NameOf(last)
}

// widenSelectors lets the workloads that select the pool by name run on the other pool too.
func (s step) widenSelectors() Decision {
	nothingToLeave := s.rollingBack() && s.find(plan.Final).live == nil
	if noOtherPool := s.pool.Strategy.UsesTemporary() && s.pool.SizeOf(plan.Temporary, s.direction).PerZone == 0; nothingToLeave || noOtherPool {
		return skipped
	}
	var found []history.Entry
	var names []string
	for _, owner := range s.State.Owners() {
		if s.Lane.Edits[owner.UID] == nil && workload.Retargetable(s.State, owner) && !samePlacement(owner.Editable(), s.wide(owner.Editable())) {
			found = append(found, &history.Editing{Lane: s.pool.Name, UID: owner.UID, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, Before: owner.Editable()})
			names = append(names, owner.ID())
		}
	}
	if found != nil {
		return s.askFirst(waiting.Question{
			Kind: waiting.AskEdit, Subject: s.stage.ID, Text: fmt.Sprintf("Edit the workloads that select pool %s by name?", s.pool.Name),
			Detail: []string{"Workloads: " + display.Some(names, 8) + ".", "The edit restarts no pod. Their present selectors are journaled first."},
		}, record(found...))
	}
	if len(s.Lane.Edits) == 0 {
		return skipped
	}
	if decision, acts := s.applyWide(); acts {
		return decision
	}
	return done
}

// keepSelectorsWide watches the edits during a drain, which cannot succeed without them.
func (s step) keepSelectorsWide() (Decision, bool) {
	if widening := s.Lane.Step(plan.WidenSelectors); !widening.Done() || widening.Skipped || s.Lane.Step(plan.RestoreSelectors) != nil {
		return Decision{}, false
	}
	return s.applyWide()
}

// applyWide brings the chosen edits about. One that is undone after this process saw it in place halts the run, since
// putting it back would be a fight with whatever undid it. Resuming is the operator's word to make it once more.
func (s step) applyWide() (Decision, bool) {
	return s.eachEdit(func(edit *history.Edit, owner *cluster.Owner) Decision {
		want, now := s.wide(edit.Before), len(s.Run.Invocations)
		switch current := owner.Editable(); {
		case !s.isKnownPlacement(edit, current) && s.rollingBack():
			return s.adoptChange(edit, current)
		case !s.isKnownPlacement(edit, current):
			return wait(halt(edit.Object(), "someone else has changed its node selector or affinity during the run").WithFixOrRollback("Undo that change."))
		case edit.WidenedIn == now && !samePlacement(current, want):
			return wait(halt(edit.Object(), "its edit has been reverted, most likely by GitOps, so it cannot run on pool "+s.pool.OtherName()).
				WithFixOrRollback("Suspend its sync and resume."))
		}
		// Once the edit is in place, a pause is the owner's own.
		var decision Decision
		if edit.WidenedIn == 0 || !samePlacement(owner.Editable(), want) {
			decision = s.nextEdit(edit, owner, want, onDelete)
		}
		if edit.WidenedIn > 0 && decision.Waits != nil {
			return record(&history.Edited{Lane: s.pool.Name, UID: edit.UID, Narrowed: true, Paused: owner.Paused})
		}
		if decision.Waits == nil && edit.WidenedIn != now {
			return record(&history.Edited{Lane: s.pool.Name, UID: edit.UID})
		}
		return decision
	})
}

// adoptChange lets a rollback go on from a placement that someone else has set, by editing that one instead.
func (s step) adoptChange(edit *history.Edit, current cluster.Editable) Decision {
	if samePlacement(current, s.wide(current)) {
		return Decision{}
	}
	changed := edit.Editing
	changed.Before.NodeSelector, changed.Before.Affinity = current.NodeSelector, current.Affinity
	return record(&changed)
}

// rollsWhenRestored lists the StatefulSets that will restart any pod with an earlier placement once they leave OnDelete.
func (s step) rollsWhenRestored() []types.UID {
	var sets []types.UID
	for uid, edit := range s.Lane.Edits {
		if edit.Kind == cluster.KindStatefulSet && !isOnDelete(edit.Before.UpdateStrategy) {
			sets = append(sets, uid)
		}
	}
	return sets
}

// restoreSelectors gives the workloads their last selector. DaemonSets wait for the end, since the pool that is about to
// be drained still needs them.
func (s step) restoreSelectors() Decision {
	// The journal forgets an edit once it is undone, so only the step that made it shows that there was any.
	if widened := s.Lane.Step(plan.WidenSelectors); len(s.Lane.Edits) == 0 && (widened == nil || widened.Skipped) {
		return skipped
	}
	decision, acts := s.eachEdit(func(edit *history.Edit, owner *cluster.Owner) Decision {
		switch {
		case edit.WidenedIn > 0:
			return record(&history.Edited{Lane: s.pool.Name, UID: edit.UID, Narrowed: true, Paused: owner.Paused})
		case owner.Kind != cluster.KindStatefulSet && owner.Kind != cluster.KindDaemonSet:
			return s.finishEdit(edit, owner)
		case owner.Kind == cluster.KindDaemonSet || !s.isKnownPlacement(edit, owner.Editable()):
			return Decision{}
		}
		return s.nextEdit(edit, owner, s.narrowed(edit.Before), owner.UpdateStrategy)
	})
	if acts {
		return decision
	}
	return done
}

// finishEdits takes off whatever is left of every edit.
func (s step) finishEdits() (Decision, bool) {
	for _, uid := range slices.Sorted(maps.Keys(s.Lane.Edits)) {
		if s.State.Owner(uid) == nil {
			return record(&history.Unedited{Lane: s.pool.Name, UID: uid}), true
		}
	}
	return s.eachEdit(s.finishEdit)
}

func (s step) finishEdit(edit *history.Edit, owner *cluster.Owner) Decision {
	want, strategy, entries := s.narrowed(edit.Before), owner.UpdateStrategy, []history.Entry{&history.Unedited{Lane: s.pool.Name, UID: edit.UID}}
	if isOnDelete(strategy) {
		strategy = edit.Before.UpdateStrategy
	}
	if !s.isKnownPlacement(edit, owner.Editable()) {
		want = owner.Editable()
		entries = append(entries, &history.LeftBehind{What: fmt.Sprintf(
			"Someone else changed the selector of %s during the run, so it was not restored. Check it for the name %s.", edit.Object(), s.pool.OtherName())})
	} else if !samePlacement(edit.Before, want) {
		from, to := s.endNames()
		entries = append(entries, &history.LeftBehind{What: fmt.Sprintf(
			"%s now selects pool %s. Commit that to its manifest, by changing %s to %[2]s for %[4]s, or the next sync or deploy leaves its pods Pending.",
			edit.Object(), to, from, cluster.PoolLabel)})
	}
	if decision := s.nextEdit(edit, owner, want, strategy); decision.Waits != nil {
		return decision
	}
	return record(entries...)
}

// eachEdit merges the decisions about the edited workloads that still exist, and reports whether any wants something.
func (s step) eachEdit(decide func(*history.Edit, *cluster.Owner) Decision) (Decision, bool) {
	var all Decision
	for _, uid := range slices.Sorted(maps.Keys(s.Lane.Edits)) {
		if owner := s.State.Owner(uid); owner != nil {
			one := decide(s.Lane.Edits[uid], owner)
			all.Record, all.Actions, all.Waits = append(all.Record, one.Record...), append(all.Actions, one.Actions...), append(all.Waits, one.Waits...)
		}
	}
	return all, all.Record != nil || all.Waits != nil
}

// isKnownPlacement reports whether a placement is one that the workload had or that the run gave it.
func (s step) isKnownPlacement(edit *history.Edit, current cluster.Editable) bool {
	return slices.ContainsFunc([]cluster.Editable{
		edit.Before, s.wide(edit.Before), renamed(edit.Before, s.pool.Name, s.pool.FinalName), renamed(edit.Before, s.pool.FinalName, s.pool.Name),
	}, func(form cluster.Editable) bool { return samePlacement(current, form) })
}

// nextEdit is the next write towards a placement. It has no Waits once the workload is there.
func (s step) nextEdit(edit *history.Edit, owner *cluster.Owner, want cluster.Editable, strategy json.RawMessage) Decision {
	editing := wait(waiting.New(waiting.ForEdit, waiting.Untimed, edit.Object(), "its selector is being edited"))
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
	children := s.State.Children(owner.UID)
	if slices.ContainsFunc(children, func(child *cluster.Owner) bool { return child.Rolling }) {
		return editing
	}
	for _, child := range children {
		if child.Replicas == 0 || child.Template == nil || !s.isKnownPlacement(edit, child.Editable()) || samePlacement(child.Editable(), want) {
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
