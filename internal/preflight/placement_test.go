package preflight_test

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

var onWeb = map[string]string{cluster.PoolLabel: "web"}

func TestOnlyWhatFitsNowAndWouldNotAfterwardsIsBlocked(t *testing.T) {
	const pinned = "blocker pinned:shop/deployment/cart"
	selecting := func(key, value string) func(*twin.Builder) {
		return deployment(twin.App{Replicas: 2, Selector: map[string]string{key: value}})
	}
	tiered := twin.Pool{Labels: map[string]string{"tier": "front"}}
	const dropTier, addTaint = "set: {config: {labels: {tier: null}}}", "set: {config: {taints: [{key: team, value: a, effect: NO_SCHEDULE}]}}"
	byName := selecting(cluster.PoolLabel, "web")
	runScenarios(t, []scenario{
		{name: "pool name", build: byName, want: []string{pinned}, says: []string{"temporary pool", "--retarget", "in-place"}},
		{name: "pool name, retargeted", build: byName, top: "retarget: true", want: []string{"note retarget:shop/deployment/cart"}},
		{name: "pool name, replaced and retargeted", build: byName, top: "retarget: true", change: "strategy: replace, newName: web2, " + newMachines,
			want: []string{"note retarget:shop/deployment/cart"}, says: []string{"That edit stays"}},
		{name: "retargeted under GitOps", top: "retarget: true", build: deployment(twin.App{Replicas: 2, Selector: onWeb, Owner: func(o *cluster.Owner) {
			o.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "shop"}
		}}), want: []string{"warning retarget:shop/deployment/cart"}, says: []string{"Flux"}},
		{name: "retargeting does not cure a machine type", top: "retarget: true", want: []string{pinned},
			build: deployment(twin.App{Replicas: 2, Selector: map[string]string{cluster.PoolLabel: "web", corev1.LabelInstanceTypeStable: "e2-standard-4"}})},
		{name: "machine type", build: selecting(corev1.LabelInstanceTypeStable, "e2-standard-4"), want: []string{pinned}, says: []string{"e2-standard-4"}},
		{name: "a label that stays", pool: tiered, build: selecting("tier", "front")},
		{name: "a label of GKE's", build: selecting("beta.kubernetes.io/os", "linux")},
		{name: "a label that goes", pool: tiered, build: selecting("tier", "front"), change: dropTier, want: []string{pinned}, says: []string{"tier=front"}},
		{name: "a label that another pool has", pool: tiered, change: dropTier, build: func(b *twin.Builder) {
			b.Pool(twin.Pool{Name: "other", Labels: tiered.Labels})
			selecting("tier", "front")(b)
		}},
		{name: "a label that goes in place", pool: tiered, build: selecting("tier", "front"), change: "strategy: in-place, " + dropTier, want: []string{"warning pinned:shop/deployment/cart"}},
		{name: "a label and a taint set by hand", build: func(b *twin.Builder) {
			node := *b.State().Nodes()[0]
			node.Labels = maps.Clone(node.Labels)
			node.Labels["tier"], node.Labels["node.gke.io/instance-id"] = "db", "17"
			node.Taints = []corev1.Taint{{Key: "slow", Effect: corev1.TaintEffectPreferNoSchedule}, {Key: "DeletionCandidateOfClusterAutoscaler", Effect: corev1.TaintEffectPreferNoSchedule}}
			b.State().SetNode(node)
			selecting("tier", "db")(b)
		}, want: []string{pinned, "warning set-by-hand:web"}, says: []string{": label tier=db (1 node), taint slow:PreferNoSchedule (1 node)."}},
		{name: "a new taint", build: deployment(twin.App{Replicas: 2}), change: addTaint, want: []string{"blocker untolerated:shop/deployment/cart", "warning pods-stay:web"}, says: []string{"team=a:NoSchedule"}},
		{name: "a new taint and GKE's own pods", build: func(b *twin.Builder) { b.Deployment(twin.App{Name: "gmp-system/operator", Replicas: 2}) }, change: addTaint,
			want: []string{"blocker untolerated:gmp-system/deployment/operator", "warning pods-stay:web"}, says: []string{"keep one pool without the taint"}},
		{name: "Arm", build: deployment(twin.App{Replicas: 2}), change: "set: {config: {machineType: t2a-standard-4}}",
			want: []string{"blocker untolerated:shop/deployment/cart"}, says: []string{"arm64"}},
		{name: "larger than a node", build: deployment(twin.App{Replicas: 2, MilliCPU: 3000}), change: "set: {config: {machineType: n2-standard-2}}", want: []string{"blocker no-room:shop/deployment/cart"}},
		{name: "templates", build: func(b *twin.Builder) {
			b.CronJob(twin.App{Name: "nightly", Selector: onWeb})
			b.Deployment(twin.App{Name: "idle", Selector: onWeb, Owner: func(o *cluster.Owner) { o.Replicas = 0 }})
			b.DaemonSet(twin.App{Name: "agent", Selector: onWeb})
			b.CronJob(twin.App{Name: "never-fitted", Selector: map[string]string{"gpu": "yes"}})
			b.DaemonSet(twin.App{Name: "gke-gmp-system/variant", Selector: map[string]string{"cloud.google.com/machine-family": "e2"}})
		}, want: []string{"blocker pinned:default/cronjob/nightly", "blocker pinned:default/deployment/idle", "blocker pinned:default/daemonset/agent"}},
	})
}

func TestVolumesThatCannotFollowAreBlocked(t *testing.T) {
	local := func(claim cluster.Key, volume string) func(*cluster.State) {
		return func(s *cluster.State) {
			node := s.Nodes()[0].Name
			if pods := s.Pods(); len(pods) > 0 {
				node = pods[0].Node
			}
			here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
			s.Volumes[volume] = cluster.Volume{Claim: claim, Local: true, NodeAffinity: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
			}}
		}
	}
	onDisks := statefulSet(twin.App{Replicas: 3, Disk: "pd-balanced"})
	const toC4, unlisted = "set: {config: {machineType: c4-standard-4, diskType: hyperdisk-balanced}}", "warning not-checked:quota/CPUS_PER_VM_FAMILY"
	runScenarios(t, []scenario{
		{name: "zonal disks", build: onDisks},
		{name: "a zone that goes", build: onDisks, change: "set: {locations: [europe-west1-b]}", want: []string{"blocker no-room:data/statefulset/db"}, says: []string{"zone"}},
		{name: "a family that cannot attach them, beside a pool that can", change: toC4, build: func(b *twin.Builder) {
			b.Pool(twin.Pool{Name: "other"})
			onDisks(b)
		}, want: []string{"blocker disk-type:data/statefulset/db", unlisted}, says: []string{"pd-balanced", "c4-standard-4"}},
		{name: "a disk of unknown type", build: onDisks, edit: func(s *cluster.State) { clear(s.Facts.DiskTypes) }, want: []string{"warning not-checked:disk-types/web"}},
		{name: "local and mounted", build: onDisks, edit: local(cluster.Key{Namespace: "data", Name: "data-db-0"}, "pvc-data-data-db-0"), want: []string{"blocker local-volume:data/statefulset/db"}},
		{name: "local and not mounted", edit: local(cluster.Key{Namespace: "data", Name: "old"}, "ssd-0"), want: []string{"blocker local-volume:data/persistentvolumeclaim/old"}, says: []string{"ssd-0"}},
		{name: "local and not claimed", edit: local(cluster.Key{}, "ssd-0"), want: []string{"warning local-volume:web"}},
	})
}
