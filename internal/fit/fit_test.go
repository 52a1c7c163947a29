package fit_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

const (
	host = corev1.LabelHostname
	zone = corev1.LabelTopologyZone
)

// world has the nodes a1 and a2 in zone a, and b1 in zone b, each of one CPU.
type world struct {
	*cluster.State
	made int
}

func newWorld() *world {
	w := &world{State: cluster.NewState(cluster.Ref{}, metav1.Unix(1e9, 0).Time)}
	for _, name := range []string{"a1", "a2", "b1"} {
		w.node(name)
	}
	return w
}

func (w *world) node(name string) {
	w.SetNode(cluster.Node{
		Name: name, Ready: true, Allocatable: cluster.Resources{MilliCPU: 1000, Memory: 1 << 32, Pods: 5},
		Labels: map[string]string{host: name, zone: name[:1], cluster.PoolLabel: "web", corev1.LabelInstanceTypeStable: "n2-standard-2"},
	})
}

func (w *world) edit(name string, edit func(*cluster.Node)) {
	node := *w.Node(name)
	edit(&node)
	w.SetNode(node)
}

func (w *world) cordon(names ...string) {
	for _, name := range names {
		w.edit(name, func(n *cluster.Node) { n.Unschedulable = true })
	}
}

func (w *world) taint(name string, effect corev1.TaintEffect) {
	w.edit(name, func(n *cluster.Node) { n.Taints = []corev1.Taint{{Key: "gpu", Value: "yes", Effect: effect}} })
}

type option func(*cluster.Pod)

func (w *world) pod(node string, options ...option) *cluster.Pod {
	w.made++
	name := fmt.Sprint("pod-", w.made)
	pod := cluster.Pod{
		UID: types.UID(name), Namespace: "shop", Name: name, Node: node, Labels: map[string]string{"app": "cart"},
		Spec: &corev1.PodSpec{Containers: []corev1.Container{{}}}, Requests: cluster.Resources{Pods: 1},
	}
	for _, apply := range options {
		apply(&pod)
	}
	return w.SetPod(pod)
}

func (w *world) volume(name string, volume cluster.Volume) {
	w.Claims[cluster.Key{Namespace: "shop", Name: name}] = cluster.Claim{Volume: name}
	volume.Driver = "csi"
	w.Volumes[name] = volume
}

func label(key, value string) option { return func(p *cluster.Pod) { p.Labels[key] = value } }
func cpu(milli int64) option         { return func(p *cluster.Pod) { p.Requests.MilliCPU = milli } }
func elsewhere(p *cluster.Pod)       { p.Namespace = "other" }
func terminating(p *cluster.Pod)     { p.GraceEnds = metav1.Unix(2e9, 0).Time }
func finished(p *cluster.Pod)        { p.Phase = corev1.PodSucceeded }
func toleratesAll(p *cluster.Pod)    { p.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }

func selects(key, value string) option {
	return func(p *cluster.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

func port(p corev1.ContainerPort) option {
	return func(pod *cluster.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{p} }
}

func mounts(claim string) option {
	return func(p *cluster.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
}

func nodesWith(key string, op corev1.NodeSelectorOperator, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: values}},
	}}}
}

func app(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

func term(name, key string, edits []func(*corev1.PodAffinityTerm)) []corev1.PodAffinityTerm {
	t := corev1.PodAffinityTerm{LabelSelector: app(name), TopologyKey: key}
	for _, edit := range edits {
		edit(&t)
	}
	return []corev1.PodAffinityTerm{t}
}

func avoids(key string, edits ...func(*corev1.PodAffinityTerm)) option {
	return func(p *cluster.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term("cart", key, edits)}}
	}
}

func joins(name, key string) option {
	return func(p *cluster.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term(name, key, nil)}}
	}
}

func spreads(key string, edits ...func(*corev1.TopologySpreadConstraint)) option {
	c := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app("cart")}
	for _, edit := range edits {
		edit(&c)
	}
	return func(p *cluster.Pod) { p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{c} }
}

