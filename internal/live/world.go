package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"poolmigrate/internal/cluster"
)

// mostCallsInFlight bounds the mutations of Kubernetes objects that are under way at once.
const mostCallsInFlight = 32

// World is a live cluster, as the engine sees and changes it. It only reads until Acquire succeeds.
// Its methods are for one goroutine at a time.
type World struct {
	client  *Client
	state   *cluster.State
	inbox   *inbox
	watcher *watcher
	poller  *poller
	// lease and copy are nil until Acquire.
	lease        *lease
	copy         *journalCopy
	withoutLease bool
	slots        chan struct{}
	evictions    evictionSpacing

	life  context.Context
	close context.CancelFunc
	tasks sync.WaitGroup
}

// Watch reads the cluster and goes on following it until Close. The context bounds the first reading alone.
func (c *Client) Watch(ctx context.Context) (*World, error) {
	in := newInbox()
	w := &World{
		client: c, state: cluster.NewState(c.ref, time.Now()), inbox: in,
		watcher: &watcher{kinds: watchedKinds(c.kube), inbox: in}, poller: newPoller(c.googleAPIs, c.ref, in),
		slots: make(chan struct{}, mostCallsInFlight), evictions: evictionSpacing{next: map[cluster.Key]time.Time{}},
	}
	w.life, w.close = context.WithCancel(context.WithoutCancel(ctx))
	if err := w.load(ctx); err != nil {
		w.Close()
		return nil, err
	}
	w.tasks.Go(func() { w.poller.run(w.life) })
	w.apply()
	// Whatever has failed since, this reading is complete.
	w.state.KubernetesOutage = ""
	return w, nil
}

func (w *World) load(ctx context.Context) error {
	listed := make(chan error, 1)
	w.tasks.Go(func() { w.watcher.run(w.life, listed) })
	if err := w.poller.read(ctx); err != nil {
		return fmt.Errorf("read cluster %s: %w", w.client.ref, explainCloud(err))
	}
	select {
	case err := <-listed:
		if err != nil {
			return fmt.Errorf("read cluster %s from Kubernetes: %w", w.client.ref, explainKube(err))
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AllowWithoutLease lets mutations go with no Lease. It is for a selftest, which changes only a pool of its own and
// must leave no object behind.
func (w *World) AllowWithoutLease() { w.withoutLease = true }

// Observe returns the State, which is always the same pointer.
func (w *World) Observe() *cluster.State { return w.state }

// Snapshot catches up with the cluster and returns a State of the caller's own. It is not for use while an engine runs.
func (w *World) Snapshot() *cluster.State {
	w.catchUp()
	return w.state.Clone()
}

// catchUp brings the State up to date and leaves any results for Wait.
func (w *World) catchUp() {
	for _, result := range w.apply() {
		w.deliver(result)
	}
}

// Wait returns once something has happened, the time has come or the context has ended, with the State up to date.
func (w *World) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	if w.lease.lostTo() == nil {
		select {
		case <-w.inbox.arrived:
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
		}
	}
	return w.apply(), w.lease.lostTo()
}

func (w *World) apply() []cluster.Result {
	// Read before the changes, so that an outage never seems over before the lists that ended it are applied.
	outage := w.kubernetesOutage()
	taken := w.inbox.take()
	for _, k := range w.watcher.kinds {
		if batch := taken.batches[k]; batch != nil {
			batch.applyTo(w.state, k.held)
		}
	}
	for _, edit := range taken.edits {
		edit(w.state)
	}
	if taken.cloud != nil {
		taken.cloud(w.state)
	}
	latest := w.kubernetesOutage()
	if latest != outage {
		w.inbox.wake()
	}
	w.state.KubernetesOutage, w.state.Now = cmp.Or(latest, outage), time.Now()
	return taken.results
}

func (w *World) kubernetesOutage() string {
	return cmp.Or(w.watcher.presentOutage(), w.lease.presentTrouble())
}

func (w *World) deliver(result cluster.Result) {
	w.inbox.post(func(n *pendingChanges) { n.results = append(n.results, result) })
}

// Close abandons the calls in flight, stops following the cluster and releases the Lease.
func (w *World) Close() {
	w.close()
	w.tasks.Wait()
	w.lease.release()
}

// withoutURL drops the request's URL from a transport error. It is long, and a health check's may hold a password.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
