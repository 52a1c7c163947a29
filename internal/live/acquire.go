package live

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"poolmigrate/internal/display"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Acquire takes the cluster's Lease and the run, after which the World may change things. It returns the journal as the
// cluster has it, which no earlier holder can add to any more, or nil if the claimant's own is the one to go on with.
func (w *World) Acquire(ctx context.Context, claim Claim) ([]byte, error) {
	if w.lease != nil {
		return nil, errors.New("the cluster has been acquired already")
	}
	c := w.client
	if err := c.CheckClaim(ctx, claim); err != nil {
		return nil, err
	}
	held := &lease{
		api: c.kube.CoordinationV1().Leases(c.lockNamespace), nudge: make(chan struct{}, 1),
		mark: mark{run: claim.Run, holder: claim.Holder, operator: claim.Operator, lock: claim.Lock, process: rand.Text()},
	}
	if err := c.takeLease(ctx, held, claim); err != nil {
		return nil, err
	}
	copied := &journalCopy{api: c.kube.CoreV1().ConfigMaps(c.lockNamespace), mark: held.mark, status: &held.status}
	// Someone may have begun a run, and stopped again, while this process waited for the Lease.
	err := c.CheckClaim(ctx, claim)
	var journal []byte
	if err == nil {
		journal, err = copied.adopt(ctx, func(run StoredRun) error { return c.objection(run, claim) })
	}
	if err != nil {
		held.release()
		return nil, err
	}
	w.lease, w.copy = held, copied
	w.tasks.Go(func() { held.keep(w.life, w.watcher) })
	// What the last holder did up to its last moment has to be seen before anything is decided.
	if err := w.poller.read(ctx); err != nil {
		w.poller.report(err)
	}
	w.catchUp()
	return journal, nil
}

func (c *Client) takeLease(ctx context.Context, l *lease, claim Claim) error {
	for {
		found, err := c.readLease(ctx)
		if err != nil {
			return err
		}
		if holder := leaseHolder(found); holder != "" && !claim.hasLock(holder, markOf(found).lock) {
			if found, err = c.waitOut(ctx, found, claim); err != nil {
				return err
			}
		}
		switch err := l.take(ctx, found); {
		case err == nil:
			return nil
		case apierrors.IsNotFound(err) && found == nil:
			return display.BadInput("--lock-namespace %q: the cluster has no such namespace", c.lockNamespace)
		case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err):
			return c.lockError("take the Lease", err)
		}
	}
}

// take fails with a conflict if the Lease is no longer as it was found.
func (l *lease) take(ctx context.Context, found *coordinationv1.Lease) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	l.renewed = time.Now()
	now := metav1.NewMicroTime(l.renewed)
	object := &coordinationv1.Lease{ObjectMeta: l.mark.meta(leaseName), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &l.mark.holder, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)), AcquireTime: &now, RenewTime: &now,
	}}
	if found == nil {
		l.object, err = l.api.Create(ctx, object, metav1.CreateOptions{})
		return err
	}
	object.UID, object.ResourceVersion = found.UID, found.ResourceVersion
	if markOf(found).run == l.mark.run {
		object.Annotations[statusAnnotation] = found.Annotations[statusAnnotation]
	}
	l.object, err = l.api.Update(ctx, object, metav1.UpdateOptions{})
	return err
}

// waitOut returns once the holder has released the Lease or stayed silent for long enough. Clocks differ between
// machines, so even a Lease that looks expired is watched for longer than a live holder takes to renew it.
func (c *Client) waitOut(ctx context.Context, found *coordinationv1.Lease, claim Claim) (*coordinationv1.Lease, error) {
	patience := max(min(timeLeft(found), durationOf(found)), renewEvery*3/2)
	if claim.OnWait != nil {
		claim.OnWait(markOf(found).who(), patience)
	}
	for began := time.Now(); time.Since(began) < patience; {
		if !sleep(ctx, renewEvery/5) {
			return nil, context.Cause(ctx)
		}
		latest, err := c.readLease(ctx)
		if err != nil || leaseHolder(latest) == "" {
			return latest, err
		}
		if latest.ResourceVersion != found.ResourceVersion {
			holder := markOf(latest)
			return nil, display.Refuse("run %s is held by %s, whose process is alive: it has to be stopped there first", holder.run, holder.who())
		}
	}
	return found, nil
}

// readLease returns nil if there is no Lease.
func (c *Client) readLease(ctx context.Context) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	found, err := c.kube.CoordinationV1().Leases(c.lockNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, c.lockError("read the Lease", err)
	}
	return found, nil
}

// lockError makes a missing permission a refusal, like the blocker that names it.
func (c *Client) lockError(doing string, err error) error {
	if apierrors.IsForbidden(err) {
		return display.Refuse("cannot %s in namespace %s: %v. Grant the role in docs/permissions.md, or give another --lock-namespace", doing, c.lockNamespace, err)
	}
	return fmt.Errorf("%s: %w", doing, explainKube(err))
}
