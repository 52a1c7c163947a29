package preflight_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

func TestDowntimesAndLossesAreBlockersAndNothingElseIs(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "two replicas", build: deployment(twin.App{Replicas: 2})},
		{name: "one replica", build: deployment(twin.App{}), want: []string{"blocker downtime:shop/deployment/cart"}, says: []string{"--surge", "causes downtime"}},
		{name: "one replica with surge", build: deployment(twin.App{}), top: "surge: true", want: []string{"note surge:shop"}, says: []string{"cart"}},
		{name: "one replica on another pool", build: func(b *twin.Builder) {
			b.Pool(twin.Pool{Name: "other"})
			b.Deployment(twin.App{Name: "cart", On: "other"})
		}},
		{name: "single-writer volume with surge", build: deployment(twin.App{Disk: "pd-ssd"}), top: "surge: true", want: []string{"blocker downtime:shop/deployment/cart"}, says: []string{"cart-data"}},
		{name: "one stateful replica with surge", build: statefulSet(twin.App{}), top: "surge: true", want: []string{"blocker downtime:data/statefulset/db"}},
		{name: "GKE's own single replicas", build: func(b *twin.Builder) {
			b.Deployment(twin.App{Name: "gmp-system/gmp-operator"})
			b.StatefulSet(twin.App{Name: "gke-managed-cim/kube-state-metrics"})
		}, want: []string{"note gke-add-ons:prod"}, says: []string{"gmp-operator", "kube-state-metrics"}},
		{name: "bare pods, one finished, and mirror pods", build: func(b *twin.Builder) {
			b.BarePod(twin.App{Name: "debug"})
			b.BarePod(twin.App{Name: "done", Pod: func(p *cluster.Pod) { p.Phase = corev1.PodSucceeded }})
			b.MirrorPods(twin.App{Name: "kube-system/kube-proxy"})
		}, want: []string{"blocker bare-pod:default/pod/debug"}},
		{name: "orphan", build: func(b *twin.Builder) {
			b.BarePod(twin.App{Name: "left", Pod: func(p *cluster.Pod) { p.Controller = cluster.OwnerRef{UID: "gone", Kind: "DaemonSet", Name: "agent"} }})
		}, want: []string{"blocker bare-pod:default/pod/left"}, says: []string{"DaemonSet agent, which no longer exists"}},
		{name: "not safe to evict", build: deployment(twin.App{Replicas: 2, Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}),
			want: []string{"blocker not-safe-to-evict:shop/deployment/cart"}},
		{name: "running Job that asks not to be evicted", build: func(b *twin.Builder) {
			b.Job(twin.App{Name: "report", Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}})
		}, want: []string{"warning job:default/job/report"}, says: []string{"would override its mark"}},
		{name: "running Job", build: func(b *twin.Builder) { b.Job(twin.App{Name: "report"}) }, want: []string{"warning job:default/job/report"}, says: []string{"6 left"}},
		{name: "namespace being deleted", build: deployment(twin.App{}), edit: func(s *cluster.State) { s.Namespaces["shop"] = cluster.Namespace{Terminating: true} }},
		{name: "finalizer", build: func(b *twin.Builder) {
			b.BarePod(twin.App{Name: "held", Pod: func(p *cluster.Pod) {
				p.GraceEnds, p.Finalizers = p.Created.Add(time.Hour), []string{"example.com/hold"}
			}})
		}, want: []string{"blocker terminating:default/pod/held"}, says: []string{"example.com/hold"}},
		{name: "tolerates a cordon", build: deployment(twin.App{Replicas: 2, Spec: func(s *corev1.PodSpec) {
			s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}}), want: []string{"warning returns:shop/deployment/cart"}},
		{name: "names its node", build: func(b *twin.Builder) {
			node := b.State().Nodes()[0].Name
			b.Deployment(twin.App{Name: "tied", Replicas: 2, Spec: func(s *corev1.PodSpec) { s.NodeName = node }})
		}, want: []string{"blocker returns:default/deployment/tied"}},
		{name: "broken with no PDB", build: deployment(twin.App{Replicas: 3, Broken: 1}), want: []string{"warning broken:shop/deployment/cart"}, says: []string{"CrashLoopBackOff"}},
		{name: "in place moves nothing", build: deployment(twin.App{MinAvailable: "1"}), change: "strategy: in-place, set: {config: {labels: {a: b}}}"},
	})
}

