package live

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"poolmigrate/internal/cluster"
)

// checkDeletable returns why a pool must not be deleted. It trusts nothing that was read before it was called.
func (c *Client) checkDeletable(ctx context.Context, action *cluster.DeletePool) error {
	now, err := c.readPlacement(ctx)
	if err != nil {
		return fmt.Errorf("pool %s could not be checked for pods: %s", action.Name, kubeTrouble(withoutURL(err)))
	}
	if err := action.Objection(now); err != nil {
		return err
	}
	spec, err := readCloud(ctx, func(ctx context.Context) (*containerpb.NodePool, error) {
		return c.gke.GetNodePool(ctx, &containerpb.GetNodePoolRequest{Name: c.ref.PoolPath(action.Name)})
	})
	switch {
	case err != nil:
		return fmt.Errorf("pool %s could not be read: %s", action.Name, cloudMessage(err))
	case !(&cluster.Pool{Spec: spec}).Identity().Same(action.Identity):
		return fmt.Errorf("pool %s is no longer the one that was drained: it has been created again", action.Name)
	case spec.GetStatus() == containerpb.NodePool_STOPPING:
		return fmt.Errorf("pool %s is being deleted already", action.Name)
	}
	return nil
}

// readPlacement reads afresh where pods and volumes are. Nodes follow pods, so that no pod is on a node that is unknown
// for being new.
func (c *Client) readPlacement(ctx context.Context) (*cluster.State, error) {
	now, specs, core := cluster.NewState(c.ref, time.Now()), newSpecTable(), c.kube.CoreV1().RESTClient()
	if _, err := eachListed(ctx, c.kube.AppsV1().RESTClient(), "daemonsets", func(set *appsv1.DaemonSet) { now.SetOwner(specs.daemonSet(set)) }); err != nil {
		return nil, err
	}
	// A run that may not read attachments has said so in its plan.
	if _, err := eachListed(ctx, c.kube.StorageV1().RESTClient(), "volumeattachments", func(a *storagev1.VolumeAttachment) {
		now.SetAttachment(a.Name, attachmentOf(a))
	}); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if _, err := eachListed(ctx, core, "pods", func(pod *corev1.Pod) { now.SetPod(specs.pod(pod)) }); err != nil {
		return nil, err
	}
	_, err := eachListed(ctx, core, "nodes", func(node *corev1.Node) { now.SetNode(nodeOf(node)) })
	return now, err
}

// checkHostsEmpty returns why a change must not be made to a node group.
func (c *Client) checkHostsEmpty(ctx context.Context, action *cluster.ChangeGroup) error {
	if action.Verb != cluster.VerbRemoveHosts && action.Verb != cluster.VerbDeleteGroup {
		return nil
	}
	group, err := readCloud(ctx, func(ctx context.Context) (*cluster.Group, error) { return c.compute.Group(ctx, action.Group) })
	if err != nil {
		return fmt.Errorf("node group %s could not be read: %s", action.Group, cloudMessage(err))
	}
	return action.Objection(group)
}