// verdict lists the nodes that the candidate fits or, if there is none, gives the cause.
func verdict(w *world, placer *fit.Placer, c fit.Candidate) string {
	if _, misfit := placer.Place(c, nil); misfit != nil {
		return string(misfit.Cause)
	}
	var names []string
	for _, node := range w.Nodes() {
		if chosen, _ := placer.Place(c, func(n *cluster.Node) bool { return n == node }); chosen != nil {
			names = append(names, chosen.Name)
		}
	}
	return strings.Join(names, " ")
}

// A assumed cluster arranges the world and returns the pod to place. A pod that has a node is replaced.
type scene struct {
	want    string
	arrange func(*world) *cluster.Pod
}

func play(t *testing.T, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			c := fit.Replacement(w.State, s.arrange(w))
			if got := verdict(w, fit.New(w.State), c); got != s.want {
				t.Errorf("got %q, want %q", got, s.want)
			}
		})
	}
}

func TestNodesAreFilteredByWhatTheyAre(t *testing.T) {
	named := func(p *cluster.Pod) { p.Spec.NodeName = "a2" }
	play(t, map[string]scene{
		"cordoned":         {"a2 b1", func(w *world) *cluster.Pod { w.cordon("a1"); return w.pod("") }},
		"all cordoned":     {"no-nodes", func(w *world) *cluster.Pod { w.cordon("a1", "a2", "b1"); return w.pod("") }},
		"cordon tolerated": {"a1 a2 b1", func(w *world) *cluster.Pod { w.cordon("a1"); return w.pod("", toleratesAll) }},
		"not ready": {"a2 b1", func(w *world) *cluster.Pod {
			w.edit("a1", func(n *cluster.Node) { n.Ready = false })
			return w.pod("")
		}},
		"selector":       {"b1", func(w *world) *cluster.Pod { return w.pod("", selects(zone, "b")) }},
		"selector unmet": {"selector", func(w *world) *cluster.Pod { return w.pod("", selects("tier", "db")) }},
		"node affinity": {"a1 b1", func(w *world) *cluster.Pod {
			return w.pod("", func(p *cluster.Pod) {
				p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodesWith(host, "NotIn", "a2")}}
			})
		}},
		"taints": {"b1", func(w *world) *cluster.Pod {
			w.taint("a1", corev1.TaintEffectNoSchedule)
			w.taint("a2", corev1.TaintEffectNoExecute)
			w.taint("b1", corev1.TaintEffectPreferNoSchedule)
			return w.pod("")
		}},
		"a taint is nearer the mark than a selector": {"taint", func(w *world) *cluster.Pod {
			w.taint("b1", corev1.TaintEffectNoSchedule)
			return w.pod("", selects(zone, "b"))
		}},
		"nodeName passes a cordon and NoSchedule": {"a2", func(w *world) *cluster.Pod {
			w.cordon("a2")
			w.taint("a2", corev1.TaintEffectNoSchedule)
			return w.pod("", named)
		}},
		"nodeName of a node that is gone": {"selector", func(w *world) *cluster.Pod { w.RemoveNode("a2"); return w.pod("", named) }},
	})
}

func TestNodesAreFilteredByWhatTheyHold(t *testing.T) {
	http := corev1.ContainerPort{HostPort: 80}
	play(t, map[string]scene{
		"exactly enough": {"a2 b1", func(w *world) *cluster.Pod {
			w.pod("a1", cpu(401))
			w.pod("a2", cpu(400))
			return w.pod("", cpu(600))
		}},
		"terminating pods hold room and finished ones none": {"a2 b1", func(w *world) *cluster.Pod {
			w.pod("a1", cpu(900), terminating)
			w.pod("a2", cpu(900), finished)
			return w.pod("", cpu(600))
		}},
		"its own room is free":           {"a1 a2 b1", func(w *world) *cluster.Pod { return w.pod("a1", cpu(900), port(http)) }},
		"no request, overcommitted node": {"a1 a2 b1", func(w *world) *cluster.Pod { w.pod("a1", cpu(2000)); return w.pod("") }},
		"pod count": {"a2 b1", func(w *world) *cluster.Pod {
			for range 5 {
				w.pod("a1")
			}
			return w.pod("")
		}},
		"extended resource": {"resources", func(w *world) *cluster.Pod {
			return w.pod("", func(p *cluster.Pod) { p.Requests.Extended = map[corev1.ResourceName]int64{"nvidia.com/gpu": 1} })
		}},
		"host port by protocol": {"a2 b1", func(w *world) *cluster.Pod {
			w.pod("a1", port(corev1.ContainerPort{HostPort: 80, HostIP: "10.0.0.1", Protocol: "TCP"}))
			w.pod("a2", port(corev1.ContainerPort{HostPort: 80, Protocol: "UDP"}))
			return w.pod("", port(http))
		}},
		"host network": {"host-port", func(w *world) *cluster.Pod {
			w.pod("b1", port(http))
			return w.pod("", selects(zone, "b"), port(corev1.ContainerPort{ContainerPort: 80}), func(p *cluster.Pod) { p.Spec.HostNetwork = true })
		}},
	})
}

