package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/runs"
)

func byID(all []*runs.Run, id string) *runs.Run {
	if at := slices.IndexFunc(all, func(run *runs.Run) bool { return run.ID == id }); at >= 0 {
		return all[at]
	}
	return nil
}

func those(all []*runs.Run, keep func(*runs.Run) bool) []*runs.Run {
	return slices.DeleteFunc(slices.Clone(all), func(run *runs.Run) bool { return !keep(run) })
}

func unfinished(run *runs.Run) bool { return !run.Over() && !run.Void() }

func idsOf(all []*runs.Run) []string {
	ids := make([]string, len(all))
	for i, run := range all {
		ids[i] = run.ID
	}
	return ids
}

// inventory is the runs that a command may mean.
type inventory struct {
	// all are in the order of their last change, the latest first.
	all []*runs.Run
	// unread gives the reason for each cluster that could not be read, whose runs may therefore be out of date.
	unread map[cluster.Ref]error
}

// gather reads the state directory, and then the clusters that may know better. A run that this machine knows is
// looked up in its own cluster. The cluster of the flags or the context is asked when everything is wanted, or when
// this machine has no run that could be meant.
func (a *app) gather(ctx context.Context, id string, everything bool) (*inventory, error) {
	if id != "" && !runs.ValidID(id) {
		return nil, badInput("%q is not the ID of a run. `poolmigrate list` shows them.", id)
	}
	local, err := a.store.List()
	if err != nil {
		return nil, err
	}
	inScope := a.scope()
	if run := byID(local, id); run != nil && !inScope(run) {
		return nil, badInput("run %s belongs to cluster %s, but the flags name another. Leave them out.", id, run.Cluster())
	}
	found := &inventory{all: those(local, inScope), unread: map[cluster.Ref]error{}}
	meant := those(found.all, func(run *runs.Run) bool { return run.ID == id || id == "" && !run.Over() })
	var connections []runs.Connection
	for _, run := range meant {
		if connection, err := a.connectionTo(run); err != nil {
			found.unread[run.Cluster()] = err
		} else {
			connections = append(connections, connection)
		}
	}
	if everything || !slices.ContainsFunc(meant, func(run *runs.Run) bool { return !run.Void() }) {
		if connection, err := a.defaultConnection(found.all); err == nil {
			connections = append(connections, connection)
		} else if a.flags.connection != (runs.Connection{}) && len(found.all) == 0 {
			return nil, err
		}
	}
	a.consult(ctx, found, connections)
	found.all = those(found.all, func(run *runs.Run) bool { return !run.Void() || run.ID == id })
	return found, ctx.Err()
}

// scope leaves out the runs of other clusters than the one that the flags name, if they name one.
func (a *app) scope() func(*runs.Run) bool {
	named := a.flags.connection.Ref
	if a.flags.connection.Context != "" {
		if connection, err := pin(a.flags.connection); err == nil {
			named = connection.Ref
		}
	}
	return func(run *runs.Run) bool {
		return run.Cluster() == cluster.Ref{} || overlayRef(named, run.Cluster()) == run.Cluster()
	}
}

// defaultConnection is that of the flags and the context. A cluster that a run here has used is reached the same way.
func (a *app) defaultConnection(known []*runs.Run) (runs.Connection, error) {
	connection, err := pin(a.flags.connection)
	for _, run := range known {
		if (err != nil || run.Cluster() == connection.Ref) && run.Local.Connection.Ref != (cluster.Ref{}) {
			return a.connectionTo(run)
		}
	}
	return connection, err
}

func (a *app) consult(ctx context.Context, found *inventory, connections []runs.Connection) {
	asked := map[runs.Connection]bool{}
	for _, connection := range connections {
		if asked[connection] {
			continue
		}
		asked[connection] = true
		site, err := a.connect(ctx, connection)
		if err == nil {
			found.all, err = site.merge(ctx, found.all)
		}
		if err != nil {
			found.unread[connection.Ref] = err
		}
	}
	for _, run := range found.all {
		if run.Over() && run.Behind() && !a.flags.dryRun {
			// The cluster still has the last word if this fails.
			if err := a.store.CatchUp(run); err != nil {
				slog.Warn("bring the local journal up to date", "run", run.ID, "error", err)
			}
		}
	}
}

// pick returns the run with this ID or, with none, the one unfinished run or else the latest.
func (found *inventory) pick(id string) (*runs.Run, error) {
	open := those(found.all, unfinished)
	run := byID(found.all, id)
	switch {
	case id != "":
	case len(open) > 1:
		return nil, badInput("%d runs are unfinished. Give the ID of one: %s", len(open), strings.Join(idsOf(open), ", "))
	case len(open) == 1:
		run = open[0]
	case len(found.all) > 0:
		run = found.all[0]
	}
	if run == nil {
		return nil, found.missing(id)
	}
	if run.Err != nil {
		cause := fmt.Errorf("run %s cannot be read: %w", run.ID, run.Err)
		if unread := found.unread[run.Cluster()]; unread != nil {
			return nil, fmt.Errorf("%w\nIts copy in the cluster could not be fetched: %s", cause, unread.Error())
		}
		return nil, cause
	}
	return run, nil
}

func (found *inventory) missing(id string) error {
	// A cluster that could not be read must not look like one with no runs.
	for _, err := range found.unread {
		return err
	}
	const elsewhere = "For a run of another machine, name its cluster with --context, or --project, --location and --cluster."
	switch {
	case id == "":
		return badInput("there is no run in the state directory or in the cluster. %s", elsewhere)
	case len(found.all) == 0:
		return badInput("there is no run %s, nor any other. %s", id, elsewhere)
	}
	return badInput("there is no run %s. %s", id, choose(id, idsOf(found.all[:min(len(found.all), 10)])))
}
