package twin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
)

const (
	appLabel = "app"
	// builtAge is how long ago everything in a built cluster was created.
	builtAge = 72 * time.Hour
)

// App describes a workload. Only Name is required. Its pods have the label app=NAME.
type App struct {
	// Name is namespace/name, or a name in the default namespace.
	Name string
	// Replicas defaults to one. For none, set it in Owner.
	Replicas int
	// On is the pool that the pods happen to be on, by default any. Selector ties them to nodes for good.
	On       string
	Selector map[string]string
	// MilliCPU and MemoryMiB are each pod's requests, by default 100 and 128.
	MilliCPU, MemoryMiB int64
	// Start defaults to five seconds. A pod takes PreStop and a second to stop.
	Start, PreStop time.Duration
	// MinAvailable or MaxUnavailable adds a PDB of the same name.
	MinAvailable, MaxUnavailable string
	// Disk is the type of a zonal single-writer volume: one for each pod of a StatefulSet, or else one for all.
	Disk string
	// Broken is how many of the pods are crash-looping.
	Broken int
	// HoldsData tells the twin's witness that stopping one of the pods erases something. The Spec has to show why.
	HoldsData bool
	// RunsFor is how much longer a Job needs.
	RunsFor time.Duration
	// Labels and Annotations are added to the pods and the template.
	Labels, Annotations map[string]string

	// Spec, Owner and Pod have the last word on the template's spec, the top owner and each pod.
	Spec  func(*corev1.PodSpec)
	Owner func(*cluster.Owner)
	Pod   func(*cluster.Pod)
}

// Deployment adds a Deployment with the default rolling update.
func (b *Builder) Deployment(app App) *cluster.Workload {
	d := b.owner(app, cluster.Owner{Kind: cluster.KindDeployment, MaxUnavailable: intstr.FromString("25%"), MaxSurge: intstr.FromString("25%")})
	set := b.state.SetOwner(replicaSetOf(d, cluster.Owner{UID: b.newUID(), Replicas: d.Replicas}, templateHash(b.made), 1))
	b.replicate(app, set)
	return b.state.Workload(d.UID)
}

// StatefulSet adds a StatefulSet whose pods start in order.
func (b *Builder) StatefulSet(app App) *cluster.Workload {
	set := cluster.Owner{Kind: cluster.KindStatefulSet, UpdateStrategy: json.RawMessage(`{"type":"RollingUpdate","rollingUpdate":{"partition":0}}`)}
	if app.Disk != "" {
		set.ClaimTemplates = []string{"data"}
	}
	held := b.owner(app, set)
	for ordinal := range held.Replicas {
		pod := podFrom(held, held.Name+"-"+strconv.Itoa(ordinal))
		pod.Labels, pod.Spec = with(pod.Labels, appsv1.StatefulSetPodNameLabel, pod.Name), withOwnClaims(pod.Spec, held, pod.Name)
		b.addPod(app, pod, ordinal)
	}
	return b.state.Workload(held.UID)
}

// DaemonSet adds a DaemonSet that tolerates every taint, with a pod on each node that it selects.
func (b *Builder) DaemonSet(app App) *cluster.Workload {
	edit := app.Spec
	app.Spec = func(spec *corev1.PodSpec) {
		if spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}; edit != nil {
			edit(spec)
		}
	}
	strategy := json.RawMessage(`{"type":"RollingUpdate","rollingUpdate":{"maxUnavailable":1,"maxSurge":0}}`)
	set := b.owner(app, cluster.Owner{Kind: cluster.KindDaemonSet, UpdateStrategy: strategy})
	for i, node := range b.state.Nodes() {
		if b.placer.Suits(fit.FromTemplate(set), node) == nil {
			pod := podFrom(set, set.Name+"-"+suffix(b.made, 5))
			pod.Node = node.Name
			b.addPod(app, pod, i)
		}
	}
	return b.state.Workload(set.UID)
}

// Job adds a running Job with the default six retries.
func (b *Builder) Job(app App) *cluster.Workload {
	job := cluster.Owner{Kind: cluster.KindJob, RetriesLeft: 6}
	if app.RunsFor > 0 {
		job.Annotations = map[string]string{jobTimeAnnotation: app.RunsFor.String()}
	}
	held := b.owner(app, job)
	b.replicate(app, held)
	return b.state.Workload(held.UID)
}

// CronJob adds a CronJob that has nothing running.
func (b *Builder) CronJob(app App) *cluster.Workload {
	return b.state.Workload(b.owner(app, cluster.Owner{Kind: cluster.KindCronJob}).UID)
}

// Custom adds pods that an operator's object of this kind controls directly.
func (b *Builder) Custom(kind string, app App) *cluster.Workload {
	owner := b.unlisted(app, cluster.Owner{Kind: kind})
	for i := range owner.Replicas {
		pod := podFrom(&owner, owner.Name+"-"+strconv.Itoa(i+1))
		pod.Controller.Custom = true
		b.addPod(app, pod, i)
	}
	return b.state.Workload(owner.UID)
}

// BarePod adds one pod that nothing controls.
func (b *Builder) BarePod(app App) *cluster.Workload {
	owner := b.unlisted(app, cluster.Owner{})
	pod := podFrom(&owner, owner.Name)
	pod.Controller = cluster.OwnerRef{}
	return b.addPod(app, pod, 0).Workload()
}

// MirrorPods adds the mirror of a static pod to every node.
func (b *Builder) MirrorPods(app App) {
	app.Annotations = with(app.Annotations, corev1.MirrorPodAnnotationKey, "built")
	owner := b.unlisted(app, cluster.Owner{})
	for i, node := range b.state.Nodes() {
		pod := podFrom(&owner, owner.Name+"-"+node.Name)
		pod.Node, pod.Controller = node.Name, cluster.OwnerRef{UID: node.UID, Kind: "Node", Name: node.Name, Custom: true}
		b.addPod(app, pod, i)
	}
}

