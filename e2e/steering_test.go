package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func besideSpotPool(t *testing.T) drainRig {
	r := newDrainRig(t, 2, harness.Deployment("cart", 8, harness.Requests("400m", "256Mi")), harness.StatefulSet("db", 3))
	spot := harness.Pool("spot", 2)
	spot.Config.Spot, spot.Config.MachineType = true, "e2-standard-16"
	r.AddPool(spot)
	r.Settle()
	return r
}

func (r drainRig) taintedNodes() (names []string) {
	for _, node := range r.Nodes("spot") {
		if len(node.Spec.Taints) > 0 {
			names = append(names, node.Name)
		}
	}
	return names
}

func (r drainRig) expectSpotUnused() {
	r.t.Helper()
	for _, event := range r.History() {
		if strings.Contains(event.Node, "-spot-") {
			r.t.Fatalf("pod %s went to node %s", event.Pod, event.Node)
		}
	}
	if tainted := r.taintedNodes(); tainted != nil {
		r.t.Errorf("%v are still tainted", tainted)
	}
}

func TestPodsGoToTheNewPoolAndNotToARoomierOne(t *testing.T) {
	r := besideSpotPool(t)
	result := r.migrate().Wait().Expect(0, "done")
	r.expectSpotUnused()
	if result.Finding("steering:") == nil {
		t.Error("the plan does not disclose the taint")
	}
}

// The scheduler would give the rival the room that is meant for the member, if it were asked before that has stopped.
func TestAPodThatCouldGoElsewhereLeavesAStoppingMemberItsOnlyNode(t *testing.T) {
	t.Parallel()
	r, web := drainRig{harness.New(t), t}, harness.Pool("web", 4)
	web.Config.Labels = map[string]string{"tier": "data"}
	r.AddPool(web)
	r.Apply(harness.Deployment("canary", 3, harness.Requests("10m", "16Mi")), harness.Deployment("rival", 2, harness.Requests("2500m", "128Mi")),
		harness.StatefulSet("db", 2, harness.Requests("1800m", "128Mi"), harness.Selects("tier", "data"), harness.StopsIn(2*time.Second)))
	r.Settle()
	r.AddPool(harness.Pool("other", 2))
	r.Settle()

	r.migrate("--strategy", "replace", "--name", "web-v2", "--num-nodes", "1", "--stall-timeout", harness.Patience.String()).Wait().Expect(0, "done")
	r.expectAtLeast(map[string]int{"db": 1, "rival": 1})
	for _, pod := range r.Pods("rival") {
		if !strings.Contains(pod.Spec.NodeName, "-other-") {
			t.Errorf("pod %s is on node %s", pod.Name, pod.Spec.NodeName)
		}
	}
}

func TestTheTaintOfAKilledRunIsReportedAndLifted(t *testing.T) {
	harness.Long(t)
	r := besideSpotPool(t)
	r.expectBlockers(r.plan("--temporary-nodes", "0"), "spot:shop/deployment/cart", "spot:shop/statefulset/db")
	release := r.Hold("cart")
	run := r.migrate()
	r.awaitMoves("cart", 1)
	run.Kill()
	release()
	r.Run("status", "-o", "text").Says("PreferNoSchedule")
	r.Run("rollback", "--yes").Expect(0, "rolled-back")
	r.expectSpotUnused()
}

func TestARunGoesOnIfItMayNotTaint(t *testing.T) {
	harness.Long(t)
	r := besideSpotPool(t)
	r.Proxy().Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		refused := request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "-spot-")
		if refused {
			harness.WriteStatus(w, metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: "denied by policy"})
		}
		return refused
	})
	run := r.migrate("--until", "drain-original")
	run.AwaitLine("a warning", func(l harness.Line) bool {
		return l.Type == "warning" && strings.Contains(l.Message, "denied by policy")
	})
	run.Wait().Expect(4, "stopped").Says("--until")
}
