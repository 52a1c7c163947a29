package rehearse_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

const newMachines = "pools: [{name: web, set: {config: {machineType: n2-standard-4}}}]"

var oneZone = []string{"europe-west1-b"}

func requestFor(tb testing.TB, state *cluster.State, body string) rehearse.Request {
	tb.Helper()
	book, err := runbook.Parse("test.yaml", []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+body+"\n"))
	if err != nil {
		tb.Fatal(err)
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		tb.Fatal(err)
	}
	return rehearse.Request{State: state, Plan: p, Settings: book.Settings(), Accept: book.Accept}
}

func reviewOf(tb testing.TB, request rehearse.Request) *rehearse.Review {
	tb.Helper()
	review, err := rehearse.Rehearse(tb.Context(), request)
	if err != nil {
		tb.Fatal(err)
	}
	if review.Forecast.Incomplete != "" {
		tb.Errorf("the rehearsal did not reach the end: %s", review.Forecast.Incomplete)
	}
	return review
}

// wantAlarms compares all blockers and warnings, and returns their text.
func wantAlarms(t *testing.T, review *rehearse.Review, want ...string) string {
	t.Helper()
	var got []string
	var text strings.Builder
	for _, found := range review.Findings {
		if found.Severity != finding.Note {
			got = append(got, string(found.Severity)+" "+found.ID)
			text.WriteString(found.Message + " " + found.Fix + "\n")
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("findings (-want +got):\n%s%s", diff, &text)
	}
	return text.String()
}

func workload(t *testing.T, review *rehearse.Review, name string) progress.WorkloadRecord {
	t.Helper()
	i := slices.IndexFunc(review.Forecast.Workloads, func(w progress.WorkloadRecord) bool { return w.Name == name })
	if i < 0 {
		t.Fatalf("the forecast has no workload %s", name)
	}
	return review.Forecast.Workloads[i]
}

func apart(app string) func(*corev1.PodSpec) {
	return func(s *corev1.PodSpec) {
		s.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		}}}
	}
}

func spread(app string, taints corev1.NodeInclusionPolicy) func(*corev1.PodSpec) {
	return func(s *corev1.PodSpec) {
		s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: &taints,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		}}
	}
}

func shop() *twin.Builder {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web"})
	b.DaemonSet(twin.App{Name: "agent"})
	b.Deployment(twin.App{Name: "cart", Replicas: 4, MaxUnavailable: "1", Start: 20 * time.Second})
	b.Deployment(twin.App{Name: "front", Replicas: 8, Start: 3 * time.Second})
	return b
}

func TestForecastFollowsFromStartTimesAndPDBs(t *testing.T) {
	review := reviewOf(t, requestFor(t, shop().State(), newMachines))
	wantAlarms(t, review)
	f := review.Forecast
	// Each of the two drains moves cart's four pods one after another, and the first begins with a canary of 3 s.
	if want := 2*4*20 + 3.0; math.Abs(f.Drain.Expected.Seconds()-want) > 5 {
		t.Errorf("draining takes %s, want about %.0f s", f.Drain.Expected, want)
	}
	if cart, front := workload(t, review, "cart"), workload(t, review, "front"); cart.MinReady != 3 || cart.Moves != 8 || front.MinReady != 6 || cart.DowntimeSeconds != 0 {
		t.Errorf("got %+v and %+v", cart, front)
	}
	if f.Pacesetter != "default/deployment/cart" || f.PeakNodes != 6 || f.PeakCPUs != 24 || f.Total.AtMost <= f.Total.Expected {
		t.Errorf("got %+v", f)
	}
	var sum time.Duration
	for _, step := range f.Lanes[0].Steps {
		sum += step.Takes.Expected
	}
	if (f.Total.Expected - sum).Abs() > time.Second {
		t.Errorf("the steps take %s and the whole %s", sum, f.Total.Expected)
	}
}

