package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// randomCluster is a cluster and a change to its pool web. Nothing here knows whether the change can succeed: every
// constraint is drawn from a range in which it sometimes can.
type randomCluster struct {
	*rand.Rand
	original, other *containerpb.NodePool
	// flags ask poolmigrate for the change, and edits make the same change for the plain loop.
	flags   []string
	edits   []func(*containerpb.NodePool)
	replace bool
	agent   *appsv1.DaemonSet
	apps    []*appsv1.Deployment
	// disks gives the zone of each claim.
	disks map[string]string
	// tolerated is the key of a taint that every app tolerates.
	tolerated string
	drawn     []string
}

var allZones = []string{harness.Region + "-b", harness.Region + "-c", harness.Region + "-d"}

var hazards = []struct {
	name string
	add  func(*randomCluster)
}{
	{"selector", (*randomCluster).addSelector},
	{"requests", (*randomCluster).addRequests},
	{"spread", (*randomCluster).addSpread},
	{"taint", (*randomCluster).addTaint},
	{"anti-affinity", (*randomCluster).addAntiAffinity},
	{"volume-zone", (*randomCluster).addZonalVolumes},
	{"affinity", (*randomCluster).addAffinity},
	{"host-port", (*randomCluster).addHostPort},
	{"pod-count", (*randomCluster).addPodCount},
	{"attach-limit", (*randomCluster).addManyDisks},
}

func newRandomCluster(seed int) *randomCluster {
	r := &randomCluster{Rand: rand.New(rand.NewPCG(uint64(seed), 4)), disks: map[string]string{}}
	zones := 1 + r.IntN(3)
	r.original = harness.Pool("web", 1+r.IntN(2)+2/(zones+1))
	r.original.Locations, r.original.Config.Labels = allZones[:zones], map[string]string{"tier": "front"}
	r.replace = r.IntN(4) == 0
	r.agent = harness.DaemonSet("agent", harness.Requests(r.milliCPU(50, 400), "100Mi"))
	if r.IntN(4) == 0 {
		r.other = harness.Pool("other", 1)
		r.other.Locations, r.other.Config.MachineType = allZones[:1], "n2d-standard-2"
	}
	r.change("--label=generation=2", func(p *containerpb.NodePool) { p.Config.Labels["generation"] = "2" })
	// Taking the first in turn gives every kind its share of even a few clusters.
	for _, i := range []int{seed % len(hazards), r.IntN(3 * len(hazards))} {
		if i < len(hazards) && !strings.Contains(strings.Join(r.drawn, "+"), hazards[i].name) {
			r.drawn = append(r.drawn, hazards[i].name)
			hazards[i].add(r)
		}
	}
	for range 1 + r.IntN(2) {
		r.app(2+r.IntN(2), harness.Requests(r.milliCPU(20, 120), "128Mi"))
	}
	if r.tolerated != "" {
		for _, app := range r.apps {
			harness.Tolerates(r.tolerated)(&app.Spec.Template)
		}
	}
	return r
}

func (r *randomCluster) milliCPU(least, most int) string {
	return strconv.Itoa(least+r.IntN(most-least)) + "m"
}

func (r *randomCluster) coin() bool { return r.IntN(2) == 0 }

func (r *randomCluster) oneOf(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r *randomCluster) nodes() int {
	return int(r.original.InitialNodeCount) * len(r.original.Locations)
}

func (r *randomCluster) app(replicas int, options ...harness.Option) string {
	name := "app" + strconv.Itoa(len(r.apps))
	r.apps = append(r.apps, harness.Deployment(name, replicas, append(options, harness.Unsettled())...))
	return name
}

// change ignores a second value for a flag.
func (r *randomCluster) change(flag string, edit func(*containerpb.NodePool)) {
	name := flag[:strings.LastIndex(flag, "=")+1]
	if !strings.Contains(strings.Join(r.flags, " "), name) {
		r.flags, r.edits = append(r.flags, flag), append(r.edits, edit)
	}
}

func (r *randomCluster) target(name string) *containerpb.NodePool {
	target := proto.CloneOf(r.original)
	target.Name = name
	for _, edit := range r.edits {
		edit(target)
	}
	return target
}

func (r *randomCluster) machine(name string) {
	r.change("--machine-type="+name, func(p *containerpb.NodePool) { p.Config.MachineType = name })
}

func (r *randomCluster) perZone(nodes int) {
	nodes = max(nodes, 1)
	r.change("--num-nodes="+strconv.Itoa(nodes), func(p *containerpb.NodePool) { p.InitialNodeCount = int32(nodes) })
}

func (r *randomCluster) zones(zones []string) {
	r.change("--set=locations=["+strings.Join(zones, ",")+"]", func(p *containerpb.NodePool) { p.Locations = zones })
}

// spanZones is for the constraints that mean nothing in a single zone.
func (r *randomCluster) spanZones() {
	r.original.Locations = allZones
	r.original.InitialNodeCount = min(r.original.InitialNodeCount, 2)
}

