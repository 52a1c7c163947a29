package live

import (
	"hash/fnv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"poolmigrate/internal/cluster"
)

const defaultBackoffLimit = 6

// ownerKinds are the watched owners, each with its API group. ReplicaSets and the like once belonged to "extensions"
// too, and old references still say so.
var ownerKinds = map[schema.GroupKind]bool{
	{Group: appsv1.GroupName, Kind: cluster.KindDeployment}: true, {Group: "extensions", Kind: cluster.KindDeployment}: true,
	{Group: appsv1.GroupName, Kind: cluster.KindReplicaSet}: true, {Group: "extensions", Kind: cluster.KindReplicaSet}: true,
	{Group: appsv1.GroupName, Kind: cluster.KindDaemonSet}: true, {Group: "extensions", Kind: cluster.KindDaemonSet}: true,
	{Group: appsv1.GroupName, Kind: cluster.KindStatefulSet}: true, {Kind: cluster.KindReplicationController}: true,
	{Group: batchv1.GroupName, Kind: cluster.KindJob}: true, {Group: batchv1.GroupName, Kind: cluster.KindCronJob}: true,
}

func controllerOf(object metav1.Object) cluster.OwnerRef {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return cluster.OwnerRef{}
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	return cluster.OwnerRef{UID: ref.UID, Kind: ref.Kind, Name: ref.Name, Custom: !ownerKinds[kind]}
}

func (t *specTable) owner(kind string, object metav1.Object, template *corev1.PodTemplateSpec, minReadySeconds int32) cluster.Owner {
	owner := cluster.Owner{
		UID: object.GetUID(), Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(),
		Labels: object.GetLabels(), Annotations: trimAnnotations(object.GetAnnotations()), Controller: controllerOf(object),
		Generation: object.GetGeneration(), Deleting: object.GetDeletionTimestamp() != nil,
		MinReady: time.Duration(minReadySeconds) * time.Second,
	}
	if template != nil {
		spec := t.share(trimSpec(&template.Spec))
		owner.Template = &cluster.Template{
			Labels: template.Labels, Annotations: trimAnnotations(template.Annotations), Spec: spec, Requests: cluster.RequestsOf(spec),
		}
	}
	return owner
}

// digestBesidesPlacement leaves out the label that EqualIgnoreHash ignores in the Deployment controller.
func digestBesidesPlacement(full *corev1.PodTemplateSpec) uint64 {
	if !cluster.SelectsPoolByName(&full.Spec) {
		return 0
	}
	template := full.DeepCopy()
	delete(template.Labels, cluster.TemplateHashLabel)
	template.Spec.NodeSelector, template.Spec.Affinity = nil, nil
	encoded, _ := template.Marshal() // What was decoded can be encoded.
	digest := fnv.New64a()
	digest.Write(encoded)
	return digest.Sum64()
}

func (t *specTable) deployment(d *appsv1.Deployment) cluster.Owner {
	digest := digestBesidesPlacement(&d.Spec.Template)
	owner := t.owner(cluster.KindDeployment, d, &d.Spec.Template, d.Spec.MinReadySeconds)
	owner.TemplateDigest = digest
	owner.Replicas, owner.Paused = countOr(d.Spec.Replicas, 1), d.Spec.Paused
	owner.Rolling = d.Status.ObservedGeneration < d.Generation || !d.Spec.Paused && d.Status.UpdatedReplicas < d.Status.Replicas
	owner.Recreate = d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil && rolling.MaxUnavailable != nil {
		owner.MaxUnavailable, owner.MaxSurge = *rolling.MaxUnavailable, ptr.Deref(rolling.MaxSurge, owner.MaxSurge)
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			owner.Problem = cluster.Problem{Code: c.Reason, Message: c.Message}
		}
	}
	return owner
}

