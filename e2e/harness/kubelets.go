package harness

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// The annotations by which a pod tells the stand-in kubelets how to behave.
const (
	startsInKey = "standin/starts-in"
	stopsInKey  = "standin/stops-in"
	runsForKey  = "standin/runs-for"
	// crashesOnKey is a machine type, or anyMachine.
	crashesOnKey = "standin/crashes-on"
	unsettledKey = "standin/unsettled"
	anyMachine   = "*"
)

const (
	usualStart = 200 * time.Millisecond
	usualStop  = 100 * time.Millisecond
	// kubeletWorkers bounds the status writes in flight.
	kubeletWorkers = 8
)

// fate is what becomes of a pod on its node.
type fate int

const (
	starts fate = iota
	// held stays in ContainerCreating if it has not started yet.
	held
	crashes
	finishes
	// failsProbe keeps running, and is not Ready.
	failsProbe
	// failsSoon is Ready for shortLife, and then fails its probe.
	failsSoon
	// neverReady runs, and does not turn Ready if it is not so yet.
	neverReady
)

const shortLife = 3 * time.Second

// rule overrides the fate of an app's pods.
type rule struct {
	app, machineType string
	fate             fate
}

// kubelets stands in for the kubelets of all nodes.
type kubelets struct {
	client kubernetes.Interface
	pods   listers.PodLister
	nodes  listers.NodeLister
	queue  workqueue.TypedDelayingInterface[cache.ObjectName]
	rules  guarded[[]*rule]
	// since is when each pod was first seen bound or terminating. The API's own timestamps are whole seconds.
	since  guarded[map[milestone]time.Time]
	images images
	// removed has the UIDs of the pods whose deletion has been accepted.
	removed guarded[map[types.UID]bool]
}

type milestone struct {
	pod         types.UID
	terminating bool
}

// watchPods starts the kubelets and the pod watch, on one informer.
func (c *Cluster) watchPods() {
	c.t.Helper()
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	pods, nodes := factory.Core().V1().Pods(), factory.Core().V1().Nodes()
	k := &kubelets{client: c.Client, pods: pods.Lister(), nodes: nodes.Lister(), queue: workqueue.NewTypedDelayingQueue[cache.ObjectName]()}
	k.since.set(map[milestone]time.Time{})
	k.removed.set(map[types.UID]bool{})
	c.kubelets, c.watch = k, newPodWatch()
	_, err := pods.Informer().AddEventHandler(onChange(func(pod *corev1.Pod, gone bool) {
		c.watch.observe(pod, gone)
		k.queue.Add(cache.MetaObjectToName(pod))
	}))
	must(c.t, err)
	_, err = nodes.Informer().AddEventHandler(onChange(func(node *corev1.Node, _ bool) {
		k.revisit(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	}))
	must(c.t, err)
	factory.Start(c.ctx.Done())
	for range kubeletWorkers {
		c.background.Go(func() { k.work(c.ctx) })
	}
	c.background.Go(func() {
		<-c.ctx.Done()
		k.queue.ShutDown()
		factory.Shutdown()
	})
	factory.WaitForCacheSync(c.ctx.Done())
}

func onChange[T any](handle func(object *T, gone bool)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(*T), false) },
		UpdateFunc: func(_, object any) { handle(object.(*T), false) },
		DeleteFunc: func(object any) {
			if missed, is := object.(cache.DeletedFinalStateUnknown); is {
				object = missed.Obj
			}
			handle(object.(*T), true)
		},
	}
}

func (k *kubelets) revisit(match func(*corev1.Pod) bool) {
	pods, _ := k.pods.List(labels.Everything()) // A cache cannot fail.
	for _, pod := range pods {
		if match(pod) {
			k.queue.Add(cache.MetaObjectToName(pod))
		}
	}
}

