package live

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

// Claim is a request to hold the cluster for one run.
type Claim struct {
	// Holder is the host and the state directory, Operator the user and the host.
	Run, Holder, Operator string
	// TakeOver allows taking an unfinished run from another holder.
	TakeOver bool
	// Over reports whether a journal is that of a finished run.
	Over func(journal []byte) bool
	// Local are the unfinished runs of the cluster that the claimant's state directory has, if it has been read. Alive is
	// set for one that a process here is working on.
	Local []Run
	// OnWait, if set, is called before waiting to see whether another holder is still alive.
	OnWait func(holder string, atMost time.Duration)
}

// Vacant returns the refusal that the claim would meet at once because of a run. It only reads.
func (c *Client) Vacant(ctx context.Context, claim Claim) error {
	runs, unread := c.Runs(ctx)
	for _, local := range claim.Local {
		// A file lock knows better than the Lease, which outlives a process that was killed.
		switch at := slices.IndexFunc(runs, func(run Run) bool { return run.ID == local.ID }); {
		case local.Alive:
			return underWay(local)
		case at < 0:
			runs = append(runs, local)
		case runs[at].Holder == claim.Holder:
			runs[at].Alive = false
		}
	}
	for _, run := range runs {
		ours := run.ID == claim.Run
		switch {
		case ours && (run.Holder == claim.Holder || claim.TakeOver), claim.Over(run.Journal):
		case run.Alive:
			return underWay(run)
		case ours:
			return run.refuse("run %s is held by %s. --take-over takes it once that holder is silent.")
		case run.Journal == nil:
			return run.refuse("the copy of run %s, held by %s, is damaged: resume the run there or, if it is over, remove the copy with ",
				"kubectl", "delete", "configmap", copyName(run.ID), "--namespace", c.lockNamespace)
		default:
			return run.refuse("run %s on this cluster is unfinished, last held by %s. Finish it or roll it back first.")
		}
	}
	return unread
}

func underWay(run Run) error {
	return run.refuse("run %s is under way on this cluster, held by %s. Wait for it to end, or have it stopped there.")
}

// refuse fills in the run's ID and its holder, and ends with the command if there is one.
func (r Run) refuse(format string, command ...string) error {
	message := fmt.Sprintf(format, r.ID, mark{holder: r.Holder, operator: r.Operator}.who())
	return &RefusedError{Message: message + cluster.ShellCommand(command...), Run: r.ID}
}

// Acquire takes the cluster's Lease and the run, after which the World may change things. It returns the journal as the
// cluster has it, which no earlier holder can add to any more, or nil if the cluster has none.
func (w *World) Acquire(ctx context.Context, claim Claim) ([]byte, error) {
	if w.lease != nil {
		return nil, errors.New("the cluster has been acquired already")
	}
	c := w.client
	if err := c.Vacant(ctx, claim); err != nil {
		return nil, err
	}
	held := &lease{
		api: c.kube.CoordinationV1().Leases(c.lockNamespace), nudge: make(chan struct{}, 1),
		mark: mark{run: claim.Run, holder: claim.Holder, operator: claim.Operator, process: rand.Text()},
	}
	if err := c.takeLease(ctx, held, claim); err != nil {
		return nil, err
	}
	copied := &journalCopy{api: c.kube.CoreV1().ConfigMaps(c.lockNamespace), mark: held.mark}
	// Someone may have begun a run, and stopped again, while this process waited for the Lease.
	err := c.Vacant(ctx, claim)
	var journal []byte
	if err == nil {
		journal, err = copied.adopt(ctx)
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
		if holder := leaseHolder(found); holder != "" && holder != claim.Holder {
			if found, err = c.waitOut(ctx, found, claim); err != nil {
				return err
			}
		}
		switch err := l.take(ctx, found); {
		case err == nil:
			return nil
		case apierrors.IsNotFound(err) && found == nil:
			return badInput("--lock-namespace %q: the cluster has no such namespace", c.lockNamespace)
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
			return nil, refuse("run %s is held by %s, whose process is alive: it has to be stopped there first", holder.run, holder.who())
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
		return refuse("cannot %s in namespace %s: %v. Grant the role in docs/permissions.md, or give another --lock-namespace", doing, c.lockNamespace, err)
	}
	return fmt.Errorf("%s: %s", doing, kubeTrouble(withoutURL(err)))
}
