package drain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
)

// drainCase is a rule that spans workloads or passes, and so needs a Drainer.
type drainCase struct {
	row, name string
	run       func(*testing.T, *fixture)
}

var wholePool = Request{Lane: "old", Nodes: cluster.NodeSet{Pool: "old"}, Target: Target{Pool: "new"}}

func (f *fixture) drainer() *Drainer { return New(f.State, f.settings, f.baselines) }

func (f *fixture) pass(d *Drainer, request Request) *Report {
	d.Observe(f.TakeChanges())
	defer d.EndPass()
	return d.Next(request)
}

// wantActions compares actions that are written as "evict POD", "detach POD" or "reattach POD".
func wantActions(t *testing.T, actions []cluster.Action, want ...string) {
	t.Helper()
	var got []string
	for _, action := range actions {
		switch action := action.(type) {
		case *cluster.Evict:
			got = append(got, "evict "+action.Pod.Name)
		case *cluster.Detach:
			got = append(got, "detach "+action.Pod.Name)
		case *cluster.Reattach:
			got = append(got, "reattach "+action.Pod.Name)
		default:
			got = append(got, fmt.Sprintf("%T", action))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the actions are %q, want %q", got, want)
	}
}

func surgeTouchesOnlyThePod(t *testing.T, f *fixture) {
	f.settings.Surge = true
	f.add(app{replicas: 1})
	wantActions(t, f.pass(f.drainer(), wholePool).Actions, "detach web-0")
}

var drainCases = []drainCase{
	{rowCanary, "one pod of the workload that can best spare it", func(t *testing.T, f *fixture) {
		f.add(app{name: "db", kind: cluster.KindStatefulSet, replicas: 3})
		f.add(app{name: "pair", replicas: 2})
		f.add(app{replicas: 4, owner: rolloutAllows(2)})
		d, untried := f.drainer(), wholePool
		untried.Target.Untried = true
		wantActions(t, f.pass(d, untried).Actions, "evict web-0")
		wantActions(t, f.pass(d, untried).Actions)
		f.add(app{name: "started", replicas: 1, pod: func(_ int, pod *cluster.Pod) { pod.Node = "new-0" }})
		wantActions(t, f.pass(d, untried).Actions, "evict db-2", "evict pair-0", "evict web-2")
	}},
	{rowOutages, "downtime waits for all that moves without", func(t *testing.T, f *fixture) {
		f.settings.SkipImages = true
		f.settings.Accepted.Add(finding.Consent{ID: webDowntime})
		f.add(app{replicas: 1})
		f.add(app{name: "pair", replicas: 2})
		wantActions(t, f.pass(f.drainer(), wholePool).Actions, "evict pair-0")
	}},
	{"", "max-moving limits all workloads together", func(t *testing.T, f *fixture) {
		f.settings.MaxMoving = 2
		for _, name := range []string{"a", "b", "c"} {
			f.add(app{name: name, replicas: 4, owner: rolloutAllows(2)})
		}
		wantActions(t, f.pass(f.drainer(), wholePool).Actions, "evict a-0", "evict b-0")
	}},
	{"", "one pass spends a shared PDB once, and the eviction names it", func(t *testing.T, f *fixture) {
		f.add(app{name: "a", replicas: 3})
		f.add(app{name: "b", replicas: 3})
		f.addPDB(cluster.TemplateHashLabel, "abc", 1)
		actions := f.pass(f.drainer(), wholePool).Actions
		wantActions(t, actions, "evict a-0")
		if pdb := actions[0].(*cluster.Evict).PDB; pdb.String() != "shop/abc" {
			t.Errorf("it counts against %s", pdb)
		}
	}},
	{"", "one pass spends a namespace's quota once", func(t *testing.T, f *fixture) {
		f.settings.SurgeWidth = "100%"
		f.Facts.PodQuotas = map[string]cluster.PodQuota{"shop": {corev1.ResourcePods: 6000}}
		f.add(app{name: "a", replicas: 2})
		f.add(app{name: "b", replicas: 2})
		wantActions(t, f.pass(f.drainer(), wholePool).Actions, "detach a-0", "detach a-1", "evict b-0")
	}},
	{"", "one pass gives a group's turn to one workload", func(t *testing.T, f *fixture) {
		inGroup := func(o *cluster.Owner) { o.Labels = map[string]string{"rollout-group": "store"} }
		f.add(app{name: "a", kind: cluster.KindStatefulSet, replicas: 3, owner: inGroup})
		f.add(app{name: "b", kind: cluster.KindStatefulSet, replicas: 3, owner: inGroup})
		wantActions(t, f.pass(f.drainer(), wholePool).Actions, "evict a-2")
	}},
	{"", "a set of nodes leaves the rest of their pool alone", func(t *testing.T, f *fixture) {
		f.add(app{replicas: 6, owner: rolloutAllows(5)})
		some := Request{Lane: "old", Nodes: cluster.NodeSet{Pool: "old", Only: []string{"old-1"}}}
		wantActions(t, f.pass(f.drainer(), some).Actions, "evict web-1", "evict web-3", "evict web-5")
	}},
	{"", "a node waits for a DaemonSet that is created or adopted while it joins", func(t *testing.T, f *fixture) {
		d := f.drainer()
		for _, step := range []struct{ name, operator string }{{"metrics", ""}, {"metrics", "monitoring"}, {"logs", ""}} {
			f.SetOwner(cluster.Owner{
				UID: types.UID(step.name), Kind: cluster.KindDaemonSet, Namespace: "shop", Name: step.name,
				Controller: cluster.OwnerRef{UID: types.UID(step.operator), Custom: step.operator != ""}, Template: &cluster.Template{Spec: &corev1.PodSpec{}},
			})
			d.Observe(f.TakeChanges())
			if wait := d.Joining("new", "old")[f.Node("new-0")]; wait.Object != "shop/daemonset/"+step.name {
				t.Errorf("after %+v it waits for %q", step, wait.Object)
			}
		}
	}},
	{rowSurgeUnderHPA, "a surge writes no replicas", surgeTouchesOnlyThePod},
	{rowSurgeUnderGitOps, "a surge edits no Deployment", surgeTouchesOnlyThePod},
	{rowSurgeAfterStop, "a stop gives the pod back", func(t *testing.T, f *fixture) {
		f.addSurged(false)
		wantActions(t, f.drainer().Reattachments([]string{"old"}), "reattach web-0")
	}},
	{rowSurgeAfterKill, "a new process finishes the surge", func(t *testing.T, f *fixture) {
		f.addSurged(true)
		wantActions(t, f.pass(f.drainer(), wholePool).Actions, "evict web-0")
	}},
}

func TestDrainer(t *testing.T) {
	for _, c := range drainCases {
		t.Run(c.name, func(t *testing.T) { c.run(t, newFixture()) })
	}
}

// replyCases answer the first eviction of workload a. A second workload, b, turns up at the same time.
var replyCases = []struct {
	row   string
	fault cluster.Fault
	// level is that of a's wait. holdsAll is set if b is not moved either.
	level    waiting.Level
	holdsAll bool
	// retry is how long it takes until the same pod is tried again. It is zero for never.
	retry time.Duration
}{
	{row: rowAccepted, level: waiting.Timed},
	{row: rowUncertain, fault: cluster.Gone, level: waiting.Untimed, retry: 3 * time.Second},
	{row: rowUncertain, fault: cluster.Conflict, level: waiting.Untimed, retry: 3 * time.Second},
	{row: rowUncertain, fault: cluster.Unknown, level: waiting.Failing, retry: 3 * time.Second},
	{row: rowPDBRefuses, fault: cluster.PDBSpent, level: waiting.Untimed, retry: time.Second},
	{row: rowThrottled, fault: cluster.Throttled, level: waiting.Failing, holdsAll: true, retry: time.Second},
	{row: rowThrottled, fault: cluster.WebhookUnreachable, level: waiting.Failing, holdsAll: true, retry: 5 * time.Second},
	{row: rowDenied, fault: cluster.WebhookDenied, level: waiting.Failing, retry: 5 * time.Second},
	{row: rowNamespace, fault: cluster.NamespaceTerminating, level: waiting.Untimed},
	{row: rowOverlap, fault: cluster.PDBsOverlap, level: waiting.Blocked, retry: 5 * time.Second},
	{row: rowForbidden, fault: cluster.Forbidden, level: waiting.Fatal, retry: 5 * time.Second},
}

func TestRepliesToAnEviction(t *testing.T) {
	for _, c := range replyCases {
		t.Run(string(c.fault), func(t *testing.T) {
			f := newFixture()
			a := f.add(app{name: "a", replicas: 3})
			d := f.drainer()
			first := f.pass(d, wholePool).Actions
			wantActions(t, first, "evict a-0")
			d.Settle(cluster.Result{Action: first[0], Fault: c.fault})
			f.add(app{name: "b", replicas: 3})

			report := f.pass(d, wholePool)
			if held := len(report.Actions) == 0; held != c.holdsAll || len(report.Actions) > 1 {
				t.Errorf("after the reply, the actions are %v", report.Actions)
			}
			if wait := report.Waits()[0]; wait.Object != a.ID() || wait.Level != c.level {
				t.Errorf("the wait is %+v, want level %d", wait, c.level)
			}
			var retry time.Duration
			for waited := time.Second; retry == 0 && waited <= time.Minute; waited += time.Second {
				f.Now = f.Now.Add(time.Second)
				for _, action := range f.pass(d, wholePool).Actions {
					if pod := action.(*cluster.Evict).Pod.Name; pod == "a-0" {
						retry = waited
					} else if pod != "b-0" {
						t.Fatalf("it went on to pod %s", pod)
					}
				}
			}
			if retry != c.retry {
				t.Errorf("it is tried again after %v, want %v", retry, c.retry)
			}
		})
	}
}