func (b *Builder) owner(app App, owner cluster.Owner) *cluster.Owner {
	return b.state.SetOwner(b.unlisted(app, owner))
}

// unlisted completes an owner and adds its namespace and PDB, but does not add the owner itself.
func (b *Builder) unlisted(app App, owner cluster.Owner) cluster.Owner {
	key := keyOf(app.Name)
	podLabels := map[string]string{appLabel: key.Name}
	maps.Copy(podLabels, app.Labels)
	spec := specOf(app, owner.Kind)
	if app.HoldsData {
		app.Annotations = with(app.Annotations, dataAnnotation, "true")
	}
	owner.UID, owner.Namespace, owner.Name, owner.Generation = b.newUID(), key.Namespace, key.Name, 1
	owner.Replicas = cmp.Or(app.Replicas, 1)
	owner.Template = &cluster.Template{Labels: podLabels, Annotations: app.Annotations, Spec: spec, Requests: cluster.RequestsOf(spec)}
	if app.Owner != nil {
		app.Owner(&owner)
	}
	if _, known := b.state.Namespaces[key.Namespace]; !known {
		b.state.Namespaces[key.Namespace] = cluster.Namespace{Labels: map[string]string{corev1.LabelMetadataName: key.Namespace}}
	}
	if app.MinAvailable != "" || app.MaxUnavailable != "" {
		b.PDB(app.Name, map[string]string{appLabel: key.Name}, app.MinAvailable, app.MaxUnavailable)
	}
	return owner
}

func specOf(app App, kind string) *corev1.PodSpec {
	name := keyOf(app.Name).Name
	container := corev1.Container{Name: name, Image: name + ":1", ReadinessProbe: &corev1.Probe{}}
	container.Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(cmp.Or(app.MilliCPU, 100), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(cmp.Or(app.MemoryMiB, 128)<<20, resource.BinarySI),
	}
	if app.PreStop > 0 {
		container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: int64(app.PreStop.Seconds())}}}
	}
	spec := &corev1.PodSpec{Containers: []corev1.Container{container}, NodeSelector: app.Selector, RestartPolicy: corev1.RestartPolicyAlways}
	if kind == cluster.KindJob || kind == cluster.KindCronJob {
		spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if app.Disk != "" && kind != cluster.KindStatefulSet {
		spec.Volumes = []corev1.Volume{claimVolume("data", name+"-data")}
	}
	if app.Spec != nil {
		app.Spec(spec)
	}
	return spec
}

func podFrom(owner *cluster.Owner, name string) cluster.Pod {
	return (&podTemplate{Template: *owner.Template}).pod(owner, name)
}

func (b *Builder) replicate(app App, owner *cluster.Owner) {
	for i := range owner.Replicas {
		b.addPod(app, podFrom(owner, owner.Name+"-"+suffix(b.made, 5)), i)
	}
}

func (b *Builder) addPod(app App, pod cluster.Pod, index int) *cluster.Pod {
	pod.UID, pod.Created = b.newUID(), b.state.Now.Add(-builtAge)
	if pod.Node == "" {
		pod.Node = b.place(app, b.state.SetPod(pod))
	}
	pod.Phase, pod.ContainersRunning = corev1.PodRunning, true
	pod.Scheduled, pod.ReadySince = pod.Created, pod.Created.Add(cmp.Or(app.Start, 5*time.Second))
	if index < app.Broken {
		showFailure(&pod, CrashLoop)
	}
	if app.Pod != nil {
		app.Pod(&pod)
	}
	held := b.state.SetPod(pod)
	if app.Disk != "" {
		b.provision(held, app.Disk)
	}
	return held
}

func (b *Builder) place(app App, pod *cluster.Pod) string {
	c := fit.Pending(pod)
	node, misfit := b.placer.Place(c, func(n *cluster.Node) bool {
		return (app.On == "" || n.Pool() == app.On) && !b.attachedElsewhere(c.Claims, n)
	})
	if node == nil {
		panic(fmt.Sprintf("build pod %s: %s", pod.Key(), misfit.Message))
	}
	return node.Name
}

// attachedElsewhere keeps the pods that share a single-writer volume on one node.
func (b *Builder) attachedElsewhere(claims []cluster.Key, n *cluster.Node) bool {
	for _, claim := range claims {
		volume := b.state.Claims[claim].Volume
		if b.state.Facts.DiskTypes[volume] != "" && b.state.AttachedTo(n.Name)[attachmentName(volume, n.Name)] == "" {
			return true
		}
	}
	return false
}

func (b *Builder) provision(pod *cluster.Pod, diskType string) {
	for _, claim := range pod.Claims() {
		if _, bound := b.state.Claims[claim]; bound {
			continue
		}
		name, zone := "pvc-"+claim.Namespace+"-"+claim.Name, b.state.Node(pod.Node).Zone()
		inZone := corev1.NodeSelectorRequirement{Key: "topology.gke.io/zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
		b.state.Claims[claim] = cluster.Claim{Volume: name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}}
		b.state.Volumes[name] = cluster.Volume{
			Claim: claim, Driver: machine.DiskDriver, Handle: fmt.Sprintf("projects/%s/zones/%s/disks/%s", b.state.Ref.Project, zone, name),
			NodeAffinity: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}}},
		}
		b.state.Facts.DiskTypes[name] = diskType
		b.state.SetAttachment(attachmentName(name, pod.Node), cluster.Attachment{Volume: name, Node: pod.Node})
	}
}
