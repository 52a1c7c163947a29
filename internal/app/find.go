package app

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/runs"
)

func byID(all []*runs.Run, id string) *runs.Run {
	if at := slices.IndexFunc(all, func(run *runs.Run) bool { return run.ID == id }); at >= 0 {
		return all[at]
	}
	return nil
}

func runsWhere(all []*runs.Run, keep func(*runs.Run) bool) []*runs.Run {
	return slices.DeleteFunc(slices.Clone(all), func(run *runs.Run) bool { return !keep(run) })
}

// Unfinished lists the runs that can be resumed.
func (found *Inventory) Unfinished() []*runs.Run {
	return runsWhere(found.All, func(run *runs.Run) bool { return !run.Over() && !run.NeverBegan() })
}

// IDsOf lists the IDs of runs.
func IDsOf(all []*runs.Run) []string {
	return display.Each(all, func(run *runs.Run) string { return run.ID })
}

// Inventory is the runs that a command may mean.
type Inventory struct {
	// All are in the order of their last change, the latest first.
	All []*runs.Run
	// Unread gives the reason for each cluster that could not be read, whose runs may therefore be out of date.
	Unread map[cluster.Ref]error

	askedACluster bool
}

// FindRuns reads the state directory, and then the clusters that may know better. A run that this machine knows is
// looked up in its own cluster. The cluster of the flags or the context is asked when everything is wanted, or when
// this machine has no run that could be meant.
func (a *App) FindRuns(ctx context.Context, id string, everything bool) (*Inventory, error) {
	if id != "" && !runs.ValidID(id) {
		return nil, display.BadInput("%q is not the ID of a run. `poolmigrate list` shows them.", id)
	}
	local, err := a.Store.List()
	if err != nil {
		return nil, err
	}
	inScope := a.scope()
	if run := byID(local, id); run != nil && !inScope(run) {
		return nil, display.BadInput("run %s belongs to cluster %s, but the flags name another. Leave them out.", id, run.Cluster())
	}
	found := &Inventory{All: runsWhere(local, inScope), Unread: map[cluster.Ref]error{}}
	meant := runsWhere(found.All, func(run *runs.Run) bool { return run.ID == id || id == "" && !run.Over() })
	var connections []runs.Connection
	for _, run := range meant {
		if connection, err := a.connectionTo(run); err != nil {
			found.Unread[run.Cluster()] = err
		} else {
			connections = append(connections, connection)
		}
	}
	if everything || !slices.ContainsFunc(meant, func(run *runs.Run) bool { return !run.NeverBegan() }) {
		if connection, err := a.defaultConnection(found.All); err == nil {
			connections = append(connections, connection)
		} else if a.Connection != (runs.Connection{}) && len(found.All) == 0 {
			return nil, err
		}
	}
	found.askedACluster = len(connections) > 0
	a.mergeClusterCopies(ctx, found, connections)
	found.All = runsWhere(found.All, func(run *runs.Run) bool { return !run.NeverBegan() || run.ID == id })
	return found, ctx.Err()
}

// scope leaves out the runs of other clusters than the one that the flags name, if they name one.
func (a *App) scope() func(*runs.Run) bool {
	named := a.Connection.Ref
	if a.Connection.Context != "" {
		if connection, err := pin(a.Connection); err == nil {
			named = connection.Ref
		}
	}
	return func(run *runs.Run) bool {
		return run.Cluster() == cluster.Ref{} || named.Or(run.Cluster()) == run.Cluster()
	}
}

// defaultConnection is that of the flags and the context. A cluster that a run here has used is reached the same way.
func (a *App) defaultConnection(known []*runs.Run) (runs.Connection, error) {
	connection, err := pin(a.Connection)
	for _, run := range known {
		if (err != nil || run.Cluster() == connection.Ref) && run.Local.Connection.Ref != (cluster.Ref{}) {
			return a.connectionTo(run)
		}
	}
	return connection, err
}

func (a *App) mergeClusterCopies(ctx context.Context, found *Inventory, connections []runs.Connection) {
	for i, connection := range connections {
		if slices.Contains(connections[:i], connection) {
			continue
		}
		backend, err := a.connect(ctx, connection)
		if err == nil {
			found.All, err = backend.merge(ctx, found.All)
		}
		if err != nil {
			found.Unread[connection.Ref] = err
		}
	}
	for _, run := range found.All {
		if run.Over() && run.Behind() && !a.DryRun {
			// If this fails, the copy in the cluster is still the one that is used.
			if err := a.Store.CatchUp(run); err != nil {
				slog.Warn("bring the local journal up to date", "run", run.ID, "error", err)
			}
		}
	}
}

// Pick returns the run with this ID or, with none, the one unfinished run or else the latest.
func (found *Inventory) Pick(id string) (*runs.Run, error) {
	open := found.Unfinished()
	run := byID(found.All, id)
	switch {
	case id != "":
	case len(open) > 1:
		return nil, display.BadInput("%d runs are unfinished. Give the ID of one: %s", len(open), strings.Join(IDsOf(open), ", "))
	case len(open) == 1:
		run = open[0]
	case len(found.All) > 0:
		run = found.All[0]
	}
	if run == nil {
		return nil, found.Missing(id)
	}
	if run.Err != nil {
		cause := fmt.Errorf("run %s cannot be read: %w", run.ID, run.Err)
		if unread := found.Unread[run.Cluster()]; unread != nil {
			return nil, fmt.Errorf("%w\nIts copy in the cluster could not be fetched: %s", cause, unread.Error())
		}
		return nil, cause
	}
	return run, nil
}

// Missing is the error for a run that was not found.
func (found *Inventory) Missing(id string) error {
	// A cluster that could not be read must not look like one with no runs.
	for _, err := range found.Unread {
		return err
	}
	const elsewhere = "For a run of another machine, name its cluster with --context, or --project, --location and --cluster."
	switch {
	case id == "":
		return display.BadInput("there is no run in the state directory or in the cluster. %s", elsewhere)
	case len(found.All) == 0:
		return display.BadInput("there is no run %s, nor any other. %s", id, elsewhere)
	}
	return display.BadInput("there is no run %s. %s", id, display.Suggest(id, IDsOf(found.All[:min(len(found.All), 10)])))
}

// MarksOf describes what a killed process has left in the cluster. The journal cannot tell, since it has no record of pods.
func (a *App) MarksOf(ctx context.Context, run *runs.Run) []string {
	backend, err := a.connectToRun(ctx, run)
	var marks cluster.Marks
	if err == nil {
		marks, err = backend.client.Marks(ctx)
	}
	if err != nil {
		return []string{"Detached pods and taints: not checked (" + err.Error() + ")."}
	}
	return marks.Sentences()
}
