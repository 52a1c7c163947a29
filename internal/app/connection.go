package app

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runs"
)

// pin writes out what the environment says now, so that a connection means the same from any later shell.
func pin(c runs.Connection) (runs.Connection, error) {
	if paths := filepath.SplitList(os.Getenv("KUBECONFIG")); c.Kubeconfig == "" && len(paths) == 1 && Exists(paths[0]) {
		c.Kubeconfig = paths[0]
	}
	if absolute, err := filepath.Abs(c.Kubeconfig); c.Kubeconfig != "" && err == nil {
		c.Kubeconfig = absolute
	}
	c.Context = live.Options(c).ContextName()
	var err error
	c.Ref, err = live.Options(c).Resolve()
	return c, err
}

// connectionTo is the way to a run's cluster: the one that the run used, except where a flag says otherwise.
func (a *App) connectionTo(run *runs.Run) (runs.Connection, error) {
	c, saved := a.Connection, run.Local.Connection
	c.Ref = run.Cluster().Or(c.Ref)
	if c.Kubeconfig == "" && Exists(saved.Kubeconfig) {
		c.Kubeconfig = saved.Kubeconfig
	}
	contexts, _ := live.Contexts(c.Kubeconfig) // A kubeconfig that cannot be read is reported on connecting.
	if slices.ContainsFunc(contexts, func(known live.Context) bool { return known.Name == saved.Context }) {
		c.Context = cmp.Or(c.Context, saved.Context)
	}
	if saved.Ref != (cluster.Ref{}) {
		// Another namespace would hide the run's Lease and the copy of its journal.
		was := cmp.Or(saved.LockNamespace, live.DefaultLockNamespace)
		if c.LockNamespace != "" && c.LockNamespace != was {
			return c, display.BadInput("run %s keeps its Lease in namespace %s, not %s: leave out --lock-namespace", run.ID, was, c.LockNamespace)
		}
		c.LockNamespace = saved.LockNamespace
	}
	c.GKEEndpoint, c.ComputeEndpoint = cmp.Or(c.GKEEndpoint, saved.GKEEndpoint), cmp.Or(c.ComputeEndpoint, saved.ComputeEndpoint)
	c.BillingEndpoint, c.Credentials = cmp.Or(c.BillingEndpoint, saved.BillingEndpoint), cmp.Or(c.Credentials, saved.Credentials)
	return pin(c)
}

// Exists reports whether there is a file at the path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (a *App) connectToCluster(ctx context.Context, ref cluster.Ref) (*liveBackend, error) {
	connection := a.Connection
	connection.Ref = ref
	connection, err := pin(connection)
	if err != nil {
		return nil, err
	}
	return a.connect(ctx, connection)
}

// connect returns the backend of a pinned connection. Each cluster is connected to once.
func (a *App) connect(ctx context.Context, connection runs.Connection) (*liveBackend, error) {
	if known := a.backends[connection]; known != nil {
		return known, nil
	}
	client, err := live.Connect(ctx, live.Options(connection))
	if err != nil {
		return nil, err
	}
	s := &liveBackend{store: a.Store, connection: connection, client: client, notice: a.Notice}
	if a.backends == nil {
		a.backends = map[runs.Connection]*liveBackend{}
	}
	a.backends[connection] = s
	return s, nil
}

func (a *App) connectToRun(ctx context.Context, run *runs.Run) (*liveBackend, error) {
	connection, err := a.connectionTo(run)
	if err != nil {
		return nil, err
	}
	return a.connect(ctx, connection)
}
