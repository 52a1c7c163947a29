package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
	"poolmigrate/journal"
)

// failer is what the rig needs of a test, so that property tests can use it too.
type failer interface {
	Helper()
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// rig is one run on one twin.
type rig struct {
	*twin.Twin
	t      failer
	before *cluster.State
	plan   *plan.Plan
	first  *operator
	// events are those of every invocation, and onEvent sees each as it happens.
	events  []progress.Event
	onEvent func(progress.Event)
	// engine is that of the latest invocation.
	engine  *engine.Engine
	running bool
	// points counts the places where a process could have died. It dies at the one numbered dieAt.
	points, dieAt int
	// onPoint is called at each of them, while the process stands still.
	onPoint func()
	// ignoresLimit keeps the witness from being told the limit on spare nodes.
	ignoresLimit bool
	// noFurtherConsent keeps an invocation from accepting an update in place by itself.
	noFurtherConsent bool
	// countMayDiffer allows for a resize by the first release, which actsAsFirstRelease imitates.
	actsAsFirstRelease, countMayDiffer bool
}

// operator is a person with a state directory.
type operator struct {
	name string
	disk []byte
}

const toN2 = "pools: [{name: web, set: {config: {machineType: n2-standard-4}}}]\n"

// newRig plans a runbook, given without its header, against the built cluster and begins a journal.
func newRig(t failer, b *twin.Builder, runbook string) *rig {
	t.Helper()
	return newSeededRig(t, b, runbook, 1)
}

func newSeededRig(t failer, b *twin.Builder, asked string, seed uint64) *rig {
	t.Helper()
	r := &rig{Twin: b.Twin(twin.Options{Seed: seed}), t: t, first: &operator{name: "first"}}
	r.begin(asked)
	return r
}

// begin plans against the cluster as it is now, and begins a journal.
func (r *rig) begin(asked string) {
	t := r.t
	t.Helper()
	r.before = r.Snapshot()
	book, err := runbook.Parse("runbook.yaml", []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+asked))
	if err == nil {
		r.plan, err = runbook.Resolve(book, r.before)
	}
	if err != nil {
		t.Fatalf("plan: %v", err)
	}
	preflight.Size(r.before, r.plan)
	for _, pool := range r.plan.Pools {
		if pool.InBatches() && !r.ignoresLimit {
			size := max(r.before.TotalSize(pool.Name), pool.Size.PerZone*len(r.before.Zones(pool.Target.NodePool)))
			r.LimitVMs(size+*pool.SpareNodes, pool.Names()...)
		}
	}
	j := mustOpen(t, nil)
	header := &history.Planned{ID: "web-20261225-k3f9", Plan: r.plan, Settings: book.Settings(), Consent: history.Accepted{Findings: book.Accept, Operator: "first"}}
	if err := history.Begin(j, r.State().Now, header); err != nil {
		t.Fatalf("begin: %v", err)
	}
	r.first.disk = j.Bytes()
}

func mustOpen(t failer, data []byte) *journal.Journal {
	t.Helper()
	j, err := journal.InMemory(data)
	if err != nil {
		t.Fatalf("open the journal: %v", err)
	}
	return j
}

type death struct{}

func (r *rig) point() {
	r.points++
	if r.onPoint != nil {
		r.onPoint()
	}
	if r.points == r.dieAt {
		panic(death{})
	}
}

// mortalJournal and mortalWorld can die on either side of every write and every action.
type mortalJournal struct {
	*journal.Journal
	rig *rig
	who *operator
}

func (j mortalJournal) Append(at time.Time, kind string, data json.RawMessage) error {
	j.rig.point()
	err := j.Journal.Append(at, kind, data)
	j.who.disk = j.Bytes()
	j.rig.point()
	return err
}

type mortalWorld struct {
	*twin.Session
	rig   *rig
	until time.Time
}

func (w mortalWorld) Start(ctx context.Context, action cluster.Action) {
	w.rig.point()
	w.Session.Start(ctx, action)
	w.rig.point()
}

func (w mortalWorld) Commit(ctx context.Context, data []byte) error {
	w.rig.point()
	err := w.Session.Commit(ctx, data)
	w.rig.point()
	return err
}

var errEndless = errors.New("the run has not ended in a day")

