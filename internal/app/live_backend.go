package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os/user"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/history"
	"poolmigrate/internal/live"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runs"
)

// liveBackend is a real cluster and this machine's state directory.
type liveBackend struct {
	store      *runs.Store
	connection runs.Connection
	client     *live.Client
	// world is made when it is first needed, and ends with the run that used it.
	world *live.World
	// prices is nil until they are first asked for.
	prices *live.Prices
	notice func(string)
}

func (s *liveBackend) Ref() cluster.Ref { return s.connection.Ref }

func (*liveBackend) operator() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return name + "@" + runs.Host()
}

func (s *liveBackend) watch(ctx context.Context) (err error) {
	if s.world == nil {
		s.world, err = s.client.Watch(ctx)
	}
	return err
}

func (s *liveBackend) dropWorld() {
	if s.world != nil {
		s.world.Close()
		s.world = nil
	}
}

func (s *liveBackend) Observe(ctx context.Context) (*cluster.State, error) {
	if err := s.watch(ctx); err != nil {
		return nil, err
	}
	return s.world.Snapshot(), nil
}

func (s *liveBackend) survey(ctx context.Context, survey cluster.Survey) (*cluster.State, error) {
	if err := s.watch(ctx); err != nil {
		return nil, err
	}
	if err := s.world.Survey(ctx, survey); err != nil {
		return nil, err
	}
	return s.world.Snapshot(), nil
}

func (s *liveBackend) asker(ctx context.Context) func([]cluster.Action) []cluster.Result {
	return func(actions []cluster.Action) []cluster.Result { return s.client.Ask(ctx, actions) }
}

func (s *liveBackend) pricer(ctx context.Context) func() (*price.List, error) {
	if s.prices == nil {
		s.prices = s.client.ReadPrices()
	}
	return func() (*price.List, error) { return s.prices.Wait(ctx) }
}

func (s *liveBackend) Find(ctx context.Context, id string) (*runs.Run, error) {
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
func (s *liveBackend) isClusterOf(ctx context.Context, run *runs.Run) bool {
	return s.watch(ctx) == nil && s.world.Observe().Cluster.GetId() == run.Summary.Plan.ClusterID
}

func (s *liveBackend) claim(id string, takeOver bool) live.Claim {
	return live.Claim{
		Run: id, Holder: s.store.Holder(), Operator: s.operator(), TakeOver: takeOver, Over: runs.Over,
		HolderWithoutID: s.store.HolderWithoutID(), Lock: s.store.LockID(s.Ref()), Journal: s.store.Journal(id),
		OnWait: func(holder string, atMost time.Duration) {
			s.notice(fmt.Sprintf("Waiting up to %s to be sure that %s has gone silent.", display.Duration(atMost), holder))
		},
	}
}

// begin writes to the disk first, so that a state directory that cannot be written leaves the cluster untouched.
func (s *liveBackend) begin(ctx context.Context, first *history.Planned, local runs.Local) (*runLock, error) {
	hold, err := s.store.Hold(s.Ref(), first.ID)
	if err != nil {
		return nil, err
	}
	local.Connection = s.connection
	var journal engine.Journal
	if err = hold.Keep(local); err == nil {
		journal, err = hold.Begin(time.Now(), first)
	}
	if err == nil {
		_, err = s.world.Acquire(ctx, s.claim(first.ID, false))
	}
	if err != nil {
		return nil, errors.Join(err, hold.Abandon())
	}
	return s.runLock(hold, journal, nil, local), nil
}

func (s *liveBackend) resume(ctx context.Context, id string, takeOver bool, local runs.Local) (*runLock, error) {
	hold, err := s.store.Hold(s.Ref(), id)
	if err != nil {
		return nil, err
	}
	local.Connection = s.connection
	var journal engine.Journal
	var past []progress.Event
	// Only the copy that is read under the Lease is sure to have every record.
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
	return s.runLock(hold, journal, past, local), nil
}

func (s *liveBackend) runLock(hold *runs.Hold, journal engine.Journal, past []progress.Event, local runs.Local) *runLock {
	return &runLock{
		config: engine.Config{World: s.world, Journal: journal, Holder: s.store.Holder(), Past: past, OnEvent: hold.Log},
		publish: func(status *progress.Published) {
			if encoded, err := json.Marshal(status); err == nil && len(encoded) <= progress.MaxPublished {
				s.world.Publish(string(encoded))
			}
		},
		release: func(result progress.Result) {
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
