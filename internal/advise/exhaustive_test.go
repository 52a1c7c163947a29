package advise_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

// smallPod is a pod as the exhaustive search knows it. zone is -1 for any.
type smallPod struct {
	app, zone   int
	cpu, memory int64
	apart, disk bool
}

type smallCluster struct {
	state                 *cluster.State
	zones, maxPods        int
	agentCPU, agentMemory int64
	pods                  []smallPod
}

func newSmallCluster(seed int) smallCluster {
	r := rand.New(rand.NewPCG(uint64(seed), 21))
	c := smallCluster{zones: 1 + r.IntN(3), maxPods: []int{110, 110, 16, 8}[r.IntN(4)], agentCPU: 20 + r.Int64N(400), agentMemory: 50 + r.Int64N(500)}
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-32", PerZone: 6 / c.zones, Zones: zones[:c.zones], Edit: func(p *containerpb.NodePool) {
		p.MaxPodsConstraint, p.InitialNodeCount = &containerpb.MaxPodsConstraint{MaxPodsPerNode: int64(c.maxPods)}, int32(6/c.zones)
	}})
	b.DaemonSet(twin.App{Name: "agent", MilliCPU: c.agentCPU, MemoryMiB: c.agentMemory})
	for i := range 2 + r.IntN(4) {
		app := twin.App{Name: fmt.Sprint("app", i), Replicas: 2 + r.IntN(3), MilliCPU: 50 << r.IntN(6), MemoryMiB: 128 << r.IntN(7)}
		app.MilliCPU += r.Int64N(app.MilliCPU)
		kind, add := r.IntN(6), b.Deployment
		switch kind {
		case 0:
			app.Spec = apart(app.Name)
		case 1:
			app.Disk, add = "pd-balanced", b.StatefulSet
		case 2:
			if c.maxPods > 8 {
				app.Selector = map[string]string{corev1.LabelTopologyZone: zones[r.IntN(c.zones)]}
			}
		}
		for _, pod := range add(app).Pods {
			each := smallPod{app: i, zone: -1, cpu: app.MilliCPU, memory: app.MemoryMiB << 20, apart: kind == 0, disk: kind == 1}
			if each.disk || app.Selector != nil {
				each.zone = slices.Index(zones, pod.Zone())
			}
			c.pods = append(c.pods, each)
		}
	}
	slices.SortStableFunc(c.pods, func(a, b smallPod) int { return cmp.Or(cmp.Compare(b.zone, a.zone), cmp.Compare(b.cpu, a.cpu)) })
	c.state, c.agentMemory = b.State(), c.agentMemory<<20
	return c
}

// smallNode has a bit in apps for each that keeps its pods apart and has one there.
type smallNode struct {
	zone               int
	cpu, memory, slots int64
	apps               uint
}

// holds tries every way of putting the pods on the nodes. It shares no code with the search but the size of a node.
func (c smallCluster) holds(m cluster.Machine, spec *containerpb.NodePool, perZone int) bool {
	offers, count := machine.Allocatable(m, spec), int64(perZone*c.zones)
	cpu, memory, slots := count*c.agentCPU, count*c.agentMemory, count+int64(len(c.pods))
	for _, pod := range c.pods {
		if cpu, memory = cpu+pod.cpu, memory+pod.memory; pod.disk && machine.Attaches(m.Name, "pd-balanced") == machine.No {
			return false
		}
	}
	sustained := min(offers.MilliCPU, int64(1000*machine.SustainedCPUs(m)))
	within := func(used, each int64) bool { return used <= count*(each*(100-pack.DefaultHeadroom)/100) }
	if !within(cpu, sustained) || !within(memory, offers.Memory) || !within(slots, offers.Pods) {
		return false
	}
	nodes := make([]smallNode, count)
	for i := range nodes {
		nodes[i] = smallNode{zone: i % c.zones, cpu: sustained - c.agentCPU, memory: offers.Memory - c.agentMemory, slots: offers.Pods - 1}
	}
	if slices.ContainsFunc(c.pods, func(pod smallPod) bool { return !placeAll([]smallPod{pod}, nodes, map[string]bool{}) }) {
		return false
	}
	return placeAll(c.pods, nodes, map[string]bool{})
}

func placeAll(pods []smallPod, nodes []smallNode, failed map[string]bool) bool {
	if len(pods) == 0 {
		return true
	}
	states := make([]string, len(nodes))
	for i, node := range nodes {
		states[i] = fmt.Sprint(node)
	}
	slices.Sort(states)
	key, pod := fmt.Sprint(len(pods), states), pods[0]
	for i, node := range nodes {
		taken := smallNode{node.zone, node.cpu - pod.cpu, node.memory - pod.memory, node.slots - 1, node.apps}
		if pod.apart {
			taken.apps |= 1 << pod.app
		}
		if failed[key] || min(taken.cpu, taken.memory, taken.slots) < 0 || pod.zone >= 0 && pod.zone != node.zone || pod.apart && taken.apps == node.apps || slices.Contains(nodes[:i], node) {
			continue
		}
		nodes[i] = taken
		placed := placeAll(pods[1:], nodes, failed)
		if nodes[i] = node; placed {
			return true
		}
	}
	failed[key] = true
	return false
}

// POOLMIGRATE_SEEDS is the number of clusters.
func TestNoPoolThatWouldDoIsCheaperThanTheFirstOption(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("POOLMIGRATE_SEEDS"), "6"))
	if err != nil {
		t.Fatal(err)
	}
	var beyondScheduler atomic.Int32
	t.Cleanup(func() {
		t.Logf("In %d of %d, a perfect packing is over 2%% cheaper, but its plan finds that the scheduler may not get there.", beyondScheduler.Load(), seeds)
	})
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			if searchAll(t, newSmallCluster(seed)) {
				beyondScheduler.Add(1)
			}
		})
	}
}

// searchAll looks at every type at every count that costs less than the first option.
func searchAll(t *testing.T, c smallCluster) (beyondScheduler bool) {
	first, prices := answer(t, requestFor(c.state)).Options[0], demo.Prices(c.state.Ref)
	if found := troubles(planOf(t, c.state, first.Change, first.SpareNodes)); found != nil {
		t.Errorf("the first option, %v, has %v", first.Flags, found)
	}
	for _, m := range machine.Catalog() {
		spec := &containerpb.NodePool{
			Config: &containerpb.NodeConfig{MachineType: m.Name}, MaxPodsConstraint: &containerpb.MaxPodsConstraint{MaxPodsPerNode: int64(c.maxPods)},
		}
		node, err := prices.Node(nil, spec, m)
		if m.Name == first.MachineType && !c.holds(m, spec, first.NodesPerZone) {
			t.Errorf("the first option, %v, does not hold the pods", first.Flags)
		}
		for perZone := 1; err == nil && !m.Arm && 1.02*node.Monthly*float64(perZone*c.zones) < *first.Monthly; perZone++ {
			if !c.holds(m, spec, perZone) {
				continue
			}
			diskType, _ := machine.BootDisk(spec.GetConfig())
			found := troubles(planOf(t, c.state, runbook.ChangeFlags{Pool: "web", MachineType: m.Name, NumNodes: &perZone, DiskType: diskType}, nil))
			if beyondScheduler = true; found == nil {
				t.Errorf("%d of %s would do at %.2f, but the first option is %s at %.2f",
					perZone, m.Name, node.Monthly*float64(perZone*c.zones), strings.Join(first.Flags, " "), *first.Monthly)
			}
		}
	}
	return beyondScheduler
}