func TestVolumesTieAPodDown(t *testing.T) {
	with := func(volume cluster.Volume, more func(*world)) func(*world) *cluster.Pod {
		return func(w *world) *cluster.Pod {
			w.volume("data", volume)
			more(w)
			return w.pod("", cpu(500), mounts("data"))
		}
	}
	inB := cluster.Volume{NodeAffinity: nodesWith(zone, "In", "b")}
	byName := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: "In", Values: []string{"a2"}}},
	}}}
	play(t, map[string]scene{
		"by the node's name":  {"a2", with(cluster.Volume{NodeAffinity: byName}, func(*world) {})},
		"zonal":               {"b1", with(inB, func(*world) {})},
		"no node in its zone": {"volume-zone", with(inB, func(w *world) { w.cordon("b1") })},
		"no room in its zone": {"resources", with(inB, func(w *world) { w.pod("b1", cpu(900)) })},
		"local":               {"local-volume", with(cluster.Volume{Local: true, NodeAffinity: nodesWith(host, "In", "a1")}, func(w *world) { w.cordon("a1") })},
		"not bound yet":       {"a1 a2 b1", func(w *world) *cluster.Pod { return w.pod("", mounts("new")) }},
		"disk type": {"disk-type", with(inB, func(w *world) {
			w.Facts.DiskTypes["data"] = "pd-balanced"
			w.Node("b1").Labels[corev1.LabelInstanceTypeStable] = "c4-standard-4"
		})},
		"attach limit counts pods and leftover attachments": {"b1", with(cluster.Volume{}, func(w *world) {
			w.volume("used", cluster.Volume{})
			w.pod("a1", mounts("used"))
			w.SetAttachment("leftover", cluster.Attachment{Volume: "used", Node: "a2"})
			for _, node := range w.Nodes() {
				w.Drivers[node.Name] = cluster.Drivers{"csi": 1}
			}
		})},
	})
}

func TestPodAffinityHoldsInBothDirections(t *testing.T) {
	db := label("app", "db")
	anywhere := func(t *corev1.PodAffinityTerm) { t.NamespaceSelector = &metav1.LabelSelector{} }
	play(t, map[string]scene{
		"avoids a zone":          {"b1", func(w *world) *cluster.Pod { w.pod("a1"); return w.pod("", avoids(zone)) }},
		"is avoided":             {"a2 b1", func(w *world) *cluster.Pod { w.pod("a1", db, avoids(host)); return w.pod("") }},
		"a terminating pod bars": {"b1", func(w *world) *cluster.Pod { w.pod("a1", terminating); return w.pod("", avoids(zone)) }},
		"its own place is free": {"a1 a2", func(w *world) *cluster.Pod {
			w.pod("b1", avoids(zone))
			return w.pod("a1", avoids(zone))
		}},
		"no spare domain": {"pod-anti-affinity", func(w *world) *cluster.Pod { w.pod("a1"); w.pod("b1"); return w.pod("", avoids(zone)) }},
		"other namespaces only if asked for": {"a1 b1", func(w *world) *cluster.Pod {
			w.pod("a1", elsewhere, avoids(host))
			w.pod("a2", elsewhere, avoids(host, anywhere))
			return w.pod("", avoids(host))
		}},
		"matchLabelKeys": {"a2 b1", func(w *world) *cluster.Pod {
			w.pod("a1", label("rev", "2"))
			w.pod("a2", label("rev", "1"))
			return w.pod("", label("rev", "2"), avoids(host, func(t *corev1.PodAffinityTerm) { t.MatchLabelKeys = []string{"rev"} }))
		}},
		"joins":                    {"a1 a2", func(w *world) *cluster.Pod { w.pod("a1", db); return w.pod("", joins("db", zone)) }},
		"company is on a cordon":   {"pod-affinity", func(w *world) *cluster.Pod { w.pod("a1", db); w.cordon("a1"); return w.pod("", joins("db", host)) }},
		"the first of its own set": {"a1 a2 b1", func(w *world) *cluster.Pod { return w.pod("a1", joins("cart", host)) }},
	})
}