func TestManyPodsMoveNoFasterThanTheClusterCreatesThem(t *testing.T) {
	for workloads, limited := range map[int]bool{10: false, 400: true} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 4})
		for i := range workloads {
			b.Deployment(twin.App{Name: fmt.Sprint("app", i), Replicas: 2, MilliCPU: 10, MemoryMiB: 10, Start: time.Second})
		}
		request := requestFor(t, b.State(), newMachines)
		request.Settings.Settle = new(time.Duration(0))
		f := reviewOf(t, request).Forecast
		// Two pods of each workload move twice: at 20 a second, or else one after the other behind a canary.
		want := max(float64(workloads)*2*2/20, 2*2+1)
		said := slices.ContainsFunc(f.Assumptions, func(line string) bool { return strings.Contains(line, "20 pods a second") })
		if math.Abs(f.Drain.Expected.Seconds()-want) > 3 || said != limited {
			t.Errorf("%d workloads take %s, want about %.0f s: %q", workloads, f.Drain.Expected, want, f.Assumptions)
		}
	}
}

func TestOnePlanListsEveryBlockerAndStillForecastsTheWholeRun(t *testing.T) {
	b := shop()
	b.Cloud().SetHeadroom("N4_CPUS", 1)
	b.Cloud().SetHeadroom("INSTANCES", 1)
	b.Cloud().Withdraw("europe-west1-c", "n4-standard-4")
	b.Deployment(twin.App{Name: "pinned", Replicas: 2, Selector: map[string]string{cluster.PoolLabel: "web"}})
	b.Deployment(twin.App{Name: "shut", Replicas: 2, MaxUnavailable: "0"})
	b.Deployment(twin.App{Name: "sick", Replicas: 2, Broken: 2, MaxUnavailable: "1"})
	b.Deployment(twin.App{Name: "spread", Replicas: 6, Spec: spread("spread", corev1.NodeInclusionPolicyIgnore)})
	b.StatefulSet(twin.App{Name: "db", Disk: "pd-ssd", Start: 30 * time.Second})
	b.Webhook(b.Deployment(twin.App{Name: "policy"}))
	b.BarePod(twin.App{Name: "debug"})
	state := b.State()
	request := requestFor(t, state, "pools: [{name: web, set: {config: {machineType: n4-standard-4}}}]")
	before := len(state.Pods()) + len(state.PDBs()) + len(state.Webhooks) + len(state.Facts.Quotas)
	review := reviewOf(t, request)
	wantAlarms(t, review,
		"blocker quota:web/INSTANCES", "blocker machine-type:web", "blocker boot-disk:web", "warning not-checked:quota/CPUS_PER_VM_FAMILY",
		"blocker pinned:default/deployment/pinned", "blocker budget:default/deployment/shut", "blocker no-room:default/deployment/spread",
		"blocker budget:default/deployment/sick", "warning broken:default/deployment/sick",
		"blocker disk-type:default/statefulset/db", "blocker downtime:default/statefulset/db",
		"blocker webhook:default/deployment/policy", "blocker downtime:default/deployment/policy", "blocker bare-pod:default/pod/debug")
	if db := workload(t, review, "db"); db.MinReady != 0 || db.DowntimeSeconds < 60 || db.DowntimeSeconds > 70 {
		t.Errorf("got %+v, want two downtime of about 30 s", db)
	}
	if total := review.Forecast.Total.Expected; total > plan.DefaultStallTimeout+5*time.Minute {
		t.Errorf("the forecast of %s has a stall in it", total)
	}
	if after := len(state.Pods()) + len(state.PDBs()) + len(state.Webhooks) + len(state.Facts.Quotas); after != before || request.Plan.Headroom == nil {
		t.Error("fixing changed the request")
	}
	if again := reviewOf(t, request); !cmp.Equal(review.Findings, again.Findings) || !cmp.Equal(review.Forecast, again.Forecast) {
		t.Errorf("a second review differs:\n%s%s", cmp.Diff(review.Findings, again.Findings), cmp.Diff(review.Forecast, again.Forecast))
	}
}

