package e2e

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// drainTarget is the machine type that the tests of the drain move the web pool to.
const drainTarget = "n2-standard-4"

// drainRig is a cluster with a pool named web.
type drainRig struct {
	*harness.Cluster
	t *testing.T
}

func newDrainRig(t *testing.T, nodes int, objects ...runtime.Object) drainRig {
	t.Helper()
	t.Parallel()
	r := drainRig{harness.New(t), t}
	r.AddPool(harness.Pool("web", nodes))
	r.Apply(objects...)
	r.Settle()
	return r
}

func (r drainRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r drainRig) migrate(flags ...string) *harness.Process {
	r.t.Helper()
	return r.Start("run", append([]string{"--pool", "web", "--machine-type", drainTarget, "--yes"}, flags...)...)
}

// resume is patient unless told otherwise, whatever stall timeout the run had before.
func (r drainRig) resume(flags ...string) *harness.Process {
	r.t.Helper()
	return r.Start("resume", append([]string{"--yes", "--stall-timeout", harness.Patience.String()}, flags...)...)
}

// stopBeforeDrain leaves a run with the temporary pool made and the original cordoned, for trouble that no plan saw.
func (r drainRig) stopBeforeDrain(flags ...string) {
	r.t.Helper()
	r.migrate(append(flags, "--until", "cordon-original")...).Wait().Expect(4, "stopped")
}

// expectDone also checks that only the final pool is left, and that no pod was ever deleted instead of evicted.
func (r drainRig) expectDone(p *harness.Process) *harness.Result {
	r.t.Helper()
	result := p.Wait().Expect(0, "done")
	if pools, cordoned := r.PoolNames(), r.Cordoned(); len(pools) != 1 || r.machineOfWeb() != drainTarget || len(cordoned) > 0 {
		r.t.Errorf("pools %v, web is %s, cordoned %v", pools, r.machineOfWeb(), cordoned)
	}
	for _, call := range r.Writes() {
		if strings.HasPrefix(call.Kind(), "delete") && call.Resource != "leases" && call.Resource != "configmaps" {
			r.t.Errorf("the run called %s %s", call.Kind(), call.Name)
		}
	}
	return result
}

func (r drainRig) machineOfWeb() string { return r.Pool("web").GetConfig().GetMachineType() }

func (r drainRig) expectOriginalIntact() {
	r.t.Helper()
	for _, mutation := range r.Mutations() {
		if mutation.Verb == cluster.VerbDeletePool && mutation.Pool == "web" {
			r.t.Fatal("the original pool has been deleted")
		}
	}
}

func (r drainRig) expectAtLeast(floors map[string]int) {
	r.t.Helper()
	for app, floor := range floors {
		if fewest := r.FewestReady(app); fewest < floor {
			r.t.Errorf("%s fell to %d ready pods, want at least %d", app, fewest, floor)
		}
	}
}

// expectEvictions counts the requests for an app's pods, refused ones too.
func (r drainRig) expectEvictions(app string, least, most int) {
	r.t.Helper()
	if got := len(r.evictions(app)); got < least || got > most {
		r.t.Errorf("%d evictions of %s, want %d to %d", got, app, least, most)
	}
}

func (r drainRig) evictions(app string) []harness.Call {
	return slices.DeleteFunc(r.Calls(), func(call harness.Call) bool {
		return call.Resource != "pods/eviction" || !strings.HasPrefix(call.Name, app)
	})
}

// awaitWait waits until the run says that it is waiting, in a message with all of these phrases.
func (r drainRig) awaitWait(p *harness.Process, phrases ...string) {
	r.t.Helper()
	p.AwaitLine("a wait that says "+strings.Join(phrases, " and "), func(l harness.Line) bool {
		return l.Type == "waiting" && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(l.Message, phrase) })
	})
}

func (r drainRig) awaitMoves(app string, moves int) {
	r.t.Helper()
	r.Eventually(app+" to begin moving", func() bool { return r.Moves(app) >= moves })
}

func (r drainRig) patchPod(name, patch string, subresources ...string) {
	r.t.Helper()
	_, err := r.Client.CoreV1().Pods(harness.Namespace).Patch(r.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	r.must(err)
}

func (r drainRig) patchDeployment(name, patch string) {
	r.t.Helper()
	_, err := r.Client.AppsV1().Deployments(harness.Namespace).Patch(r.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)
}

func (r drainRig) deletePDB(name string) {
	r.t.Helper()
	r.must(r.Client.PolicyV1().PodDisruptionBudgets(harness.Namespace).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

// onEviction lets answer see each eviction before the API server does. It reports whether it has replied.
func (r drainRig) onEviction(answer func(pod string, w http.ResponseWriter) bool) {
	r.Proxy().Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		pod, evicts := strings.CutSuffix(request.URL.Path, "/eviction")
		return evicts && answer(path.Base(pod), w)
	})
}

func podsAnnotated(key, value string) harness.Option {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func podsLabelled(key, value string) harness.Option {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels[key] = value }
}

// operatorRef names an owner of a kind that the cluster does not serve, which the garbage collector leaves alone.
func operatorRef(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
}
