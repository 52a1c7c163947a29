package drain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// outcome is what Decide lets happen before any replacement has started.
type outcome struct {
	// Evicted and Surged count pods. Wave and Alone are those of the first move.
	Evicted, Surged int
	Wave            Wave
	Alone           bool
	// Then is what it waits for afterwards.
	Then Await
}

type policyCase struct {
	// row is the first cell of the row of docs/drain.md that the case shows. It is empty for a rule in the prose.
	row, name string
	app       app
	// setUp adds what else the cluster has. build makes a workload that app cannot.
	setUp    func(*fixture)
	build    func(*fixture) *cluster.Workload
	baseline workload.Baseline
	rules    Rules
	// rule is an entry of the runbook for every workload.
	rule   plan.WorkloadRule
	accept []string
	want   outcome
}

const webDowntime = "downtime:shop/deployment/web"

func underPDB(maxUnavailable int) func(*fixture) {
	return func(f *fixture) { f.addPDB("app", "web", maxUnavailable) }
}

func evicts(pods int, wave Wave) outcome {
	return outcome{Evicted: pods, Wave: wave, Then: AwaitReplacement}
}

var surges = outcome{Surged: 1, Wave: KeepsServing, Then: AwaitReplacement}

var policyCases = []policyCase{
	{
		row: rowFailed, name: "unready before the run", app: app{replicas: 3, pod: unready(runStart.Add(-time.Second))},
		baseline: workload.Baseline{Unavailable: 1}, want: outcome{Evicted: 2, Wave: Harmless, Then: AwaitReplacement},
	},
	{row: rowFailed, name: "unready for 2 minutes", app: app{replicas: 3, pod: unready(runStart.Add(8 * time.Minute))}, want: evicts(1, Harmless)},
	{
		row: rowFailed, name: "never Ready, in a rollback", app: app{replicas: 3, pod: neverReady},
		rules: Rules{RollingBack: true}, want: evicts(1, Harmless),
	},
	{row: rowFailed, name: "never Ready, going forward", app: app{replicas: 3, pod: neverReady}, want: outcome{Then: AwaitReplacement}},
	{row: rowTurnsUnready, name: "only just unready", app: app{replicas: 3, pod: unready(runStart.Add(9 * time.Minute))}, want: outcome{Then: AwaitReplacement}},

	{row: rowKeepsServing, name: "two replicas", app: app{replicas: 2}, want: evicts(1, KeepsServing)},

	{row: rowOutages, name: "accepted downtime", app: app{replicas: 1}, accept: []string{webDowntime}, want: evicts(1, Outage)},
	{row: rowOutages, name: "moved by hand", app: app{replicas: 3}, rule: plan.WorkloadRule{Manual: true}, want: outcome{Then: AwaitPerson}},
	{row: rowDisruptive, name: "placeholders", app: app{replicas: 3, pod: priority(-10)}, want: evicts(1, Disruptive)},
	{row: rowUnderPDB, name: "a negative priority and a PDB", app: app{replicas: 3, pod: priority(-10)}, setUp: underPDB(1), want: outcome{Evicted: 1, Wave: KeepsServing, Then: AwaitPDB}},

	{row: rowMembers, name: "whatever the PDB allows", app: members(5), setUp: underPDB(4), want: evicts(1, KeepsServing)},
	{row: rowMembers, name: "its own rollout", app: app{kind: cluster.KindStatefulSet, replicas: 5, owner: rolloutAllows(2)}, want: evicts(2, KeepsServing)},
	{row: rowMembers, name: "an operator's StatefulSets", build: twoSetsOf(3), setUp: underPDB(4), want: evicts(1, KeepsServing)},
	{
		row: rowMembers, name: "the leader waits for the others", rule: plan.WorkloadRule{MoveLast: "role=leader"}, setUp: func(f *fixture) { f.addPDB("role", "follower", 0) },
		app:  app{kind: cluster.KindStatefulSet, replicas: 3, pod: func(i int, pod *cluster.Pod) { pod.Labels["role"] = []string{"follower", "leader", "follower"}[i] }},
		want: outcome{Then: AwaitPDB},
	},
	{row: rowRunbook, name: "more than one", app: members(5), rule: plan.WorkloadRule{MaxUnavailable: 2}, want: evicts(2, KeepsServing)},
	{row: rowRunbook, name: "fewer than the PDB", app: app{replicas: 8}, setUp: underPDB(4), rule: plan.WorkloadRule{MaxUnavailable: 2}, want: evicts(2, KeepsServing)},
	{
		row: rowRunbook, name: "never more than the PDB", app: members(5), setUp: underPDB(1), rule: plan.WorkloadRule{MaxUnavailable: 3},
		want: outcome{Evicted: 1, Wave: KeepsServing, Then: AwaitPDB},
	},
	{row: rowSettling, name: "a member", app: members(3), rules: Rules{Unsettled: 1}, want: outcome{Then: AwaitSettling}},
	{row: rowSettling, name: "the last old pod", app: app{replicas: 3}, rules: Rules{OldPods: 1, OldPodsToKeep: 1}, want: outcome{Then: AwaitSettling}},
	{row: rowSettling, name: "a relapse", app: app{replicas: 8, owner: rolloutAllows(4)}, rules: Rules{Relapsed: true}, want: outcome{Then: AwaitSettling}},
	{row: rowPeer, name: "a peer", app: members(3), rules: Rules{PeerIsDown: true}, want: outcome{Then: AwaitPeer}},
	{row: rowHealth, name: "a bad signal", app: members(3), rules: Rules{HealthUnproven: true}, want: outcome{Then: AwaitHealth}},
	{
		row: rowHealth, name: "a bad signal holds a failed member too", rules: Rules{HealthUnproven: true}, want: outcome{Then: AwaitHealth},
		app: app{kind: cluster.KindStatefulSet, replicas: 3, pod: unready(runStart)},
	},
	{
		row: rowHealth, name: "but not in a rollback", rules: Rules{HealthUnproven: true, RollingBack: true}, want: evicts(1, Harmless),
		app: app{kind: cluster.KindStatefulSet, replicas: 3, pod: unready(runStart)},
	},
	{name: "a gate that timed out", app: app{replicas: 2, pod: func(i int, pod *cluster.Pod) { pod.GateTimedOut = i == 1 }}, want: evicts(1, Harmless)},
	{row: rowDisruptive, name: "a bare pod", app: app{kind: cluster.KindPod, replicas: 1}, want: outcome{Then: AwaitLossConsent}},
	{
		row: rowDisruptive, name: "an accepted bare pod", app: app{kind: cluster.KindPod, replicas: 1},
		accept: []string{"bare-pod:shop/pod/web-0"}, want: evicts(1, Disruptive),
	},
	{row: rowDisruptive, name: "pods that may come back", app: app{replicas: 2, pod: toleratesAll}, want: evicts(1, Disruptive)},
	{name: "pods that keep coming back", app: app{replicas: 2, pod: toleratesAll}, rules: Rules{Returns: 3}, want: outcome{Then: AwaitReturnsConsent}},
	{
		row: rowOutages, name: "the only backend of a webhook", app: app{replicas: 1}, setUp: func(f *fixture) { f.addWebhookServedBy("web") },
		accept: []string{webDowntime}, want: outcome{Evicted: 1, Wave: Outage, Alone: true, Then: AwaitReplacement},
	},

	{
		row: rowUnderPDB, name: "more than the rollout allows", app: app{replicas: 8, owner: rolloutAllows(1)}, setUp: underPDB(3),
		want: outcome{Evicted: 3, Wave: KeepsServing, Then: AwaitPDB},
	},
	{
		row: rowUnderPDB, name: "less than the rollout allows", app: app{replicas: 8, owner: rolloutAllows(4)}, setUp: underPDB(1),
		want: outcome{Evicted: 1, Wave: KeepsServing, Then: AwaitPDB},
	},
	{
		row: rowUnderPDB, name: "a large Deployment", app: app{replicas: 40}, setUp: underPDB(10),
		want: outcome{Evicted: 10, Wave: KeepsServing, Then: AwaitPDB},
	},

	{row: rowDeployment, name: "no PDB", app: app{replicas: 8, owner: rolloutAllows(3)}, want: evicts(3, KeepsServing)},
	{row: rowDeployment, name: "a rollout that allows none", app: app{replicas: 8, owner: rolloutAllows(0)}, want: evicts(1, KeepsServing)},
	{row: rowDeployment, name: "a PDB that keeps no pod", app: app{replicas: 8, owner: rolloutAllows(2)}, setUp: underPDB(8), want: evicts(2, KeepsServing)},

	{row: rowOthers, name: "a StatefulSet", app: app{kind: cluster.KindStatefulSet, replicas: 5}, want: evicts(1, KeepsServing)},
	{
		row: rowOthers, name: "partly under a PDB", setUp: func(f *fixture) { f.addPDB("role", "replica", 3) },
		app: app{kind: cluster.KindStatefulSet, replicas: 6, pod: func(i int, pod *cluster.Pod) {
			if i > 0 {
				pod.Labels["role"] = "replica"
			}
		}},
		want: evicts(1, KeepsServing),
	},

	{
		row: rowCritical, name: "cluster DNS", want: evicts(1, KeepsServing),
		app: app{namespace: "kube-system", replicas: 8, owner: rolloutAllows(4), pod: func(_ int, pod *cluster.Pod) { pod.Labels["k8s-app"] = "kube-dns" }},
	},
	{
		row: rowCritical, name: "a webhook's backends", app: app{replicas: 8, owner: rolloutAllows(4)},
		setUp: func(f *fixture) { f.addWebhookServedBy("web") }, want: evicts(1, KeepsServing),
	},

	{row: rowLastPod, name: "a rollout that allows all", app: app{replicas: 3, owner: rolloutAllows(3)}, want: evicts(2, KeepsServing)},
	{
		row: rowLastPod, name: "the other replica was never available", baseline: workload.Baseline{Unavailable: 1},
		app: app{replicas: 1, owner: func(o *cluster.Owner) { o.Replicas = 2 }}, want: outcome{Then: AwaitDowntimeConsent},
	},

	{row: rowOwnsSets, name: "two sets of three", build: twoSetsOf(3), want: evicts(1, KeepsServing)},
	{row: rowOwnsSets, name: "two sets of one", build: twoSetsOf(1), want: outcome{Then: AwaitDowntimeConsent}},
	{row: rowOwnsDeployments, name: "an operator's Deployment", want: evicts(3, KeepsServing), app: app{replicas: 8, owner: func(o *cluster.Owner) {
		o.Controller, o.MaxUnavailable = cluster.OwnerRef{UID: "kafka", Kind: "Kafka", Name: "kafka", Custom: true}, intstr.FromInt(3)
	}}},
	{row: rowOwnsPods, name: "all of its pods", app: app{kind: "Cluster", replicas: 5}, baseline: workload.Baseline{Size: 5}, want: evicts(1, KeepsServing)},
	{row: rowOwnsPods, name: "a pod fewer than it had", app: app{kind: "Cluster", replicas: 4}, baseline: workload.Baseline{Size: 5}, want: outcome{Then: AwaitReplacement}},

	{row: rowOneReplica, name: "one replica", app: app{replicas: 1}, want: outcome{Then: AwaitDowntimeConsent}},
	{row: rowOneReplica, name: "one replica, with surge", app: app{replicas: 1}, rules: Rules{Surge: true}, want: surges},
	{
		row: rowOneReplica, name: "a StatefulSet cannot surge", app: app{kind: cluster.KindStatefulSet, replicas: 1},
		rules: Rules{Surge: true}, want: outcome{Then: AwaitDowntimeConsent},
	},
	{
		row: rowOneReplica, name: "Recreate cannot surge", app: app{replicas: 1, owner: func(o *cluster.Owner) { o.Recreate = true }},
		rules: Rules{Surge: true}, want: outcome{Then: AwaitDowntimeConsent},
	},
	{row: rowOneReplica, name: "a PDB that never allows", app: app{replicas: 3}, setUp: underPDB(0), want: outcome{Then: AwaitPDB}},
	{row: rowOneReplica, name: "such a PDB, with surge", app: app{replicas: 3}, setUp: underPDB(0), rules: Rules{Surge: true}, want: surges},
	{name: "no surge where eviction is harmless", app: app{replicas: 3}, rules: Rules{Surge: true}, want: evicts(1, KeepsServing)},
	{
		name: "a surge of a leader, whose downtime is accepted", build: func(f *fixture) *cluster.Workload { return f.addSurged(false) },
		rules: Rules{ExtraCopyStuck: true}, accept: []string{webDowntime}, want: evicts(1, Outage),
	},
	{
		name: "a surge of a leader, with no consent", build: func(f *fixture) *cluster.Workload { return f.addSurged(false) },
		rules: Rules{ExtraCopyStuck: true}, want: outcome{Then: AwaitReplacement},
	},
	{name: "a surge whose replacement is starting", build: func(f *fixture) *cluster.Workload { return f.addSurged(false) }, want: outcome{Then: AwaitReplacement}},
	{
		row: rowSurgeUnderPDB, name: "the extra pod of a surge", build: func(f *fixture) *cluster.Workload { return f.addSurged(true) },
		setUp: underPDB(0), want: evicts(1, Harmless),
	},

	{row: rowAddOn, name: "even with surge", app: app{namespace: "gmp-system", replicas: 1}, rules: Rules{Surge: true}, want: evicts(1, Disruptive)},

	{row: rowJob, name: "a Job", app: app{kind: cluster.KindJob, replicas: 2}, want: outcome{Then: AwaitJob}},
	{
		row: rowJob, name: "a workflow's pod", want: outcome{Then: AwaitJob},
		app: app{kind: "Workflow", replicas: 1, pod: func(_ int, pod *cluster.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }},
	},
	{row: rowJob, name: "an accepted Job", app: app{kind: cluster.KindJob, replicas: 2}, accept: []string{"job:shop/job/web"}, want: evicts(2, Disruptive)},

	{row: rowRollingOut, name: "a rollout", app: app{replicas: 3, owner: func(o *cluster.Owner) { o.Rolling = true }}, want: outcome{Then: AwaitController}},
	{
		row: rowRollingOut, name: "a rollout that was stuck before the run", app: app{replicas: 3, owner: func(o *cluster.Owner) { o.Rolling = true }},
		baseline: workload.Baseline{Changing: true}, want: evicts(1, KeepsServing),
	},
	{
		row: rowTurnsUnready, name: "only just unready, with one more to spare", app: app{replicas: 5, pod: unready(runStart.Add(9 * time.Minute))},
		setUp: underPDB(2), want: outcome{Evicted: 1, Wave: KeepsServing, Then: AwaitPDB},
	},
	{row: rowRollingOut, name: "a scale-down", app: app{replicas: 3, owner: func(o *cluster.Owner) { o.Replicas = 2 }}, want: outcome{Then: AwaitController}},
	{
		row: rowEarlierOrdinal, name: "an earlier ordinal is down", baseline: workload.Baseline{Unavailable: 1}, want: outcome{Then: AwaitEarlierOrdinal},
		app: app{kind: cluster.KindStatefulSet, replicas: 3, pod: func(i int, pod *cluster.Pod) {
			if i == 0 {
				pod.Node, pod.ReadySince = "new-0", time.Time{}
			}
		}},
	},
	{
		name: "data in an emptyDir", want: outcome{Then: AwaitLossConsent},
		app: app{replicas: 3, pod: func(_ int, pod *cluster.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			pod.Spec.Containers = []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}}
		}},
	},
}

