package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// onGuard calls do when the check before a removal of nodes lists the pods, and before that list is answered.
func (r drainRig) onGuard(do func(*http.Request)) {
	var daemonSetsListed atomic.Bool
	r.Proxy().Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		// The check lists DaemonSets first. So does the start of a process, which has deleted or created nothing by then.
		if request.URL.Query().Has("watch") || len(r.Mutations()) == 0 {
			return false
		}
		if strings.HasSuffix(request.URL.Path, "/daemonsets") {
			daemonSetsListed.Store(true)
		} else if strings.HasSuffix(request.URL.Path, "/pods") && daemonSetsListed.Swap(false) {
			do(request)
		}
		return false
	})
}

func TestASignalDuringTheLastCheckKeepsThePool(t *testing.T) {
	r := newDrainRig(t, 2, harness.Deployment("cart", 2))
	started := make(chan *harness.Process, 1)
	r.onGuard(func(request *http.Request) {
		run := <-started
		run.Signal(syscall.SIGINT)
		// The process should give the list up. If it does not, it gets it while it still waits for its last replies.
		select {
		case <-request.Context().Done():
		case <-time.After(2 * time.Second):
		}
	})
	run := r.migrate()
	started <- run
	run.Wait().Expect(4, "stopped").Says("SIGINT")
	r.expectOriginalIntact()
}

func TestAShrinkPassesTheSameCheckAsADeletion(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 3, harness.Deployment("cart", 2))
	r.migrate("--num-nodes", "1", "--until", "delete-original").Wait().Expect(4, "stopped")
	// The final pool is made with three nodes. Pods land on them just before the shrink, unseen by the watch.
	var landed atomic.Bool
	r.onGuard(func(*http.Request) {
		if nodes := r.Nodes("web"); len(nodes) == 3 && !landed.Swap(true) {
			for i, node := range nodes {
				pod := harness.BarePod(fmt.Sprint("late-", i))
				pod.Spec.NodeName = node.Name
				r.Apply(pod)
			}
		}
	})
	r.resume("--stall-timeout", "5s").Wait().Expect(4, "stopped").Says("bare-pod:shop/pod/late-")
	if nodes := len(r.Nodes("web")); nodes != 3 {
		t.Errorf("the pool was shrunk to %d nodes", nodes)
	}
}

func TestAPoolMadeByHandAfterAKilledCreateIsKept(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("cart", 2))
	r.migrate("--until", "delete-original").Wait().Expect(4, "stopped")
	r.Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreatePool})
	r.Cloud(func(gke *cloud.Cloud) { gke.Times.Stockout = 3 * time.Second })
	run := r.resume()
	run.Await("action", "create-final")
	run.Kill()
	r.Eventually("the create to fail", func() bool { return r.Pool("web").GetStatus() == containerpb.NodePool_ERROR })
	r.Cloud(func(gke *cloud.Cloud) { gke.RemovePool("web") })
	r.AddPool(harness.Pool("web", 1))
	sent := len(r.Mutations())
	r.resume().Wait().Expect(4, "stopped").Says("no record of creating it")
	if later := r.Mutations()[sent:]; len(later) > 0 {
		t.Errorf("sent %+v", later)
	}
}

func TestARunEndsThoughEveryReplyOfGKEIsLost(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.Deployment("cart", 2))
	r.Inject(cloud.Fault{Kind: cloud.LostReply, Times: cloud.Always})
	r.expectDone(r.migrate("--num-nodes", "2", "--stall-timeout", "30s"))
	if resizes := slices.DeleteFunc(r.Mutations(), func(m cloud.Mutation) bool { return m.Verb != cluster.VerbCreateInstances }); len(resizes) != 2 {
		t.Errorf("the two pools were grown %d times", len(resizes))
	}
}

func TestAConsentToDriftDoesNotCoverALaterOne(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.Deployment("cart", 2))
	label := func(labels map[string]string) {
		r.Cloud(func(gke *cloud.Cloud) {
			gke.EditPool("web", func(p *containerpb.NodePool) { p.Config.Labels = labels })
		})
	}
	r.stopBeforeDrain()
	label(map[string]string{"first": "1"})
	r.resume("--accept", "drift:web", "--until", "drain-original").Wait().Expect(4, "stopped").Says("--until")
	label(map[string]string{"first": "1", "second": "2"})
	r.resume().Wait().Expect(4, "stopped").Says("second", "drift:web")
	r.expectOriginalIntact()
	r.expectDone(r.resume("--accept", "drift:web"))
}

func TestAWorkloadThatIsAppliedAgainStillHoldsTheDeletion(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.StatefulSet("db", 2))
	r.migrate("--until", "drain-original").Wait().Expect(4, "stopped")
	sets := r.Client.AppsV1().StatefulSets(harness.Namespace)
	r.must(sets.Delete(t.Context(), "db", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	r.Eventually("the StatefulSet to go", func() bool { _, err := sets.Get(t.Context(), "db", metav1.GetOptions{}); return err != nil })
	r.Apply(harness.StatefulSet("db", 2))
	r.Settle()
	r.Break("db", drainTarget)
	r.Eventually("its pods to crash", func() bool { return r.Ready("db") == 0 })
	r.resume("--stall-timeout", "3s").Wait().Expect(4, "stopped").Says("shop/statefulset/db")
	r.expectOriginalIntact()
}
