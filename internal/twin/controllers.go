package twin

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// controllers is kube-controller-manager. It looks only at what a change has woken, one tick later.
type controllers struct {
	awake       bool
	dirtyOwners queue[*cluster.Owner]
	dirtyPDBs   queue[*cluster.PDB]
	rate        podRate
	// refused are the attempts to create a pod that a webhook failed. They are made again when a pod turns Ready.
	refused []func()
	waiting queue[*cluster.Owner]

	podTemplates map[types.UID]*podTemplate
	// named has the latest pod of each name that a controller gives again. It may be gone.
	named    map[cluster.Key]*cluster.Pod
	webhooks []cluster.Webhook
	// jobRetries is how many pods each Job has yet to replace.
	jobRetries     map[types.UID]int
	creationLimits map[types.UID]creationLimit
}

// creationLimit holds an owner to the pods that it had when the snapshot found it unable to create more. The cause, such as a
// ResourceQuota, is not in the twin.
type creationLimit struct {
	pods    int
	problem cluster.Problem
}

// podTemplate is what a controller's next pod will be like. A live pod makes a better one than the template, because it has
// what webhooks added.
type podTemplate struct {
	cluster.Template
	// placement is the template's spec, if it overrules the mould on where pods may run.
	placement *corev1.PodSpec
	// firstOrdinal is that of a StatefulSet, once numbered is set.
	firstOrdinal int
	numbered     bool
}

func (m *podTemplate) follow(template *cluster.Template) {
	if m != nil && template != nil {
		m.placement = template.Spec
		m.Spec = m.placed(m.Spec)
	}
}

func (m *podTemplate) placed(spec *corev1.PodSpec) *corev1.PodSpec {
	if m.placement == nil {
		return spec
	}
	placed := *spec
	placed.NodeName, placed.NodeSelector, placed.Affinity = m.placement.NodeName, m.placement.NodeSelector, m.placement.Affinity
	return &placed
}

func (m *podTemplate) pod(owner *cluster.Owner, name string) cluster.Pod {
	return cluster.Pod{
		Namespace: owner.Namespace, Name: name, Labels: m.Labels, Annotations: m.Annotations,
		Controller: refTo(owner), Spec: m.Spec, Requests: m.Requests,
	}
}

func refTo(owner *cluster.Owner) cluster.OwnerRef {
	return cluster.OwnerRef{UID: owner.UID, Kind: owner.Kind, Name: owner.Name}
}

func (t *Twin) podTemplateOf(owner *cluster.Owner) *podTemplate {
	if t.podTemplates[owner.UID] == nil && owner.Template != nil {
		t.podTemplates[owner.UID] = &podTemplate{Template: *owner.Template}
	}
	return t.podTemplates[owner.UID]
}

func (t *Twin) startControllers(workloads []*cluster.Workload) {
	t.podTemplates, t.named, t.jobRetries = map[types.UID]*podTemplate{}, map[cluster.Key]*cluster.Pod{}, map[types.UID]int{}
	t.creationLimits, t.rate = map[types.UID]creationLimit{}, newPodRate(len(t.state.Nodes()))
	for _, name := range slices.Sorted(maps.Keys(t.state.Webhooks)) {
		t.webhooks = append(t.webhooks, t.state.Webhooks[name]...)
	}
	for _, workload := range workloads {
		for _, pod := range workload.Pods {
			t.learnFrom(pod)
		}
		if t.state.Namespaces[workload.Namespace].Terminating {
			t.After(namespaceCleanupTime, func() { t.Delete(workload) })
		}
	}
	for _, owner := range t.state.Owners() {
		switch {
		case owner.Problem.Code != "":
			t.creationLimits[owner.UID] = creationLimit{t.countLivePodsOf(owner), owner.Problem}
		case owner.Kind != cluster.KindDaemonSet || owner.Rolling:
			t.wake(owner)
		}
	}
	for _, pdb := range t.state.PDBs() {
		t.wakePDB(pdb)
	}
}

func (t *Twin) learnFrom(pod *cluster.Pod) {
	if pod.Controller.Custom || pod.Controller.Kind == cluster.KindStatefulSet {
		t.named[pod.Key()] = pod
	}
	owner := t.state.Owner(pod.Controller.UID)
	if owner == nil || t.podTemplates[owner.UID] != nil || pod.Detached() {
		return
	}
	m := &podTemplate{Template: cluster.Template{Labels: pod.Labels, Annotations: pod.Annotations, Spec: pod.Spec, Requests: pod.Requests}}
	if t.state.ReplacementSpec(pod) != pod.Spec {
		m.follow(owner.Template)
	}
	t.podTemplates[owner.UID] = m
}

func (t *Twin) wakeFor(pod *cluster.Pod) {
	for _, pdb := range pod.PDBs() {
		t.wakePDB(pdb)
	}
	// A DaemonSet has a pod on every node, so it is woken by nodes instead.
	if owner := pod.Owner(); owner != nil && owner.Kind != cluster.KindDaemonSet {
		if top := pod.Workload().Owner; top != nil && top.Rolling {
			t.wake(top)
		}
		t.wake(owner)
	}
}