func (r *randomCluster) addSelector() {
	machineType := r.oneOf("n2-standard-4", "e2-standard-8")
	r.machine(machineType)
	if r.coin() {
		r.change("--remove-label=tier", func(p *containerpb.NodePool) { delete(p.Config.Labels, "tier") })
	}
	requires := func(key string, operator corev1.NodeSelectorOperator, values ...string) harness.Option {
		return func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}},
			}}}
		}
	}
	selectors := []harness.Option{
		harness.Selects(cluster.PoolLabel, "web"), harness.Selects("tier", "front"), harness.Selects("cloud.google.com/machine-family", "e2"),
		requires(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, harness.MachineType, "n2-standard-4"),
		requires("generation", corev1.NodeSelectorOpDoesNotExist), requires(cluster.PoolLabel, corev1.NodeSelectorOpNotIn, "other"),
	}
	r.app(2, selectors[r.IntN(len(selectors))])
}

func (r *randomCluster) addRequests() {
	r.machine(r.oneOf("n2-standard-2", "n2-highcpu-4", "e2-highmem-2"))
	for range 2 {
		r.app(r.nodes(), harness.Requests(r.milliCPU(400, 1400), fmt.Sprintf("%dMi", 500+r.IntN(1800))))
	}
}

func (r *randomCluster) addSpread() {
	constraint := corev1.TopologySpreadConstraint{MaxSkew: int32(1 + r.IntN(4)/3), TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule}
	if r.IntN(3) == 0 {
		constraint.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	replicas := min(r.nodes()+r.IntN(3), 7)
	if r.IntN(3) == 0 {
		r.spanZones()
		r.zones(allZones[:2+r.IntN(2)])
		constraint.TopologyKey, replicas = corev1.LabelTopologyZone, 2+r.IntN(4)
	}
	r.app(replicas, func(pod *corev1.PodTemplateSpec) {
		constraint.LabelSelector = &metav1.LabelSelector{MatchLabels: pod.Labels}
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{constraint}
	})
}

func (r *randomCluster) addTaint() {
	key := "dedicated"
	if r.coin() {
		key = corev1.LabelArchStable
		r.machine("t2a-standard-4")
	} else {
		r.change("--taint=dedicated=web:NoSchedule", func(p *containerpb.NodePool) {
			p.Config.Taints = []*containerpb.NodeTaint{{Key: key, Value: "web", Effect: containerpb.NodeTaint_NO_SCHEDULE}}
		})
	}
	r.tolerated = r.oneOf(key, "something-else")
}

func (r *randomCluster) addAntiAffinity() {
	if r.IntN(3) == 0 {
		r.spanZones()
		r.zones(allZones[:1+r.IntN(3)])
		r.app(2+r.IntN(2), harness.OnePer(corev1.LabelTopologyZone))
		return
	}
	r.original.InitialNodeCount = max(r.original.InitialNodeCount, 2)
	r.perZone(int(r.original.InitialNodeCount) - 1)
	r.app(max(r.nodes()-r.IntN(2*len(r.original.Locations)), 2), harness.OnePer(corev1.LabelHostname))
}

func (r *randomCluster) addZonalVolumes() {
	r.spanZones()
	r.zones(allZones[:2])
	for i := range 1 + r.IntN(2) {
		claim := "zonal-" + strconv.Itoa(i)
		r.disks[claim] = r.oneOf(allZones...)
		r.app(1, harness.Mounts(claim))
	}
}

func (r *randomCluster) addAffinity() {
	// A workload that has to be beside its own pods can never leave a node, but one that follows another can.
	leader, key := r.app(2), r.oneOf(corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone)
	followsItself := r.IntN(3) > 0
	r.app(2, func(pod *corev1.PodTemplateSpec) {
		if followsItself {
			leader = pod.Labels[harness.AppLabel]
		}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{harness.AppLabel: leader}}},
		}}}
	})
}

func (r *randomCluster) addHostPort() {
	r.original.InitialNodeCount = max(r.original.InitialNodeCount, 2)
	r.perZone(int(r.original.InitialNodeCount) - 1)
	for range 2 {
		protocol := corev1.Protocol(r.oneOf("TCP", "TCP", "UDP"))
		r.app(r.nodes()/2, func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080, Protocol: protocol}}
		})
	}
}

func (r *randomCluster) addPodCount() {
	r.original.Locations, r.original.InitialNodeCount = allZones[:1], 2
	r.change("--set=maxPodsConstraint.maxPodsPerNode=8", func(p *containerpb.NodePool) {
		p.MaxPodsConstraint = &containerpb.MaxPodsConstraint{MaxPodsPerNode: 8}
	})
	for range 3 {
		r.app(3 + r.IntN(3))
	}
}

func (r *randomCluster) addManyDisks() {
	r.original.Locations = allZones[:1]
	// A shared core attaches 15 disks.
	r.machine("e2-medium")
	r.perZone(1)
	for i := range 3 {
		options := []harness.Option{harness.Requests("10m", "16Mi")}
		for j := range 4 + r.IntN(4) {
			claim := fmt.Sprintf("many-%d-%d", i, j)
			r.disks[claim], options = allZones[0], append(options, harness.Mounts(claim))
		}
		r.app(1, options...)
	}
}
