package live

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"poolmigrate/internal/cluster"
)

const (
	managedByLabel     = "app.kubernetes.io/managed-by"
	runAnnotation      = "poolmigrate/run"
	holderAnnotation   = "poolmigrate/holder"
	operatorAnnotation = "poolmigrate/operator"
	processAnnotation  = "poolmigrate/process"
	epochAnnotation    = "poolmigrate/epoch"
	journalKey         = "journal.jsonl.gz"
	// largestJournal bounds what a ConfigMap is unpacked to.
	largestJournal = 64 << 20
)

// mark says whose the Lease or a copy is.
type mark struct {
	run, holder, operator string
	// process is random, so that two processes of one holder are told apart.
	process string
}

func markOf(object metav1.Object) mark {
	a := object.GetAnnotations()
	return mark{a[runAnnotation], a[holderAnnotation], a[operatorAnnotation], a[processAnnotation]}
}

func (m mark) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Labels: map[string]string{managedByLabel: userAgent},
		Annotations: map[string]string{runAnnotation: m.run, holderAnnotation: m.holder, operatorAnnotation: m.operator, processAnnotation: m.process},
	}
}

func (m mark) who() string { return cluster.Printable(fmt.Sprintf("%s (%s)", m.operator, m.holder)) }

// Run is a run as the cluster knows it.
type Run struct {
	ID, Holder, Operator string
	// Epoch counts the processes that have held the run.
	Epoch int
	// Alive is set if the run has the Lease and, by this machine's clock, has renewed it in time.
	Alive bool
	// Journal is nil if the copy is damaged.
	Journal []byte
}

// Runs lists the runs whose journals are in the cluster, finished or not, by ID.
func (c *Client) Runs(ctx context.Context) ([]Run, error) {
	held, err := c.readLease(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeListLimit)
	defer cancel()
	list, err := c.kube.CoreV1().ConfigMaps(c.lockNamespace).List(ctx, metav1.ListOptions{LabelSelector: managedByLabel + "=" + userAgent})
	if err != nil {
		return nil, c.lockError("list the runs", err)
	}
	var runs []Run
	for i := range list.Items {
		object := &list.Items[i]
		if m := markOf(object); object.Name == copyName(m.run) {
			alive := timeLeft(held) > 0 && markOf(held).run == m.run
			runs = append(runs, Run{ID: m.run, Holder: m.holder, Operator: m.operator, Epoch: epochOf(object), Alive: alive, Journal: unpack(object)})
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.ID, b.ID) })
	return runs, nil
}

// Commit stores the journal in the cluster. It fails with cluster.ErrNotOurs once another process has acquired the run.
func (w *World) Commit(ctx context.Context, journal []byte) error {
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
	switch err := w.copy.store(ctx, journal); {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrNotOurs):
		w.lease.lose(err)
		return err
	default:
		signal(w.lease.nudge)
		return fmt.Errorf("store the journal in the cluster: %s", kubeTrouble(withoutURL(err)))
	}
}

// journalCopy is the ConfigMap that holds one run's journal.
type journalCopy struct {
	api   typedcore.ConfigMapInterface
	mark  mark
	epoch int
	// object is the copy as last seen. It is nil while there is none.
	object *corev1.ConfigMap
}

func copyName(run string) string { return "poolmigrate-" + run }

// adopt makes the copy this process's, which makes any update by an earlier one fail.
func (j *journalCopy) adopt(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	for {
		found, err := j.api.Get(ctx, copyName(j.mark.run), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			j.epoch = 1
			return nil, nil
		}
		if err == nil {
			j.object, j.epoch = found, epochOf(found)+1
			if err = j.write(ctx, found.BinaryData[journalKey]); err == nil {
				return unpack(found), nil
			}
		}
		if !apierrors.IsConflict(err) {
			return nil, fmt.Errorf("take the journal's copy: %s", kubeTrouble(withoutURL(err)))
		}
	}
}

// store reads the copy when a write is refused, since the write in the way may be our own, whose reply was lost.
func (j *journalCopy) store(ctx context.Context, journal []byte) error {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	packed, err := pack(journal)
	if err != nil {
		return err
	}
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

func (j *journalCopy) write(ctx context.Context, packed []byte) (err error) {
	object := &corev1.ConfigMap{ObjectMeta: j.mark.meta(copyName(j.mark.run)), BinaryData: map[string][]byte{journalKey: packed}}
	object.Annotations[epochAnnotation] = strconv.Itoa(j.epoch)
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

func epochOf(object *corev1.ConfigMap) int {
	epoch, _ := strconv.Atoi(object.Annotations[epochAnnotation])
	return epoch
}

func pack(journal []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(journal)
	err = cmp.Or(err, writer.Close())
	return packed.Bytes(), err
}

// unpack returns nil for a damaged copy, which leaves the local journal to go on with.
func unpack(object *corev1.ConfigMap) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(object.BinaryData[journalKey]))
	if err != nil {
		return nil
	}
	journal, err := io.ReadAll(io.LimitReader(reader, largestJournal+1))
	if err != nil || len(journal) > largestJournal {
		return nil
	}
	return journal
}
