package harness

import (
	"fmt"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AppLabel is the label by which the harness tells whose a pod is. The builders set it to the workload's name.
const AppLabel = "app"

// MachineType is the machine type of a Pool.
const MachineType = "e2-standard-4"

// Pool is a pool with this many nodes in each zone. Like all that the builders return, it may be edited before use.
func Pool(name string, perZone int) *containerpb.NodePool {
	return &containerpb.NodePool{Name: name, InitialNodeCount: int32(perZone), Config: &containerpb.NodeConfig{MachineType: MachineType}}
}

// Option shapes the pods of a workload. A test can write its own.
type Option func(*corev1.PodTemplateSpec)

func annotate(key, value string) Option {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// StartsIn is the time from being scheduled to being ready. It is a fifth of a second otherwise.
func StartsIn(d time.Duration) Option { return annotate(startsInKey, d.String()) }

// StopsIn is the time from being told to stop to being gone. All but its last second shows as a preStop sleep.
func StopsIn(d time.Duration) Option {
	return func(pod *corev1.PodTemplateSpec) {
		annotate(stopsInKey, d.String())(pod)
		seconds := int64(d / time.Second)
		pod.Spec.TerminationGracePeriodSeconds = new(max(seconds+1, corev1.DefaultTerminationGracePeriodSeconds))
		if seconds > 1 {
			pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds - 1}}}
		}
	}
}

// RunsFor makes a pod succeed this long after it has started. See also Cluster.Finish.
func RunsFor(d time.Duration) Option { return annotate(runsForKey, d.String()) }

// CrashesOn makes pods crash on one machine type. See also Cluster.Break.
func CrashesOn(machineType string) Option { return annotate(crashesOnKey, machineType) }

// NeverReady makes pods crash everywhere. Settle does not wait for them.
func NeverReady() Option {
	return func(pod *corev1.PodTemplateSpec) {
		CrashesOn(anyMachine)(pod)
		Unsettled()(pod)
	}
}

// Unsettled tells Settle not to wait for pods, such as those that cannot be scheduled.
func Unsettled() Option { return annotate(unsettledKey, "true") }

// In puts the workload in another namespace than Namespace.
func In(namespace string) Option {
	return func(pod *corev1.PodTemplateSpec) { pod.Namespace = namespace }
}

// Requests replaces the usual 100m of CPU and 64Mi of memory.
func Requests(cpu, memory string) Option {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
		}
	}
}

// Selects adds to the node selector.
func Selects(key, value string) Option {
	return func(pod *corev1.PodTemplateSpec) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// Tolerates tolerates every taint with this key or, for "", every taint.
func Tolerates(key string) Option {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// OnePer keeps the workload's pods apart, one to each value of a node label.
func OnePer(topologyKey string) Option {
	return func(pod *corev1.PodTemplateSpec) {
		if pod.Spec.Affinity == nil {
			pod.Spec.Affinity = &corev1.Affinity{}
		}
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: topologyKey, LabelSelector: selecting(pod.Labels[AppLabel])},
		}}
	}
}

// Mounts mounts a claim, such as one from Cluster.AddDisk.
func Mounts(claim string) Option {
	return func(pod *corev1.PodTemplateSpec) {
		name := fmt.Sprintf("volume-%d", len(pod.Spec.Volumes))
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
		})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: app}}
}

func template(name string, options []Option) (metav1.ObjectMeta, corev1.PodTemplateSpec) {
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Labels: map[string]string{AppLabel: name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: name + ":1"}}},
	}
	Requests("100m", "64Mi")(&pod)
	for _, option := range options {
		option(&pod)
	}
	owner := metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}
	pod.Namespace = ""
	return owner, pod
}

// Deployment has the default rolling update.
func Deployment(name string, replicas int, options ...Option) *appsv1.Deployment {
	owner, pod := template(name, options)
	return &appsv1.Deployment{ObjectMeta: owner, Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: selecting(name), Template: pod}}
}

// StatefulSet has no volumes: see WithDisks.
func StatefulSet(name string, replicas int, options ...Option) *appsv1.StatefulSet {
	owner, pod := template(name, options)
	return &appsv1.StatefulSet{ObjectMeta: owner, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(replicas)), Selector: selecting(name), Template: pod, ServiceName: name,
	}}
}

// WithDisks gives a StatefulSet a claim template named data. Each pod needs a Cluster.AddDisk.
func WithDisks(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claimSpec()}}
	set.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	return set
}

// DaemonSet tolerates every taint, as node agents do.
func DaemonSet(name string, options ...Option) *appsv1.DaemonSet {
	owner, pod := template(name, append([]Option{Tolerates("")}, options...))
	return &appsv1.DaemonSet{ObjectMeta: owner, Spec: appsv1.DaemonSetSpec{Selector: selecting(name), Template: pod}}
}

// Job has one pod, which runs until RunsFor or Cluster.Finish ends it.
func Job(name string, options ...Option) *batchv1.Job {
	owner, pod := template(name, options)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: owner, Spec: batchv1.JobSpec{Template: pod}}
}

// BarePod has no controller.
func BarePod(name string, options ...Option) *corev1.Pod {
	owner, pod := template(name, options)
	owner.Labels, owner.Annotations = pod.Labels, pod.Annotations
	return &corev1.Pod{ObjectMeta: owner, Spec: pod.Spec}
}

// MaxUnavailable is a PDB over an app, and has its name.
func MaxUnavailable(app string, pods int) *policyv1.PodDisruptionBudget {
	return pdb(app, policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(pods))})
}

// MinAvailable is a PDB over an app, and has its name.
func MinAvailable(app string, pods int) *policyv1.PodDisruptionBudget {
	return pdb(app, policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt(pods))})
}

func pdb(app string, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	spec.Selector = selecting(app)
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: app}, Spec: spec}
}