func (t *Twin) wake(owner *cluster.Owner) {
	t.dirtyOwners.add(owner)
	t.wakeControllers()
}

func (t *Twin) wakePDB(pdb *cluster.PDB) {
	t.dirtyPDBs.add(pdb)
	t.wakeControllers()
}

func (t *Twin) wakeControllers() {
	if t.awake {
		return
	}
	t.awake = true
	t.After(tick, func() {
		t.awake = false
		owners, pdbs := t.dirtyOwners.length(), t.dirtyPDBs.length()
		for ; owners > 0 && !t.rate.exhausted(t.state.Now); owners-- {
			t.reconcile(t.dirtyOwners.pop().UID)
		}
		for range pdbs {
			t.syncPDB(t.dirtyPDBs.pop().Key())
		}
		if owners > 0 {
			t.rate.heldUp += tick
			t.wakeControllers()
		}
	})
}

func (t *Twin) reconcile(uid types.UID) {
	owner := t.state.Owner(uid)
	if owner == nil || owner.Deleting {
		return
	}
	switch owner.Kind {
	case cluster.KindDeployment:
		t.reconcileDeployment(owner)
	case cluster.KindReplicaSet, cluster.KindReplicationController:
		t.reconcileReplicaSet(owner)
	case cluster.KindStatefulSet:
		t.reconcileStatefulSet(owner)
	case cluster.KindDaemonSet:
		t.reconcileDaemonSet(owner)
	case cluster.KindJob:
		t.reconcileJob(owner)
	}
}

// changeSpec edits an owner as a user would. Its controller sees that a tick later.
func (t *Twin) changeSpec(owner *cluster.Owner, edit func(*cluster.Owner)) {
	t.editOwner(owner, func(o *cluster.Owner) {
		edit(o)
		o.Generation++
		o.Rolling = o.Kind == cluster.KindDeployment || o.Kind == cluster.KindStatefulSet || o.Kind == cluster.KindDaemonSet
	})
	t.wake(owner)
}

func (t *Twin) setRolling(owner *cluster.Owner, rolling bool) {
	if owner.Rolling != rolling {
		t.editOwner(owner, func(o *cluster.Owner) { o.Rolling = rolling })
	}
}

// podsOf are the pods that the owner controls itself.
func (t *Twin) podsOf(owner *cluster.Owner) []*cluster.Pod {
	workload := cmp.Or(t.state.Workload(owner.UID), t.state.Workload(owner.Controller.UID))
	if workload == nil {
		return nil
	}
	pods := make([]*cluster.Pod, 0, len(workload.Pods))
	for _, pod := range workload.Pods {
		if pod.Owner() == owner && !pod.Detached() {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (t *Twin) countLivePodsOf(owner *cluster.Owner) (live int) {
	if workload := cmp.Or(t.state.Workload(owner.UID), t.state.Workload(owner.Controller.UID)); workload != nil {
		for pod, count := range workload.Distinct() {
			if pod.Owner() == owner && !pod.Detached() && pod.Live() {
				live += count
			}
		}
	}
	return live
}

// succeed is the controller of a custom kind, which is assumed to make a pod again once it has gone.
func (t *Twin) succeed(gone *cluster.Pod) {
	if !gone.Controller.Custom || gone.Mirror() || gone.Finished() {
		return
	}
	var attempt func()
	attempt = func() {
		successor := cluster.Pod{
			Namespace: gone.Namespace, Name: gone.Name, Labels: gone.Labels, Annotations: gone.Annotations,
			Controller: gone.Controller, Spec: gone.Spec, Requests: gone.Requests,
		}
		switch {
		case t.profileOf(gone.Workload()).deleted:
		case t.admit(&successor) != "":
			t.refused = append(t.refused, attempt)
		default:
			t.create(successor)
		}
	}
	t.After(tick, attempt)
}

func (t *Twin) generatedName(owner *cluster.Owner) string {
	return owner.Name + "-" + suffix(t.made+1+int(t.born.Unix()), 5)
}

func (t *Twin) reconcileJob(job *cluster.Owner) {
	for t.jobRetries[job.UID] > 0 && t.createFor(job, t.podTemplateOf(job).pod(job, t.generatedName(job))) {
		t.jobRetries[job.UID]--
	}
}

// interruptJob spends one of the Job's retries on a pod that was stopped. With none left the Job has failed.
func (t *Twin) interruptJob(pod *cluster.Pod) {
	if job := pod.Owner(); job != nil && job.Kind == cluster.KindJob && job.RetriesLeft > 0 {
		t.editOwner(job, func(o *cluster.Owner) { o.RetriesLeft-- })
		t.jobRetries[job.UID]++
		t.wake(job)
	}
}
