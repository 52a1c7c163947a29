package cluster

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestPoolCountsAsVacatedOnlyWithNothingOnItAndItsSuccessorsServing(t *testing.T) {
	now := time.Now()
	pod := func(name, node string, edit func(*Pod)) func(*State) {
		return func(s *State) {
			p := Pod{UID: types.UID(name), Namespace: "shop", Name: name, Node: node, Spec: &corev1.PodSpec{}, ReadySince: now}
			edit(&p)
			s.SetPod(p)
		}
	}
	node := func(name, pool string, ready bool) Node {
		return Node{Name: name, Labels: map[string]string{PoolLabel: pool}, Ready: ready, Unschedulable: pool == "web"}
	}
	plain := func(*Pod) {}
	ownedBy := func(uid types.UID) func(*Pod) {
		return func(p *Pod) { p.Controller = OwnerRef{UID: uid, Kind: KindDaemonSet} }
	}
	for name, c := range map[string]struct {
		change func(*State)
		want   string
	}{
		"DaemonSet pod":    {pod("logs", "a", ownedBy("logs")), ""},
		"finished pod":     {pod("job", "a", func(p *Pod) { p.Phase = corev1.PodSucceeded }), ""},
		"pod left behind":  {pod("left", "a", plain), ""},
		"expected volume":  {func(s *State) { s.SetAttachment("x", Attachment{Volume: "kept", Node: "a"}) }, ""},
		"running pod":      {pod("late", "a", plain), "shop/late is still on node a"},
		"terminating pod":  {pod("slow", "a", func(p *Pod) { p.GraceEnds = now }), "shop/slow is still on node a"},
		"orphan":           {pod("orphan", "a", ownedBy("deleted")), "shop/orphan is still on node a"},
		"attached volume":  {func(s *State) { s.SetAttachment("x", Attachment{Volume: "data", Node: "a"}) }, "volume data is still attached"},
		"open node":        {func(s *State) { s.SetNode(Node{Name: "c", Labels: map[string]string{PoolLabel: "web"}}) }, "node c of pool web is not cordoned"},
		"successor gone":   {func(s *State) { s.RemovePod("cart") }, "has gone"},
		"successor sick":   {pod("cart", "b", func(p *Pod) { p.ReadySince = time.Time{} }), "no longer serving"},
		"its node gone":    {func(s *State) { s.RemoveNode("b") }, "no longer serving"},
		"its node unready": {func(s *State) { s.SetNode(node("b", "next", false)) }, "no longer serving"},
	} {
		state := NewState(Ref{}, now)
		state.SetNode(node("a", "web", true))
		state.SetNode(node("b", "next", true))
		state.SetOwner(Owner{UID: "logs", Kind: KindDaemonSet})
		pod("cart", "b", plain)(state)
		c.change(state)
		err := (Vacated{Leave: []types.UID{"left"}, Attached: []string{"kept"}, Serving: []types.UID{"cart"}}).Objection(state, NodeSet{Pool: "web"})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
