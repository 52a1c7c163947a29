package app

import (
	"cmp"
	"context"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runs"
)

// Clusters lists the clusters that the kubeconfig has a context for, since no other could be drained.
func (a *App) Clusters(ctx context.Context) ([]cluster.Ref, error) {
	given := a.Connection
	var refs []cluster.Ref
	named, unnamed := pin(given)
	if unnamed == nil {
		refs = append(refs, named.Ref)
	}
	contexts, err := live.Contexts(given.Kubeconfig)
	for _, known := range contexts {
		matches := known.Ref != cluster.Ref{} && given.Ref.Or(known.Ref) == known.Ref
		if given.Context == "" && matches && !slices.Contains(refs, known.Ref) {
			refs = append(refs, known.Ref)
		}
	}
	if len(refs) > 0 {
		return refs, nil
	}
	if given.Ref.Project == "" {
		return nil, display.BadInput("%v\n`gcloud container clusters get-credentials` makes a context. `poolmigrate demo --wizard` needs no cluster.",
			cmp.Or(err, unnamed))
	}
	// The context has been renamed, so only GKE can say what there is.
	clusters, err := live.Clusters(ctx, live.Options(given))
	for _, each := range clusters {
		refs = append(refs, cluster.Ref{Project: given.Ref.Project, Location: each.GetLocation(), Name: each.GetName()})
	}
	return refs, err
}

// Observe returns a snapshot of a cluster.
func (a *App) Observe(ctx context.Context, ref cluster.Ref) (*cluster.State, error) {
	backend, err := a.connectToCluster(ctx, ref)
	if err != nil {
		return nil, err
	}
	return backend.Observe(ctx)
}

// UnfinishedRuns lists the runs of one cluster or, for a zero ref, those that this machine knows.
func (a *App) UnfinishedRuns(ctx context.Context, ref cluster.Ref) ([]*runs.Run, error) {
	known, err := a.Store.List()
	if err != nil {
		return nil, err
	}
	known = runsWhere(known, a.scope())
	if ref != (cluster.Ref{}) {
		backend, err := a.connectToCluster(ctx, ref)
		if err != nil {
			return nil, err
		}
		if known, err = backend.merge(ctx, known); err != nil {
			return nil, err
		}
		known = runsWhere(known, func(run *runs.Run) bool { return run.Cluster() == ref })
	}
	return runsWhere(known, func(run *runs.Run) bool { return run.Err == nil && !run.Over() }), nil
}