func (k *kubelets) work(ctx context.Context) {
	for {
		key, closed := k.queue.Get()
		if closed {
			return
		}
		if pod, err := k.pods.Pods(key.Namespace).Get(key.Name); err == nil && pod.Spec.NodeName != "" {
			if err := k.tend(ctx, pod); err != nil && !apierrors.IsNotFound(err) {
				k.queue.AddAfter(key, pollInterval)
			}
		}
		k.queue.Done(key)
	}
}

// due reports whether this long has passed since the pod's latest milestone. If not, the pod is looked at again then.
func (k *kubelets) due(pod *corev1.Pod, after time.Duration) bool {
	left := after - time.Since(k.seenAt(pod))
	if left > 0 {
		k.queue.AddAfter(cache.MetaObjectToName(pod), left)
	}
	return left <= 0
}

func (k *kubelets) seenAt(pod *corev1.Pod) (at time.Time) {
	k.since.update(func(since *map[milestone]time.Time) {
		key := milestone{pod.UID, pod.DeletionTimestamp != nil}
		at = cmp.Or((*since)[key], time.Now())
		(*since)[key] = at
	})
	return at
}

func annotatedTime(pod *corev1.Pod, key string, usual time.Duration) time.Duration {
	if d, err := time.ParseDuration(pod.Annotations[key]); err == nil {
		return d
	}
	return usual
}

func (k *kubelets) tend(ctx context.Context, pod *corev1.Pod) error {
	node, err := k.nodes.Get(pod.Spec.NodeName)
	if err != nil {
		// The cache may only be behind.
		node, err = k.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return k.remove(ctx, pod)
	case err != nil || !nodeReady(node):
		return err
	case pod.DeletionTimestamp != nil:
		grace := time.Duration(*cmp.Or(pod.DeletionGracePeriodSeconds, new(int64(0)))) * time.Second
		if k.due(pod, min(annotatedTime(pod, stopsInKey, usualStop), grace)) {
			return k.remove(ctx, pod)
		}
		return nil
	case finished(pod):
		return nil
	}
	switch pulledAfter, failure := k.images.pull(pod, node, k.seenAt(pod)); {
	case failure != nil:
		return k.setStatus(ctx, pod, corev1.PodPending, corev1.ContainerState{Waiting: failure})
	case slices.Contains(pod.Spec.Containers[0].Command, "/poolmigrate-only-pulls-this-image"):
		if !k.due(pod, pulledAfter) {
			return nil
		}
		return k.setStatus(ctx, pod, corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128}})
	default:
		return k.run(ctx, pod, k.fateOf(pod, node), pulledAfter)
	}
}

