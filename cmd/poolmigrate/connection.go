package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runs"
)

func liveOptions(c runs.Connection) live.Options {
	return live.Options{
		Ref: c.Ref, Kubeconfig: c.Kubeconfig, Context: c.Context, LockNamespace: cmp.Or(c.LockNamespace, live.DefaultLockNamespace),
		GKEEndpoint: c.GKEEndpoint, ComputeEndpoint: c.ComputeEndpoint,
	}
}

func overlayRef(over, under cluster.Ref) cluster.Ref {
	return cluster.Ref{
		Project: cmp.Or(over.Project, under.Project), Location: cmp.Or(over.Location, under.Location), Name: cmp.Or(over.Name, under.Name),
	}
}

// pin writes out what the environment says now, so that a connection means the same from any later shell.
func pin(c runs.Connection) (runs.Connection, error) {
	if paths := filepath.SplitList(os.Getenv("KUBECONFIG")); c.Kubeconfig == "" && len(paths) == 1 && exists(paths[0]) {
		c.Kubeconfig = paths[0]
	}
	if absolute, err := filepath.Abs(c.Kubeconfig); c.Kubeconfig != "" && err == nil {
		c.Kubeconfig = absolute
	}
	if c.Context == "" {
		// A kubeconfig that cannot be read is reported on connecting.
		contexts, _ := live.Contexts(c.Kubeconfig)
		c.Context = contextFor(c.Ref, contexts)
	}
	var err error
	c.Ref, err = liveOptions(c).Resolve()
	return c, err
}

// contextFor prefers the context that gcloud made for a cluster to the current one.
func contextFor(ref cluster.Ref, contexts []live.Context) string {
	var current live.Context
	if at := slices.IndexFunc(contexts, func(c live.Context) bool { return c.Current }); at >= 0 {
		current = contexts[at]
	}
	if wanted := overlayRef(ref, current.Ref); wanted != current.Ref {
		if at := slices.IndexFunc(contexts, func(c live.Context) bool { return c.Ref == wanted }); at >= 0 {
			return contexts[at].Name
		}
	}
	return current.Name
}

// connectionTo is the way to a run's cluster: the one that the run used, except where a flag says otherwise.
func (a *app) connectionTo(run *runs.Run) (runs.Connection, error) {
	c, saved := a.flags.connection, run.Local.Connection
	c.Ref = overlayRef(run.Cluster(), c.Ref)
	if c.Kubeconfig == "" && exists(saved.Kubeconfig) {
		c.Kubeconfig = saved.Kubeconfig
	}
	contexts, _ := live.Contexts(c.Kubeconfig) // As in pin.
	if slices.ContainsFunc(contexts, func(known live.Context) bool { return known.Name == saved.Context }) {
		c.Context = cmp.Or(c.Context, saved.Context)
	}
	if saved.Ref != (cluster.Ref{}) {
		// Another namespace would hide the run's Lease and the copy of its journal.
		was := liveOptions(saved).LockNamespace
		if c.LockNamespace != "" && c.LockNamespace != was {
			return c, badInput("run %s keeps its Lease in namespace %s, not %s: leave out --lock-namespace", run.ID, was, c.LockNamespace)
		}
		c.LockNamespace = saved.LockNamespace
	}
	c.GKEEndpoint, c.ComputeEndpoint = cmp.Or(c.GKEEndpoint, saved.GKEEndpoint), cmp.Or(c.ComputeEndpoint, saved.ComputeEndpoint)
	return pin(c)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// commandFor is the command that does verb to a run, with the flags that it needs in order to find the run.
func (a *app) commandFor(verb string, run *runs.Run, more ...string) string {
	words := []string{"poolmigrate", verb, run.ID}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	if a.flags.stateDir != "" {
		add("--state-dir", a.store.Dir())
	}
	if c := a.flags.connection; run.Local.Connection.Ref == (cluster.Ref{}) {
		c.Ref = overlayRef(run.Cluster(), c.Ref)
		add("--project", c.Ref.Project)
		add("--location", c.Ref.Location)
		add("--cluster", c.Ref.Name)
		add("--kubeconfig", c.Kubeconfig)
		add("--context", c.Context)
		add("--lock-namespace", c.LockNamespace)
		add("--gke-endpoint", c.GKEEndpoint)
		add("--compute-endpoint", c.ComputeEndpoint)
	}
	if (verb == "resume" || verb == "rollback") && !run.Over() && run.Holder != "" && run.Holder != a.store.Holder() {
		words = append(words, "--take-over")
	}
	return cluster.ShellCommand(append(words, more...)...)
}
