package live

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"poolmigrate/internal/cluster"
)

const leaseName = "poolmigrate"

const (
	// leaseDuration is how long others wait for a silent holder. The holder stops acting earlier, after leaseTrusted.
	leaseDuration = 20 * time.Second
	leaseTrusted  = 15 * time.Second
	renewEvery    = 5 * time.Second
)

var errSuspended = errors.New("the Lease has not been renewed in time, so the cluster has to be read again")

// lease is the cluster's one Lease, while this process holds it. Its methods take a nil lease as one never acquired.
//
// client-go's leaderelection is not used because it has no wall-clock check, which notices that the machine has slept,
// and because it waits for a live holder where a run has to be refused.
type lease struct {
	api  coordination.LeaseInterface
	mark mark
	// object belongs to whoever is renewing.
	object *coordinationv1.Lease
	nudge  chan struct{}
	// status is nil until one has been published.
	status atomic.Pointer[string]

	mu sync.Mutex
	// renewed is when the last renewal that succeeded was sent.
	renewed time.Time
	trouble string
	lost    error
}

// lostTo returns cluster.ErrNotOurs, wrapped, once the Lease has been seen in other hands.
func (l *lease) lostTo() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}

func (l *lease) lose(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = err
}

// fresh checks both clocks: the monotonic one stops while a laptop sleeps, and the wall clock can be set back.
func (l *lease) fresh() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Since(l.renewed), time.Since(l.renewed.Round(0))) < leaseTrusted
}

// presentTrouble says why the Lease cannot be relied on just now.
func (l *lease) presentTrouble() string {
	if l == nil {
		return ""
	}
	fresh := l.fresh()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trouble == "" && !fresh {
		return errSuspended.Error()
	}
	return l.trouble
}

// keep renews the Lease until it is lost or the context ends. The renewals double as the probe that notices an API
// server gone silent, or a login expired, which an open watch does not; either makes the watcher start afresh.
func (l *lease) keep(ctx context.Context, watcher *watcher) {
	failures := 0
	for pause := renewEvery; l.lostTo() == nil; {
		select {
		case <-time.After(pause):
		case <-l.nudge:
		case <-ctx.Done():
			return
		}
		if failures < 2 && !l.fresh() {
			watcher.interrupt(errSuspended)
		}
		err := l.renew(ctx)
		trouble := ""
		if err == nil {
			failures, pause = 0, renewEvery
		} else {
			failures, pause = failures+1, renewEvery/5
			err = fmt.Errorf("renew the Lease: %w", withoutURL(err))
		}
		// One failure may be a dropped connection, or a token that has only just expired.
		if failures >= 2 {
			trouble = kubeTrouble(err)
		}
		if failures == 2 {
			watcher.interrupt(err)
		}
		l.mu.Lock()
		l.trouble = trouble
		l.mu.Unlock()
		watcher.inbox.wake()
	}
}

func (l *lease) renew(ctx context.Context) error {
	sent := time.Now()
	if err := l.update(ctx, func(spec *coordinationv1.LeaseSpec) { spec.RenewTime = new(metav1.NewMicroTime(sent)) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = sent
	return nil
}

// update changes the Lease if it is still this process's. A conflict alone does not say that it is not: the reply to an
// earlier update may have been lost.
func (l *lease) update(ctx context.Context, change func(*coordinationv1.LeaseSpec)) error {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	for {
		changed := l.object.DeepCopy()
		change(&changed.Spec)
		if status := l.status.Load(); status != nil {
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, statusAnnotation, *status)
		}
		stored, err := l.api.Update(ctx, changed, metav1.UpdateOptions{})
		if err == nil {
			l.object = stored
			return nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		stored, err = l.api.Get(ctx, leaseName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			l.lose(fmt.Errorf("%w: its Lease was deleted", cluster.ErrNotOurs))
			return l.lostTo()
		case err != nil:
			return err
		case markOf(stored).process != l.mark.process:
			l.lose(fmt.Errorf("%w by %s", cluster.ErrNotOurs, markOf(stored).who()))
			return l.lostTo()
		}
		l.object = stored
	}
}

// release saves the next operator a wait. If it fails, the Lease runs out by itself.
func (l *lease) release() {
	if l != nil && l.lostTo() == nil {
		_ = l.update(context.Background(), func(spec *coordinationv1.LeaseSpec) { spec.HolderIdentity = nil })
	}
}

func leaseHolder(object *coordinationv1.Lease) string {
	if object == nil {
		return ""
	}
	return ptr.Deref(object.Spec.HolderIdentity, "")
}

// timeLeft trusts the holder's clock to agree with ours.
func timeLeft(object *coordinationv1.Lease) time.Duration {
	if leaseHolder(object) == "" || object.Spec.RenewTime == nil {
		return 0
	}
	return time.Until(object.Spec.RenewTime.Add(durationOf(object)))
}

func durationOf(object *coordinationv1.Lease) time.Duration {
	return time.Duration(countOr(object.Spec.LeaseDurationSeconds, 0)) * time.Second
}
