package advise_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/price"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

var (
	zones   = []string{"europe-west1-b", "europe-west1-c", "europe-west1-d"}
	oneZone = zones[:1]
)

func requestFor(state *cluster.State) advise.Request {
	return advise.Request{
		Question: advise.Question{Pool: "web", Headroom: pack.DefaultHeadroom}, State: state,
		Prices: func() (*price.List, error) { return demo.Prices(state.Ref), nil },
	}
}

func answer(tb testing.TB, request advise.Request) *advise.Advice {
	tb.Helper()
	advice, err := advise.Advise(tb.Context(), request)
	if err != nil {
		tb.Fatal(err)
	}
	return advice
}

// planOf is what `plan` makes of a change.
func planOf(tb testing.TB, state *cluster.State, change runbook.ChangeFlags, spareNodes *int) *rehearse.Review {
	tb.Helper()
	book, err := change.Runbook()
	if err != nil {
		tb.Fatal(err)
	}
	book.SpareNodes = spareNodes
	resolved, err := runbook.Resolve(book, state)
	if err != nil {
		tb.Fatal(err)
	}
	review, err := rehearse.Rehearse(tb.Context(), rehearse.Request{State: state, Plan: resolved, Settings: book.Settings(), Prices: requestFor(state).Prices})
	if err != nil {
		tb.Fatal(err)
	}
	return review
}

// troubles are the findings of a plan that say that its pods may not get onto the new pool.
func troubles(review *rehearse.Review) (ids []string) {
	for _, f := range review.Findings {
		if kind := f.Kind(); f.Blocks() && kind != finding.Downtime || kind == finding.CloseFit && f.Severity == finding.Warning || kind == finding.OtherPool {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

func apart(name string) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}},
		}}}
	}
}

// oversized has 48 CPUs in one zone, for pods that ask for 6 and little memory.
func oversized(edit func(*containerpb.NodePool)) *twin.Builder {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-8", PerZone: 6, Zones: oneZone, Edit: edit})
	b.DaemonSet(twin.App{Name: "logs"})
	b.Deployment(twin.App{Name: "shop", Replicas: 12, MilliCPU: 500, MemoryMiB: 256})
	return b
}

func reasonFor(advice *advise.Advice, machineType string) string {
	for _, each := range advice.Rejected {
		if each.MachineType == machineType {
			return each.Reason
		}
	}
	return ""
}

