package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"

	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

// Apply creates objects of any kind, and their namespaces. It replaces one that exists.
func (c *Cluster) Apply(objects ...runtime.Object) {
	c.t.Helper()
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		must(c.t, err)
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		must(c.t, err)
		plain := &unstructured.Unstructured{Object: fields}
		plain.SetGroupVersionKind(kinds[0])
		if namespace := plain.GetNamespace(); namespace != "" && namespace != Namespace {
			c.ensureNamespace(namespace)
		}
		plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
		client := c.plane.dynamic.Resource(plural).Namespace(plain.GetNamespace())
		if _, err = client.Create(c.ctx, plain, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			_, err = client.Update(c.ctx, plain, metav1.UpdateOptions{})
		}
		must(c.t, err)
	}
}

// ApplyFile creates the objects of a manifest, after an edit of its text. A namespaced one that names no namespace goes
// to Namespace.
func (c *Cluster) ApplyFile(path string, replacements ...string) {
	c.t.Helper()
	text, err := os.ReadFile(path)
	must(c.t, err)
	for manifest := range strings.SplitSeq(strings.NewReplacer(replacements...).Replace(string(text)), "---\n") {
		object, kind, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(manifest), nil, nil)
		must(c.t, err)
		named := object.(metav1.Object)
		if !slices.Contains([]string{"Namespace", "PriorityClass", "DeviceClass", "ResourceSlice"}, kind.Kind) {
			named.SetNamespace(cmp.Or(named.GetNamespace(), Namespace))
		}
		c.Apply(object)
	}
}

// EditNode changes a node, as an agent or an administrator might.
func (c *Cluster) EditNode(name string, edit func(*corev1.Node)) {
	c.t.Helper()
	must(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := c.Client.CoreV1().Nodes().Get(c.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		status := node.Status
		if node, err = c.Client.CoreV1().Nodes().Update(c.ctx, node, metav1.UpdateOptions{}); err == nil {
			node.Status = status
			_, err = c.Client.CoreV1().Nodes().UpdateStatus(c.ctx, node, metav1.UpdateOptions{})
		}
		return err
	}))
}

func (c *Cluster) ensureNamespace(name string) {
	c.t.Helper()
	_, err := c.Client.CoreV1().Namespaces().Create(c.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		must(c.t, err)
	}
}

// AddDisk makes a zonal Compute disk, its volume and a single-writer claim in Namespace. The claim of a StatefulSet's
// pod is named data-NAME-ORDINAL. Nothing attaches the disk.
func (c *Cluster) AddDisk(claim, zone, diskType string) {
	c.t.Helper()
	name := "disk-" + claim
	c.Cloud(func(gke *cloud.Cloud) { gke.SetDisk(name, diskType) })
	spec := claimSpec()
	spec.VolumeName = name
	c.Apply(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: spec.Resources.Requests, AccessModes: spec.AccessModes, ClaimRef: &corev1.ObjectReference{Namespace: Namespace, Name: claim},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: machine.DiskDriver, VolumeHandle: fmt.Sprintf("projects/%s/zones/%s/disks/%s", c.Ref.Project, zone, name),
			}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "topology.gke.io/zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}}},
		},
	}, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: claim}, Spec: spec})
}

func claimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: new(""),
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
	}
}

// Settle waits until nodes are open, workloads are available and PDBs are up to date, and then calls Mark.
func (c *Cluster) Settle() {
	c.t.Helper()
	must(c.t, c.plane.await("the cluster to settle", func(ctx context.Context) error {
		// Each check lists objects, so the later ones wait for the earlier to pass.
		for _, check := range []func(context.Context) error{c.nodesSettled, c.ownersSettled, c.podsSettled} {
			if err := check(ctx); err != nil {
				return err
			}
		}
		return nil
	}))
	c.Mark()
}

func (c *Cluster) nodesSettled(ctx context.Context) error {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if nodeReady(&node) && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("node %s is not open yet", node.Name)
		}
	}
	return nil
}

func (c *Cluster) ownersSettled(ctx context.Context) error {
	apps, all := c.Client.AppsV1(), metav1.ListOptions{}
	deployments, err1 := apps.Deployments("").List(ctx, all)
	replicaSets, err2 := apps.ReplicaSets("").List(ctx, all)
	statefulSets, err3 := apps.StatefulSets("").List(ctx, all)
	daemonSets, err4 := apps.DaemonSets("").List(ctx, all)
	jobs, err5 := c.Client.BatchV1().Jobs("").List(ctx, all)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	var behind []error
	check := func(owner metav1.ObjectMeta, template corev1.PodTemplateSpec, observed int64, available, wanted int32) {
		if observed != owner.Generation || available != wanted && template.Annotations[unsettledKey] == "" {
			behind = append(behind, fmt.Errorf("%s has %d of %d pods", owner.Name, available, wanted))
		}
	}
	for _, o := range deployments.Items {
		check(o.ObjectMeta, o.Spec.Template, o.Status.ObservedGeneration, min(o.Status.AvailableReplicas, o.Status.UpdatedReplicas), *o.Spec.Replicas)
	}
	for _, o := range replicaSets.Items {
		check(o.ObjectMeta, o.Spec.Template, o.Status.ObservedGeneration, o.Status.AvailableReplicas, *o.Spec.Replicas)
	}
	for _, o := range statefulSets.Items {
		check(o.ObjectMeta, o.Spec.Template, o.Status.ObservedGeneration, o.Status.AvailableReplicas, *o.Spec.Replicas)
	}
	for _, o := range daemonSets.Items {
		check(o.ObjectMeta, o.Spec.Template, o.Status.ObservedGeneration, o.Status.NumberAvailable, o.Status.DesiredNumberScheduled)
	}
	for _, o := range jobs.Items {
		check(o.ObjectMeta, o.Spec.Template, o.Generation, min(o.Status.Active+o.Status.Succeeded, 1), 1)
	}
	return errors.Join(behind...)
}

func (c *Cluster) podsSettled(ctx context.Context) error {
	pods, err1 := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	pdbs, err2 := c.Client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !podReady(&pod) && !finished(&pod) && pod.Annotations[unsettledKey] == "" {
			return fmt.Errorf("pod %s is not ready: %+v", pod.Name, pod.Status.Conditions)
		}
	}
	for _, pdb := range pdbs.Items {
		if !pdbCurrent(&pdb, pods.Items) {
			return fmt.Errorf("PDB %s is behind: %+v", pdb.Name, pdb.Status)
		}
	}
	return nil
}

func pdbCurrent(pdb *policyv1.PodDisruptionBudget, pods []corev1.Pod) bool {
	if allowed := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition); allowed != nil && allowed.Reason == policyv1.SyncFailedReason {
		return true
	}
	selector, _ := metav1.LabelSelectorAsSelector(pdb.Spec.Selector) // The API server has checked it.
	var healthy int32
	for i := range pods {
		if pod := &pods[i]; pod.Namespace == pdb.Namespace && selector.Matches(labels.Set(pod.Labels)) && podReady(pod) {
			healthy++
		}
	}
	return pdb.Status.ObservedGeneration == pdb.Generation && pdb.Status.CurrentHealthy == healthy
}