func TestSpreadCountsAsTheSchedulerDoes(t *testing.T) {
	type constraint = corev1.TopologySpreadConstraint
	oneEach := func(more func(*world), options ...option) func(*world) *cluster.Pod {
		return func(w *world) *cluster.Pod {
			w.pod("a1")
			w.pod("a2")
			more(w)
			return w.pod("", options...)
		}
	}
	nothing, closeB := func(*world) {}, func(w *world) { w.cordon("b1") }
	play(t, map[string]scene{
		"fills the empty domain":         {"b1", oneEach(nothing, spreads(host))},
		"an empty cordoned node counts":  {"cordoned-spread", oneEach(closeB, spreads(host))},
		"unless taints are honoured":     {"a1 a2", oneEach(closeB, spreads(host, func(c *constraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }))},
		"unselected nodes do not count":  {"a1 a2", oneEach(nothing, spreads(host), selects(zone, "a"))},
		"unless affinity is ignored":     {"spread", oneEach(nothing, selects(zone, "a"), spreads(host, func(c *constraint) { c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) }))},
		"too few domains":                {"spread", oneEach(nothing, selects(zone, "a"), spreads(host, func(c *constraint) { c.MinDomains = new(int32(3)) }))},
		"terminating pods do not count":  {"b1", oneEach(func(w *world) { w.pod("b1", terminating); w.pod("b1", elsewhere) }, spreads(host))},
		"only its own revision counts":   {"a1 a2 b1", oneEach(nothing, label("rev", "2"), spreads(host, func(c *constraint) { c.MatchLabelKeys = []string{"rev"} }))},
		"a soft constraint bars nothing": {"a1 a2", oneEach(closeB, spreads(host, func(c *constraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }))},
		"nodes that lack the key":        {"spread", oneEach(nothing, spreads("rack"))},
	})
}

func TestPlacerSeesNodesComeAndGo(t *testing.T) {
	w := newWorld()
	placer := fit.New(w.State)
	w.pod("a1")
	w.pod("b1")
	c := fit.Pending(w.pod("", spreads(zone)))
	got := []string{verdict(w, placer, c)}
	w.node("c1")
	got = append(got, verdict(w, placer, c))
	w.RemoveNode("c1")
	if got = append(got, verdict(w, placer, c)); !slices.Equal(got, []string{"a1 a2 b1", "c1", "a1 a2 b1"}) {
		t.Errorf("got %q", got)
	}
}

func TestHoldCountsAsAPodUntilItIsReleased(t *testing.T) {
	for name, taking := range map[string]option{
		"room": cpu(600), "port": port(corev1.ContainerPort{HostPort: 80}), "anti-affinity": avoids(host), "spread": spreads(host),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			placer := fit.New(w.State)
			first, second := fit.Pending(w.pod("", taking)), fit.Pending(w.pod("", taking))
			placer.Hold("first", first, w.Node("a1"))
			if got := verdict(w, placer, second); got != "a2 b1" {
				t.Errorf("while held: got %q", got)
			}
			placer.Release("first")
			if got := verdict(w, placer, second); got != "a1 a2 b1" {
				t.Errorf("once released: got %q", got)
			}
		})
	}
}