func TestWhatCountsBesidesCPUAndMemory(t *testing.T) {
	t.Parallel()
	const cheapest = "e2-highcpu-8"
	if first := answer(t, requestFor(oversized(nil).State())).Options[0]; first.MachineType != cheapest || first.NodesPerZone != 1 {
		t.Fatalf("with nothing in its way the first option is %+v", first)
	}
	for name, c := range map[string]struct {
		pool  func(*containerpb.NodePool)
		add   func(*twin.Builder)
		says  string
		first func(advise.Option) bool
	}{
		"a DaemonSet": {add: func(b *twin.Builder) { b.DaemonSet(twin.App{Name: "mesh", MilliCPU: 1000}) }, says: "DaemonSets take CPU"},
		"the pod limit": {
			pool: func(p *containerpb.NodePool) { p.MaxPodsConstraint = &containerpb.MaxPodsConstraint{MaxPodsPerNode: 8} },
			says: "pod slots", first: func(o advise.Option) bool { return o.Nodes >= 3 },
		},
		"anti-affinity": {
			add: func(b *twin.Builder) {
				b.Deployment(twin.App{Name: "quorum", Replicas: 4, MilliCPU: 10, Spec: apart("quorum")})
			},
			says: "pod anti-affinity of default/deployment/quorum takes 4 nodes", first: func(o advise.Option) bool { return o.Nodes >= 4 },
		},
		"a spread that counts cordoned nodes": {
			add: func(b *twin.Builder) {
				b.Deployment(twin.App{Name: "even", Replicas: 7, MilliCPU: 10, Spec: func(s *corev1.PodSpec) {
					s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
						MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
						LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "even"}},
					}}
				}})
			},
			says: "takes 7 nodes during a move, unless it has nodeTaintsPolicy: Honor", first: func(o advise.Option) bool { return o.Nodes >= 7 },
		},
		"a host port that two workloads share": {
			add: func(b *twin.Builder) {
				for _, name := range []string{"a", "b", "c"} {
					b.Deployment(twin.App{Name: name, MilliCPU: 10, Spec: func(s *corev1.PodSpec) { s.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }})
				}
			},
			says: "host port 80", first: func(o advise.Option) bool { return o.Nodes >= 3 },
		},
		"a selector": {
			add: func(b *twin.Builder) {
				b.Deployment(twin.App{Name: "intel", MilliCPU: 10, Selector: map[string]string{"cloud.google.com/machine-family": "n2"}})
			},
			says: "machine-family=n2", first: func(o advise.Option) bool { return machine.Family(o.MachineType) == "n2" },
		},
		"a DaemonSet's selector": {
			add: func(b *twin.Builder) {
				b.DaemonSet(twin.App{Name: "intel", MilliCPU: 10, Selector: map[string]string{"cloud.google.com/machine-family": "n2"}})
			},
			says: "default/daemonset/intel cannot run",
		},
		"the selector of a workload with no pod": {
			add: func(b *twin.Builder) {
				b.Deployment(twin.App{Name: "idle", Selector: map[string]string{"cloud.google.com/machine-family": "n2"}, Owner: func(o *cluster.Owner) { o.Replicas = 0 }})
			},
			says: "default/deployment/idle cannot run",
		},
		"a CronJob that fits only a node with no DaemonSet": {
			pool: func(p *containerpb.NodePool) { p.Config.MachineType = "n2-standard-16" },
			add:  func(b *twin.Builder) { b.CronJob(twin.App{Name: "nightly", MilliCPU: 7900}) },
			says: "default/cronjob/nightly asks for more CPU", first: func(o advise.Option) bool { return o.CPUs > 8 },
		},
		"a disk that only some families attach": {
			pool: func(p *containerpb.NodePool) { p.Config.MachineType = "c3-standard-8" },
			add: func(b *twin.Builder) {
				b.StatefulSet(twin.App{Name: "db", Replicas: 2, MilliCPU: 10, Disk: "hyperdisk-balanced"})
			},
			says: "cannot attach",
		},
		"a setting of the family": {pool: func(p *containerpb.NodePool) { p.Config.MinCpuPlatform = "Intel Ice Lake" }, says: "config.minCpuPlatform"},
		"quota":                   {add: func(b *twin.Builder) { b.Cloud().SetQuota("CPUS", 0) }, says: "CPUS quota"},
		"the autoscaler's minimum": {
			pool: func(p *containerpb.NodePool) {
				p.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 3, MaxNodeCount: 8}
			},
			says: "the autoscaler keeps that many", first: func(o advise.Option) bool { return o.NodesPerZone >= 3 && o.NodesPerZone <= 8 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := oversized(c.pool)
			if c.add != nil {
				c.add(b)
			}
			state := b.State()
			advice := answer(t, requestFor(state))
			first, reason := advice.Options[0], reasonFor(advice, cheapest)
			for _, option := range advice.Options {
				if option.MachineType == cheapest {
					reason = option.Because
				}
				if found := troubles(planOf(t, state, option.Change, option.SpareNodes)); found != nil {
					t.Errorf("%v has %v", option.Flags, found)
				}
			}
			if first.MachineType == cheapest && first.NodesPerZone == 1 || c.first != nil && !c.first(first) || !strings.Contains(reason, c.says) {
				t.Errorf("the first option is %v, and %s has %q", first.Flags, cheapest, reason)
			}
		})
	}
}

func TestZonesCountOneByOne(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-16"})
	b.Deployment(twin.App{Name: "near", Replicas: 7, MilliCPU: 1000, Selector: map[string]string{corev1.LabelTopologyZone: zones[1]}})
	b.Cloud().Withdraw(zones[2], "e2-highcpu-8")
	advice := answer(t, requestFor(b.State()))
	if first := advice.Options[0]; first.CPUs < 3*8 {
		t.Errorf("the first option is %+v", first)
	}
	for machineType, says := range map[string]string{"e2-highcpu-8": "not offered in " + zones[2], "n2-highcpu-2": "tied to " + zones[1]} {
		if reason := reasonFor(advice, machineType); !strings.Contains(reason, says) {
			t.Errorf("%s has %q", machineType, reason)
		}
	}
	if i := slices.IndexFunc(advice.Types, func(t advise.Type) bool { return t.Machine.Name == "e2-highcpu-8" }); advice.Types[i].Misfit == "" {
		t.Error("a type that one zone lacks is listed as fitting")
	}
}

