package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"poolmigrate/internal/cluster"
)

// watcher keeps the Kubernetes half of the State current.
//
// It works in rounds. A round lists every kind and then watches them, until any call fails. That is an outage, and it
// lasts until a new round has listed everything: a watch that merely reconnects gives no sign of having caught up.
type watcher struct {
	kinds []*kind
	inbox *inbox

	mu       sync.Mutex
	outage   string
	endRound context.CancelCauseFunc
}

// run reports the outcome of its first listing to started, and gives up if that is an error.
func (w *watcher) run(ctx context.Context, started chan<- error) {
	current := sync.OnceFunc(func() { close(started) })
	everCurrent := false
	for pause := quickestPoll; ; pause = min(2*pause, slowestPoll) {
		began := time.Now()
		err := w.round(ctx, func() { everCurrent = true; current() })
		if !everCurrent {
			started <- err
			return
		}
		if time.Since(began) > time.Minute {
			pause = quickestPoll
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

func (w *watcher) round(ctx context.Context, current func()) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	w.mu.Lock()
	w.endRound = end
	w.mu.Unlock()

	var listing, informers sync.WaitGroup
	allListed := make(chan struct{})
	forbidden := make([]error, len(w.kinds))
	for i, k := range w.kinds {
		listing.Add(1)
		listed := sync.OnceFunc(listing.Done)
		informers.Go(func() {
			defer listed()
			inf := &informer{kind: k, inbox: w.inbox, listed: listed, mayWatch: allListed}
			switch err := inf.run(ctx); {
			case ctx.Err() != nil:
			case k.topic == "" || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
				w.interrupt(fmt.Errorf("read %s: %w", k.resource, withoutURL(err)))
			case !inf.everListed:
				forbidden[i] = err
			default:
				w.inbox.edit(func(state *cluster.State) { state.Facts.Unread[k.topic] = err.Error() })
			}
		})
	}
	listing.Wait()
	if w.endOutage(ctx, forbidden) {
		current()
	}
	close(allListed)
	informers.Wait()
	return context.Cause(ctx)
}

// endOutage does nothing if the round is over already.
func (w *watcher) endOutage(round context.Context, forbidden []error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if round.Err() != nil {
		return false
	}
	w.outage = ""
	w.inbox.edit(func(state *cluster.State) {
		for _, k := range w.kinds {
			delete(state.Facts.Unread, k.topic)
		}
		for i, err := range forbidden {
			if topic := w.kinds[i].topic; err != nil {
				state.Facts.Unread[topic] = cmp.Or(state.Facts.Unread[topic], err.Error())
			}
		}
	})
	return true
}

// interrupt declares the caches old and has everything listed again.
func (w *watcher) interrupt(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outage = kubeTrouble(cause)
	w.endRound(cause)
	w.inbox.wake()
}

func (w *watcher) presentOutage() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.outage
}

// kubeTrouble says why Kubernetes cannot be used, and what to do if there is anything.
func kubeTrouble(err error) string {
	var login loginError
	switch {
	case errors.As(err, &login):
		return "there are no credentials for the API server: " + login.Error()
	case apierrors.IsUnauthorized(err):
		return "the API server does not accept the credentials (Unauthorized): log in again, as with gcloud auth login"
	case apierrors.IsForbidden(err), errors.Is(err, errSuspended):
		return err.Error()
	}
	return "the API server is unavailable: " + err.Error()
}
