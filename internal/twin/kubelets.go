package twin

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

const (
	// AssumedJobTime is how much longer a running Job is taken to need, since nothing in a cluster tells.
	AssumedJobTime = time.Minute
	// SlowestJobTime takes its place in the upper bound. A Job's own deadline cuts both short.
	SlowestJobTime = 10 * time.Minute

	// jobTimeAnnotation lets a built Job say how long it runs.
	jobTimeAnnotation = "twin.poolmigrate/runs-for"
	// exitTime is how long a process takes to stop once its preStop hook has ended.
	exitTime             = time.Second
	namespaceCleanupTime = 5 * time.Second
	// A pod that is this much later than it should be, in starting or in going, is stuck.
	overdue = 30 * time.Second
)

// kubelets starts and stops the pods of all nodes.
type kubelets struct {
	profiles cluster.Table[*profile]
	// broken are the pods that will never be Ready, with what they show instead.
	broken map[types.UID]cluster.Problem
	// stuck are the finalizers that nothing removes, and lingering the pods that wait for them.
	stuck     map[string]bool
	lingering []*cluster.Pod
}

// profile is how a workload's pods behave.
type profile struct {
	start time.Duration
	// size is the number of pods in the snapshot.
	size int
	// heirlooms are the problems of broken pods that have been stopped. Each passes to a replacement.
	heirlooms []cluster.Problem
	// hopeless is set if no pod was working, so that none will.
	hopeless *cluster.Problem
	deleted  bool
}

func (t *Twin) profileOf(w *cluster.Workload) *profile {
	p := t.profiles.Of(w)
	if *p == nil {
		*p = &profile{start: w.StartTime()}
	}
	return *p
}

func (t *Twin) startKubelets(workloads []*cluster.Workload) {
	t.broken, t.stuck = map[types.UID]cluster.Problem{}, map[string]bool{}
	for _, workload := range workloads {
		p := t.profileOf(workload)
		var broken []cluster.Problem
		for _, pod := range workload.Pods {
			t.takeUp(pod, p)
			if problem, is := t.broken[pod.UID]; is {
				broken = append(broken, problem)
			}
			if pod.Live() {
				p.size++
			}
		}
		if p.size > 0 && len(broken) == p.size {
			p.hopeless = &broken[0]
		}
	}
}

// takeUp carries on with a pod from where the snapshot found it.
func (t *Twin) takeUp(pod *cluster.Pod, p *profile) {
	age := t.state.Now.Sub(cmp.Or(pod.Scheduled, pod.Created))
	switch {
	case pod.Terminating():
		for _, finalizer := range pod.Finalizers {
			if t.state.Now.Sub(pod.GraceEnds) > overdue && finalizer != batchv1.JobTrackingFinalizer {
				t.stuck[finalizer] = true
			}
		}
		t.After(min(t.stopTime(pod), pod.GraceEnds.Sub(t.state.Now)), func() { t.stopped(pod) })
	case pod.Finished(), pod.Node == "":
	case pod.Controller.Kind == cluster.KindJob && pod.Problem.Code == "" && pod.Phase == corev1.PodRunning:
		t.runToCompletion(pod)
	case pod.Ready():
	case !onLiveNode(pod):
	case pod.Problem.Code == "" && age < 2*p.start+overdue:
		t.After(p.start-age, func() { t.started(pod) })
	default:
		t.broken[pod.UID] = pod.Problem
	}
}

func (t *Twin) alive(name string) bool {
	node := t.state.Node(name)
	return node != nil && node.Ready
}

func onLiveNode(pod *cluster.Pod) bool { return pod.Host() != nil && pod.Host().Ready }

func (t *Twin) inherit(pod *cluster.Pod) {
	switch p := t.profileOf(pod.Workload()); {
	case p.hopeless != nil:
		t.broken[pod.UID] = *p.hopeless
	case len(p.heirlooms) > 0:
		t.broken[pod.UID], p.heirlooms = p.heirlooms[0], p.heirlooms[1:]
	}
}

func (t *Twin) bind(pod *cluster.Pod, node string) {
	t.editPod(pod, func(p *cluster.Pod) { p.Node, p.Scheduled, p.Problem = node, t.state.Now, cluster.Problem{} })
	t.launch(pod)
}

func (t *Twin) launch(pod *cluster.Pod) {
	// A volume that was attached to a node that has gone would never be detached.
	if !pod.Gone() && pod.Live() && pod.Host() != nil && t.attachVolumes(pod) {
		t.After(t.startTime(pod), func() { t.started(pod) })
	}
}