func (k *kubelets) run(ctx context.Context, pod *corev1.Pod, fate fate, pulledAfter time.Duration) error {
	start, runsFor := pulledAfter+annotatedTime(pod, startsInKey, usualStart), annotatedTime(pod, runsForKey, 0)
	switch started := pod.Status.Phase == corev1.PodRunning; {
	case !k.due(pod, start):
		return nil
	case fate == held && !started:
		return k.setStatus(ctx, pod, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}})
	case fate == crashes:
		return k.setStatus(ctx, pod, corev1.PodRunning, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "back-off 40s restarting failed container",
		}})
	case fate == neverReady && !started:
		return k.setStatus(ctx, pod, corev1.PodRunning, corev1.ContainerState{})
	case fate == neverReady && !podReady(pod):
		return nil
	case started && (fate == failsProbe || fate == failsSoon && k.due(pod, start+shortLife)):
		return k.failProbe(ctx, pod)
	case started && (fate == finishes || runsFor > 0 && k.due(pod, start+runsFor)):
		return k.setStatus(ctx, pod, corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}})
	}
	return k.setStatus(ctx, pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (k *kubelets) fateOf(pod *corev1.Pod, node *corev1.Node) fate {
	here := func(machineType string) bool {
		return machineType == anyMachine || machineType == node.Labels[corev1.LabelInstanceTypeStable]
	}
	for _, r := range k.rules.get() {
		if r.app == pod.Labels[AppLabel] && here(r.machineType) {
			return r.fate
		}
	}
	if machineType := pod.Annotations[crashesOnKey]; machineType != "" && here(machineType) {
		return crashes
	}
	return starts
}

func (k *kubelets) remove(ctx context.Context, pod *corev1.Pod) error {
	// A deletion with no grace period that is cut off between its two writes is left to the kubelet too.
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && len(pod.Finalizers) > 0 {
		return nil // Only a finalizer keeps it.
	}
	var removed bool
	if k.removed.update(func(uids *map[types.UID]bool) { removed = (*uids)[pod.UID] }); removed {
		return nil // The cache shows the first of those writes.
	}
	err := k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if err == nil {
		k.removed.update(func(uids *map[types.UID]bool) { (*uids)[pod.UID] = true })
	}
	return err
}

// setStatus puts all of a pod's containers in one state, unless they are in it. The pod is Ready if they are running.
func (k *kubelets) setStatus(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) error {
	ready := state.Running != nil
	if pod.Status.Phase == phase && podReady(pod) == ready && len(pod.Status.ContainerStatuses) > 0 {
		return nil
	}
	pod, now := pod.DeepCopy(), metav1.Now()
	pod.Status.Phase, pod.Status.StartTime = phase, cmp.Or(pod.Status.StartTime, &now)
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
		pod.Status.Conditions = slices.Concat(others, []corev1.PodCondition{{Type: kind, Status: conditionStatus(ready), LastTransitionTime: now}})
	}
	var restarts int32
	if phase == corev1.PodRunning && state.Waiting != nil {
		restarts = 3
	}
	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: k.images.idOf(container.Image, state), State: state, Ready: ready, Started: &ready, RestartCount: restarts,
		})
	}
	pod.Status.InitContainerStatuses = nil
	for _, container := range pod.Spec.InitContainers {
		status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, ImageID: k.images.idOf(container.Image, state)}
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status)
	}
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *kubelets) failProbe(ctx context.Context, pod *corev1.Pod) error {
	if !podReady(pod) {
		return nil
	}
	pod = pod.DeepCopy()
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			pod.Status.Conditions[i].Status, pod.Status.Conditions[i].LastTransitionTime = corev1.ConditionFalse, metav1.Now()
		}
	}
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *kubelets) impose(r *rule) (lift func()) {
	ofApp := func(pod *corev1.Pod) bool { return pod.Labels[AppLabel] == r.app }
	k.rules.update(func(rules *[]*rule) { *rules = slices.Concat([]*rule{r}, *rules) })
	k.revisit(ofApp)
	return func() {
		k.rules.update(func(rules *[]*rule) {
			*rules = slices.DeleteFunc(slices.Clone(*rules), func(other *rule) bool { return other == r })
		})
		k.revisit(ofApp)
	}
}

// Hold keeps the new pods of an app from starting until release is called. It stops a drain at a known point.
func (c *Cluster) Hold(app string) (release func()) {
	return c.kubelets.impose(&rule{app, anyMachine, held})
}

// Break makes an app's pods crash on a machine type or, for "", everywhere, until fix is called.
func (c *Cluster) Break(app, machineType string) (mend func()) {
	return c.kubelets.impose(&rule{app, cmp.Or(machineType, anyMachine), crashes})
}

// FailProbe makes an app's running pods on a machine type unready, with no restart, until pass is called.
func (c *Cluster) FailProbe(app, machineType string) (pass func()) {
	return c.kubelets.impose(&rule{app, machineType, failsProbe})
}

// FailSoon makes an app's pods on a machine type turn unready for good, 3 seconds after they were Ready.
func (c *Cluster) FailSoon(app, machineType string) {
	c.kubelets.impose(&rule{app, machineType, failsSoon})
}

// HoldReadiness lets the new pods of an app run but not turn Ready, as a standby does, until release is called.
func (c *Cluster) HoldReadiness(app string) (release func()) {
	return c.kubelets.impose(&rule{app, anyMachine, neverReady})
}

// Finish lets the pods of a Job or a bare pod run to their end.
func (c *Cluster) Finish(app string) { c.kubelets.impose(&rule{app, anyMachine, finishes}) }
