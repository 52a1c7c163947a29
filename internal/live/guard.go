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
	if err := c.checkVacated(ctx, action.Name, nil, action.Vacated); err != nil {
		return err
	}
	_, err := c.readSamePool(ctx, action.Name, action.Identity)
	return err
}

// checkResizable returns why a pool must not be resized. Even a growth removes nodes if the autoscaler has passed it.
func (c *Client) checkResizable(ctx context.Context, action *cluster.ResizePool) error {
	spec, err := c.readSamePool(ctx, action.Name, action.Identity)
	if err != nil {
		return err
	}
	groups, err := (&sizeReader{compute: c.compute}).groupsOf(ctx, spec, false)
	sizes := sizesOf(groups)
	if err != nil {
		// Compute is optional, and a VM that is not a node yet holds no pod.
		sizes = map[string]int{}
		_, err = eachListed(ctx, c.kube.CoreV1().RESTClient(), "nodes", func(node *corev1.Node) {
			if node.Labels[cluster.PoolLabel] == action.Name {
				sizes[node.Labels[corev1.LabelTopologyZone]]++
			}
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("the nodes of pool %s could not be counted: %w", action.Name, withoutURL(err))
	case action.NeedsVacating(sizes):
		return c.checkVacated(ctx, action.Name, nil, action.Vacated)
	}
	return nil
}

// checkInstances returns why VMs must not be added to a pool, or deleted from it.
func (c *Client) checkInstances(ctx context.Context, action *cluster.ChangeInstances) error {
	if action.Verb == cluster.VerbDeleteInstances {
		if err := c.checkVacated(ctx, action.Pool, action.Names, action.Vacated); err != nil {
			return err
		}
	}
	_, err := c.readSamePool(ctx, action.Pool, action.Identity)
	return err
}

// checkVacated checks the nodes of these VMs or, for nil, all of the pool's.
func (c *Client) checkVacated(ctx context.Context, pool string, vms []string, vacated cluster.Vacated) error {
	now, err := c.readPlacement(ctx)
	if err != nil {
		return fmt.Errorf("pool %s could not be checked for pods: %w", pool, explainKube(err))
	}
	if vms != nil {
		return vacated.Objection(now, now.NodesOfVMs(pool, vms))
	}
	return vacated.Objection(now, cluster.NodeSet{Pool: pool})
}

// readSamePool fails unless the pool of this name is still the one that is meant, and is not being deleted.
func (c *Client) readSamePool(ctx context.Context, name string, identity cluster.Identity) (*containerpb.NodePool, error) {
	spec, err := readCloud(ctx, func(ctx context.Context) (*containerpb.NodePool, error) {
		return c.gke.GetNodePool(ctx, &containerpb.GetNodePoolRequest{Name: c.ref.PoolPath(name)})
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("pool %s could not be read: %w", name, explainCloud(err))
	case !(&cluster.Pool{Spec: spec}).Identity().Same(identity):
		return nil, fmt.Errorf("pool %s is no longer the one that this run means: it has been created again", name)
	case spec.GetStatus() == containerpb.NodePool_STOPPING:
		return nil, fmt.Errorf("pool %s is being deleted already", name)
	}
	return spec, nil
}

// Marks reads what a run has left on pods and nodes.
func (c *Client) Marks(ctx context.Context) (cluster.Marks, error) {
	now, err := c.readPlacement(ctx)
	if err != nil {
		return cluster.Marks{}, explainKube(err)
	}
	return cluster.MarksOf(now), nil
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
	if _, err := eachListed(ctx, core, "pods", func(pod *corev1.Pod) { specs.podEntry(pod).set(now) }); err != nil {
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
		return fmt.Errorf("node group %s could not be read: %w", action.Group, explainCloud(err))
	}
	return action.Objection(group)
}