func TestPDBsBlockOnlyWhenWaitingCannotHelp(t *testing.T) {
	const pdb, broken = "blocker budget:shop/deployment/cart", "warning broken:shop/deployment/cart"
	autoscaled := func(minimum int) func(*twin.Builder) {
		return func(b *twin.Builder) {
			b.Autoscaler(b.Deployment(twin.App{Name: "shop/cart", Replicas: 4, MinAvailable: "2"}), minimum, 8)
		}
	}
	editPDB := func(edit func(*cluster.PDB)) func(*cluster.State) {
		return func(s *cluster.State) {
			edited := *s.PDBs()[0]
			edit(&edited)
			s.SetPDB(edited)
		}
	}
	runScenarios(t, []scenario{
		{name: "allows one", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "10%"})},
		{name: "maxUnavailable 0", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "0"}), want: []string{pdb}, says: []string{"maxUnavailable: 0", "only starts a run that waits"}},
		{name: "minAvailable 100%", build: deployment(twin.App{Replicas: 4, MinAvailable: "100%"}), want: []string{pdb}},
		{name: "never allows, with surge", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "0"}), top: "surge: true"},
		{name: "one replica and minAvailable 1", build: deployment(twin.App{MinAvailable: "1"}), want: []string{pdb, "blocker downtime:shop/deployment/cart"}},
		{name: "overlap", build: func(b *twin.Builder) {
			deployment(twin.App{Replicas: 4, MaxUnavailable: "1"})(b)
			b.PDB("shop/everything", nil, "", "2")
		}, top: "surge: true", want: []string{"blocker budget-overlap:shop/deployment/cart"}, says: []string{"shop/cart, shop/everything"}},
		{name: "shut at the autoscaler's minimum", build: autoscaled(2), want: []string{"blocker budget-at-minimum:shop/deployment/cart"}},
		{name: "open at the autoscaler's minimum", build: autoscaled(3)},
		{name: "shut at the minimum, with surge", build: autoscaled(2), top: "surge: true"},
		{name: "sync failed", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "1"}), edit: editPDB(func(b *cluster.PDB) { b.Status.SyncFailed = "no scale subresource" }),
			want: []string{pdb}, says: []string{"SyncFailed", "no scale subresource"}},
		{name: "over a bare pod", build: func(b *twin.Builder) { b.BarePod(twin.App{Name: "debug", MaxUnavailable: "1"}) },
			want: []string{"blocker budget:default/pod/debug", "blocker bare-pod:default/pod/debug"}},
		{name: "sync failed over a Job", build: func(b *twin.Builder) { b.Job(twin.App{Name: "report", MaxUnavailable: "1"}) }, want: []string{"warning job:default/job/report"}},
		{name: "held shut by its own pods", build: deployment(twin.App{Replicas: 2, Broken: 2, MaxUnavailable: "1"}), want: []string{pdb, broken},
			says: []string{"AlwaysAllow", "kubectl delete pod -n shop cart-"}},
		{name: "broken pods may always go", build: deployment(twin.App{Replicas: 2, Broken: 2, MaxUnavailable: "1"}),
			edit: editPDB(func(b *cluster.PDB) { b.AlwaysAllowUnready = true }), want: []string{broken}},
		{name: "spent on a broken pod", build: deployment(twin.App{Replicas: 4, Broken: 1, MaxUnavailable: "1"}), want: []string{pdb, broken}},
		{name: "spent on a pod that has just started", build: deployment(twin.App{Replicas: 4, MaxUnavailable: "1"}), edit: func(s *cluster.State) {
			young := *s.Pods()[0]
			young.Created, young.ReadySince = s.Now, time.Time{}
			s.SetPod(young)
			editPDB(func(b *cluster.PDB) { b.Status.Healthy, b.Status.Allowed = 3, 0 })(s)
		}, want: []string{"warning budget:shop/deployment/cart"}},
		{name: "an operator opens it", build: func(b *twin.Builder) {
			b.Custom("Cluster", twin.App{Name: "data/pg", Replicas: 3, MinAvailable: "3", Labels: map[string]string{"cnpg.io/cluster": "pg"}})
		}, want: []string{"warning operator:data/cluster/pg"}, says: []string{"every replica is Ready"}},
	})
}

