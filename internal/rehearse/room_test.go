package rehearse_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

func TestRoomIsJudgedByPlacementWithTheCordonedNodesPresent(t *testing.T) {
	const blocked = "blocker no-room:default/deployment/app"
	for _, test := range []struct {
		name   string
		nodes  int
		app    twin.App
		change string
		says   string
	}{
		{"spread counts emptied nodes", 2, twin.App{Replicas: 4, Spec: spread("app", corev1.NodeInclusionPolicyIgnore)}, newMachines, "nodeTaintsPolicy: Honor"},
		{"spread honours taints", 2, twin.App{Replicas: 4, Spec: spread("app", corev1.NodeInclusionPolicyHonor)}, newMachines, ""},
		{"fewer, larger nodes", 3, twin.App{Replicas: 3, Spec: apart("app")},
			"pools: [{name: web, numNodes: 2, set: {config: {machineType: n2-standard-16}}}]", "anti-affinity"},
		{"as many nodes as replicas", 3, twin.App{Replicas: 3, Spec: apart("app")}, newMachines, ""},
		{"smaller nodes", 2, twin.App{Replicas: 6, MilliCPU: 900}, "pools: [{name: web, set: {config: {machineType: n2-standard-2}}}]", "900m CPU"},
		{"a small temporary pool", 2, twin.App{Replicas: 6, MilliCPU: 900}, "temporaryNodes: 1\n" + newMachines, "drain-original"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", PerZone: test.nodes, Zones: oneZone})
			test.app.Name = "app"
			b.Deployment(test.app)
			review := reviewOf(t, requestFor(t, b.State(), test.change))
			if test.says == "" {
				wantAlarms(t, review)
			} else if text := wantAlarms(t, review, blocked); !strings.Contains(text, test.says) {
				t.Errorf("the finding does not say %q: %s", test.says, text)
			}
		})
	}
}

func TestTheFixForNoRoomFollowsTheCauseWhateverThingsAreCalled(t *testing.T) {
	const fewerNodes = "pools: [{name: web, numNodes: 2, set: {config: {machineType: n2-standard-16}}}]"
	for _, name := range []string{"app", "spreadsheet", "affinity-router"} {
		for _, test := range []struct {
			app         twin.App
			change, fix string
		}{
			{twin.App{Replicas: 9, MilliCPU: 900}, "pools: [{name: web, set: {" + smaller + "}}]", "choose a larger machine type"},
			{twin.App{Replicas: 3, Spec: apart(name)}, fewerNodes, "relax that rule"},
			{twin.App{Replicas: 6, Spec: spread(name, corev1.NodeInclusionPolicyIgnore)}, newMachines, "nodeTaintsPolicy: Honor"},
		} {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", PerZone: 3, Zones: oneZone})
			test.app.Name = name
			b.Deployment(test.app)
			blockers := reviewOf(t, requestFor(t, b.State(), test.change)).Blockers()
			if len(blockers) != 1 || !strings.Contains(blockers[0].Fix, test.fix) {
				t.Errorf("%s: want one blocker that advises %q, got %+v", name, test.fix, blockers)
			}
		}
	}
}

func TestEveryPodThatIsCrowdedOutIsReportedAsHavingNoRoom(t *testing.T) {
	review := reviewOf(t, requestFor(t, largeCluster(60), "surge: true\npools: [{name: web0, set: {config: {machineType: n2-standard-2}}}]"))
	blockers := review.Blockers()
	if len(blockers) == 0 || slices.ContainsFunc(blockers, func(f finding.Finding) bool { return f.Kind() != "no-room" }) {
		t.Errorf("got %+v", blockers)
	}
}

func TestAnAutoscaledPoolIsGrownInsteadOfBlocked(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Min: 1, Max: 6})
	b.Deployment(twin.App{Name: "app", Replicas: 6, MilliCPU: 900})
	wantAlarms(t, reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, set: {config: {machineType: n2-standard-2}}}]")))
}

func hasFinding(review *rehearse.Review, prefix string) bool {
	return slices.ContainsFunc(review.Findings, func(f finding.Finding) bool { return strings.HasPrefix(f.ID, prefix) })
}

// addBystanders gives the cluster many pods that do not move.
func addBystanders(b *twin.Builder, pods int) {
	own := map[string]string{"team": "other"}
	b.Pool(twin.Pool{Name: "other", PerZone: pods/100 + 1, Zones: oneZone, Labels: own, Edit: func(spec *containerpb.NodePool) {
		spec.Config.Taints = []*containerpb.NodeTaint{{Key: "team", Effect: containerpb.NodeTaint_NO_SCHEDULE}}
	}})
	b.Deployment(twin.App{Name: "bystander", Replicas: pods, MilliCPU: 1, MemoryMiB: 1, Selector: own, Spec: func(s *corev1.PodSpec) {
		s.Tolerations = []corev1.Toleration{{Key: "team", Operator: corev1.TolerationOpExists}}
	}})
}

