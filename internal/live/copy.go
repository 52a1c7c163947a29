package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/journal"
)

const (
	managedByLabel     = "app.kubernetes.io/managed-by"
	runAnnotation      = "poolmigrate/run"
	holderAnnotation   = "poolmigrate/holder"
	operatorAnnotation = "poolmigrate/operator"
	processAnnotation  = "poolmigrate/process"
	epochAnnotation    = "poolmigrate/epoch"
	lockAnnotation     = "poolmigrate/lock"
	digestAnnotation   = "poolmigrate/digest"
	statusAnnotation   = "poolmigrate/status"
	journalKey         = "journal.jsonl.gz"
)

// mark says whose the Lease or a copy is.
type mark struct {
	run, holder, operator string
	// process is random, so that two processes of one holder are told apart.
	process string
	// lock is the Lock of the process's Claim.
	lock string
}

func markOf(object metav1.Object) mark {
	a := object.GetAnnotations()
	return mark{a[runAnnotation], a[holderAnnotation], a[operatorAnnotation], a[processAnnotation], a[lockAnnotation]}
}

func (m mark) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Labels: map[string]string{managedByLabel: userAgent},
		Annotations: map[string]string{
			runAnnotation: m.run, holderAnnotation: m.holder, operatorAnnotation: m.operator, processAnnotation: m.process, lockAnnotation: m.lock,
		},
	}
}

func (m mark) who() string { return display.Printable(fmt.Sprintf("%s (%s)", m.operator, m.holder)) }

// StoredRun is a run as the cluster knows it.
type StoredRun struct {
	ID, Holder, Operator string
	// Epoch counts the processes that have held the run.
	Epoch int
	// Alive is set if the run has the Lease and, by this machine's clock, has renewed it in time.
	Alive bool
	// Lock is that of the Claim under which the run has, or last had, the Lease.
	Lock string
	// Journal is nil if the copy is damaged, and Damage is nil if it is not.
	Journal []byte
	Damage  *Damage
	// Statuses are what was given to Publish, as the copy and the Lease last had it.
	Statuses []string
}

// Damage is what is known of a copy that cannot be unpacked.
type Damage struct {
	Cause error
	// Digest is that of the journal that the copy had. It may be empty.
	Digest journal.Digest
}

func (r StoredRun) who() string { return mark{holder: r.Holder, operator: r.Operator}.who() }

func runOf(id string, object *corev1.ConfigMap) StoredRun {
	m, packed := markOf(object), packedOf(object)
	run := StoredRun{ID: id, Holder: m.holder, Operator: m.operator, Statuses: []string{object.Annotations[statusAnnotation]}}
	run.Epoch, _ = strconv.Atoi(object.Annotations[epochAnnotation])
	var err error
	if run.Journal, err = packed.Unpack(); err != nil {
		run.Damage = &Damage{err, packed.Digest}
	}
	return run
}

// Runs lists the runs whose journals are in the cluster, finished or not, by ID.
func (c *Client) Runs(ctx context.Context) ([]StoredRun, error) {
	runs, _, err := c.readRuns(ctx)
	return runs, err
}

// readRuns also returns the run that has, or last had, the Lease, as far as the Lease tells of it.
func (c *Client) readRuns(ctx context.Context) (runs []StoredRun, leased StoredRun, err error) {
	held, err := c.readLease(ctx)
	if err != nil {
		return nil, StoredRun{}, err
	}
	if held != nil {
		m := markOf(held)
		leased = StoredRun{ID: m.run, Holder: m.holder, Operator: m.operator, Alive: timeLeft(held) > 0, Lock: m.lock}
		leased.Statuses = []string{held.Annotations[statusAnnotation]}
	}
	ctx, cancel := context.WithTimeout(ctx, kubeListLimit)
	defer cancel()
	list, err := c.kube.CoreV1().ConfigMaps(c.lockNamespace).List(ctx, metav1.ListOptions{LabelSelector: managedByLabel + "=" + userAgent})
	if err != nil {
		return nil, StoredRun{}, c.lockError("list the runs", err)
	}
	for i := range list.Items {
		object := &list.Items[i]
		if id := markOf(object).run; object.Name == copyName(id) {
			run := runOf(id, object)
			if id == leased.ID {
				run.Alive, run.Lock, run.Statuses = leased.Alive, leased.Lock, append(run.Statuses, leased.Statuses...)
			}
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b StoredRun) int { return cmp.Compare(a.ID, b.ID) })
	return runs, leased, nil
}

