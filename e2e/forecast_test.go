package e2e

import (
	"math"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func TestForecastMatchesTheRun(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 4))
	c.Apply(
		harness.DaemonSet("logs"),
		harness.Deployment("cart", 4, harness.StartsIn(6*time.Second), harness.StopsIn(2*time.Second)), harness.MaxUnavailable("cart", 1),
		harness.Deployment("front", 8, harness.StartsIn(3*time.Second)),
		harness.Deployment("search", 5, harness.StartsIn(4*time.Second)), harness.MinAvailable("search", 3),
		harness.Deployment("admin", 1, harness.StartsIn(4*time.Second)),
		harness.StatefulSet("queue", 3, harness.StartsIn(4*time.Second), harness.StopsIn(2*time.Second)),
		harness.StatefulSet("cache", 1, harness.StartsIn(3*time.Second), harness.StopsIn(time.Second)),
	)
	c.Settle()
	change := []string{"--pool", "web", "--machine-type", "n2-standard-8", "--surge", "--accept", "downtime:shop/statefulset/cache"}

	forecast := c.Run("plan", change...).Expect(0, "planned")
	observed := c.Run("run", append(change, "--yes")...).Expect(0, "done")

	off := forecast.DrainSeconds/observed.DrainSeconds - 1
	t.Logf("drainSeconds: forecast %.1f, observed %.1f (%+.0f%%)", forecast.DrainSeconds, observed.DrainSeconds, 100*off)
	if math.Abs(off) > 0.2 {
		t.Error("the forecast is off by more than 20%")
	}
	if len(forecast.Workloads) != 6 {
		t.Errorf("the forecast has these workloads: %+v", forecast.Workloads)
	}
	for _, w := range forecast.Workloads {
		if fewest := c.FewestReady(w.Name); w.MinReady != fewest {
			t.Errorf("%s: forecast to keep %d ready, and kept %d", w.Name, w.MinReady, fewest)
		}
	}
}

// addStockWorkloads adds what a default GKE cluster runs, as far as a drain can tell.
func addStockWorkloads(c *harness.Cluster) {
	managed := map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}
	system := func(namespace, cpu string, more ...harness.Option) []harness.Option {
		return append(more, harness.In(namespace), harness.Requests(cpu, "50Mi"),
			harness.Tolerates("components.gke.io/gke-managed-components"), harness.Tolerates("CriticalAddonsOnly"))
	}
	addOn := func(name string, replicas int, cpu string, more ...harness.Option) {
		deployment := harness.Deployment(name, replicas, system("kube-system", cpu, more...)...)
		deployment.Labels = managed
		c.Apply(deployment)
	}
	scratch := func(path string) harness.Option {
		return func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: path}}
		}
	}
	onLinux := harness.Selects("beta.kubernetes.io/os", "linux")
	addOn("kube-dns", 2, "265m", func(pod *corev1.PodTemplateSpec) {
		pod.Labels["k8s-app"], pod.Spec.PriorityClassName = "kube-dns", "system-cluster-critical"
	})
	addOn("kube-dns-autoscaler", 1, "20m")
	addOn("konnectivity-agent", 3, "15m", onLinux, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}}
	})
	addOn("konnectivity-agent-autoscaler", 1, "10m", onLinux)
	addOn("metrics-server-v1", 1, "44m", scratch("/tmp"))
	addOn("event-exporter-gke", 1, "3m")
	addOn("l7-default-backend", 1, "10m")
	daemonSets := []*appsv1.DaemonSet{
		harness.DaemonSet("fluentbit-gke", system("kube-system", "105m")...), harness.DaemonSet("gke-metrics-agent", system("kube-system", "19m")...),
		harness.DaemonSet("pdcsi-node", system("kube-system", "10m")...), harness.DaemonSet("collector", system("gmp-system", "5m", scratch("/data"))...),
		// The machine's size picks among variants of an agent.
		harness.DaemonSet("metrics-small", system("kube-system", "5m", harness.Selects("cloud.google.com/gke-cpu-scaling-level", "2"))...),
		harness.DaemonSet("nvidia-gpu-device-plugin", system("kube-system", "50m", harness.Selects("cloud.google.com/gke-accelerator", "nvidia-l4"))...),
	}
	for _, set := range daemonSets {
		set.Labels = managed
		c.Apply(set)
	}
	c.Apply(
		harness.Deployment("gmp-operator", 1, system("gmp-system", "1m")...),
		harness.Deployment("rule-evaluator", 0, system("gmp-system", "1m")...),
		harness.StatefulSet("alertmanager", 0, system("gmp-system", "1m", scratch("/alertmanager-data"))...),
		harness.StatefulSet("kube-state-metrics", 1, system("gke-managed-cim", "105m", scratch("/data"))...),
		&autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: "gke-managed-cim", Name: "kube-state-metrics"},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				MaxReplicas: 10, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "kube-state-metrics"},
			},
		},
		harness.BarePod("hubble-generate-certs", harness.In("kube-system")),
	)
	c.Finish("hubble-generate-certs")
	for _, node := range c.Nodes("") {
		proxy := harness.BarePod("kube-proxy-"+node.Name, harness.In("kube-system"), harness.Tolerates(""))
		proxy.Annotations, proxy.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "static"}, node.Name
		proxy.Labels = nil
		proxy.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
		c.Apply(proxy)
	}
}

func TestAStockClusterMigratesWithNoAlarm(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	pool := harness.Pool("default-pool", 3)
	pool.Config.MachineType = "e2-medium"
	c.AddPool(pool)
	addStockWorkloads(c)
	c.Apply(harness.Deployment("hello", 1))
	c.Settle()
	c.Eventually("the certificate pod to finish", func() bool { return c.Pods("hubble-generate-certs")[0].Status.Phase == corev1.PodSucceeded })

	result := c.Run("run", "--pool", "default-pool", "--machine-type", "e2-standard-4", "--surge", "--yes").Expect(0, "done")

	for _, finding := range result.Findings {
		if finding.Severity != "note" {
			t.Errorf("%s %s: %s", finding.Severity, finding.ID, finding.Message)
		}
	}
	if result.Finding("gke-add-ons:") == nil {
		t.Errorf("no note tells of GKE's own single replicas: %+v", result.Findings)
	}
	if hello, dns := c.FewestReady("hello"), c.FewestReady("kube-dns"); hello < 1 || dns < 1 {
		t.Errorf("hello fell to %d ready pods and kube-dns to %d", hello, dns)
	}
}