func TestAnOutcomeThatHangsOnOrderIsAWarning(t *testing.T) {
	for _, bystanders := range []int{1, 3000} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Machine: "e2-standard-8"})
		// Two nodes of 3920m hold these only as one large and two small each.
		b.Deployment(twin.App{Name: "large", Replicas: 2, MilliCPU: 2400})
		b.Deployment(twin.App{Name: "small", Replicas: 2, MilliCPU: 700})
		b.Deployment(twin.App{Name: "other", Replicas: 2, MilliCPU: 800, MemoryMiB: 4000})
		b.Deployment(twin.App{Name: "none", Replicas: 2, MilliCPU: 1, MemoryMiB: 8000})
		addBystanders(b, bystanders)
		if review := reviewOf(t, requestFor(t, b.State(), newMachines)); len(review.Blockers()) > 0 || !hasFinding(review, "close-fit:") {
			t.Errorf("with %d other pods, got %+v", bystanders, review.Findings)
		}
	}
}

func TestATightFitThatIsTooLargeToExploreSaysSo(t *testing.T) {
	for replicas, tight := range map[int]bool{2: false, 6: true} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 6, Zones: oneZone})
		b.Deployment(twin.App{Name: "app", Replicas: replicas, Spec: apart("app")})
		addBystanders(b, 17000)
		if review := reviewOf(t, requestFor(t, b.State(), newMachines)); hasFinding(review, "not-checked:close-fit") != tight {
			t.Errorf("%d replicas on 6 nodes: got %+v", replicas, review.Findings)
		}
	}
}

// smaller has room for two of crowdedPool's pods on a node.
const smaller = "config: {machineType: n2-standard-2}"

func crowdedPool(most int) *twin.Builder {
	b := twin.NewBuilder()
	own := map[string]string{"team": "web"}
	b.Pool(twin.Pool{Name: "web", PerZone: 3, Zones: oneZone, Machine: "e2-standard-8", Max: most, Labels: own})
	b.Pool(twin.Pool{Name: "api", Zones: oneZone})
	b.Deployment(twin.App{Name: "app", Replicas: 14, MilliCPU: 900, Selector: own})
	return b
}

func TestNoRoomNamesTheFewestNodesThatWouldDo(t *testing.T) {
	for _, test := range []struct {
		name, advice string
		most         int
		// before and after are the pool's entry without and with the advice, and others the rest of the list.
		before, after, others string
	}{
		{name: "a fixed pool", advice: "--num-nodes 7", before: "set: {%s}", after: "numNodes: 7, set: {%s}"},
		{name: "an autoscaled pool", most: 4, advice: "--set autoscaling.maxNodeCount=7", before: "set: {%s}", after: "set: {autoscaling: {maxNodeCount: 7}, %s}"},
		{name: "a small temporary pool", advice: "--temporary-nodes 7", before: "numNodes: 9, temporaryNodes: 1, set: {%s}", after: "numNodes: 9, temporaryNodes: 7, set: {%s}"},
		{name: "one pool of two", advice: "numNodes: 7 for pool web", before: "set: {%s}", after: "numNodes: 7, set: {%s}", others: ", {name: api, set: {config: {spot: true}}}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			review := func(entry string) *rehearse.Review {
				runbook := "pools: [{name: web, " + fmt.Sprintf(entry, smaller) + "}" + test.others + "]"
				return reviewOf(t, requestFor(t, crowdedPool(test.most).State(), runbook))
			}
			if text := wantAlarms(t, review(test.before), "blocker no-room:default/deployment/app"); !strings.Contains(text, "has room with "+test.advice+")") {
				t.Errorf("the finding does not advise %s: %s", test.advice, text)
			}
			wantAlarms(t, review(test.after))
		})
	}
}

func TestTheCountThatIsNamedDoesNotHangOnChance(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Machine: "e2-standard-8"})
	b.Deployment(twin.App{Name: "big", Replicas: 3, MilliCPU: 1500})
	b.Deployment(twin.App{Name: "small", Replicas: 12, MilliCPU: 500})
	blockers := reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, set: {"+smaller+"}}]")).Blockers()
	_, advice, _ := strings.Cut(blockers[0].Fix, "has room with --num-nodes ")
	count, _, _ := strings.Cut(advice, ")")
	wantAlarms(t, reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, numNodes: "+count+", set: {"+smaller+"}}]")))
}

func TestNoNodeCountIsNamedThatWouldNotHelpOrBeRefused(t *testing.T) {
	spreadThin := twin.NewBuilder()
	spreadThin.Pool(twin.Pool{Name: "web", PerZone: 1, Zones: oneZone})
	spreadThin.Deployment(twin.App{Name: "app", Replicas: 30, MilliCPU: 10, Spec: spread("app", corev1.NodeInclusionPolicyIgnore)})
	for runbook, b := range map[string]*twin.Builder{
		newMachines: spreadThin,
		"pools: [{name: web, numNodes: 3, set: {" + smaller + "}}]":                   crowdedPool(4),
		"pools: [{name: web, set: {autoscaling: {enabled: false}, " + smaller + "}}]": crowdedPool(4),
	} {
		if text := wantAlarms(t, reviewOf(t, requestFor(t, b.State(), runbook)), "blocker no-room:default/deployment/app"); strings.Contains(text, "has room with") {
			t.Errorf("%s: %s", runbook, text)
		}
	}
}
