package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/live"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

// wizard answers the questions of the screen's wizard from real clusters.
type wizard struct {
	*app
	screen *screen
	// offered are the unfinished runs that the screen was told of, by ID.
	offered map[string]*runs.Run
}

func (a *app) wizard(ctx context.Context, keyboard io.Reader) (ending, error) {
	w := &wizard{app: a, screen: &screen{app: a}, offered: map[string]*runs.Run{}}
	return a.show(ctx, keyboard, w.screen, nil, tui.Options{Wizard: &tui.Wizard{
		Unfinished: w.unfinished, Reopen: w.reopen, Clusters: w.clusters, Observe: w.observe, Machines: w.machines, Open: w.open,
	}})
}

func (w *wizard) connectionFor(ref cluster.Ref) runs.Connection {
	connection := w.flags.connection
	connection.Ref = ref
	return connection
}

func (w *wizard) site(ctx context.Context, ref cluster.Ref) (*liveSite, error) {
	connection, err := pin(w.connectionFor(ref))
	if err != nil {
		return nil, err
	}
	return w.connect(ctx, connection)
}

func (w *wizard) unfinished(ctx context.Context, ref cluster.Ref) ([]*engine.Summary, error) {
	known, err := w.store.List()
	if err != nil {
		return nil, err
	}
	known = those(known, w.scope())
	if ref != (cluster.Ref{}) {
		site, err := w.site(ctx, ref)
		if err != nil {
			return nil, err
		}
		if known, err = site.merge(ctx, known); err != nil {
			return nil, err
		}
		known = those(known, func(run *runs.Run) bool { return run.Cluster() == ref })
	}
	var summaries []*engine.Summary
	for _, run := range known {
		if run.Err == nil && !run.Over() {
			w.offered[run.ID], summaries = run, append(summaries, run.Summary)
		}
	}
	return summaries, nil
}

func (w *wizard) reopen(ctx context.Context, summary *engine.Summary, rollback bool) (*tui.Job, error) {
	connection, err := w.connectionTo(w.offered[summary.ID])
	if err != nil {
		return nil, err
	}
	site, err := w.connect(ctx, connection)
	if err != nil {
		return nil, err
	}
	run, err := site.find(ctx, summary.ID)
	if err != nil {
		return nil, err
	}
	if run.Over() {
		if err := w.store.CatchUp(run); err != nil {
			return nil, err
		}
		return nil, &refusal{run: run.ID, message: "run " + run.ID + " is already " + string(run.Summary.Outcome) + ", by " + run.Holder + "."}
	}
	// The review says whose the run is, and nothing is taken until the operator has agreed to start.
	j, err := w.jobFor(ctx, run, rollback, run.Copied && run.Holder != w.store.Holder())
	if refused, ok := errors.AsType[*refusal](err); ok && len(refused.next) > 0 {
		// The screen shows an error's text alone.
		refused.message += " " + refused.next[0].Text + " " + refused.next[0].Lines[0]
	}
	if err != nil {
		return nil, err
	}
	return w.screen.offer(j), nil
}

// clusters offers those that the kubeconfig has a context for, since no other could be drained.
func (w *wizard) clusters(ctx context.Context) ([]cluster.Ref, error) {
	given := w.flags.connection
	var refs []cluster.Ref
	named, unnamed := pin(given)
	if unnamed == nil {
		refs = append(refs, named.Ref)
	}
	contexts, err := live.Contexts(given.Kubeconfig)
	for _, known := range contexts {
		matches := known.Ref != cluster.Ref{} && overlayRef(given.Ref, known.Ref) == known.Ref
		if given.Context == "" && matches && !slices.Contains(refs, known.Ref) {
			refs = append(refs, known.Ref)
		}
	}
	if len(refs) > 0 {
		return refs, nil
	}
	if given.Ref.Project == "" {
		return nil, badInput("%v\n`gcloud container clusters get-credentials` makes a context. `poolmigrate demo --wizard` needs no cluster.",
			cmp.Or(err, unnamed))
	}
	// The context has been renamed, so only GKE can say what there is.
	clusters, err := live.Clusters(ctx, liveOptions(given))
	for _, each := range clusters {
		refs = append(refs, cluster.Ref{Project: given.Ref.Project, Location: each.GetLocation(), Name: each.GetName()})
	}
	return refs, err
}

func (w *wizard) observe(ctx context.Context, ref cluster.Ref) (*cluster.State, error) {
	site, err := w.site(ctx, ref)
	if err != nil {
		return nil, err
	}
	return site.observe(ctx)
}

func (w *wizard) machines(ctx context.Context, ref cluster.Ref, zone string) ([]cluster.Machine, error) {
	return live.MachineTypes(ctx, liveOptions(w.connectionFor(ref)), zone)
}

func (w *wizard) open(ctx context.Context, ref cluster.Ref, form tui.Change) (*tui.Job, error) {
	asked, err := formChange(form)
	if err != nil {
		return nil, err
	}
	j, err := w.newJob(ctx, w.connectionFor(ref), asked, true)
	if err != nil {
		return nil, err
	}
	return w.screen.offer(j), nil
}

func formChange(form tui.Change) (*change, error) {
	flags := plan.ChangeFlags{
		Pool: form.Pool, MachineType: form.MachineType, DiskType: form.DiskType, ImageType: form.ImageType, NumNodes: form.NumNodes,
		Spot: form.Spot, Labels: form.Labels, RemoveLabels: form.RemoveLabels, Taints: form.Taints, RemoveTaints: form.RemoveTaints,
	}
	if form.DiskSize != 0 {
		flags.DiskSize = &form.DiskSize
	}
	return flagChange(flags, plan.Options{})
}