func neverReady(i int, pod *cluster.Pod) {
	if i == 0 {
		pod.ReadySince, pod.Scheduled = time.Time{}, runStart.Add(9*time.Minute)
	}
}

func members(replicas int) app { return app{kind: cluster.KindStatefulSet, replicas: replicas} }

func priority(value int32) func(int, *cluster.Pod) {
	return func(_ int, pod *cluster.Pod) { pod.Spec.Priority = &value }
}

func toleratesAll(_ int, pod *cluster.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func twoSetsOf(replicas int) func(*fixture) *cluster.Workload {
	return func(f *fixture) *cluster.Workload {
		return f.add(app{kind: "Kafka", replicas: 2 * replicas, pod: func(i int, pod *cluster.Pod) {
			pod.Controller = f.addChild(pod.Controller, pod.Namespace, cluster.KindStatefulSet, fmt.Sprint("set", i/replicas), replicas)
			pod.Name = fmt.Sprint(pod.Controller.Name, "-", i%replicas)
		}})
	}
}

func TestPolicy(t *testing.T) {
	for _, c := range policyCases {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture()
			var w *cluster.Workload
			if c.build != nil {
				w = c.build(f)
			} else {
				w = f.add(c.app)
			}
			if c.setUp != nil {
				c.setUp(f)
			}
			c.rules.Accepted = finding.Consents{}
			for _, id := range c.accept {
				c.rules.Accepted.Add(finding.Consent{ID: id})
			}
			if diff := cmp.Diff(c.want, decideUntilItWaits(f.State, w, c)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func decideUntilItWaits(state *cluster.State, w *cluster.Workload, c policyCase) (got outcome) {
	c.rule.Match = []string{"*"}
	describer, sent := workload.NewDescriber(state, plan.Settings{Workloads: []plan.WorkloadRule{c.rule}}), map[*cluster.Pod]workload.Request{}
	requests := func(pod *cluster.Pod) workload.Request { return sent[pod] }
	for {
		toMove := slices.DeleteFunc(slices.SortedFunc(slices.Values(w.Pods), compareForEviction), func(pod *cluster.Pod) bool {
			return pod.Pool() != "old" || pod.Detached() || sent[pod] != workload.NoRequest
		})
		view := describer.Describe(w, c.baseline, requests)
		describer.AddPods(&view, w, toMove, runStart, requests)
		verdict := Decide(&view, c.rules)
		if got.Then = verdict.Await; got.Then != Nothing {
			return got
		}
		if len(sent) == 0 {
			got.Wave, got.Alone = verdict.Wave, verdict.Alone
		}
		for _, pod := range verdict.Pods[:1+verdict.More] {
			if verdict.Surge {
				sent[pod.Object], got.Surged = workload.DetachRequested, got.Surged+1
			} else {
				sent[pod.Object], got.Evicted = workload.EvictionSent, got.Evicted+1
			}
		}
	}
}