func (t *specTable) replicaSet(rs *appsv1.ReplicaSet) cluster.Owner {
	template, replicas := &rs.Spec.Template, countOr(rs.Spec.Replicas, 1)
	if parent := controllerOf(rs); replicas == 0 && parent.Kind == cluster.KindDeployment && !parent.Custom && !cluster.SelectsPoolByName(&template.Spec) {
		template = nil
	}
	digest := digestBesidesPlacement(&rs.Spec.Template)
	owner := t.owner(cluster.KindReplicaSet, rs, template, rs.Spec.MinReadySeconds)
	owner.TemplateDigest = digest
	owner.Replicas, owner.Rolling = replicas, rs.Status.ObservedGeneration < rs.Generation
	for _, c := range rs.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			owner.Problem = cluster.Problem{Code: c.Reason, Message: c.Message}
		}
	}
	return owner
}

func (t *specTable) replicationController(rc *corev1.ReplicationController) cluster.Owner {
	owner := t.owner(cluster.KindReplicationController, rc, rc.Spec.Template, rc.Spec.MinReadySeconds)
	owner.Replicas, owner.Rolling = countOr(rc.Spec.Replicas, 1), rc.Status.ObservedGeneration < rc.Generation
	for _, c := range rc.Status.Conditions {
		if c.Type == corev1.ReplicationControllerReplicaFailure && c.Status == corev1.ConditionTrue {
			owner.Problem = cluster.Problem{Code: c.Reason, Message: c.Message}
		}
	}
	return owner
}

func (t *specTable) statefulSet(set *appsv1.StatefulSet) cluster.Owner {
	owner := t.owner(cluster.KindStatefulSet, set, &set.Spec.Template, set.Spec.MinReadySeconds)
	owner.Replicas = countOr(set.Spec.Replicas, 1)
	owner.ParallelPods = set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement
	strategy, partition := set.Spec.UpdateStrategy, 0
	if strategy.RollingUpdate != nil {
		partition = countOr(strategy.RollingUpdate.Partition, 0)
		owner.MaxUnavailable = ptr.Deref(strategy.RollingUpdate.MaxUnavailable, owner.MaxUnavailable)
	}
	// The counters leave terminating pods out of one number and not the other, so the revisions have to differ too.
	outdated := set.Status.CurrentRevision != set.Status.UpdateRevision && int(set.Status.UpdatedReplicas) < owner.Replicas-partition
	owner.Rolling = set.Status.ObservedGeneration < set.Generation || strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && outdated
	owner.Partitioned = partition > 0
	owner.UpdateStrategy = encode(strategy)
	for _, claim := range set.Spec.VolumeClaimTemplates {
		owner.ClaimTemplates = append(owner.ClaimTemplates, claim.Name)
	}
	return owner
}

func (t *specTable) daemonSet(set *appsv1.DaemonSet) cluster.Owner {
	owner := t.owner(cluster.KindDaemonSet, set, &set.Spec.Template, set.Spec.MinReadySeconds)
	owner.Replicas = int(set.Status.DesiredNumberScheduled)
	outdated := set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled
	owner.Rolling = set.Status.ObservedGeneration < set.Generation || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType && outdated
	owner.UpdateStrategy = encode(set.Spec.UpdateStrategy)
	return owner
}

func (t *specTable) job(job *batchv1.Job) cluster.Owner {
	owner := t.owner(cluster.KindJob, job, &job.Spec.Template, 0)
	owner.Replicas = countOr(job.Spec.Parallelism, 1)
	owner.RetriesLeft = max(countOr(job.Spec.BackoffLimit, defaultBackoffLimit)-int(job.Status.Failed), 0)
	if job.Spec.ActiveDeadlineSeconds != nil && job.Status.StartTime != nil {
		owner.Deadline = job.Status.StartTime.Add(time.Duration(*job.Spec.ActiveDeadlineSeconds) * time.Second)
	}
	return owner
}

func (t *specTable) cronJob(cron *batchv1.CronJob) cluster.Owner {
	owner := t.owner(cluster.KindCronJob, cron, &cron.Spec.JobTemplate.Spec.Template, 0)
	owner.Suspended = cron.Spec.Suspend != nil && *cron.Spec.Suspend
	return owner
}