func (w mortalWorld) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	if w.Observe().Now.After(w.until) {
		w.rig.t.Errorf("%v\n%s", errEndless, w.rig.transcript())
		return nil, errEndless
	}
	return w.Session.Wait(ctx, until)
}

type option func(*engine.Config)

func rollback(c *engine.Config) { c.Rollback = true }

func until(step string) option { return func(c *engine.Config) { c.Gates.Until = step } }

func accepting(ids ...string) option {
	return func(c *engine.Config) {
		for _, id := range ids {
			c.Accept = append(c.Accept, finding.Consent{ID: id})
		}
	}
}

// acceptingShown accepts the findings that a stop named, with the items that it showed.
func acceptingShown(stop progress.Result) option {
	return func(c *engine.Config) {
		for _, wait := range stop.Stalls {
			c.Accept = append(c.Accept, finding.Consent{ID: wait.Finding, Covers: wait.Covers})
		}
	}
}

// died is the outcome of an invocation that was killed.
const died progress.Outcome = "died"

func (r *rig) run(options ...option) progress.Result {
	r.t.Helper()
	return r.runAs(r.first, options...)
}

// runAs is one process, from the opening of the journal to its end or its death.
func (r *rig) runAs(who *operator, options ...option) (result progress.Result) {
	r.t.Helper()
	session := r.Connect()
	data, err := journal.Reconcile(who.disk, r.Copy())
	if err != nil {
		r.t.Fatalf("reconcile: %v", err)
	}
	who.disk = data
	config := engine.Config{
		World:   mortalWorld{session, r, r.State().Now.Add(24 * time.Hour)},
		Journal: mortalJournal{mustOpen(r.t, data), r, who},
		Holder:  who.name, Operator: who.name, Yes: true, Past: slices.Clip(r.events),
		OnEvent: func(event progress.Event) error {
			r.events = append(r.events, event)
			if r.onEvent != nil {
				r.onEvent(event)
			}
			return nil
		},
	}
	for _, apply := range options {
		apply(&config)
	}
	if !r.noFurtherConsent {
		config.Accept = append(config.Accept, r.consentsToUpdate(config.Rollback)...)
	}
	r.permitLosses(config.Accept)
	e, err := engine.New(config)
	if err != nil {
		r.t.Fatalf("new engine: %v", err)
	}
	r.engine, r.running = e, true
	defer func() {
		r.running = false
		if cause := recover(); cause == (death{}) {
			result = progress.Result{Outcome: died}
		} else if cause != nil {
			panic(cause)
		}
	}()
	return e.Run(context.Background())
}

// consentsToUpdate are those that an operator gives by choosing to update in place.
func (r *rig) consentsToUpdate(back bool) []finding.Consent {
	var consents []finding.Consent
	for _, pool := range r.plan.Pools {
		if pool.Strategy == plan.InPlace && (pool.Disruption(plan.Forward).Any() || back && pool.Disruption(plan.Back).Any()) {
			r.PermitDrainByGKE(pool.Name)
			for _, kind := range []string{"in-place-roll:", "no-execute:"} {
				consents = append(consents, finding.Consent{ID: kind + pool.Name, Covers: []string{finding.Everything}})
			}
		}
	}
	return consents
}

// permitLosses tells the witness which workloads the operator has given up.
func (r *rig) permitLosses(consents []finding.Consent) {
	for _, consent := range consents {
		kind, subject, _ := strings.Cut(consent.ID, ":")
		if !slices.Contains([]string{"returns", "terminating", "data-loss", "host-path", "claim-deleted", "empty-dir"}, kind) {
			continue
		}
		for _, id := range append([]string{subject}, consent.Covers...) {
			if w := r.Workload(id); w != nil {
				r.PermitLoss(w)
			}
		}
	}
}

// once calls do at the first event of this type in this step. An empty step stands for any.
func (r *rig) once(kind progress.EventType, step string, do func()) {
	earlier, done := r.onEvent, false
	r.onEvent = func(event progress.Event) {
		if earlier != nil {
			earlier(event)
		}
		if !done && event.Type == kind && (step == "" || event.Step == step) {
			done = true
			// Only Wait may change what the engine sees.
			r.After(0, do)
		}
	}
}

