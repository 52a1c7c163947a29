package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func TestThrottlingIsToldFromASpentPDB(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("throttled", 2), harness.Deployment("refused", 2), harness.MaxUnavailable("refused", 1))
	var throttles, refusals atomic.Int32
	r.onEviction(func(pod string, w http.ResponseWriter) bool {
		switch {
		case strings.HasPrefix(pod, "throttled") && throttles.Add(1) <= 2:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		case strings.HasPrefix(pod, "refused") && refusals.Add(1) <= 3:
			harness.WriteStatus(w, metav1.Status{
				Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests,
				Message: "Cannot evict pod as it would violate the pod's PDB.",
				Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{
					Type: policyv1.DisruptionBudgetCause, Message: "The PDB refused needs 1 healthy pods and has 1 currently",
				}}},
			})
		default:
			return false
		}
		return true
	})

	run := r.migrate()
	result := r.expectDone(run)

	r.awaitWait(run, "deployment/throttled", "throttling")
	r.awaitWait(run, "deployment/refused", "PDB")
	for _, line := range result.Lines {
		if strings.Contains(line.Message, "deployment/refused") && strings.Contains(line.Message, "throttling") {
			t.Errorf("a PDB was taken for throttling: %s", line.Message)
		}
	}
	r.expectAtLeast(map[string]int{"throttled": 1, "refused": 1})
}

func TestPodThatItsOperatorMovedIsNotEvictedAgainByName(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.StatefulSet("kafka", 3))
	var mu sync.Mutex
	asked := map[string]bool{}
	r.AddWebhook(harness.Webhook{Name: "drain-cleaner", Resource: "pods/eviction", Review: func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		mu.Lock()
		defer mu.Unlock()
		asked[request.Name] = true
		return harness.Deny(http.StatusInternalServerError, "the operator will roll this broker")
	}})

	run := r.migrate("--until", "drain-original")
	for _, name := range []string{"kafka-2", "kafka-1", "kafka-0"} {
		r.awaitWait(run, name, "drain-cleaner", "the operator will roll this broker")
		mu.Lock()
		if len(asked) != 1 {
			t.Errorf("while %s was refused, the run asked for %v", name, asked)
		}
		clear(asked)
		mu.Unlock()
		r.must(r.Client.CoreV1().Pods(harness.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	run.Wait().Expect(4, "stopped").Says("drain-original")

	r.expectAtLeast(map[string]int{"kafka": 2})
	r.expectEvictions("kafka", 3, 6)
}

func TestLateEvictionSparesTheSuccessorOfTheSameName(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.StatefulSet("db", 2))
	arrived, goOn := make(chan struct{}), make(chan struct{})
	var first sync.Once
	r.onEviction(func(string, http.ResponseWriter) bool {
		first.Do(func() {
			close(arrived)
			select {
			case <-goOn:
			case <-t.Context().Done():
			}
		})
		return false
	})
	before := r.Pods("db")[1]

	run := r.migrate("--until", "drain-original")
	r.Eventually("the first eviction", func() bool {
		select {
		case <-arrived:
			return true
		default:
			return false
		}
	})
	r.must(r.Client.CoreV1().Pods(harness.Namespace).Delete(t.Context(), before.Name, metav1.DeleteOptions{}))
	var successor corev1.Pod
	r.Eventually("the pod's successor", func() bool {
		pods := r.Pods("db")
		successor = pods[len(pods)-1]
		return successor.Name == before.Name && successor.UID != before.UID && successor.Status.Phase == corev1.PodRunning
	})
	close(goOn)
	run.Wait().Expect(4, "stopped").Says("drain-original")

	if now := r.Pods("db")[1]; now.UID != successor.UID || now.DeletionTimestamp != nil {
		t.Error("the successor was evicted")
	}
	r.expectAtLeast(map[string]int{"db": 1})
}

func TestEvictionWebhookThatIsDownPausesTheDrain(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 2))
	setDown := r.AddWebhook(harness.Webhook{Name: "policy", Resource: "pods/eviction"})
	setDown(true)

	run := r.migrate()
	r.awaitWait(run, "failed calling webhook", "policy.example.com")
	setDown(false)

	r.expectDone(run)
	r.expectAtLeast(map[string]int{"front": 1})
}

func TestNamespaceThatIsBeingDeletedIsWaitedOut(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 2), harness.Deployment("preview", 2, harness.In("ci")), harness.StatefulSet("fixture", 2, harness.In("ci")))
	r.stopBeforeDrain()
	r.must(r.Client.CoreV1().Namespaces().Delete(t.Context(), "ci", metav1.DeleteOptions{}))

	r.expectDone(r.resume())

	r.expectAtLeast(map[string]int{"front": 1})
	if left := len(r.Pods("preview")) + len(r.Pods("fixture")); left > 0 {
		t.Errorf("%d pods of the deleted namespace are left", left)
	}
}
