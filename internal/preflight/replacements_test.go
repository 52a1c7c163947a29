package preflight_test

import (
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

func editNodes(edit func(*cluster.Node)) func(*cluster.State) {
	return func(s *cluster.State) {
		for _, node := range s.Nodes() {
			edited := *node
			edit(&edited)
			s.SetNode(edited)
		}
	}
}

func TestWhatAPodNeedsOfThePool(t *testing.T) {
	sysctl := func(name string) func(*twin.Builder) {
		return deployment(twin.App{Replicas: 2, Spec: func(spec *corev1.PodSpec) {
			spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: name}}}
		}})
	}
	allowsNet := twin.Pool{Edit: func(p *containerpb.NodePool) {
		p.Config.KubeletConfig = &containerpb.NodeKubeletConfig{AllowedUnsafeSysctls: []string{"net.*"}}
	}}
	hostPort := func(name string) func(*twin.Builder) {
		return func(b *twin.Builder) {
			b.DaemonSet(twin.App{Name: "agent", Spec: func(spec *corev1.PodSpec) {
				spec.Containers[0].Ports = []corev1.ContainerPort{{Name: name, HostPort: 9100}}
			}})
		}
	}
	public := editNodes(func(node *cluster.Node) { node.ExternalIP = "203.0.113.9" })
	const noSysctls, cart = "set: {config: {machineType: n2-standard-4, kubeletConfig: null}}", "shop/deployment/cart"
	runScenarios(t, []scenario{
		{name: "an unsafe sysctl", pool: allowsNet, build: sysctl("net/core/somaxconn"), change: noSysctls, want: []string{"blocker kubelet:" + cart}},
		{name: "a safe sysctl", pool: allowsNet, build: sysctl("net.ipv4.tcp_syncookies"), change: noSysctls},
		{
			name: "another operating system", change: "set: {config: {imageType: WINDOWS_LTSC_CONTAINERD}}", want: []string{"blocker kubelet:" + cart},
			build: deployment(twin.App{Replicas: 2, Spec: func(spec *corev1.PodSpec) { spec.OS = &corev1.PodOS{Name: corev1.Linux} }}),
		},
		{
			name: "huge pages", change: "set: {config: {linuxNodeConfig: null}}", want: []string{"blocker no-room:" + cart}, says: []string{"hugepages-2Mi"},
			pool: twin.Pool{Edit: func(p *containerpb.NodePool) {
				p.Config.LinuxNodeConfig = &containerpb.LinuxNodeConfig{Hugepages: &containerpb.LinuxNodeConfig_HugepagesConfig{HugepageSize2M: new(int32(512))}}
			}},
			build: deployment(twin.App{Replicas: 2}),
			edit: func(s *cluster.State) {
				pages := cluster.ResourcesOf(corev1.ResourceList{"hugepages-2Mi": resource.MustParse("1Gi")})
				editNodes(func(node *cluster.Node) { node.Allocatable = node.Allocatable.Plus(pages) })(s)
				for _, pod := range s.Pods() {
					edited := *pod
					edited.Requests = pod.Requests.Plus(pages)
					s.SetPod(edited)
				}
			},
		},
		{name: "replicas that share a disk", build: deployment(twin.App{Replicas: 2, Disk: "pd-balanced"}), want: []string{"blocker shared-volume:" + cart}},
		{name: "a host port on public nodes", build: hostPort("https"), edit: public, want: []string{"warning node-addresses:web"}, says: []string{"203.0.113.9"}},
		{name: "an exporter's host port", build: hostPort("http-metrics"), edit: public},
	})
}

func TestWhatTheRunbookSaysOfWorkloads(t *testing.T) {
	const db = "data/statefulset/db"
	kafka := twin.App{Replicas: 3, Labels: map[string]string{"strimzi.io/cluster": "db"}}
	runScenarios(t, []scenario{
		{name: "by hand", top: "workloads: [{match: [data/*], manual: true}]", build: statefulSet(twin.App{MinAvailable: "1"}), want: []string{"warning manual:" + db}},
		{
			name: "in place", top: "workloads: [{match: [data/*], settle: 1m}]", change: "strategy: in-place, " + newMachines,
			build: statefulSet(twin.App{Replicas: 3, MinAvailable: "2"}), want: []string{"blocker manual:" + db, "blocker in-place-roll:web"},
		},
		{name: "Strimzi with no Drain Cleaner", build: statefulSet(kafka), want: []string{"warning operator:" + db}, says: []string{"no Drain Cleaner"}},
		{
			name: "every gate timed out", build: statefulSet(twin.App{Replicas: 3, Pod: func(pod *cluster.Pod) { pod.GateTimedOut = true }}),
			want: []string{"warning unhealthy:" + db},
		},
	})
}