func (t *Twin) started(pod *cluster.Pod) {
	if pod.Gone() || !pod.Live() || !onLiveNode(pod) {
		return
	}
	if problem, fails := t.failureOf(pod); fails {
		t.editPod(pod, func(p *cluster.Pod) { showFailure(p, problem) })
		return
	}
	t.editPod(pod, func(p *cluster.Pod) {
		p.Phase, p.ContainersRunning, p.ReadySince, p.Problem = corev1.PodRunning, true, t.state.Now, cluster.Problem{}
	})
	t.retryRefused()
	if pod.Controller.Kind == cluster.KindJob {
		t.runToCompletion(pod)
	}
	if owner := pod.Owner(); owner != nil && owner.MinReady > 0 {
		t.After(owner.MinReady, func() { t.wakeFor(pod) })
	}
}

// showFailure leaves a pod Pending unless its containers got as far as running.
func showFailure(pod *cluster.Pod, problem cluster.Problem) {
	pod.Problem, pod.ReadySince = problem, time.Time{}
	switch problem.Code {
	case "":
		pod.Phase, pod.ContainersRunning = corev1.PodRunning, true
	case CrashLoop.Code:
		pod.Phase, pod.ContainersRunning, pod.Restarts = corev1.PodRunning, false, pod.Restarts+3
	}
}

func (t *Twin) runToCompletion(pod *cluster.Pod) {
	left := AssumedJobTime
	if t.options.Slowest {
		left = SlowestJobTime
	}
	if job := t.state.Owner(pod.Controller.UID); job != nil {
		if stated, err := time.ParseDuration(job.Annotations[jobTimeAnnotation]); err == nil {
			left = stated
		}
		if !job.Deadline.IsZero() {
			left = min(left, job.Deadline.Sub(t.state.Now))
		}
	}
	t.After(left, func() {
		if pod.Gone() || !pod.Live() {
			return
		}
		t.editPod(pod, func(p *cluster.Pod) {
			p.Phase, p.ContainersRunning, p.ReadySince = corev1.PodSucceeded, false, time.Time{}
		})
		t.releaseVolumes(pod)
		t.retryUnschedulable()
	})
}

// terminate is a graceful deletion.
func (t *Twin) terminate(pod *cluster.Pod) {
	if pod.Gone() || pod.Terminating() {
		return
	}
	if problem, broken := t.broken[pod.UID]; broken {
		p := t.profileOf(pod.Workload())
		p.heirlooms = append(p.heirlooms, problem)
		delete(t.broken, pod.UID)
	}
	if pod.Live() {
		t.interruptJob(pod)
	}
	if pod.Node == "" || pod.Finished() {
		t.removePod(pod)
		return
	}
	t.editPod(pod, func(p *cluster.Pod) { p.GraceEnds = t.state.Now.Add(cluster.GracePeriod(p.Spec)) })
	t.After(t.stopTime(pod), func() { t.stopped(pod) })
	t.retryUnschedulable()
}

// stopped is the kubelet's word that a pod's containers have ended. A dead node gives none.
func (t *Twin) stopped(pod *cluster.Pod) {
	switch {
	case pod.Gone(), !onLiveNode(pod):
	case t.heldByFinalizer(pod):
		t.editPod(pod, func(p *cluster.Pod) { p.ContainersRunning, p.ReadySince = false, time.Time{} })
		t.lingering = append(t.lingering, pod)
	default:
		t.removePod(pod)
	}
}

func (t *Twin) heldByFinalizer(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Finalizers, func(finalizer string) bool { return t.stuck[finalizer] })
}

func (t *Twin) stopTime(pod *cluster.Pod) time.Duration {
	switch {
	case !pod.ContainersRunning && pod.ReadySince.IsZero():
		return exitTime
	case t.options.Slowest:
		return cluster.GracePeriod(pod.Spec)
	}
	var longest time.Duration
	for i := range pod.Spec.Containers {
		if lifecycle := pod.Spec.Containers[i].Lifecycle; lifecycle != nil && lifecycle.PreStop != nil {
			longest = max(longest, sleepOf(lifecycle.PreStop))
		}
	}
	return min(longest+exitTime, cluster.GracePeriod(pod.Spec))
}

// sleepOf reads how long a hook sleeps, whether it says so itself or runs the sleep command, in a shell or not.
func sleepOf(hook *corev1.LifecycleHandler) time.Duration {
	if hook.Sleep != nil {
		return time.Duration(hook.Sleep.Seconds) * time.Second
	}
	if hook.Exec == nil {
		return 0
	}
	words := strings.FieldsFunc(strings.Join(hook.Exec.Command, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|", r) })
	var total time.Duration
	for i := 1; i < len(words); i++ {
		if path.Base(words[i-1]) != "sleep" {
			continue
		}
		amount := words[i]
		if !strings.ContainsAny(amount, "smh") {
			amount += "s"
		}
		if d, err := time.ParseDuration(amount); err == nil {
			total += d
		}
	}
	return total
}
