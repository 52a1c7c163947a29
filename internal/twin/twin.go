// Package twin is a simulated GKE cluster in virtual time, behind rehearsals, the demo and tests. The same snapshot,
// options and requests always give the same history, and an event costs no more in a large cluster than in a small one.
// It knows nothing of how a migration decides what to do, and does no I/O.
package twin

import (
	"bytes"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// Options say how a twin resolves what its snapshot leaves open.
type Options struct {
	// Seed breaks the scheduler's ties.
	Seed uint64
	// Slowest gives the upper bound of a forecast: pods use all of their grace period, and the cloud is slow.
	Slowest bool
	// MergeChanges shows changes together if they are apart by only a small part of the time that a new pod has to wait
	// for the controllers' rate limit. That limit then sets the pace, so the run takes about as long, in far fewer passes.
	MergeChanges bool
	// Speed is how many times faster than the real clock virtual time runs. Zero is as fast as possible.
	Speed float64
}

// Twin is one simulated cluster. It is for one goroutine at a time.
type Twin struct {
	state   *cluster.State
	options Options
	placer  *fit.Placer

	timers timerQueue
	pacer  pacer
	// changed is set when the State has changed since a Wait last returned.
	changed bool
	// born and made keep the UIDs of this twin apart from those of a twin that its snapshot came from.
	born time.Time
	made int
	// draft is the pod that is being edited. Allocating one each time would double the garbage of a rehearsal.
	draft cluster.Pod

	holder *Session
	copy   []byte

	controllers
	kubelets
	scheduler
	volumes
	machines
	gke
	faults
	witness
}

// New returns a twin of the snapshot, which it leaves as it is.
func New(snapshot *cluster.State, options Options) *Twin {
	state := snapshot.Clone()
	state.KubernetesOutage, state.CloudOutage = "", ""
	// No driver runs here to publish the devices of a new node.
	clear(state.DeviceClaims)
	t := &Twin{
		state: state, options: options, placer: fit.NewSeeded(state, options.Seed),
		pacer: pacer{speed: options.Speed}, born: state.Now,
	}
	workloads := state.Workloads()
	t.startWitness(workloads)
	t.startVolumes()
	t.startKubelets(workloads)
	t.startControllers(workloads)
	t.startMachines(workloads)
	t.startScheduler()
	t.startCloud()
	return t
}

// State is the cluster as it is now. It changes in place.
func (t *Twin) State() *cluster.State { return t.state }

// Copy is the journal that was last committed to the cluster.
func (t *Twin) Copy() []byte { return bytes.Clone(t.copy) }

func (t *Twin) newUID() types.UID {
	for {
		t.made++
		uid := types.UID(strconv.FormatInt(t.born.UnixMilli(), 16) + "-" + strconv.Itoa(t.made))
		if t.state.Pod(uid) == nil && t.state.Owner(uid) == nil {
			return uid
		}
	}
}

// suffix turns a number into the letters that Kubernetes ends a generated name with. Each number has its own.
func suffix(n, length int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	// A multiplier that shares no factor with the alphabet's length scatters the numbers without repeats.
	scattered := uint64(n) * 2654435761
	letters := make([]byte, length)
	for i := range letters {
		letters[i] = alphabet[scattered%uint64(len(alphabet))]
		scattered /= uint64(len(alphabet))
	}
	return string(letters)
}

// templateHash is unlike the suffixes of the pods that are made along with it.
func templateHash(n int) string { return suffix(n+1<<20, 9) }

// addPod is the one way in which a pod comes.
func (t *Twin) addPod(pod cluster.Pod) *cluster.Pod {
	held := t.state.SetPod(pod)
	t.notePod(held)
	return held
}

// editPod is the one way in which a pod changes.
func (t *Twin) editPod(pod *cluster.Pod, edit func(*cluster.Pod)) {
	t.countServing(pod, -1)
	t.wakeFor(pod)
	t.draft = *pod
	edit(&t.draft)
	switch {
	case !t.draft.ReadySince.IsZero():
		t.draft.LostReadiness = time.Time{}
	case !pod.ReadySince.IsZero():
		t.draft.LostReadiness = t.state.Now
	}
	t.state.ReplacePod(pod, &t.draft)
	t.notePod(pod)
}

func (t *Twin) notePod(pod *cluster.Pod) {
	t.countServing(pod, +1)
	t.noteServing(pod.Workload())
	t.wakeFor(pod)
	t.changed = true
}

// removePod is the one way in which a pod goes.
func (t *Twin) removePod(pod *cluster.Pod) {
	if pod.Gone() {
		return
	}
	t.countServing(pod, -1)
	t.noteServing(pod.Workload())
	t.wakeFor(pod)
	t.state.RemovePod(pod.UID)
	t.changed = true
	t.releaseVolumes(pod)
	t.succeed(pod)
	t.retryUnschedulable()
}

func (t *Twin) editOwner(owner *cluster.Owner, edit func(*cluster.Owner)) {
	edited := *owner
	edit(&edited)
	t.state.SetOwner(edited)
	t.changed = true
}