func TestHeldPodNoLongerCountsForSpreadWhereItWas(t *testing.T) {
	w := newWorld()
	placer := fit.New(w.State)
	leaving := w.pod("a1", spreads(zone))
	placer.Hold(leaving.UID, fit.Replacement(w.State, leaving), w.Node("b1"))
	if got := verdict(w, placer, fit.Pending(w.pod("", spreads(zone)))); got != "a1 a2" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTiesDependOnTheSeed(t *testing.T) {
	w := newWorld()
	w.pod("a1", cpu(500))
	c := fit.Pending(w.pod("", cpu(100)))
	chosen := map[string]bool{}
	for seed := range uint64(20) {
		node, _ := fit.NewSeeded(w.State, seed).Place(c, nil)
		chosen[node.Name] = true
	}
	if chosen["a1"] || len(chosen) != 2 {
		t.Errorf("chose %v, want both of the empty nodes", chosen)
	}
}

func TestReplicasPreferAnotherZone(t *testing.T) {
	w := newWorld()
	replica := func(p *cluster.Pod) { p.Controller = cluster.OwnerRef{UID: "set", Custom: true} }
	w.pod("a1", replica)
	w.pod("b1", cpu(100))
	if node, _ := fit.New(w.State).Place(fit.Pending(w.pod("", replica)), nil); node.Name != "b1" {
		t.Errorf("chose %s", node.Name)
	}
}

func TestGrowingHelpsOnlyWhereANewNodeWouldDo(t *testing.T) {
	for name, test := range map[string]struct {
		needs option
		want  bool
	}{
		"room":                  {cpu(900), true},
		"a node of its own":     {avoids(host), true},
		"room that agents take": {cpu(950), false},
		"a zone of its own":     {avoids(zone), false},
		"a label":               {selects("tier", "db"), false},
	} {
		w := newWorld()
		w.Pools["web"] = &cluster.Pool{Spec: &containerpb.NodePool{Name: "web", Config: &containerpb.NodeConfig{MachineType: "n2-standard-2"}}}
		for _, node := range w.Nodes() {
			w.pod(node.Name, cpu(500))
			w.pod(node.Name, cpu(100), label("app", "proxy"), func(p *cluster.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
		}
		if got := fit.New(w.State).FitsAnotherNodeOf(fit.Pending(w.pod("", test.needs)), "web"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestMessageNamesWhatIsInTheWay(t *testing.T) {
	w := newWorld()
	w.cordon("b1")
	w.taint("a2", corev1.TaintEffectNoSchedule)
	w.pod("a1", cpu(800))
	w.volume("data", cluster.Volume{NodeAffinity: nodesWith(zone, "In", "c")})
	placer := fit.New(w.State)
	for want, needs := range map[string]option{
		"it selects nodes with tier=db":                                   selects("tier", "db"),
		"it does not tolerate the taint gpu=yes:NoSchedule":               selects(host, "a2"),
		"no node has 250m CPU free":                                       cpu(250),
		"its volume data needs a node with topology.kubernetes.io/zone=c": mounts("data"),
		"one has pod shop/pod-1":                                          avoids(host),
		"cordoned node b1 counts":                                         spreads(zone),
	} {
		_, misfit := placer.Place(fit.Pending(w.pod("", needs)), nil)
		if got := cmp.Or(misfit, &fit.Misfit{}).Message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestSuitsIgnoresWhatCanChange(t *testing.T) {
	w := newWorld()
	w.cordon("a1")
	w.pod("a1", cpu(900))
	placer := fit.New(w.State)
	if misfit := placer.Suits(fit.Pending(w.pod("", cpu(900), avoids(host))), w.Node("a1")); misfit != nil {
		t.Errorf("got %v", misfit)
	}
	if misfit := placer.Suits(fit.Pending(w.pod("", cpu(1001))), w.Node("a1")); misfit == nil || misfit.Cause != fit.Resources {
		t.Errorf("got %v for a pod larger than the node", misfit)
	}
}

func TestLargeClusterIsSampledYetItsOnlyFitIsFound(t *testing.T) {
	w := newWorld()
	for i := range 2000 {
		w.node(fmt.Sprint("c", i))
	}
	placer, looked := fit.New(w.State), 0
	placer.Place(fit.Pending(w.pod("")), func(*cluster.Node) bool { looked++; return true })
	if looked > 100 {
		t.Errorf("looked at %d nodes", looked)
	}
	for _, name := range []string{"a1", "c1234", "c999"} {
		if node, _ := placer.Place(fit.Pending(w.pod("", selects(host, name))), nil); node == nil {
			t.Errorf("missed %s", name)
		}
	}
}