func TestAPodThatNoNodeHoldsRulesTheTypeOut(t *testing.T) {
	t.Parallel()
	b := oversized(nil)
	b.Deployment(twin.App{Name: "cache", MilliCPU: 10, MemoryMiB: 7000})
	if reason := reasonFor(answer(t, requestFor(b.State())), "e2-highcpu-4"); !strings.Contains(reason, "default/deployment/cache") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestShortQuotaMakesAnOptionGoInBatches(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-4", PerZone: 6, Zones: oneZone})
	b.Deployment(twin.App{Name: "quorum", Replicas: 6, MilliCPU: 1200, Spec: apart("quorum")})
	b.Cloud().SetHeadroom("INSTANCES", 2)
	state := b.State()
	first := answer(t, requestFor(state)).Options[0]
	if found := troubles(planOf(t, state, first.Change, first.SpareNodes)); !strings.HasSuffix(strings.Join(first.Flags, " "), "--spare-nodes 2") || found != nil {
		t.Errorf("%v has %v", first.Flags, found)
	}
}

func TestSpotAndArmAreOfferedOnlyWhenAskedForOrInUse(t *testing.T) {
	t.Parallel()
	onArm := func(o advise.Option) bool { return machine.IsArm(o.MachineType) }
	advised := func(pool twin.Pool, tolerates bool, edit func(*advise.Question)) *advise.Advice {
		b := twin.NewBuilder()
		pool.Name, pool.PerZone, pool.Zones = "web", 4, oneZone
		b.Pool(pool)
		b.Deployment(twin.App{Name: "shop", Replicas: 4, MilliCPU: 700, MemoryMiB: 2400, Spec: func(s *corev1.PodSpec) {
			if tolerates {
				s.Tolerations = []corev1.Toleration{{Key: corev1.LabelArchStable, Operator: corev1.TolerationOpExists}}
			}
		}})
		request := requestFor(b.State())
		edit(&request.Question)
		return answer(t, request)
	}
	nothing, arm := func(*advise.Question) {}, func(q *advise.Question) { q.Arm = true }
	plain := advised(twin.Pool{}, true, nothing)
	if slices.ContainsFunc(plain.Options, onArm) || slices.Contains(plain.Options[0].Flags, "--spot") {
		t.Errorf("unasked, the options are %+v", plain.Options)
	}
	for name, advice := range map[string]*advise.Advice{"asked": advised(twin.Pool{}, true, arm), "in use": advised(twin.Pool{Machine: "t2a-standard-4"}, true, nothing)} {
		if !slices.ContainsFunc(advice.Options, onArm) {
			t.Errorf("with Arm %s, the options are %+v", name, advice.Options)
		}
	}
	if advice := advised(twin.Pool{}, false, arm); slices.ContainsFunc(advice.Options, onArm) || !strings.Contains(reasonFor(advice, "t2a-standard-4"), "does not tolerate") {
		t.Errorf("with no toleration, the options are %+v and the rejections %+v", advice.Options, advice.Rejected)
	}
	spotPool := twin.Pool{Edit: func(p *containerpb.NodePool) { p.Config.Spot = true }}
	for flag, c := range map[string]struct {
		advice *advise.Advice
		cheap  bool
	}{
		"--spot":       {advised(twin.Pool{}, false, func(q *advise.Question) { q.Spot = new(true) }), true},
		"1":            {advised(spotPool, false, nothing), true},
		"--spot=false": {advised(spotPool, false, func(q *advise.Question) { q.Spot = new(false) }), false},
	} {
		if first := c.advice.Options[0]; first.Flags[len(first.Flags)-1] != flag || (*first.Monthly < *plain.Options[0].Monthly/2) != c.cheap {
			t.Errorf("%v costs %.2f; want it to end in %s", first.Flags, *first.Monthly, flag)
		}
	}
}

func TestAnImageWithNoArmBuildRulesOutArm(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 4, Zones: oneZone})
	b.Deployment(twin.App{Name: "shop", Replicas: 4, MilliCPU: 700, MemoryMiB: 2400, Spec: func(s *corev1.PodSpec) {
		s.Containers[0].Image, s.Tolerations = "shop:1", []corev1.Toleration{{Key: corev1.LabelArchStable, Operator: corev1.TolerationOpExists}}
	}})
	request := requestFor(b.State())
	request.Arm, request.Ask = true, func(actions []cluster.Action) []cluster.Result {
		results := make([]cluster.Result, len(actions))
		for i, action := range actions {
			if _, isImage := action.(*cluster.LookUpImage); isImage {
				results[i].Manifest = &cluster.Manifest{Platforms: []string{"linux/amd64"}}
			}
		}
		return results
	}
	advice := answer(t, request)
	if slices.ContainsFunc(advice.Options, func(o advise.Option) bool { return machine.IsArm(o.MachineType) }) || !strings.Contains(reasonFor(advice, "t2a-standard-4"), "shop:1") {
		t.Errorf("the options are %+v and the rejections %+v", advice.Options, advice.Rejected)
	}
	request.Ask = func(actions []cluster.Action) []cluster.Result {
		return slices.Repeat([]cluster.Result{{Fault: cluster.Unknown, Message: "401"}}, len(actions))
	}
	if found := answer(t, request).Findings; len(found) != 1 || found[0].ID != "not-checked:images" {
		t.Errorf("with no answer from the registry the findings are %+v", found)
	}
}

