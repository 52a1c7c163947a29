package twin

import (
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// The verbs in this file are what the rest of the world does to a cluster during a run. Call them between Waits, or
// from After. A workload may be the snapshot's or the twin's, and a verb does nothing to one that has gone.

// Ways for a pod to fail. A pod with the zero Problem runs and never turns Ready.
var (
	CrashLoop = cluster.Problem{Code: "CrashLoopBackOff", Message: "back-off 5m0s restarting failed container"}
	ImagePull = cluster.Problem{Code: "ImagePullBackOff", Message: "Back-off pulling image"}
)

const (
	repairTime = 2 * time.Minute
	// deadNodeToleration is how long pods stay on a node that has fallen silent before they are deleted.
	deadNodeToleration = 5 * time.Minute
)

type faults struct {
	interceptors []Interceptor
	breakages    []startFailure
	unhealthy    string
	detachDelay  time.Duration
	unguarded    bool
}

type startFailure struct {
	workload    *cluster.Workload
	machineType string
	problem     cluster.Problem
}

// Workload returns the workload with an ID such as shop/deployment/cart, or nil.
func (t *Twin) Workload(id string) *cluster.Workload {
	for _, workload := range t.state.Workloads() {
		if workload.ID() == id {
			return workload
		}
	}
	return nil
}

// Scale sets the replicas of a Deployment, a ReplicaSet or a StatefulSet.
func (t *Twin) Scale(w *cluster.Workload, replicas int) {
	if owner := t.state.Owner(w.UID); owner != nil {
		t.changeSpec(owner, func(o *cluster.Owner) { o.Replicas = replicas })
	}
}

// Roll restarts a Deployment or a StatefulSet, as kubectl rollout restart does.
func (t *Twin) Roll(w *cluster.Workload) {
	if owner := t.state.Owner(w.UID); owner != nil && owner.Template != nil {
		template := *owner.Template
		template.Annotations = with(template.Annotations, restartAnnotation, t.state.Now.Format(time.RFC3339Nano))
		t.changeSpec(owner, func(o *cluster.Owner) { o.Template = &template })
	}
}

// Delete deletes a workload. Its pods stop as they usually do.
func (t *Twin) Delete(w *cluster.Workload) { t.removeWorkload(w, t.terminate) }

// Erase makes a workload and its pods vanish at once, whatever holds them.
func (t *Twin) Erase(w *cluster.Workload) { t.removeWorkload(w, t.removePod) }

func (t *Twin) removeWorkload(w *cluster.Workload, end func(*cluster.Pod)) {
	if w = t.state.Workload(w.UID); w == nil {
		return
	}
	t.profileOf(w).deleted = true
	for _, pod := range slices.Clone(w.Pods) {
		end(pod)
	}
	for _, child := range slices.Clone(t.state.Children(w.UID)) {
		t.state.RemoveOwner(child.UID)
	}
	t.state.RemoveOwner(w.UID)
	t.changed = true
}

// DeletePod deletes one of the twin's pods, whatever its PDB says.
func (t *Twin) DeletePod(pod *cluster.Pod) { t.terminate(pod) }

// MoveByHand deletes the pod of this name a moment from now, as the workload's own administrator would.
func (t *Twin) MoveByHand(workload, name string) {
	t.After(tick, func() {
		if w := t.Workload(workload); w != nil {
			if i := slices.IndexFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Name == name }); i >= 0 {
				t.terminate(w.Pods[i])
			}
		}
	})
}

// SetPDB adds or changes a PDB. Its status is stale for a moment.
func (t *Twin) SetPDB(pdb cluster.PDB) {
	pdb.Status.Stale = true
	t.wakePDB(t.state.SetPDB(pdb))
	t.changed = true
}

// RemovePDB deletes a PDB.
func (t *Twin) RemovePDB(key cluster.Key) {
	t.state.RemovePDB(key)
	t.changed = true
}

// Break makes the pods that start from now on fail. A nil workload stands for every one that is not per-node, and an
// empty machine type for every type.
func (t *Twin) Break(w *cluster.Workload, machineType string, problem cluster.Problem) {
	t.breakages = append(t.breakages, startFailure{w, machineType, problem})
}

func (t *Twin) failureOf(pod *cluster.Pod) (cluster.Problem, bool) {
	for _, b := range t.breakages {
		concerned := b.workload == nil && !pod.PerNode() || b.workload != nil && b.workload.UID == pod.Workload().UID
		if concerned && (b.machineType == "" || b.machineType == pod.Host().Labels[corev1.LabelInstanceTypeStable]) {
			return b.problem, true
		}
	}
	problem, broken := t.broken[pod.UID]
	return problem, broken
}

// Crash makes one of the twin's running pods crash-loop until Fix. Its replacement is sound.
func (t *Twin) Crash(pod *cluster.Pod) {
	if !pod.Gone() {
		t.editPod(pod, func(p *cluster.Pod) { showFailure(p, CrashLoop) })
	}
}

// Restart restarts a container of one of the twin's pods, too quickly for its readiness to show it.
func (t *Twin) Restart(pod *cluster.Pod) {
	if !pod.Gone() {
		t.editPod(pod, func(p *cluster.Pod) { p.Restarts++ })
	}
}

// Blip makes one of the twin's serving pods unready for a while, as a member of a quorum is during an election.
func (t *Twin) Blip(pod *cluster.Pod, lasts time.Duration) {
	if !pod.Serving() {
		return
	}
	t.blipping[pod] = true
	t.editPod(pod, func(p *cluster.Pod) { p.ReadySince = time.Time{} })
	t.After(lasts, func() {
		if !pod.Gone() && pod.Live() && onLiveNode(pod) {
			t.editPod(pod, func(p *cluster.Pod) { p.ReadySince = t.state.Now })
			delete(t.blipping, pod)
		}
	})
}