// atEach calls check at every event that matches. The function that it returns fails the test if none did.
func (r *rig) atEach(matches func(progress.Event) bool, check func(progress.Event)) (expectChecked func()) {
	earlier, checked := r.onEvent, false
	r.onEvent = func(event progress.Event) {
		if earlier != nil {
			earlier(event)
		}
		if matches(event) {
			checked = true
			check(event)
		}
	}
	return func() {
		if r.t.Helper(); !checked {
			r.t.Errorf("the event to be checked never came\n%s", r.transcript())
		}
	}
}

// callIn matches the acceptance of a call to a pool in a stage of this kind.
func callIn(stage plan.StageKind, pool string) func(progress.Event) bool {
	return func(e progress.Event) bool {
		return e.Type == progress.EventAction && e.Stage == stage && e.Object == "pool "+pool
	}
}

// expectReadyAtDeletion checks the workload when the deletion of the pool is accepted.
func (r *rig) expectReadyAtDeletion(pool string, w *cluster.Workload, want int) (expectChecked func()) {
	return r.atEach(callIn(plan.Delete, pool), func(progress.Event) {
		if got := r.Ready(w); got != want {
			r.t.Errorf("pool %s was deleted with %d pods ready, want %d\n%s", pool, got, want, r.transcript())
		}
	})
}

func (r *rig) transcript() string {
	var lines []string
	for _, event := range r.events {
		if event.Type != progress.EventWorkload {
			lines = append(lines, fmt.Sprintf("%s %s %s", event.Time.Format("15:04:05.00"), event.Pool, event.Message))
		}
	}
	return strings.Join(lines[max(len(lines)-45, 0):], "\n")
}

func (r *rig) expect(result progress.Result, outcome progress.Outcome, phrases ...string) {
	r.t.Helper()
	if result.Outcome != outcome {
		r.t.Fatalf("outcome %s, want %s: %s\n%s", result.Outcome, outcome, result.Message, r.transcript())
	}
	for _, phrase := range phrases {
		if !strings.Contains(result.Message, phrase) {
			r.t.Errorf("the message does not say %q: %s", phrase, result.Message)
		}
	}
	if violations := r.Violations(); violations != nil {
		r.t.Fatalf("violations: %q\n%s", violations, r.transcript())
	}
}

func (r *rig) evictions(w *cluster.Workload) []progress.Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e progress.Event) bool {
		return e.Type != progress.EventEvicted || w != nil && e.Object != w.ID()
	})
}

func (r *rig) expectFewest(w *cluster.Workload, want int) {
	r.t.Helper()
	if got := r.FewestReady(w); got != want {
		r.t.Errorf("%s fell to %d ready, want %d\n%s", w.ID(), got, want, r.transcript())
	}
}

func (r *rig) expectEvictions(w *cluster.Workload, want int) {
	r.t.Helper()
	if got := len(r.evictions(w)); got != want {
		r.t.Errorf("%d evictions, want %d\n%s", got, want, r.transcript())
	}
}

func (r *rig) expectOriginalKept() {
	r.t.Helper()
	if pool := r.Cloud().Pool("web"); pool == nil || !pool.Identity().Same(r.before.Pools["web"].Identity()) {
		r.t.Errorf("the original pool is gone\n%s", r.transcript())
	}
}

// finish runs to the end and checks everything that a finished run promises.
func (r *rig) finish(options ...option) progress.Result {
	r.t.Helper()
	result := r.run(options...)
	r.expect(result, progress.Done)
	r.expectEnd(false)
	return result
}