func TestADowntimeFindingGivesTheDowntimeOfTheForecast(t *testing.T) {
	b := shop()
	b.StatefulSet(twin.App{Name: "db", Start: 10 * time.Second, PreStop: 4 * time.Second})
	review := reviewOf(t, requestFor(t, b.State(), newMachines))
	text := wantAlarms(t, review, "blocker downtime:default/statefulset/db")
	if down := workload(t, review, "db").DowntimeSeconds; math.Round(down) != 30 || !strings.Contains(text, "about 30s in all, over 2 moves.") {
		t.Errorf("the forecast has %.1f s, and the finding says: %s", down, text)
	}
}

func TestWithNoTemporaryPoolPodsWithNowhereToGoHaveAGap(t *testing.T) {
	review := reviewOf(t, requestFor(t, shop().State(), "temporaryNodes: 0\n"+newMachines))
	wantAlarms(t, review, "warning no-temporary-pool:web", "blocker downtime:default/deployment/front", "blocker downtime:default/deployment/cart", "blocker budget:default/deployment/cart")
	if front := workload(t, review, "front"); front.MinReady != 0 || front.DowntimeSeconds < 300 {
		t.Errorf("got %+v, want it down while the pool is deleted and created", front)
	}
}

func TestAcceptingAJobChangesTheForecast(t *testing.T) {
	b := shop()
	b.Job(twin.App{Name: "report", RunsFor: 2 * time.Hour})
	waited := reviewOf(t, requestFor(t, b.State(), newMachines))
	request := requestFor(t, b.State(), "accept: ['job:*']\n"+newMachines)
	request.CloudShell = true
	evicted := reviewOf(t, request)
	if waited.Forecast.Total.Expected < 2*time.Hour || evicted.Forecast.Total.Expected > 20*time.Minute {
		t.Errorf("waiting takes %s and evicting %s", waited.Forecast.Total.Expected, evicted.Forecast.Total.Expected)
	}
	wantAlarms(t, evicted, "warning job:default/job/report")
	request.Accept = nil
	wantAlarms(t, reviewOf(t, request), "warning job:default/job/report", "warning cloud-shell:session")
}

func TestAStartSlowerThanTheStallTimeoutIsAWarning(t *testing.T) {
	b := shop()
	b.Deployment(twin.App{Name: "slow", Replicas: 2, Start: 20 * time.Minute})
	if text := wantAlarms(t, reviewOf(t, requestFor(t, b.State(), newMachines)), "warning stall:default/deployment/slow"); !strings.Contains(text, "--stall-timeout") {
		t.Errorf("got %s", text)
	}
	wantAlarms(t, reviewOf(t, requestFor(t, b.State(), "stallTimeout: 30m\n"+newMachines)))
}

func TestAQueuedPoolSaysWhyAndForHowLong(t *testing.T) {
	b := shop()
	b.Pool(twin.Pool{Name: "api"})
	b.Cloud().SetHeadroom("INSTANCES", 3)
	review := reviewOf(t, requestFor(t, b.State(), `nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}
pools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {spot: true}}}]`))
	wantAlarms(t, review)
	if lane := review.Forecast.Lanes[1]; lane.StartsAfter < 10*time.Minute || !strings.Contains(lane.QueuedBecause, "INSTANCES") {
		t.Errorf("got %s after %s", lane.QueuedBecause, lane.StartsAfter)
	}
}

// runOn simulates the reviewed run on a twin that the test can look at afterwards.
func runOn(t *testing.T, request rehearse.Request, review *rehearse.Review, until string) (engine.Config, progress.Result) {
	t.Helper()
	config, err := rehearse.DryRun(request, review, "web-20260310-test", 0)
	if err != nil {
		t.Fatal(err)
	}
	config.Yes, config.Gates.Until = true, until
	run, err := engine.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return config, run.Run(t.Context())
}

