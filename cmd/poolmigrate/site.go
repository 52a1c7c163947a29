package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/user"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runs"
)

// site is where a job takes place: a real cluster, or the demo's twin.
type site interface {
	ref() cluster.Ref
	// operator is who is recorded as giving consent.
	operator() string
	// observe returns a snapshot. survey returns one with the facts that a plan needs.
	observe(context.Context) (*cluster.State, error)
	survey(context.Context, cluster.Survey) (*cluster.State, error)
	// begin records a new run, and resume takes up one that exists. Either is refused while the site is someone else's.
	begin(context.Context, engine.Header, runs.Local) (*seat, error)
	resume(ctx context.Context, id string, takeOver bool, local runs.Local) (*seat, error)
	// find reads a run afresh.
	find(ctx context.Context, id string) (*runs.Run, error)
}

// seat is the sole right to work on a run. Its config has what only the site knows.
type seat struct {
	config engine.Config
	// leave gives the seat up. The result is zero if the engine never ran.
	leave func(engine.Result)
}

// liveSite is a real cluster and this machine's state directory.
type liveSite struct {
	store      *runs.Store
	connection runs.Connection
	client     *live.Client
	// world is made when it is first needed, and ends with the run that used it.
	world  *live.World
	notice func(string)
}

// connect returns the site of a pinned connection. Each cluster is connected to once.
func (a *app) connect(ctx context.Context, connection runs.Connection) (*liveSite, error) {
	if known := a.sites[connection]; known != nil {
		return known, nil
	}
	client, err := live.Connect(ctx, liveOptions(connection))
	if err != nil {
		return nil, err
	}
	s := &liveSite{store: a.store, connection: connection, client: client, notice: a.notice}
	a.sites[connection] = s
	a.cleanups = append(a.cleanups, func() {
		s.dropWorld()
		client.Close()
	})
	return s, nil
}

func (s *liveSite) ref() cluster.Ref { return s.connection.Ref }

func (*liveSite) operator() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return name + "@" + runs.Host()
}

func (s *liveSite) watch(ctx context.Context) (err error) {
	if s.world == nil {
		s.world, err = s.client.Watch(ctx)
	}
	return err
}

func (s *liveSite) dropWorld() {
	if s.world != nil {
		s.world.Close()
		s.world = nil
	}
}

func (s *liveSite) observe(ctx context.Context) (*cluster.State, error) {
	if err := s.watch(ctx); err != nil {
		return nil, err
	}
	return s.world.Snapshot(), nil
}

func (s *liveSite) survey(ctx context.Context, survey cluster.Survey) (*cluster.State, error) {
	if err := s.watch(ctx); err != nil {
		return nil, err
	}
	if err := s.world.Survey(ctx, survey); err != nil {
		return nil, err
	}
	return s.world.Snapshot(), nil
}

func (s *liveSite) find(ctx context.Context, id string) (*runs.Run, error) {
	known, err := s.store.List()
	if err == nil {
		known, err = s.merge(ctx, known)
	}
	if err != nil {
		return nil, err
	}
	run := byID(known, id)
	if run == nil {
		return nil, fmt.Errorf("run %s is no longer in the state directory or in the cluster", id)
	}
	return run, run.Err
}

// isClusterOf tells the cluster from an earlier one of the same name, whose runs are no concern of this one's.
func (s *liveSite) isClusterOf(ctx context.Context, run *runs.Run) bool {
	return s.watch(ctx) == nil && s.world.Observe().Cluster.GetId() == run.Summary.Plan.ClusterID
}

func (s *liveSite) claim(id string, takeOver bool) live.Claim {
	return live.Claim{
		Run: id, Holder: s.store.Holder(), Operator: s.operator(), TakeOver: takeOver, Over: runs.Over,
		HolderWithoutID: s.store.HolderWithoutID(), Lock: s.store.LockID(s.ref()), Journal: s.store.Journal(id),
		OnWait: func(holder string, atMost time.Duration) {
			s.notice(fmt.Sprintf("Waiting up to %s to be sure that %s has gone silent.", cluster.Duration(atMost), holder))
		},
	}
}

// begin writes to the disk first, so that a state directory that cannot be written leaves the cluster untouched.
func (s *liveSite) begin(ctx context.Context, header engine.Header, local runs.Local) (*seat, error) {
	hold, err := s.store.Hold(s.ref(), header.ID)
	if err != nil {
		return nil, err
	}
	local.Connection = s.connection
	var journal engine.Journal
	if err = hold.Keep(local); err == nil {
		journal, err = hold.Begin(time.Now(), header)
	}
	if err == nil {
		_, err = s.world.Acquire(ctx, s.claim(header.ID, false))
	}
	if err != nil {
		return nil, errors.Join(err, hold.Abandon())
	}
	return s.seat(hold, journal, nil, local), nil
}

func (s *liveSite) resume(ctx context.Context, id string, takeOver bool, local runs.Local) (*seat, error) {
	hold, err := s.store.Hold(s.ref(), id)
	if err != nil {
		return nil, err
	}
	local.Connection = s.connection
	var journal engine.Journal
	var past []engine.Event
	// Only the copy that is read under the Lease is sure to be the last word.
	clusterCopy, err := s.world.Acquire(ctx, s.claim(id, takeOver))
	if err == nil {
		journal, err = hold.Resume(clusterCopy)
	}
	if err == nil {
		past, err = s.store.Events(id)
	}
	if err == nil {
		err = hold.Keep(local)
	}
	if err != nil {
		s.dropWorld()
		return nil, errors.Join(err, hold.Abandon())
	}
	return s.seat(hold, journal, past, local), nil
}

func (s *liveSite) seat(hold *runs.Hold, journal engine.Journal, past []engine.Event, local runs.Local) *seat {
	return &seat{
		config: engine.Config{World: s.world, Journal: journal, Holder: s.store.Holder(), Past: past, OnEvent: hold.Log},
		leave: func(result engine.Result) {
			s.dropWorld()
			var err error
			if len(result.InitialNodeCounts) > 0 {
				local.InitialNodeCounts = result.InitialNodeCounts
				err = hold.Keep(local)
			}
			// The journal is synced and the result stands, so this can cost the change record a detail at most.
			if err = errors.Join(err, hold.Close()); err != nil {
				slog.Warn("leave the run", "error", err)
			}
		},
	}
}
