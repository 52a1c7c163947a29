package drain

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/workload"
)

var runStart = time.Date(2026, 12, 25, 22, 0, 0, 0, time.UTC)

// fixture is a cluster that stands still: no controller acts in it. Pool old is cordoned, and pool new is empty.
type fixture struct {
	*cluster.State
	settings  Settings
	baselines workload.Baselines
}

func newFixture() *fixture {
	f := &fixture{
		State:    cluster.NewState(cluster.Ref{}, runStart.Add(10*time.Minute)),
		settings: Settings{Began: runStart, Accepted: finding.Consents{}}, baselines: workload.Baselines{},
	}
	for _, name := range []string{"old-0", "old-1", "new-0"} {
		pool, _, _ := strings.Cut(name, "-")
		f.SetNode(cluster.Node{
			Name: name, UID: types.UID(name), Ready: true, Unschedulable: pool == "old",
			Labels: map[string]string{cluster.PoolLabel: pool}, Allocatable: cluster.Resources{MilliCPU: 64000, Memory: 1 << 38, Pods: 110},
		})
	}
	return f
}

// app is a workload with all of its pods on pool old, Ready since before the run.
type app struct {
	// name defaults to web, namespace to shop and kind to Deployment. Any kind but the built-in ones is a custom one.
	name, namespace, kind string
	replicas              int
	owner                 func(*cluster.Owner)
	// pod edits the pod with this index.
	pod func(int, *cluster.Pod)
}

func (f *fixture) add(a app) *cluster.Workload {
	a.name, a.namespace, a.kind = cmp.Or(a.name, "web"), cmp.Or(a.namespace, "shop"), cmp.Or(a.kind, cluster.KindDeployment)
	podLabels := map[string]string{"app": a.name, cluster.TemplateHashLabel: "abc"}
	template := &cluster.Template{Labels: podLabels, Spec: &corev1.PodSpec{}}
	controller := cluster.OwnerRef{UID: types.UID(a.name), Kind: a.kind, Name: a.name}
	switch a.kind {
	case cluster.KindPod:
		controller = cluster.OwnerRef{}
	case cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindJob:
		owner := cluster.Owner{UID: controller.UID, Kind: a.kind, Namespace: a.namespace, Name: a.name, Replicas: a.replicas, Template: template}
		if a.owner != nil {
			a.owner(&owner)
		}
		f.SetOwner(owner)
	default:
		controller.Custom = true
	}
	if a.kind == cluster.KindDeployment {
		controller = f.addChild(controller, a.namespace, cluster.KindReplicaSet, a.name+"-abc", a.replicas)
	}
	var last *cluster.Pod
	for i := range a.replicas {
		name := fmt.Sprint(a.name, "-", i)
		pod := cluster.Pod{
			UID: types.UID(name), Namespace: a.namespace, Name: name, Node: fmt.Sprint("old-", i%2), Controller: controller,
			Labels: maps.Clone(podLabels), Spec: &corev1.PodSpec{}, Phase: corev1.PodRunning, Requests: cluster.Resources{Pods: 1},
			Scheduled: runStart.Add(-time.Hour), ReadySince: runStart.Add(-time.Hour + 10*time.Second),
		}
		if a.pod != nil {
			a.pod(i, &pod)
		}
		last = f.SetPod(pod)
	}
	return last.Workload()
}

func (f *fixture) addChild(parent cluster.OwnerRef, namespace, kind, name string, replicas int) cluster.OwnerRef {
	f.SetOwner(cluster.Owner{
		UID: types.UID(name), Kind: kind, Namespace: namespace, Name: name, Replicas: replicas, Controller: parent,
		Labels: map[string]string{cluster.TemplateHashLabel: "abc"}, Template: &cluster.Template{Spec: &corev1.PodSpec{}},
	})
	return cluster.OwnerRef{UID: types.UID(name), Kind: kind, Name: name}
}

// addPDB covers the pods with a label, and has the status that the disruption controller would give it.
func (f *fixture) addPDB(key, value string, maxUnavailable int) {
	pdb := f.SetPDB(cluster.PDB{
		Namespace: "shop", Name: value, Selector: labels.SelectorFromSet(labels.Set{key: value}), MaxUnavailable: new(intstr.FromInt(maxUnavailable)),
	})
	var status cluster.PDBStatus
	for pod := range pdb.Pods() {
		if !pod.Detached() {
			status.Expected++
		}
		if pod.Ready() {
			status.Healthy++
		}
	}
	status.DesiredHealthy = max(status.Expected-maxUnavailable, 0)
	status.Allowed = max(status.Healthy-status.DesiredHealthy, 0)
	f.SetPDBStatus(pdb, status)
}

func (f *fixture) addWebhookServedBy(name string) {
	service := cluster.Key{Namespace: "shop", Name: name}
	f.Services[service] = cluster.Service{Selector: map[string]string{"app": name}}
	f.Webhooks["policy"] = []cluster.Webhook{{Name: "policy", Service: service}}
}

// addSurged is a Deployment of one, whose pod a surge has detached and whose replacement is on pool new.
// The pod has no controller, as the first release leaves it. On the twin it has its Deployment.
func (f *fixture) addSurged(replacementReady bool) *cluster.Workload {
	return f.add(app{replicas: 2, owner: func(o *cluster.Owner) { o.Replicas = 1 }, pod: func(i int, pod *cluster.Pod) {
		if i == 0 {
			delete(pod.Labels, cluster.TemplateHashLabel)
			pod.Controller = cluster.OwnerRef{}
			pod.Annotations = map[string]string{cluster.DetachedFromAnnotation: "web", cluster.DetachedHashAnnotation: "abc"}
		} else if pod.Node = "new-0"; !replacementReady {
			pod.ReadySince = time.Time{}
		}
	}})
}

// unready makes the first pod lose its readiness at a time.
func unready(at time.Time) func(int, *cluster.Pod) {
	return func(i int, pod *cluster.Pod) {
		if i == 0 {
			pod.ReadySince, pod.LostReadiness = time.Time{}, at
		}
	}
}

func rolloutAllows(pods int) func(*cluster.Owner) {
	return func(o *cluster.Owner) { o.MaxUnavailable = intstr.FromInt(pods) }
}
