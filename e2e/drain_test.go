package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/display"
)

func TestWorkloadsWithNoPDBKeepTheirReadyPods(t *testing.T) {
	slow := harness.StartsIn(time.Second)
	r := newDrainRig(t, 4, harness.DaemonSet("logs"),
		harness.Deployment("one", 1, slow), harness.Deployment("two", 2, slow), harness.Deployment("eight", 8, slow), harness.StatefulSet("three", 3, slow))

	result := r.expectDone(r.migrate("--surge"))

	r.expectAtLeast(map[string]int{"one": 1, "two": 1, "eight": 6, "three": 2})
	for _, w := range result.Workloads {
		if seen := r.FewestReady(w.Name); w.MinReady != seen || w.DowntimeSeconds != 0 || r.Moves(w.Name) != 2*w.Replicas {
			t.Errorf("reported %+v, but the watch saw %d ready and %d moves", w, seen, r.Moves(w.Name))
		}
	}
	if len(result.Workloads) != 4 {
		t.Errorf("reported %+v, want the four workloads", result.Workloads)
	}
}

// So large a workload's pods are evicted several at a time, and with no PDB the API server would let them all go.
func TestALargeWorkloadWithNoPDBKeepsThreeQuarters(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 6, harness.Deployment("many", 100, harness.StartsIn(2*time.Second)))

	r.expectDone(r.migrate())

	r.expectAtLeast(map[string]int{"many": 75})
	if moves := r.Moves("many"); moves != 200 {
		t.Errorf("its 100 pods made %d moves", moves)
	}
}

func TestSurgeOpensShutPDBsAndEditsNoWorkload(t *testing.T) {
	harness.Long(t)
	flux := harness.Deployment("flux-app", 1)
	flux.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}
	idle := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "idle"},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			MinReplicas: new(int32(1)), MaxReplicas: 5,
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "idle"},
		},
	}
	r := newDrainRig(t, 2, flux, harness.Deployment("idle", 1), harness.MinAvailable("idle", 1), idle,
		harness.Deployment("frozen", 3), harness.MaxUnavailable("frozen", 0), harness.Deployment("paused", 1))
	r.patchDeployment("paused", `{"spec":{"paused":true}}`)
	r.Settle()

	r.expectDone(r.migrate("--surge"))

	sizes := map[string]int{"flux-app": 1, "idle": 1, "frozen": 3, "paused": 1}
	r.expectAtLeast(sizes)
	for _, call := range r.Writes() {
		if strings.HasPrefix(call.Resource, "deployments") || strings.HasPrefix(call.Resource, "replicasets") || call.Resource == "poddisruptionbudgets" {
			t.Errorf("the run called %s %s", call.Kind(), call.Name)
		}
	}
	for app, size := range sizes {
		pods := r.Pods(app)
		if len(pods) != size || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return metav1.GetControllerOf(&pod) == nil }) {
			t.Errorf("%s is left with %d pods, or with one that has no owner", app, len(pods))
		}
	}
}

// rolloutOf is a ReplicaSet as an Argo Rollout would own it.
func rolloutOf(name string, replicas int) *appsv1.ReplicaSet {
	d := harness.Deployment(name, replicas)
	d.Name, d.OwnerReferences = name+"-5d8f", operatorRef("Rollout", name)
	return &appsv1.ReplicaSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template}}
}

