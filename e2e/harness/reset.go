package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
)

// swept is what a reset deletes, in an order in which nothing is in the way of a delete or makes the object again.
// Deleting namespaces would be simpler, but takes the namespace controller many seconds.
var swept = strings.Fields(`
	validatingwebhookconfigurations.v1.admissionregistration.k8s.io mutatingwebhookconfigurations.v1.admissionregistration.k8s.io
	validatingadmissionpolicybindings.v1.admissionregistration.k8s.io validatingadmissionpolicies.v1.admissionregistration.k8s.io
	customresourcedefinitions.v1.apiextensions.k8s.io horizontalpodautoscalers.v2.autoscaling poddisruptionbudgets.v1.policy
	cronjobs.v1.batch jobs.v1.batch deployments.v1.apps replicasets.v1.apps statefulsets.v1.apps daemonsets.v1.apps
	replicationcontrollers.v1. pods.v1. nodes.v1. controllerrevisions.v1.apps services.v1. resourcequotas.v1. limitranges.v1.
	volumeattachments.v1.storage.k8s.io persistentvolumeclaims.v1. persistentvolumes.v1. csinodes.v1.storage.k8s.io
	csidrivers.v1.storage.k8s.io storageclasses.v1.storage.k8s.io priorityclasses.v1.scheduling.k8s.io runtimeclasses.v1.node.k8s.io
	resourceclaimtemplates.v1.resource.k8s.io resourceclaims.v1.resource.k8s.io resourceslices.v1.resource.k8s.io deviceclasses.v1.resource.k8s.io
	configmaps.v1. leases.v1.coordination.k8s.io rolebindings.v1.rbac.authorization.k8s.io roles.v1.rbac.authorization.k8s.io
	clusterrolebindings.v1.rbac.authorization.k8s.io clusterroles.v1.rbac.authorization.k8s.io`)

// sweep calls visit for every object of the swept kinds that the control plane did not make itself.
func (p *plane) sweep(ctx context.Context, visit func(metadata.ResourceInterface, *metav1.PartialObjectMetadata)) error {
	client, err := metadata.NewForConfig(p.config())
	if err != nil {
		return err
	}
	for _, name := range swept {
		resource, _ := schema.ParseResourceArg(name)
		list, err := client.Resource(*resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list %s: %w", name, err)
		}
		workqueue.ParallelizeUntil(ctx, 8, len(list.Items), func(i int) {
			object := &list.Items[i]
			own := object.Name == "kube-root-ca.crt" || strings.HasPrefix(object.Name, "apiserver-") || strings.HasPrefix(object.Name, "kube-apiserver-")
			if !own && !p.builtIn[string(object.UID)] {
				visit(client.Resource(*resource).Namespace(object.Namespace), object)
			}
		})
	}
	return nil
}

func (p *plane) noteBuiltIn() error {
	var found guarded[[]types.UID]
	err := p.sweep(context.Background(), func(_ metadata.ResourceInterface, object *metav1.PartialObjectMetadata) {
		found.update(func(uids *[]types.UID) { *uids = append(*uids, object.UID) })
	})
	p.builtIn = map[string]bool{}
	for _, uid := range found.get() {
		p.builtIn[string(uid)] = true
	}
	return err
}

// reset sweeps until it finds nothing, since a controller may make an object just as its owner goes.
func (p *plane) reset() error {
	return p.await("a clean cluster", func(ctx context.Context) error {
		var left guarded[error]
		err := p.sweep(ctx, func(client metadata.ResourceInterface, object *metav1.PartialObjectMetadata) {
			err := client.Delete(ctx, object.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground),
			})
			if len(object.Finalizers) > 0 {
				_, err = client.Patch(ctx, object.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			}
			left.set(errors.Join(fmt.Errorf("%s/%s is left", object.Namespace, object.Name), err))
		})
		return errors.Join(err, left.get(), p.resetNamespaces(ctx))
	})
}

// resetNamespaces lets those that are being deleted go, and takes the labels off the others.
func (p *plane) resetNamespaces(ctx context.Context) error {
	namespaces := p.client.CoreV1().Namespaces()
	list, err := namespaces.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, namespace := range list.Items {
		switch {
		case namespace.DeletionTimestamp != nil:
			namespace.Spec.Finalizers, namespace.Finalizers = nil, nil
			_, err = namespaces.Finalize(ctx, &namespace, metav1.UpdateOptions{})
		case len(namespace.Labels) > 1:
			namespace.Labels = map[string]string{corev1.LabelMetadataName: namespace.Name}
			_, err = namespaces.Update(ctx, &namespace, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