func TestADryRunGoesAsForecast(t *testing.T) {
	b := shop()
	b.StatefulSet(twin.App{Name: "db"})
	request := requestFor(t, b.State(), "accept: ['downtime:*']\n"+newMachines)
	review := reviewOf(t, request)
	forecast := review.Forecast
	_, result := runOn(t, request, review, "")
	if result.Outcome != progress.Done || math.Abs(result.Seconds-forecast.Total.Expected.Seconds()) > 1 || !cmp.Equal(result.Workloads, forecast.Workloads) {
		t.Errorf("got %+v\nforecast %+v", result, forecast)
	}
}

func TestTheRestOfARunAndItsRollbackAreRehearsed(t *testing.T) {
	request := requestFor(t, shop().State(), newMachines)
	review := reviewOf(t, request)
	whole := review.Forecast.Total.Expected
	config, first := runOn(t, request, review, "drain-original")
	state := config.World.Observe()
	state.Now = state.Now.Add(time.Minute)
	rest := rehearse.Request{State: state, Journal: config.Journal.Bytes(), Settings: request.Settings}

	forward := reviewOf(t, rest)
	if left := forward.Forecast.Total.Expected.Seconds(); math.Abs(left+first.Seconds-whole.Seconds()) > 15 {
		t.Errorf("%.0f s done and %.0f s left, of %s", first.Seconds, left, whole)
	}
	if steps := forward.Forecast.Lanes[0].Steps; !steps[3].Past || steps[3].Takes.AtMost != 0 || steps[4].Past {
		t.Errorf("got %+v", steps)
	}
	rest.Rollback = true
	back := reviewOf(t, rest)
	wantAlarms(t, back)
	if !back.Rollback || back.Forecast.Total.Expected >= forward.Forecast.Total.Expected || workload(t, back, "cart").Moves != 4 {
		t.Errorf("got %+v", back.Forecast)
	}
}

func TestTimeLeftFollowsTheRunAndIgnoresAnOverrun(t *testing.T) {
	request := requestFor(t, shop().State(), newMachines)
	forecast := reviewOf(t, request).Forecast
	steps, began := forecast.Lanes[0].Steps, request.State.Now
	lane := progress.Lane{State: progress.LaneRunning, Steps: []progress.StepStatus{{State: progress.StepDone}, {State: progress.StepRunning, Started: began}}}
	for since, done := range map[time.Duration]time.Duration{30 * time.Second: 30 * time.Second, time.Hour: steps[1].Takes.Expected} {
		left := forecast.Remaining(&progress.Status{Time: began.Add(since), Lanes: []progress.Lane{lane}})
		if want := forecast.Total.Expected - steps[0].Takes.Expected - done; left != want {
			t.Errorf("%s into %s, %s is left; want %s", since, steps[1].ID, left, want)
		}
	}
}

func TestARehearsalEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := rehearse.Rehearse(ctx, requestFor(t, shop().State(), newMachines)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestThePlanComparesASurgeWidthOnlyWhereItSavesAMinute(t *testing.T) {
	const change = "pools: [{name: web, set: {config: {machineType: n2-standard-4}}}]"
	saving := func(asked string, deployed, stateful time.Duration) *rehearse.SurgeSaving {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2})
		b.Deployment(twin.App{Name: "cart", Replicas: 8, MaxUnavailable: "1", Start: deployed})
		b.StatefulSet(twin.App{Name: "db", Replicas: 2, Start: stateful})
		return reviewOf(t, requestFor(t, b.State(), asked)).Forecast.SurgeSaving
	}
	offered, taken := saving(change, time.Minute, time.Second), saving("surgeWidth: 100%\n"+change, time.Minute, time.Second)
	if offered == nil || taken == nil || *offered != *taken || offered.Without-offered.With < 10*time.Minute {
		t.Errorf("it is offered as %+v, and taken as %+v", offered, taken)
	}
	if quick, held := saving(change, 2*time.Second, time.Second), saving(change, 20*time.Second, 5*time.Minute); quick != nil || held != nil {
		t.Errorf("it is offered as %+v and %+v", quick, held)
	}
}