// Fix undoes every Break of this workload, or of nil, and lets its failed pods start, however they came to fail.
func (t *Twin) Fix(w *cluster.Workload) {
	t.breakages = slices.DeleteFunc(t.breakages, func(b startFailure) bool { return w == nil || b.workload != nil && b.workload.UID == w.UID })
	for _, workload := range t.state.Workloads() {
		if w != nil && w.UID != workload.UID {
			continue
		}
		p := t.profileOf(workload)
		p.hopeless, p.heirlooms = nil, nil
		for _, pod := range workload.Pods {
			if delete(t.broken, pod.UID); pod.Node != "" && !pod.Ready() {
				t.launch(pod)
			}
		}
	}
}

// HoldFinalizer sets whether the controller of a finalizer is out of action. If so, pods that bear it never go.
func (t *Twin) HoldFinalizer(name string, held bool) {
	t.stuck[name] = held
	lingering := t.lingering
	t.lingering = nil
	for _, pod := range lingering {
		if t.heldByFinalizer(pod) {
			t.lingering = append(t.lingering, pod)
		} else {
			t.removePod(pod)
		}
	}
}

// SlowDetach makes volumes take this long to leave a node.
func (t *Twin) SlowDetach(d time.Duration) { t.detachDelay = d }

// AddNode grows a pool by one open node at once, as the autoscaler does, and returns the node's name.
func (t *Twin) AddNode(pool, zone string) (string, error) { return t.cloud.AddNode(pool, zone) }

// Preempt takes a node's VM away at once. A new one of the same name comes two minutes later, as it does for Spot,
// unless the pool has let it go meanwhile.
func (t *Twin) Preempt(name string) {
	node := t.state.Node(name)
	if node == nil {
		return
	}
	poolName, zone := node.Pool(), node.Zone()
	identity := t.cloud.Pool(poolName).Identity()
	t.removeNode(name)
	t.After(repairTime, func() {
		if pool := t.cloud.Pool(poolName); pool != nil && pool.Identity().Same(identity) && !stopping(pool) && t.cloud.HasVM(poolName, name) {
			t.nodeAdded(cloud.Instance{Name: name, Zone: zone, Spec: pool.Spec})
		}
	})
}

func stopping(pool *cluster.Pool) bool { return pool.Spec.GetStatus() == containerpb.NodePool_STOPPING }

// Repair replaces a node in one go with an open, empty one of the same name, as auto-repair does.
func (t *Twin) Repair(name string) {
	node := t.state.Node(name)
	if node == nil {
		return
	}
	in := cloud.Instance{Name: name, Zone: node.Zone(), Spec: t.cloud.Pool(node.Pool()).Spec}
	t.removeNode(name)
	for _, pod := range slices.Clone(t.state.PodsOn(name)) {
		t.collect(pod)
	}
	t.nodeAdded(in)
}

// Silence cuts a node off for good. Its pods turn unready, are deleted after five minutes, and stay Terminating.
func (t *Twin) Silence(name string) {
	node := t.state.Node(name)
	if node == nil {
		return
	}
	dead := *node
	dead.Ready, dead.NotReadySince = false, t.state.Now
	t.setNode(dead)
	for _, pod := range slices.Clone(t.state.PodsOn(name)) {
		t.editPod(pod, func(p *cluster.Pod) { p.ReadySince = time.Time{} })
		if pod.Movable() {
			t.After(deadNodeToleration, func() { t.terminate(pod) })
		}
	}
}

// SetKubernetesOutage makes every request to the API server fail with this reason, until it is set to "".
// For the other side, see Cloud().SetOutage.
func (t *Twin) SetKubernetesOutage(reason string) { t.state.KubernetesOutage, t.changed = reason, true }

// FailHealthCheck makes every Probe fail with this message, until it is set to "".
func (t *Twin) FailHealthCheck(message string) { t.unhealthy = message }

// Unguard switches off the checks that a world makes before it destroys machines. A test then shows, by Violations,
// whether its caller is safe without them.
func (t *Twin) Unguard() { t.unguarded = true }

// Interceptor sees an action as it arrives. If it answers, that is the result, and the action has an effect only if
// it called carryOut. If it does not answer, it must not call carryOut.
type Interceptor func(action cluster.Action, carryOut func() cluster.Result) (result cluster.Result, answered bool)

// Intercept adds an Interceptor, after those that there are.
func (t *Twin) Intercept(i Interceptor) { t.interceptors = append(t.interceptors, i) }

// RefuseEvictions answers the next evictions of the workload's pods with this fault: so many, or all if times is negative.
func (t *Twin) RefuseEvictions(w *cluster.Workload, times int, fault cluster.Fault, message string) {
	t.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		eviction, evicts := action.(*cluster.Evict)
		if !evicts || times == 0 {
			return cluster.Result{}, false
		}
		if pod := t.state.Pod(eviction.UID); pod == nil || pod.Workload().UID != w.UID {
			return cluster.Result{}, false
		}
		times--
		return failure(fault, message), true
	})
}

// LoseReplies carries out the actions that lost picks, and answers Unknown.
func (t *Twin) LoseReplies(lost func(cluster.Action) bool) {
	t.Intercept(func(action cluster.Action, carryOut func() cluster.Result) (cluster.Result, bool) {
		if !lost(action) {
			return cluster.Result{}, false
		}
		carryOut()
		return failure(cluster.Unknown, "context deadline exceeded"), true
	})
}