// Commit stores the journal in the cluster. It fails with cluster.ErrNotOurs once another process has acquired the run.
func (w *World) Commit(ctx context.Context, data []byte) error {
	if w.lease == nil {
		return errors.New("store the journal: the cluster has not been acquired")
	}
	if err := w.lease.lostTo(); err != nil {
		return err
	}
	// An update is fenced by the copy's version. Nothing but the Lease fences a create.
	if w.copy.object == nil && !w.lease.fresh() {
		return errSuspended
	}
	packed, err := journal.Pack(data)
	if err != nil {
		return err
	}
	switch err := w.copy.store(ctx, packed); {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrNotOurs):
		w.lease.lose(err)
		return err
	default:
		signal(w.lease.nudge)
		return fmt.Errorf("store the journal in the cluster: %w", explainKube(err))
	}
}

// Publish has the status go with every later write of the Lease and of the journal's copy, so it costs no request and
// never waits. Any goroutine may call it, once the cluster has been acquired.
func (w *World) Publish(status string) { w.lease.status.Store(&status) }

// journalCopy is the ConfigMap that holds one run's journal.
type journalCopy struct {
	api   typedcore.ConfigMapInterface
	mark  mark
	epoch int
	// status is the Lease's.
	status *atomic.Pointer[string]
	// object is the copy as last seen. It is nil while there is none.
	object *corev1.ConfigMap
}

func copyName(run string) string { return "poolmigrate-" + run }

// adopt makes the copy this process's, which makes any update by an earlier one fail. It writes nothing if there is an
// objection, since the name of the last holder is how the operator finds the journal that can repair a damaged copy.
func (j *journalCopy) adopt(ctx context.Context, objection func(StoredRun) error) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	for {
		found, err := j.api.Get(ctx, copyName(j.mark.run), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			j.epoch = 1
			return nil, nil
		}
		if err == nil {
			run := runOf(j.mark.run, found)
			if err := objection(run); err != nil {
				return nil, err
			}
			j.object, j.epoch = found, run.Epoch+1
			if err = j.write(ctx, packedOf(found)); err == nil {
				return run.Journal, nil
			}
		}
		if !apierrors.IsConflict(err) {
			return nil, fmt.Errorf("take the journal's copy: %w", explainKube(err))
		}
	}
}

// store reads the copy when a write is refused, since the write in the way may be our own, whose reply was lost.
func (j *journalCopy) store(ctx context.Context, packed journal.Packed) error {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	for {
		err := j.write(ctx, packed)
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return err
		}
		found, err := j.api.Get(ctx, copyName(j.mark.run), metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			j.object = nil
			return fmt.Errorf("the copy has to be made again: %w", err)
		case err != nil:
			return err
		case markOf(found).process != j.mark.process:
			return fmt.Errorf("%w by %s", cluster.ErrNotOurs, markOf(found).who())
		}
		j.object = found
	}
}

func (j *journalCopy) write(ctx context.Context, packed journal.Packed) (err error) {
	object := &corev1.ConfigMap{ObjectMeta: j.mark.meta(copyName(j.mark.run)), BinaryData: map[string][]byte{journalKey: packed.Gzip}}
	object.Annotations[epochAnnotation], object.Annotations[digestAnnotation] = strconv.Itoa(j.epoch), string(packed.Digest)
	if status := j.status.Load(); status != nil {
		object.Annotations[statusAnnotation] = *status
	} else if j.object != nil {
		object.Annotations[statusAnnotation] = j.object.Annotations[statusAnnotation]
	}
	if j.object == nil {
		object, err = j.api.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object.UID, object.ResourceVersion = j.object.UID, j.object.ResourceVersion
		object, err = j.api.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		j.object = object
	}
	return err
}

func packedOf(object *corev1.ConfigMap) journal.Packed {
	return journal.Packed{Gzip: object.BinaryData[journalKey], Digest: journal.Digest(object.Annotations[digestAnnotation])}
}