func TestAnHPAThatIsTiedToAZoneGrowsThere(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-8"})
	b.Autoscaler(b.Deployment(twin.App{Name: "near", Replicas: 4, MilliCPU: 1000, Selector: map[string]string{corev1.LabelTopologyZone: zones[1]}}), 2, 40)
	for _, option := range answer(t, requestFor(b.State())).Options {
		if option.AtMaximum.NodesPerZone*option.CPUs/option.Nodes < 40 {
			t.Errorf("%v has %+v at the maximum", option.Flags, option.AtMaximum)
		}
	}
}

func TestAnHPACountsAtItsPresentSizeAndItsMaximumIsShown(t *testing.T) {
	t.Parallel()
	without := answer(t, requestFor(oversized(nil).State())).Options[0]
	b := oversized(nil)
	b.Autoscaler(b.State().WorkloadsOn("web")[0], 2, 48)
	first := answer(t, requestFor(b.State())).Options[0]
	if most := first.AtMaximum; without.AtMaximum != nil || !slices.Equal(first.Flags, without.Flags) || most == nil || most.NodesPerZone != 4 || *most.Monthly < 3.99**first.Monthly {
		t.Errorf("%v has %+v at the maximum", first.Flags, most)
	}
}

func TestHeadroomIsKeptFree(t *testing.T) {
	t.Parallel()
	var earlier float64
	for _, headroom := range []int{0, 30, 60} {
		request := requestFor(oversized(nil).State())
		request.Headroom = headroom
		advice := answer(t, request)
		for _, option := range advice.Options {
			if max(option.CPUPercent, option.MemoryPercent) > 100-headroom {
				t.Errorf("with %d%% there is %+v", headroom, option)
			}
		}
		if first := *advice.Options[0].Monthly; first <= earlier {
			t.Errorf("%d%% costs %.2f, and less cost %.2f", headroom, first, earlier)
		}
		earlier = *advice.Options[0].Monthly
	}
}

func TestWithoutPricesTheLeastWasteComesFirst(t *testing.T) {
	t.Parallel()
	gpus := func(p *containerpb.NodePool) {
		p.Config.MachineType, p.Config.Accelerators = "n1-standard-8", []*containerpb.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 1}}
	}
	unread := requestFor(oversized(nil).State())
	unread.Prices = func() (*price.List, error) { return nil, errors.New("denied") }
	for says, advice := range map[string]*advise.Advice{"Prices: not checked (denied)": answer(t, unread), "does not price GPUs": answer(t, requestFor(oversized(gpus).State()))} {
		first := advice.Options[0]
		said := strings.Join(append(display.Each(advice.Findings, func(f finding.Finding) string { return f.Message }), advice.Remarks...), " ")
		if advice.ByPrice || first.CPUs != 8 || first.MemoryGiB > 8 || first.Monthly != nil || advice.Now.Monthly != nil || strings.Count(said, says) != 1 {
			t.Errorf("the first option is %+v, with %s", first, said)
		}
	}
}

