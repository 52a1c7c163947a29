package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// The other tests pass when the harness sees nothing wrong, so these show that it can see.

func TestHarnessSeesAPoolDeletedUnderItsPods(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.AddDisk("data-redis-0", harness.Zone, "pd-balanced")
	c.Apply(harness.DaemonSet("logs"), harness.WithDisks(harness.StatefulSet("redis", 1)), harness.BarePod("debug"),
		harness.Job("done"), harness.Deployment("cart", 0), harness.MaxUnavailable("cart", 1))
	c.Finish("done")
	c.Settle()
	c.Eventually("the Job to finish", func() bool { return c.Ready("done") == 0 })

	c.Cloud(func(gke *cloud.Cloud) {
		if _, err := gke.Do(&cluster.DeletePool{Name: "web"}); err != nil {
			t.Error(err)
		}
	})
	c.Eventually("the pods to go with their nodes", func() bool { return len(c.Nodes("")) == 0 && c.Ready("redis") == 0 })

	if diff := cmp.Diff([]string{"shop/debug", "shop/redis-0"}, slices.Sorted(slices.Values(c.Casualties()))); diff != "" {
		t.Errorf("casualties (-want +got):\n%s", diff)
	}
}

func TestHarnessSeesADipThatHasPassed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 3))
	c.Settle()

	release := c.Hold("cart")
	for _, pod := range c.Pods("cart")[:2] {
		if err := c.Evict(&pod); err != nil {
			t.Fatal(err)
		}
	}
	release()
	c.Eventually("the replacements", func() bool { return c.Ready("cart") == 3 })
	if fewest, moves := c.FewestReady("cart"), c.Moves("cart"); fewest != 1 || moves != 2 {
		t.Errorf("fewest ready %d, moves %d; want 1 and 2", fewest, moves)
	}

	mend := c.Break("cart", harness.MachineType)
	c.Eventually("the pods to crash", func() bool { return c.Ready("cart") == 0 })
	mend()
	c.Settle()
}

func clientFrom(t *testing.T, kubeconfig string) *kubernetes.Clientset {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return kubernetes.NewForConfigOrDie(config)
}

func TestHarnessAuditsWritesAndStagesOutages(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	proxy := c.Proxy()
	pods := clientFrom(t, c.Kubeconfig).CoreV1().Pods(harness.Namespace)
	list := func() error {
		_, err := pods.List(t.Context(), metav1.ListOptions{})
		return err
	}

	proxy.Refuse()
	if list() == nil {
		t.Error("a refusing proxy let a request through")
	}
	proxy.Unauthorized()
	if err := list(); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v, want 401", err)
	}
	proxy.Restore()
	if err := list(); err != nil {
		t.Error(err)
	}
	c.ExpectNoChange()

	restricted := clientFrom(t, c.KubeconfigOf(harness.RestrictedUser)).CoreV1().Pods(harness.Namespace)
	if err := restricted.Delete(t.Context(), "cart", metav1.DeleteOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want 403", err)
	}
	if writes := c.Writes(); len(writes) != 1 || writes[0].Kind() != "delete pods" || writes[0].User != harness.RestrictedUser {
		t.Errorf("writes are %+v, want the one delete", writes)
	}
}

// The API server refuses before it reads a body, and an HTTP/2 client that is refused never sends the rest of one.
func TestHarnessProxyPassesOnARefusalThatOvertakesItsRequest(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Proxy()
	client := clientFrom(t, c.KubeconfigOf(harness.RestrictedUser)).CoreV1().RESTClient()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for range 10 {
		trickle := iotest.OneByteReader(strings.NewReader(strings.Repeat(" ", 5000)))
		if err := client.Post().Namespace(harness.Namespace).Resource("pods").Body(trickle).Do(ctx).Error(); !apierrors.IsForbidden(err) {
			t.Fatalf("got %v, want 403", err)
		}
	}
}

func TestHarnessServesWebhooks(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	c.Apply(harness.Deployment("guard", 1), harness.BarePod("debug"))
	c.Settle()
	setDown := c.AddWebhook(harness.Webhook{
		Name: "guard", Resource: "pods/eviction", Backend: "guard",
		Review: func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
			return harness.Deny(http.StatusBadRequest, "not now")
		},
	})

	for down, want := range map[bool]string{false: "not now", true: "failed calling webhook"} {
		setDown(down)
		if err := c.Evict(&c.Pods("debug")[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