func TestWhatSurroundsAWorkloadIsReported(t *testing.T) {
	webhook := func(replicas int) func(*twin.Builder) {
		return func(b *twin.Builder) { b.Webhook(b.Deployment(twin.App{Name: "policy", Replicas: replicas})) }
	}
	runScenarios(t, []scenario{
		{name: "webhook with two replicas", build: webhook(2), want: []string{"note webhook:default/deployment/policy"}},
		{name: "webhook that guards its only pod", build: webhook(1), want: []string{"blocker webhook:default/deployment/policy", "blocker downtime:default/deployment/policy"}},
		{name: "the same with surge", build: webhook(1), top: "surge: true"},
		{name: "local traffic", build: func(b *twin.Builder) {
			b.Service(b.Deployment(twin.App{Name: "edge/ingress", Replicas: 2}), true)
			b.Service(b.Deployment(twin.App{Name: "shop/cart", Replicas: 2}), false)
			b.Service(b.DaemonSet(twin.App{Name: "logs/agent"}), true)
		}, want: []string{"warning local-traffic:edge"}},
		{name: "custom scheduler", build: deployment(twin.App{Replicas: 2, Spec: func(s *corev1.PodSpec) { s.SchedulerName = "volcano" }}), want: []string{"warning not-checked:scheduler/volcano"}},
		{name: "unknown operator", build: func(b *twin.Builder) { b.Custom("Thing", twin.App{Name: "thing", Replicas: 2}) }, want: []string{"note not-checked:operators"}},
	})
}

func TestEmptyDirsCountOnlyWhereTheyMayHoldData(t *testing.T) {
	mounted := func(container, path string, medium corev1.StorageMedium) func(*corev1.PodSpec) {
		return func(s *corev1.PodSpec) {
			s.Volumes = append(s.Volumes, corev1.Volume{Name: "files", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}})
			if container != "" {
				s.Containers = append([]corev1.Container{{Name: container}}, s.Containers...)
			}
			s.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: path}}
		}
	}
	data := mounted("", "/data", "")
	runScenarios(t, []scenario{
		{name: "a StatefulSet's only data", build: statefulSet(twin.App{Replicas: 2, Spec: data}), want: []string{"blocker data-loss:data/statefulset/db"}},
		{name: "beside a claim", build: statefulSet(twin.App{Replicas: 2, Spec: data, Disk: "pd-ssd"}), want: []string{"blocker empty-dir:data"}},
		{name: "a Deployment's", build: deployment(twin.App{Replicas: 2, Spec: data}), want: []string{"blocker empty-dir:shop"}, says: []string{"cart (files)"}},
		{name: "not /tmp by its first letters", build: deployment(twin.App{Replicas: 2, Spec: mounted("", "/tmpl", "")}), want: []string{"blocker empty-dir:shop"}},
		{name: "memory", build: statefulSet(twin.App{Replicas: 2, Spec: mounted("", "/data", corev1.StorageMediumMemory)})},
		{name: "/tmp", build: statefulSet(twin.App{Replicas: 2, Spec: mounted("", "/tmp", "")})},
		{name: "a mesh's", build: statefulSet(twin.App{Replicas: 2, Spec: mounted("istio-proxy", "/var/lib/istio", "")})},
		{name: "another sidecar's", build: statefulSet(twin.App{Replicas: 2, Spec: mounted("shipper", "/spool", "")})},
		{name: "declared disposable", build: statefulSet(twin.App{Replicas: 2, Spec: data,
			Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "cache, files"}})},
	})
}