func TestThePoolAsItIsCanBeTheBestAndAnEmptyOneGetsNoAdvice(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "e2-highcpu-8", Zones: oneZone})
	b.DaemonSet(twin.App{Name: "logs"})
	if advice := answer(t, requestFor(b.State())); !advice.Empty || advice.Options != nil {
		t.Errorf("an empty pool has %+v", advice.Options)
	}
	b.Deployment(twin.App{Name: "shop", Replicas: 12, MilliCPU: 500, MemoryMiB: 256})
	if first := answer(t, requestFor(b.State())).Options[0]; !first.Unchanged || *first.Saving != 0 {
		t.Errorf("the first option is %+v", first)
	}
}

func TestAPoolWithUnevenZonesCountsAsItIsUnlessItLacksTheHeadroom(t *testing.T) {
	t.Parallel()
	for replicas, lacks := range map[int]bool{11: false, 14: true} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Machine: "e2-highcpu-8", PerZone: 2, Max: 9})
		b.Deployment(twin.App{Name: "near", Replicas: replicas, MilliCPU: 1000, Selector: map[string]string{corev1.LabelTopologyZone: zones[1]}})
		state := b.State()
		state.Pools["web"].Sizes = map[string]int{zones[0]: 0, zones[1]: 2, zones[2]: 0}
		advice := answer(t, requestFor(state))
		if first := advice.Options[0]; advice.LacksHeadroom != lacks || first.Unchanged == lacks || (*first.Saving < 0) != lacks {
			t.Errorf("with %d pods the first option is %+v", replicas, first)
		}
		for _, option := range advice.Options {
			if planOf(t, state, option.Change, option.SpareNodes).Plan.Empty() != option.Unchanged {
				t.Errorf("with %d pods there is %+v", replicas, option)
			}
		}
	}
}

func TestWhatIsAttachedToANodeLimitsItsSize(t *testing.T) {
	t.Parallel()
	tier1 := &containerpb.NodeNetworkConfig_NetworkPerformanceConfig{TotalEgressBandwidthTier: new(containerpb.NodeNetworkConfig_NetworkPerformanceConfig_TIER_1)}
	for name, c := range map[string]struct {
		machine     string
		edit        func(*containerpb.NodePool)
		least, most int
	}{
		"GPUs": {"n1-standard-16", func(p *containerpb.NodePool) {
			p.Config.Accelerators = []*containerpb.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-v100", AcceleratorCount: 2}}
		}, 1, 16},
		"local SSDs": {"n2-standard-8", func(p *containerpb.NodePool) { p.Config.LocalSsdCount = 1 }, 1, 8},
		"Tier 1": {"n2-standard-32", func(p *containerpb.NodePool) {
			p.NetworkConfig = &containerpb.NodeNetworkConfig{NetworkPerformanceConfig: tier1}
		}, 32, 128},
	} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Machine: c.machine, PerZone: 4, Zones: oneZone, Edit: c.edit})
		b.Deployment(twin.App{Name: "shop", Replicas: 20, MilliCPU: 700, MemoryMiB: 2400, Spec: func(s *corev1.PodSpec) {
			s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}})
		advice := answer(t, requestFor(b.State()))
		for _, o := range advice.Options {
			if each := o.CPUs / o.Nodes; each < c.least || each > c.most || machine.Family(o.MachineType) != machine.Family(c.machine) || o.Monthly != nil {
				t.Errorf("with %s there is %+v", name, o)
			}
		}
		if len(advice.Options) < 2 || name == "GPUs" && !slices.IsSortedFunc(advice.Options, func(a, b advise.Option) int { return a.Nodes - b.Nodes }) {
			t.Errorf("with %s the options are %+v", name, advice.Options)
		}
	}
}

func TestConfidentialNodesOfTheClusterCountAsThePools(t *testing.T) {
	t.Parallel()
	state := oversized(nil).State()
	state.Cluster.ConfidentialNodes = &containerpb.ConfidentialNodes{Enabled: true}
	advice := answer(t, requestFor(state))
	if first := advice.Options[0]; advice.ByPrice || machine.Family(first.MachineType) != "n2" || planOf(t, state, first.Change, nil).Cost.Total != nil {
		t.Errorf("the first option is %+v", first)
	}
}
