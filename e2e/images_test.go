package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// testRegistry refuses the repositories named private and limited, and counts the requests for each manifest.
type testRegistry struct {
	t    testing.TB
	host string

	mu    sync.Mutex
	reads map[string]int
}

func newTestRegistry(t testing.TB) *testRegistry {
	r, store := &testRegistry{t: t, reads: map[string]int{}}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.UserAgent(), "poolmigrate ") && strings.Contains(request.URL.Path, "/manifests/") {
			r.mu.Lock()
			r.reads[request.URL.Path]++
			r.mu.Unlock()
		}
		switch {
		case strings.HasPrefix(request.URL.Path, "/v2/private/"):
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(request.URL.Path, "/v2/limited/"):
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			store.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

// push stores an image for one architecture, or an index for several, and returns its digest.
func (r *testRegistry) push(image string, architectures ...string) string {
	var pushed interface {
		remote.Taggable
		Digest() (v1.Hash, error)
	}
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		built, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture})
		if err != nil {
			r.t.Fatal(err)
		}
		platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}
		pushed, index = built, mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: platform})
	}
	if len(architectures) > 1 {
		pushed = index
	}
	ref, err := name.ParseReference(image)
	if err == nil {
		err = remote.Push(ref, pushed)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	digest, _ := pushed.Digest()
	return digest.String()
}

// addImages fills a pool with workloads that have 500 images between them, and returns the findings that a change to
// Arm should have.
func addImages(c *harness.Cluster, r *testRegistry) (want []string) {
	c.AddPool(harness.Pool("web", 2))
	for i := range 50 {
		app := fmt.Sprintf("app-%02d", i)
		containers := make([]corev1.Container, 10)
		for j := range containers {
			containers[j] = corev1.Container{Name: fmt.Sprint("c", j), Image: fmt.Sprintf("%s/apps:%d-%d", r.host, i, j)}
		}
		// Each kind of fault comes in each kind of container, and in each kind of workload.
		odd := &containers[i%3]
		id := "shop/" + []string{"deployment", "deployment", "deployment", "daemonset", "cronjob"}[i%5] + "/" + app
		for j := range containers {
			if image := containers[j].Image; &containers[j] != odd {
				c.SetImage(image, harness.Image{Digest: r.push(image, "amd64", "arm64")})
			}
		}
		switch i % 7 {
		case 0:
			want = append(want, "blocker image:"+id)
		case 1:
			c.SetImage(odd.Image, harness.Image{Digest: r.push(odd.Image, "amd64")})
			want = append(want, "blocker image:"+id)
		case 2:
			r.push(odd.Image, "amd64", "arm64")
			if c.SetImage(odd.Image, harness.Image{Digest: "sha256:" + strings.Repeat("1", 64)}); i%5 != 4 {
				want = append(want, "warning image-tag:"+id)
			}
		case 3:
			odd.Image = strings.Replace(odd.Image, "/apps:", "/private:", 1)
		case 4:
			odd.Image = strings.Replace(odd.Image, "/apps:", "/limited:", 1)
		default:
			// A runtime may report the digest of its own platform's image, and not the index's.
			c.SetImage(odd.Image, harness.Image{Digest: r.push(odd.Image, "amd64")})
			r.push(odd.Image, "amd64", "arm64")
		}
		containers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		withImages := func(pod *corev1.PodTemplateSpec) {
			pod.Spec.InitContainers, pod.Spec.Containers = containers[:2], containers[2:]
		}
		switch job := harness.Job(app, withImages, harness.Tolerates(corev1.LabelArchStable)); i % 5 {
		case 3:
			c.Apply(harness.DaemonSet(app, withImages))
		case 4:
			c.Apply(&batchv1.CronJob{ObjectMeta: job.ObjectMeta, Spec: batchv1.CronJobSpec{Schedule: "0 0 30 2 *", JobTemplate: batchv1.JobTemplateSpec{Spec: job.Spec}}})
		default:
			c.Apply(harness.Deployment(app, 2, withImages, harness.Tolerates(corev1.LabelArchStable)))
		}
	}
	c.Settle()
	return append(want, "note not-checked:images", "note in-place:web", "note fewer-nodes:web")
}

var toArm = []string{"--pool", "web", "--machine-type", "t2a-standard-4"}

