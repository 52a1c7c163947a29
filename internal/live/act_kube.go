package live

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"poolmigrate/internal/cluster"
)

// kubeWriteLimit allows for admission webhooks, which may take 30 seconds.
const kubeWriteLimit = 35 * time.Second

func (w *World) changeObject(ctx context.Context, action cluster.Action) cluster.Result {
	if evict, is := action.(*cluster.Evict); is {
		w.evictions.awaitTurn(ctx, evict.PDB)
	}
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-ctx.Done():
	}
	if held := w.clearToSend(ctx, w.client.kubeTokens); held != nil {
		return *held
	}
	result := w.client.send(w.life, action)
	if result.Fault == cluster.Unknown || result.Fault == cluster.Unauthenticated {
		signal(w.lease.nudge)
	}
	return result
}

func (c *Client) send(ctx context.Context, action cluster.Action) cluster.Result {
	if pull, is := action.(*cluster.CreatePullPod); is {
		return c.createPod(ctx, pullPodOf(pull), false)
	}
	request := c.requestFor(action)
	if request == nil {
		return unknownAction(action)
	}
	// client-go would repeat a request that is answered with Retry-After, by when the pod may be another.
	return kubeResult(request.MaxRetries(0).Timeout(kubeWriteLimit).Do(ctx).Error())
}

func (c *Client) requestFor(action cluster.Action) *rest.Request {
	core := c.kube.CoreV1().RESTClient()
	switch a := action.(type) {
	case *cluster.Evict:
		return core.Post().Namespace(a.Pod.Namespace).Resource("pods").Name(a.Pod.Name).SubResource("eviction").Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: a.Pod.Namespace, Name: a.Pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &a.UID}},
		})
	case *cluster.RemovePullPod:
		// This needs no right to delete pods. No PDB holds a pod that is Pending or has ended.
		return c.requestFor(&cluster.Evict{Pod: a.Pod, UID: a.UID})
	case *cluster.Cordon:
		return patchNode(core, a.Node, a.UID, &a.Run)
	case *cluster.Uncordon:
		return patchNode(core, a.Node, a.UID, nil)
	case *cluster.SetTaints:
		// A merge patch replaces a list whole, and is refused if it names a version that is no longer current.
		var body taintsPatch
		body.Metadata.ResourceVersion, body.Spec.Taints = a.ResourceVersion, a.Taints
		return patch(core, types.MergePatchType, "nodes", a.Node, body)
	case *cluster.Detach:
		return patchPod(core, a.Pod, metadataPatch{
			Owners: []ownerPatch{
				{UID: a.ReplicaSet, Directive: "delete"},
				{UID: a.Deployment.UID, APIVersion: "apps/v1", Kind: cluster.KindDeployment, Name: a.Deployment.Name, Controller: true},
			},
			UID: a.UID, Labels: map[string]*string{cluster.TemplateHashLabel: nil},
			Annotations: map[string]*string{cluster.DetachedFromAnnotation: new(string(a.Deployment.UID)), cluster.DetachedHashAnnotation: &a.Hash},
		})
	case *cluster.Reattach:
		return patchPod(core, a.Pod, metadataPatch{
			Owners: []ownerPatch{{UID: a.Deployment, Directive: "delete"}},
			UID:    a.UID, Labels: map[string]*string{cluster.TemplateHashLabel: &a.Hash},
			Annotations: map[string]*string{cluster.DetachedFromAnnotation: nil, cluster.DetachedHashAnnotation: nil},
		})
	case *cluster.EditOwner:
		return c.patchOwner(a)
	}
	return nil
}

// metadataPatch is part of a merge patch, in which nil removes a key. A UID cannot be changed, so the patch is
// refused if the name now belongs to another object.
type metadataPatch struct {
	UID         types.UID          `json:"uid"`
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations"`
	Owners      []ownerPatch       `json:"ownerReferences,omitempty"`
}

// ownerPatch adds or removes one owner reference in a strategic merge patch, and leaves the others as they are.
type ownerPatch struct {
	UID        types.UID `json:"uid"`
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	Controller bool      `json:"controller,omitempty"`
	Directive  string    `json:"$patch,omitempty"`
}

type taintsPatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

type nodeSpecPatch struct {
	Unschedulable bool `json:"unschedulable"`
}

type objectPatch struct {
	Metadata metadataPatch  `json:"metadata"`
	Spec     *nodeSpecPatch `json:"spec,omitempty"`
}

func patchNode(core rest.Interface, name string, uid types.UID, cordonedBy *string) *rest.Request {
	return patch(core, types.MergePatchType, "nodes", name, objectPatch{
		metadataPatch{UID: uid, Annotations: map[string]*string{cluster.CordonAnnotation: cordonedBy}}, &nodeSpecPatch{cordonedBy != nil},
	})
}

func patchPod(core rest.Interface, pod cluster.Key, metadata metadataPatch) *rest.Request {
	return patch(core, types.StrategicMergePatchType, "pods", pod.Name, objectPatch{Metadata: metadata}).Namespace(pod.Namespace)
}

// patchStep is one operation of a JSON patch, which unlike a merge patch replaces a map whole.
type patchStep struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

func step[T any](op, path string, value T) patchStep { return patchStep{op, path, encode(value)} }

func (c *Client) patchOwner(a *cluster.EditOwner) *rest.Request {
	client, spec := c.kube.AppsV1().RESTClient(), "/spec/template/spec"
	steps := []patchStep{step("test", "/metadata/uid", a.UID), step("test", "/metadata/generation", a.Generation)}
	switch a.Kind {
	case cluster.KindDeployment:
		steps = append(steps, step("add", "/spec/paused", a.To.Paused))
	case cluster.KindStatefulSet, cluster.KindDaemonSet:
		if len(a.To.UpdateStrategy) > 0 {
			steps = append(steps, step("add", "/spec/updateStrategy", a.To.UpdateStrategy))
		}
	case cluster.KindReplicationController:
		client = c.kube.CoreV1().RESTClient()
	case cluster.KindJob:
		client = c.kube.BatchV1().RESTClient()
	case cluster.KindCronJob:
		client, spec = c.kube.BatchV1().RESTClient(), "/spec/jobTemplate"+spec
	}
	steps = append(steps, step("add", spec+"/nodeSelector", a.To.NodeSelector), step("add", spec+"/affinity", a.To.Affinity))
	return patch(client, types.JSONPatchType, strings.ToLower(a.Kind)+"s", a.Owner.Name, steps).Namespace(a.Owner.Namespace)
}

func patch[T any](client rest.Interface, kind types.PatchType, resource, name string, body T) *rest.Request {
	return client.Patch(kind).Resource(resource).Name(name).Param("fieldManager", userAgent).Body([]byte(encode(body)))
}

// encode is for values made of strings, numbers, maps and valid JSON, which cannot fail to encode.
func encode[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}
