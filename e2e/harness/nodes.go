package harness

import (
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

// hooks keep Node objects in step with the cloud's VMs. They run on the server's goroutines, so they never end the test.
func (c *Cluster) hooks() cloud.Hooks {
	return cloud.Hooks{
		NodeAdded:   func(in cloud.Instance) { c.report(c.register(in)) },
		NodeUpdated: func(in cloud.Instance, before *containerpb.NodePool) { c.report(c.relabel(in, before)) },
		NodeRemoved: func(in cloud.Instance) { c.report(c.unregister(in.Name)) },
		Drain: func(in cloud.Instance, done func()) {
			c.background.Go(func() {
				c.report(c.drain(in.Name))
				c.Cloud(func(*cloud.Cloud) { done() })
			})
		},
		Pods: func(in cloud.Instance) int {
			pods, err := c.movableOn(in.Name)
			c.report(err)
			return len(pods)
		},
		Mutated: func(m cloud.Mutation) {
			if m.Verb == cluster.VerbDeletePool || m.Verb == cluster.VerbDeleteInstances {
				c.report(c.noteCasualties(m))
			}
			if call := c.onMutation.get(); call != nil {
				call(m)
			}
		},
	}
}

// report fails the test from any goroutine. An object that a test has removed itself is no failure.
func (c *Cluster) report(err error) {
	if err != nil && !apierrors.IsNotFound(err) && c.ctx.Err() == nil {
		c.t.Errorf("stand-in: %v", err)
	}
}

// blank is a State that knows the GKE cluster and no node, so that a node follows from its pool's spec alone.
func (c *Cluster) blank() *cluster.State {
	s := cluster.NewState(c.Ref, time.Now())
	c.cloud.Read(s)
	return s
}

func (c *Cluster) register(in cloud.Instance) error {
	s := c.blank()
	described := machine.Node(s, in.Spec, in.Zone, in.Name)
	offered := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(described.Allocatable.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(described.Allocatable.Memory, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(described.Allocatable.Storage, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(described.Allocatable.Pods, resource.DecimalSI),
	}
	for name, amount := range described.Allocatable.Extended {
		offered[name] = *resource.NewQuantity(amount, resource.DecimalSI)
	}
	m, _ := machine.Lookup(s.Facts, in.Zone, in.Spec.GetConfig().GetMachineType())
	if _, err := c.Client.StorageV1().CSINodes().Create(c.ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: in.Name},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
			Name: machine.DiskDriver, NodeID: in.Name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(machine.AttachLimit(m)))},
		}}},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := c.Client.CoreV1().Nodes().Create(c.ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: in.Name, Labels: described.Labels},
		Spec:       corev1.NodeSpec{Taints: described.Taints, ProviderID: "gce://" + c.Ref.Project + "/" + in.Zone + "/" + in.Name},
		Status: corev1.NodeStatus{
			Capacity: offered, Allocatable: offered, Conditions: nodeConditions(true),
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v" + in.Spec.GetVersion()},
		},
	}, metav1.CreateOptions{})
	return err
}

func nodeConditions(ready bool) []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: conditionStatus(ready), LastHeartbeatTime: now, LastTransitionTime: now}}
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func (c *Cluster) relabel(in cloud.Instance, before *containerpb.NodePool) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := c.Client.CoreV1().Nodes().Get(c.ctx, in.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		after := cloud.Relabel(c.blank(), cluster.Node{Name: node.Name, Labels: node.Labels, Taints: node.Spec.Taints}, before, in.Spec)
		node.Labels, node.Spec.Taints = after.Labels, after.Taints
		_, err = c.Client.CoreV1().Nodes().Update(c.ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// unregister removes a node. The kubelets then remove its pods, which Kubernetes would take a minute to do.
func (c *Cluster) unregister(name string) error {
	c.report(c.Client.StorageV1().CSINodes().Delete(c.ctx, name, metav1.DeleteOptions{}))
	return c.Client.CoreV1().Nodes().Delete(c.ctx, name, metav1.DeleteOptions{})
}

// movable reports whether a pod would be lost with its node.
func movable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !finished(pod) && !mirror && (owner == nil || owner.Kind != "DaemonSet")
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (c *Cluster) movableOn(node string) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods("").List(c.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !movable(&pod) }), nil
}

func (c *Cluster) noteCasualties(deletion cloud.Mutation) error {
	nodes, err := c.Client.CoreV1().Nodes().List(c.ctx, metav1.ListOptions{LabelSelector: cluster.PoolLabel + "=" + deletion.Pool})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if deletion.Instances != nil && !slices.Contains(deletion.Instances, node.Name) {
			continue
		}
		pods, err := c.movableOn(node.Name)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			c.casualties.update(func(held *[]string) { *held = append(*held, pod.Namespace+"/"+pod.Name) })
		}
	}
	return nil
}

func (c *Cluster) setUnschedulable(node string, closed bool) error {
	patch := `{"spec":{"unschedulable":` + strconv.FormatBool(closed) + `}}`
	_, err := c.Client.CoreV1().Nodes().Patch(c.ctx, node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// drain empties a node as GKE does during an upgrade: it honours PDBs, and waits for no replacement.
func (c *Cluster) drain(node string) error {
	if err := c.setUnschedulable(node, true); err != nil {
		return err
	}
	for ; ; time.Sleep(4 * pollInterval) {
		pods, err := c.movableOn(node)
		if err != nil || len(pods) == 0 {
			return err
		}
		for _, pod := range pods {
			_ = c.Evict(&pod) // A refusal is tried again.
		}
	}
}

// Evict asks the Eviction API once to stop a pod, as someone else might, and returns its answer.
func (c *Cluster) Evict(pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	return c.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(c.ctx).Error()
}

// Nodes are the nodes of a pool or, for "", all of them, by name.
func (c *Cluster) Nodes(pool string) []corev1.Node {
	c.t.Helper()
	list, err := c.Client.CoreV1().Nodes().List(c.ctx, metav1.ListOptions{})
	must(c.t, err)
	return slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return pool != "" && node.Labels[cluster.PoolLabel] != pool })
}

// Cordoned names the nodes that are cordoned, or that still bear a run's mark.
func (c *Cluster) Cordoned() []string {
	c.t.Helper()
	var names []string
	for _, node := range c.Nodes("") {
		if node.Spec.Unschedulable || node.Annotations[cluster.CordonAnnotation] != "" {
			names = append(names, node.Name)
		}
	}
	return names
}

// Cordon closes a node or opens it, as someone else might.
func (c *Cluster) Cordon(node string, closed bool) {
	c.t.Helper()
	must(c.t, c.setUnschedulable(node, closed))
}

// SetNodeReady sets a node's Ready condition. The kubelet of a node that is not ready starts and stops nothing.
func (c *Cluster) SetNodeReady(name string, ready bool) {
	c.t.Helper()
	c.EditNode(name, func(node *corev1.Node) { node.Status.Conditions = nodeConditions(ready) })
}