func TestAPlanChecksEachOf500ImagesOnce(t *testing.T) {
	t.Parallel()
	c, r := harness.New(t), newTestRegistry(t)
	want := addImages(c, r)

	c.Run("plan", append(toArm, "--check-images=false")...).Expect(0, "planned")
	if len(r.reads) > 0 {
		t.Fatalf("the registry was asked for %d images", len(r.reads))
	}
	result := c.Run("plan", toArm...).Expect(3, "refused")
	var got []string
	for _, found := range result.Findings {
		got = append(got, found.Severity+" "+found.ID)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("the findings (-want +got):\n%s", diff)
	}
	expectFinding(t, result, "note", "not-checked:images", "401", "429")
	for path, times := range r.reads {
		if times != 1 || len(r.reads) != 500 {
			t.Fatalf("%s was asked for %d times, among %d", path, times, len(r.reads))
		}
	}
	c.ExpectNoChange()
}

// BenchmarkImages is a plan with 500 images, with their check and without it.
func BenchmarkImages(b *testing.B) {
	c := harness.New(b)
	addImages(c, newTestRegistry(b))
	for _, flag := range []string{"--check-images=false", "--check-images=true"} {
		b.Run(flag, func(b *testing.B) {
			for b.Loop() {
				c.Run("plan", append(toArm, flag, "--accept", "image:*")...).Expect(0, "planned")
			}
		})
	}
}

// pullPods leaves out those that have been evicted, and only await their kubelet.
func (m mishap) pullPods() []corev1.Pod {
	return slices.DeleteFunc(m.Pods(""), func(pod corev1.Pod) bool {
		return pod.Labels[cluster.PullPodLabel] == "" || pod.DeletionTimestamp != nil
	})
}

func withPullSecret(pod *corev1.PodTemplateSpec) {
	pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
}

func TestAnImageThatOnlyTheNewNodesCannotPullStopsTheRunFirst(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	m.Apply(harness.Deployment("single", 1, withPullSecret))
	m.Settle()
	m.SetImage("single:1", harness.Image{FailsOn: biggerMachine})
	failing := func(l harness.Line) bool { return strings.Contains(l.Message, "cannot pull") }

	run := m.migrate("--accept", "downtime:*")
	run.AwaitLine("the failed pull", failing)
	run.Kill()
	left := m.pullPods()
	if len(left) == 0 || left[0].Labels[harness.AppLabel] != "" || left[0].Spec.ImagePullSecrets[0].Name != "registry" || *left[0].Spec.AutomountServiceAccountToken {
		t.Fatalf("the pull pods are %+v", left)
	}
	m.Eventually("the status to name the pod", func() bool { return strings.Contains(m.Run("status", "-o", "text").Stdout, left[0].Name) })

	result := m.Run("resume", "--yes", "--stall-timeout", "3s").Expect(4, "stopped").Says("shop/deployment/single", "403 Forbidden", "image:shop/deployment/single")
	if m.Moves("single") > 0 || len(m.pullPods()) > 0 || len(result.Workloads) != 2 {
		t.Fatalf("its pod moved %d times, %d pull pods are left, and the workloads are %+v", m.Moves("single"), len(m.pullPods()), result.Workloads)
	}
	run = m.Start("resume", "--yes", "--stall-timeout", "2m")
	run.AwaitLine("the failed pull", failing)
	run.Signal(syscall.SIGINT)
	if run.Wait(); len(m.pullPods()) > 0 {
		t.Fatalf("an interrupt left %d pull pods", len(m.pullPods()))
	}
	run = m.Start("resume", "--yes")
	run.AwaitLine("the failed pull", failing)
	m.SetImage("single:1", harness.Image{})
	run.Wait().Expect(0, "done")
	if m.expectMigrated(2); len(m.pullPods()) > 0 {
		t.Errorf("%d pull pods are left", len(m.pullPods()))
	}
}

// downtimeOf is the time for which the harness saw an app with no ready pod.
func downtimeOf(c *harness.Cluster, app string) (down time.Duration) {
	var since time.Time
	for _, e := range c.History() {
		if e.App == app && e.Kind == harness.PodUnready && e.Ready == 0 {
			since = e.At
		} else if e.App == app && e.Kind == harness.PodReady && e.Ready == 1 {
			down += e.At.Sub(since)
		}
	}
	return down
}

func TestAPullIsNoPartOfTheDowntime(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.Deployment("heavy", 1), harness.Deployment("light", 1))
	m.Settle()
	m.SetImage("heavy:1", harness.Image{PullTime: 10 * time.Second})
	m.migrate("--accept", "downtime:*", "--until", "drain-original").Wait().Expect(4, "stopped")
	heavy, light := downtimeOf(m.Cluster, "heavy"), downtimeOf(m.Cluster, "light")
	if t.Logf("down for %s with a pull of 10 s, and %s with none", heavy, light); light == 0 || heavy-light > 2*time.Second {
		t.Fail()
	}
}
