package live

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

func TestPoolCountsAsVacatedOnlyWithNothingOnItAndItsSuccessorsServing(t *testing.T) {
	now := time.Now()
	pod := func(name, node string, edit func(*cluster.Pod)) func(*cluster.State) {
		return func(s *cluster.State) {
			p := cluster.Pod{UID: types.UID(name), Namespace: "shop", Name: name, Node: node, Spec: &corev1.PodSpec{}, ReadySince: now}
			edit(&p)
			s.SetPod(p)
		}
	}
	node := func(name, pool string, ready bool) cluster.Node {
		return cluster.Node{Name: name, Labels: map[string]string{cluster.PoolLabel: pool}, Ready: ready}
	}
	plain := func(*cluster.Pod) {}
	ownedBy := func(uid types.UID) func(*cluster.Pod) {
		return func(p *cluster.Pod) { p.Controller = cluster.OwnerRef{UID: uid, Kind: cluster.KindDaemonSet} }
	}
	for name, c := range map[string]struct {
		change func(*cluster.State)
		want   string
	}{
		"DaemonSet pod":    {pod("logs", "a", ownedBy("logs")), ""},
		"finished pod":     {pod("job", "a", func(p *cluster.Pod) { p.Phase = corev1.PodSucceeded }), ""},
		"pod left behind":  {pod("left", "a", plain), ""},
		"expected volume":  {func(s *cluster.State) { s.SetAttachment("x", cluster.Attachment{Volume: "kept", Node: "a"}) }, ""},
		"running pod":      {pod("late", "a", plain), "shop/late is still on node a"},
		"terminating pod":  {pod("slow", "a", func(p *cluster.Pod) { p.GraceEnds = now }), "shop/slow is still on node a"},
		"orphan":           {pod("orphan", "a", ownedBy("deleted")), "shop/orphan is still on node a"},
		"attached volume":  {func(s *cluster.State) { s.SetAttachment("x", cluster.Attachment{Volume: "data", Node: "a"}) }, "volume data is still attached"},
		"successor gone":   {func(s *cluster.State) { s.RemovePod("cart") }, "has gone"},
		"successor sick":   {pod("cart", "b", func(p *cluster.Pod) { p.ReadySince = time.Time{} }), "no longer serving"},
		"its node gone":    {func(s *cluster.State) { s.RemoveNode("b") }, "no longer serving"},
		"its node unready": {func(s *cluster.State) { s.SetNode(node("b", "next", false)) }, "no longer serving"},
	} {
		state := cluster.NewState(prod, now)
		state.SetNode(node("a", "web", true))
		state.SetNode(node("b", "next", true))
		state.SetOwner(cluster.Owner{UID: "logs", Kind: cluster.KindDaemonSet})
		pod("cart", "b", plain)(state)
		c.change(state)
		err := checkVacated(state, &cluster.DeletePool{Name: "web", Leave: []types.UID{"left"}, Attached: []string{"kept"}, Serving: []types.UID{"cart"}})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