// expectEnd checks that the cluster is as planned or, after a rollback, as it was, with nothing of the run's left in it.
func (r *rig) expectEnd(back bool) {
	r.t.Helper()
	r.Advance(time.Minute)
	now := r.Snapshot()
	want := map[string]plan.Spec{}
	for name, pool := range r.before.Pools {
		want[name] = plan.Spec{NodePool: pool.Spec}
	}
	for _, p := range r.journaledPlan().Pools {
		name, size := p.Name, r.before.TotalSize(p.Name)
		if !back {
			delete(want, p.Name)
			want[p.FinalName], name, size = p.Target, p.FinalName, p.Size.PerZone*len(now.Zones(p.Target.NodePool))
		}
		if vms := r.Cloud().VMs(p.Names()...); p.InBatches() && !p.Target.GetAutoscaling().GetEnabled() && (vms != size || len(now.NodesOf(name)) != size) {
			r.t.Errorf("pool %s ends with %d VMs and %d nodes, want %d\n%s", name, vms, len(now.NodesOf(name)), size, r.transcript())
		}
		r.countMayDiffer = r.countMayDiffer || !p.KeepsInitialCount(plan.DirectionOf(back))
	}
	if got := slices.Sorted(maps.Keys(now.Pools)); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		r.t.Fatalf("the pools are %v\n%s", got, r.transcript())
	}
	for name, spec := range want {
		got := now.Pools[name].Spec
		// GKE's resize rewrites the count, and is allowed only where the instance groups cannot do the job.
		resized := r.countMayDiffer || r.Cloud().GroupsReadOnly || r.plan.Pool(name) != nil && r.plan.Pool(name).Strategy == plan.InPlace && r.accepted(cluster.VerbResizePool) > 0
		if changes := plan.Diff(name, spec.NodePool, got); changes != nil || got.InitialNodeCount != spec.InitialNodeCount && !resized {
			r.t.Errorf("pool %s differs: %v, initial count %d\n%s", name, changes, got.InitialNodeCount, r.transcript())
		}
	}
	r.expectNoMarks(now, back)
	for _, g := range r.plan.Groups {
		end, group := g.After, now.Groups[g.Name]
		if back {
			end = g.Before
		}
		if (end == nil) != (group == nil) || end != nil && (group.Size != end.Size || group.Autoscaling != end.Autoscaling) {
			r.t.Errorf("node group %s is %+v, want %+v\n%s", g.Name, group, end, r.transcript())
		}
	}
}

// journaledPlan has any machine type that the run has fallen back on.
func (r *rig) journaledPlan() *plan.Plan {
	if r.Copy() == nil {
		return r.plan
	}
	run, err := history.Replay(mustOpen(r.t, r.Copy()).Records())
	if err != nil {
		r.t.Fatalf("replay: %v", err)
	}
	return run.Plan
}

func (r *rig) expectNoMarks(now *cluster.State, back bool) {
	r.t.Helper()
	for _, node := range now.Nodes() {
		was := r.before.Node(node.Name)
		if node.CordonedBy != "" || node.Unschedulable != (was != nil && was.UID == node.UID && was.Unschedulable) {
			r.t.Errorf("node %s is left with unschedulable=%v by %q\n%s", node.Name, node.Unschedulable, node.CordonedBy, r.transcript())
		}
	}
	for _, pod := range now.Pods() {
		if pod.Detached() {
			r.t.Errorf("pod %s is left detached\n%s", pod.Key(), r.transcript())
		}
	}
	if tainted := cluster.MarksOf(now).Tainted; tainted != nil {
		r.t.Errorf("pools %v are left tainted\n%s", tainted, r.transcript())
	}
	renamed := !back && slices.ContainsFunc(r.plan.Pools, func(p *plan.Pool) bool { return p.FinalName != p.Name })
	for _, was := range r.before.Owners() {
		owner := now.Owner(was.UID)
		if owner == nil || owner.Template == nil || was.Template == nil {
			continue
		}
		got, want := owner.Editable(), was.Editable()
		if renamed {
			got.NodeSelector, want.NodeSelector = nil, nil
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			r.t.Errorf("%s %s is left edited (-was +is):\n%s\n%s", was.Kind, was.Name, diff, r.transcript())
		}
	}
}

// accepted counts the requests of a kind that the cloud accepted.
func (r *rig) accepted(verb cluster.Verb) int {
	n := 0
	for _, mutation := range r.Cloud().Mutations() {
		if mutation.Verb == verb {
			n++
		}
	}
	return n
}

// requestedVMs counts those that instance groups were asked for.
func (r *rig) requestedVMs() (vms int) {
	for _, mutation := range r.Cloud().Mutations() {
		if mutation.Verb == cluster.VerbCreateInstances {
			vms += len(mutation.Instances)
		}
	}
	return vms
}

// withWeb starts a cluster whose pool web has two nodes in each of three zones.
func withWeb(t *testing.T) *twin.Builder {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 2})
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	return b
}

// changeByHand makes a change to the cloud as someone else would.
func (r *rig) changeByHand(action cluster.CloudAction) {
	r.t.Helper()
	if _, err := r.Cloud().Do(action); err != nil {
		r.t.Fatalf("%s: %v", action, err)
	}
}
