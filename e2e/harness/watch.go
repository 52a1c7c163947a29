package harness

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodEvent is a turn in the life of a pod.
type PodEvent struct {
	At             time.Time
	Kind           PodEventKind
	App, Pod, Node string
	// Ready is how many of the app's pods are ready after the event.
	Ready int
}

// PodEventKind says what happened to a pod.
type PodEventKind string

// The kinds of event. A pod that is told to stop is no longer ready, which is an event of its own and comes first.
const (
	PodReady    PodEventKind = "ready"
	PodUnready  PodEventKind = "unready"
	PodStopping PodEventKind = "stopping"
	PodGone     PodEventKind = "gone"
)

// podWatch follows every change to every pod, so that it misses no dip however short.
type podWatch struct {
	mu            sync.Mutex
	pods          map[types.UID]*corev1.Pod
	ready, fewest map[string]int
	history       []PodEvent
	version       int
}

func newPodWatch() *podWatch {
	return &podWatch{pods: map[types.UID]*corev1.Pod{}, ready: map[string]int{}, fewest: map[string]int{}}
}

func podReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func versionOf(resourceVersion string) int {
	version, _ := strconv.Atoi(resourceVersion) // With etcd behind it, it is a number.
	return version
}

func (w *podWatch) observe(pod *corev1.Pod, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	app, before := pod.Labels[AppLabel], w.pods[pod.UID]
	note := func(kind PodEventKind, change int) {
		w.ready[app] += change
		w.fewest[app] = min(w.fewest[app], w.ready[app])
		w.history = append(w.history, PodEvent{time.Now(), kind, app, pod.Name, pod.Spec.NodeName, w.ready[app]})
	}
	switch was, is := podReady(before), podReady(pod) && !gone; {
	case is && !was:
		note(PodReady, 1)
	case was && !is:
		note(PodUnready, -1)
	}
	if (gone || pod.DeletionTimestamp != nil) && before != nil && before.DeletionTimestamp == nil {
		note(PodStopping, 0)
	}
	w.pods[pod.UID], w.version = pod, max(w.version, versionOf(pod.ResourceVersion))
	if gone {
		delete(w.pods, pod.UID)
		note(PodGone, 0)
	}
}

// reflects reports whether the watch has seen all that led to this list.
func (w *podWatch) reflects(list *corev1.PodList) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.version >= versionOf(list.ResourceVersion) {
		return true
	}
	return len(w.pods) == len(list.Items) && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
		return w.pods[pod.UID] == nil || w.pods[pod.UID].ResourceVersion != pod.ResourceVersion
	})
}

// watched lends out the pod watch once it has caught up with the API server.
func (c *Cluster) watched(use func(*podWatch)) {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods("").List(c.ctx, metav1.ListOptions{})
	must(c.t, err)
	c.Eventually("the pod watch to catch up", func() bool { return c.watch.reflects(list) })
	c.watch.mu.Lock()
	defer c.watch.mu.Unlock()
	use(c.watch)
}

// Mark starts FewestReady, Moves and History afresh. Settle does so too.
func (c *Cluster) Mark() {
	c.t.Helper()
	c.watched(func(w *podWatch) { w.fewest, w.history = maps.Clone(w.ready), nil })
}

// Ready is how many of an app's pods are ready now.
func (c *Cluster) Ready(app string) (ready int) {
	c.t.Helper()
	c.watched(func(w *podWatch) { ready = w.ready[app] })
	return ready
}

// FewestReady is the fewest ready pods that an app has had at any instant since the last Settle or Mark.
func (c *Cluster) FewestReady(app string) (fewest int) {
	c.t.Helper()
	c.watched(func(w *podWatch) { fewest = w.fewest[app] })
	return fewest
}

// History is what has happened to pods since the last Settle or Mark, oldest first.
func (c *Cluster) History() (events []PodEvent) {
	c.t.Helper()
	c.watched(func(w *podWatch) { events = slices.Clone(w.history) })
	return events
}

// Moves is how many of an app's pods have been told to stop since the last Settle or Mark.
func (c *Cluster) Moves(app string) int {
	c.t.Helper()
	return len(slices.DeleteFunc(c.History(), func(e PodEvent) bool { return e.App != app || e.Kind != PodStopping }))
}

// Pods are an app's pods or, for "", all pods, by namespace and name.
func (c *Cluster) Pods(app string) []corev1.Pod {
	c.t.Helper()
	var options metav1.ListOptions
	if app != "" {
		options.LabelSelector = AppLabel + "=" + app
	}
	list, err := c.Client.CoreV1().Pods("").List(c.ctx, options)
	must(c.t, err)
	return list.Items
}

func (w *podWatch) readyNow(app string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ready[app]
}
