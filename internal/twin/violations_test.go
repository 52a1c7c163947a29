package twin

import (
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
)

func TestWitnessJudgesEachKindOfHarm(t *testing.T) {
	for says, harm := range map[string]func(*testing.T, *Twin, *cluster.Workload){
		"erased without consent": func(t *testing.T, tw *Twin, w *cluster.Workload) {
			expect(t, tw, eviction(podsOf(tw, w)[0]), "")
		},
		"is on node": func(t *testing.T, tw *Twin, _ *cluster.Workload) {
			expect(t, tw, &cluster.ResizePool{Name: "web", Identity: tw.State().Pools["web"].Identity()}, "")
		},
		"after a pause or a stop": func(t *testing.T, tw *Twin, _ *cluster.Workload) {
			tw.SetHeld(true)
			cordonPool(t, tw, "spare")
		},
		"someone else's": func(t *testing.T, tw *Twin, _ *cluster.Workload) {
			if err := tw.MakePoolByHand(creationOf("theirs", "e2-medium").Spec); err != nil {
				t.Fatal(err)
			}
			tw.Advance(time.Minute)
			expect(t, tw, deletion(tw, "theirs"), "")
		},
	} {
		t.Run(says, func(t *testing.T) {
			b := twoPools()
			w := b.Deployment(App{Name: "app", On: "web", Replicas: 2, HoldsData: true})
			tw := b.Twin(Options{})
			tw.Unguard()
			harm(t, tw, w)
			if got := strings.Join(tw.Violations(), "\n"); !strings.Contains(got, says) {
				t.Errorf("got %q", got)
			}
		})
	}
}