func TestEachLossNeedsItsOwnConsentAndComesLast(t *testing.T) {
	r := newDrainRig(t, 2, harness.Deployment("front", 3), harness.StatefulSet("redis", 1), rolloutOf("argo", 1),
		harness.Deployment("guarded", 2, podsAnnotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")),
		harness.BarePod("debug"), harness.BarePod("finished"), harness.DaemonSet("orphan"))
	r.AddDisk("uploads", harness.Zone, "pd-balanced")
	r.Apply(harness.Deployment("wiki", 1, harness.Mounts("uploads")))
	for _, node := range r.Nodes("web") {
		mirror := harness.BarePod("kube-proxy", podsAnnotated(corev1.MirrorPodAnnotationKey, "hash"))
		mirror.Name, mirror.Spec.NodeName = "kube-proxy-"+node.Name, node.Name
		mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
		r.Apply(mirror)
	}
	r.Finish("finished")
	r.must(r.Client.AppsV1().DaemonSets(harness.Namespace).Delete(t.Context(), "orphan", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	r.Eventually("the DaemonSet's pods to be orphans", func() bool {
		return r.Pods("finished")[0].Status.Phase == corev1.PodSucceeded &&
			!slices.ContainsFunc(r.Pods("orphan"), func(pod corev1.Pod) bool { return len(pod.OwnerReferences) > 0 })
	})
	r.Settle()

	want := []string{
		"bare-pod:shop/pod/debug", "downtime:shop/deployment/wiki", "downtime:shop/rollout/argo", "downtime:shop/statefulset/redis",
		"not-safe-to-evict:shop/deployment/guarded",
	}
	for _, pod := range r.Pods("orphan") {
		want = append(want, "bare-pod:shop/pod/"+pod.Name)
	}
	slices.Sort(want)
	if got := blockerIDs(r.migrate("--surge").Wait().Expect(3, "refused")); !slices.Equal(got, want) {
		t.Fatalf("blockers:\n got %v\nwant %v", got, want)
	}
	r.ExpectNoChange()

	flags := []string{"--surge"}
	for _, id := range want {
		flags = append(flags, "--accept", id)
	}
	r.expectDone(r.migrate(flags...))

	r.expectAtLeast(map[string]int{"front": 2, "guarded": 1})
	r.expectEvictions("kube-proxy", 0, 0)
	r.expectEvictions("finished", 0, 0)
	safeMoves := 0
	for _, event := range r.History() {
		switch {
		case event.Kind == harness.PodReady && (event.App == "front" || event.App == "guarded"):
			safeMoves++
		case event.Kind == harness.PodStopping && safeMoves < 5 && slices.Contains([]string{"redis", "argo", "wiki", "debug", "orphan"}, event.App):
			t.Errorf("%s was stopped after only %d of the 5 moves that cost nothing", event.Pod, safeMoves)
		case event.Kind == harness.PodReady && event.App == "wiki" && event.Ready > 1:
			t.Error("two pods had the single-writer volume at once")
		}
	}
}

func blockerIDs(result *harness.Result) []string {
	var ids []string
	for _, finding := range result.Findings {
		if finding.Severity == "blocker" {
			ids = append(ids, finding.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestWhatWouldStallIsRefusedBeforeAnythingIsMade(t *testing.T) {
	harness.Long(t)
	second := harness.MaxUnavailable("doubled", 1)
	second.Name = "doubled-again"
	operated := harness.BarePod("operated")
	operated.OwnerReferences = operatorRef("Database", "operated")
	r := newDrainRig(t, 2,
		harness.Deployment("doubled", 3), harness.MaxUnavailable("doubled", 1),
		harness.Deployment("never", 2), harness.MinAvailable("never", 2),
		harness.Deployment("crashing", 2, harness.NeverReady()), harness.MaxUnavailable("crashing", 1),
		operated, harness.MaxUnavailable("operated", 1),
		harness.Deployment("single", 1), harness.MaxUnavailable("single", 1),
		harness.Deployment("sound", 2), harness.MaxUnavailable("sound", 1))
	// The disruption controller tells only one of a pod's PDBs that it has turned Ready, so the second comes later.
	r.Apply(second, harness.Deployment("nailed", 2, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = r.Nodes("web")[0].Name }))
	r.Settle()
	r.Eventually("the pods to crash", func() bool {
		return !slices.ContainsFunc(r.Pods("crashing"), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	})

	result := r.migrate().Wait().Expect(3, "refused")

	r.ExpectNoChange()
	for object, phrases := range map[string][]string{
		"doubled":  {"doubled-again"},
		"never":    {"--surge"},
		"crashing": {"AlwaysAllow", "kubectl delete pod"},
		"operated": {"SyncFailed"},
		"single":   {"--surge"},
		"nailed":   {r.Nodes("web")[0].Name},
	} {
		var said string
		for _, finding := range result.Findings {
			if finding.Severity == "blocker" && strings.Contains(finding.ID, object) {
				said += finding.Message + " " + finding.Fix + "\n"
			}
		}
		for _, phrase := range phrases {
			if !strings.Contains(said, phrase) {
				t.Errorf("the blockers of %s do not say %q: %s", object, phrase, said)
			}
		}
	}
	if ids := strings.Join(blockerIDs(result), " "); strings.Contains(ids, "sound") {
		t.Errorf("a sound workload is blocked: %s", ids)
	}
}

func TestWorkloadsThatWereBrokenDoNotHoldUpTheRun(t *testing.T) {
	harness.Long(t)
	lenient := harness.MaxUnavailable("lenient", 1)
	lenient.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	r := newDrainRig(t, 2, harness.Deployment("front", 2), harness.DaemonSet("bad-agent", harness.NeverReady()),
		harness.Deployment("crashing", 2, harness.NeverReady()), harness.Deployment("lenient", 2, harness.NeverReady()), lenient,
		harness.Deployment("too-big", 1, harness.Requests("64", "1Gi"), harness.Unsettled()))
	r.Eventually("the pods to crash", func() bool {
		return !slices.ContainsFunc(r.Pods(""), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodRunning })
	})

	result := r.expectDone(r.migrate())

	r.expectAtLeast(map[string]int{"front": 1})
	if !slices.ContainsFunc(result.Findings, func(f harness.Finding) bool { return strings.Contains(f.ID+f.Message, "crashing") }) {
		t.Errorf("the broken workload is not reported: %+v", result.Findings)
	}
}

func TestJobIsWaitedForUnlessItsEvictionIsAccepted(t *testing.T) {
	harness.Long(t)
	report := harness.Job("report")
	report.Spec.BackoffLimit = new(int32(0))
	r := newDrainRig(t, 2, harness.Deployment("front", 2), report, harness.MaxUnavailable("report", 1), harness.Job("retried"))

	run := r.migrate("--accept", "job:shop/job/retried")
	r.awaitWait(run, "report", "retries left: 0")
	r.awaitMoves("retried", 1)
	r.expectOriginalIntact()
	r.Finish("report")

	r.expectDone(run)
	r.expectEvictions("report", 0, 0)
	job, err := r.Client.BatchV1().Jobs(harness.Namespace).Get(t.Context(), "report", metav1.GetOptions{})
	if r.must(err); job.Status.Succeeded != 1 || job.Status.Failed != 0 {
		t.Errorf("the Job's status is %+v", job.Status)
	}
}

func TestDelicateWorkloadsMoveOnePodAtATime(t *testing.T) {
	harness.Long(t)
	dns := harness.Deployment("kube-dns", 8, harness.In("kube-system"), podsLabelled("k8s-app", "kube-dns"))
	addOn := harness.Deployment("metrics-server", 1, harness.In("kube-system"))
	addOn.Labels = map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}
	settling := harness.Deployment("settling", 2)
	settling.Spec.MinReadySeconds = 2
	r := newDrainRig(t, 2, dns, addOn, settling, harness.Deployment("injector", 1), harness.Deployment("front", 4))
	r.AddWebhook(harness.Webhook{Name: "injector", Resource: "pods", Backend: "injector"})

	r.expectDone(r.migrate("--surge"))

	r.expectAtLeast(map[string]int{"kube-dns": 7, "injector": 1, "front": 3, "settling": 1})
	for _, call := range r.Writes() {
		if call.Namespace == "kube-system" && !slices.Contains([]string{"pods/eviction", "leases", "configmaps"}, call.Resource) {
			t.Errorf("one of GKE's own was edited: %s %s", call.Kind(), call.Name)
		}
	}
	// The cluster's timestamps are whole seconds, and the watch may hear late of a pod turning Ready.
	const leastSettling = time.Second
	var ready time.Time
	for _, event := range r.History() {
		switch {
		case event.App != "settling":
		case event.Kind == harness.PodReady:
			ready = event.At
		case event.Kind == harness.PodStopping && event.At.Sub(ready) < leastSettling:
			t.Errorf("%s was stopped %v after its sibling turned Ready", event.Pod, event.At.Sub(ready))
		}
	}
}

func TestWebhooksOnlyBackendGoesAlone(t *testing.T) {
	harness.Long(t)
	slow := harness.StartsIn(time.Second)
	r := newDrainRig(t, 2, harness.Deployment("front", 2), harness.Deployment("injector", 1, slow),
		harness.StatefulSet("cache", 1, slow), harness.StatefulSet("queue", 1, slow))
	r.AddWebhook(harness.Webhook{Name: "injector", Resource: "pods", Backend: "injector"})

	r.expectDone(r.migrate("--accept", "downtime:shop/*"))

	down := map[string]int{}
	for _, event := range r.History() {
		switch event.Kind {
		case harness.PodUnready:
			down[event.App]++
		case harness.PodReady:
			down[event.App]--
		default:
		}
		if down["injector"] > 0 && down["front"]+down["cache"]+down["queue"] > 0 {
			t.Fatalf("pods were down along with the webhook: %v", down)
		}
	}
	r.expectEvictions("injector", 2, 2)
}

func TestOperatorsPodsShareOnePDBWhateverTheirRole(t *testing.T) {
	harness.Long(t)
	var objects []runtime.Object
	for _, name := range []string{"pg-1", "pg-2", "pg-3"} {
		set := harness.StatefulSet("pg", 1, podsLabelled("cnpg.io/cluster", "pg"), podsLabelled("instance", name), harness.StartsIn(time.Second))
		set.Name, set.OwnerReferences = name, operatorRef("Cluster", "pg")
		set.Spec.Selector.MatchLabels["instance"] = name
		objects = append(objects, set)
	}
	primary := harness.MinAvailable("pg", 1)
	primary.Spec.Selector.MatchLabels["role"] = "primary"
	r := newDrainRig(t, 3, append(objects, primary)...)
	r.patchPod("pg-1-0", `{"metadata":{"labels":{"role":"primary"}}}`)
	r.Settle()

	plan := r.Run("plan", "--pool", "web", "--machine-type", drainTarget)
	if !slices.ContainsFunc(plan.Findings, func(f harness.Finding) bool {
		return strings.Contains(f.ID, "pg") && strings.Contains(f.Message+f.Fix, "cordon")
	}) {
		t.Errorf("the plan does not say that a cordon may set the operator off: %+v", plan.Findings)
	}
	var flags []string
	for _, id := range blockerIDs(plan) {
		flags = append(flags, "--accept", id)
	}
	run := r.migrate(flags...)
	r.awaitWait(run, "PDB shop/pg")
	r.expectEvictions("pg-1", 0, 0)
	// The operator switches over, and for a while no pod is the primary.
	r.patchPod("pg-1-0", `{"metadata":{"labels":{"role":null}}}`)

	r.expectDone(run)
	r.expectAtLeast(map[string]int{"pg": 2})
}

func TestBalancersKeepTheirNodesAndTheHealthCheckGuardsTheOriginal(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("ingress", 2), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "ingress"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
			Selector: map[string]string{harness.AppLabel: "ingress"}, Ports: []corev1.ServicePort{{Port: 80}},
		},
	})

	result := r.migrate("--health-check", "test -e "+display.ShellCommand(t.TempDir()+"/healthy"), "--stall-timeout", drainPatience).Wait()
	if result.Code == 0 || !strings.Contains(result.Message, "health") {
		t.Errorf("exit %d: %s", result.Code, result.Message)
	}
	r.expectOriginalIntact()
	if result.Finding("local-traffic:") == nil {
		t.Errorf("no warning of externalTrafficPolicy: Local in %+v", result.Findings)
	}

	r.resume("--health-check", "true", "--until", "drain-original").Wait().Expect(4, "stopped")
	for _, node := range r.Nodes("") {
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
			t.Errorf("node %s was taken out of the balancers", node.Name)
		}
	}
	r.expectAtLeast(map[string]int{"ingress": 1})
}
