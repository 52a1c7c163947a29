package report

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

// startTime is in a zone of its own, to show that everything is printed in UTC.
var startTime = time.Date(2026, 12, 25, 23, 0, 0, 0, time.FixedZone("CET", 3600))

func at(minutes int) time.Time { return startTime.Add(time.Duration(minutes) * time.Minute) }

func golden(t *testing.T, name string, got *bytes.Buffer) {
	t.Helper()
	if *update {
		if err := os.WriteFile("testdata/"+name, got.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

// The fixtures put taint after each piece of text that can come from the cluster or the user.

func shopPlan(taint string) *plan.Plan {
	size := plan.Size{PerZone: 2}
	return &plan.Plan{
		Cluster: cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod" + taint}, ClusterID: "c0ffee" + taint,
		MaxConcurrent: 2, Unchanged: []string{"system" + taint}, Headroom: plan.Usage{"N2_CPUS": 64, "E2_CPUS": 8, "INSTANCES": 60},
		Origin: plan.Origin{LeftAlone: []string{"google_sql_database.main" + taint}},
		Pools: []*plan.Pool{{
			Name: "web" + taint, Strategy: plan.Recreate, TemporaryName: "web-tmp", OriginalSize: size, Size: size, TemporarySize: size,
			Footprint: plan.Footprint{Temporary: plan.Usage{"N2_CPUS": 48, "INSTANCES": 6}, Final: plan.Usage{"N2_CPUS": 48}},
			Changes: []plan.Change{
				{Pool: "web", Field: "config.machineType", From: "e2-standard-4", To: "n2-standard-8"},
				{Pool: "web", Field: "config.labels.tier" + taint, To: "frontend" + taint},
				{Pool: "web", Field: "config.labels.legacy", From: "yes" + taint},
			},
		}, {
			Name: "batch", Strategy: plan.Replace, FinalName: "batch-v2", OriginalSize: size, Size: plan.Size{PerZone: 1},
			Changes: []plan.Change{{Pool: "batch", Field: "config.spot", To: "true"}},
		}},
	}
}

func shopFindings(taint string) []finding.Finding {
	return []finding.Finding{
		{ID: "quota:N2_CPUS", Severity: finding.Blocker, Message: "Too few CPUs are free." + taint, Fix: "Raise the quota." + taint},
		{ID: "downtime:data/statefulset/redis" + taint, Severity: finding.Blocker, Accepted: true, Namespace: "data" + taint, Message: "It has one replica.", Fix: "Add one."},
		{ID: "bare-pod:shop/pod/debug", Severity: finding.Blocker, Namespace: "shop", Message: "Nothing would bring this pod back once it has been evicted.", Fix: "Delete it."},
		{ID: "not-checked:ip-space", Severity: finding.Warning, Message: "IP space was not checked."},
	}
}

func shopWorkloads(taint string) []progress.WorkloadRecord {
	return []progress.WorkloadRecord{
		{Namespace: "shop", Kind: "Deployment", Name: "cart" + taint, Replicas: 4, MinReady: 3, Moves: 8},
		{Namespace: "data", Kind: "StatefulSet", Name: "redis", Replicas: 1, Moves: 2, DowntimeSeconds: 75},
	}
}

// sizeOf is six nodes that have so many CPUs each.
func sizeOf(machineType string, cpus int, monthly float64) rehearse.Size {
	return rehearse.Size{Monthly: &monthly, Capacity: pack.Capacity{
		MachineType: machineType, Nodes: 6, CPUs: 6 * cpus, MemoryGiB: float64(24 * cpus), CPUPercent: 160 / cpus, MemoryPercent: 48 / cpus,
	}}
}

func shopAdvice(taint string) *advise.Advice {
	flags := []string{"--pool", "web" + taint, "--machine-type", "e2-standard-2", "--num-nodes", "2"}
	advice := &advise.Advice{
		Cluster: shopPlan(taint).Cluster, Question: advise.Question{Pool: "web" + taint, Headroom: 20}, Zones: 3, ByPrice: true,
		Now: sizeOf("e2-standard-4"+taint, 4, 690.5), Remarks: []string{"Pods count by their requests." + taint},
		Options: []advise.Option{
			{
				Size: sizeOf("e2-standard-2"+taint, 2, 378.25), NodesPerZone: 2, Saving: new(312.25), Rehearsed: true, Flags: flags,
				Because: "the anti-affinity of shop/deployment/cart takes 4 nodes" + taint, AtMaximum: &advise.AtMaximum{NodesPerZone: 3, Monthly: new(567.38)},
			},
			{Size: sizeOf("e2-standard-4", 4, 690.5), NodesPerZone: 2, Saving: new(0.0), Unchanged: true, Flags: flags},
			{Size: sizeOf("n2-standard-8", 8, 1934.25), NodesPerZone: 2, Saving: new(-1243.75), SpareNodes: new(1), Flags: []string{"--spare-nodes", "1"}},
		},
	}
	for i, reason := range []int{1, 2, 1, 3, 4, 5, 6, 7, 7} {
		advice.Rejected = append(advice.Rejected, advise.Rejection{MachineType: fmt.Sprint("type-", i, taint), Reason: fmt.Sprint("Reason ", reason, ".", taint)})
	}
	return advice
}

func shopReview(taint string) *rehearse.Review {
	takes := rehearse.Span{Expected: 3 * time.Minute, AtMost: 270 * time.Second}
	return &rehearse.Review{
		Plan: shopPlan(taint), Findings: shopFindings(taint), Settings: plan.Settings{Surge: true, StallTimeout: 15 * time.Minute},
		Cost: &rehearse.Cost{
			Pools:  []rehearse.PoolCost{{Pool: "web" + taint, Before: sizeOf("e2-standard-4"+taint, 4, 690.5), After: sizeOf("n2-standard-8"+taint, 8, 1934.25)}},
			Total:  &rehearse.Total{Currency: price.Currency, MonthlyBefore: 690.5, MonthlyAfter: 1934.25, Run: 0.93},
			Prices: new(price.List), Caveats: []string{"Cloud Billing lists several prices for n2 cores in europe-west1, and the highest is counted." + taint},
		},
		Forecast: rehearse.Forecast{
			Total: rehearse.Span{Expected: 21 * time.Minute, AtMost: 65 * time.Minute}, Drain: takes, PeakNodes: 12, PeakCPUs: 72,
			Pacesetter: "shop/deployment/cart" + taint, Workloads: shopWorkloads(taint), Assumptions: []string{"A pool takes 3m to create." + taint},
			Lanes: []rehearse.LaneForecast{
				{Pool: "web", Steps: []rehearse.StepForecast{
					{ID: "check", Title: "Check the cluster", Past: true},
					{ID: "retarget", Title: "Retarget workloads", Skipped: true},
					{ID: "drain-original", Title: "Drain pool web" + taint, Takes: takes, Commands: []string{"kubectl drain -l pool=web" + taint}},
				}},
				{Pool: "batch", StartsAfter: 12 * time.Minute, QueuedBecause: "N2_CPUS is short" + taint, Steps: []rehearse.StepForecast{
					{ID: "verify", Title: "Verify", Takes: rehearse.Span{Expected: time.Second, AtMost: time.Second}},
				}},
			},
		},
	}
}

// shopHistory is a run that met an outage, was killed, and was taken further by someone else.
func shopHistory(taint string) History {
	return History{
		Summary: &progress.Summary{
			Run: &history.Run{
				Planned: history.Planned{
					ID: "web-20261225-k3f9", Plan: shopPlan(taint), Findings: shopFindings(taint)[1:2],
					Expected: history.Expected{Seconds: 1260, AtMostSeconds: 3900, DrainSeconds: 180},
				},
				Started: at(0), Updated: at(50), LeftBehind: []string{"Host h-1 still has a VM." + taint},
				Consents: []history.Consent{{Finding: "downtime:data/statefulset/redis", Operator: "ops@laptop" + taint, Reason: "CHG-1042" + taint, Time: at(0)}},
				Invocations: []history.Invocation{
					{Time: at(0), Invoked: history.Invoked{Holder: "laptop:/state", Operator: "ops@laptop"}},
					{Time: at(40), Invoked: history.Invoked{Holder: "bastion:/state" + taint, Operator: "oncall@bastion" + taint}},
				},
				AllLanes: []*history.Lane{{DrainTime: 200 * time.Second, Edits: map[types.UID]*history.Edit{
					"uid": {Editing: history.Editing{Namespace: "shop", Kind: "Deployment", Name: "pinned"}},
				}}},
			},
			Next: "Delete pool web" + taint,
			Lanes: []progress.Lane{{Pool: "web", Steps: []progress.StepStatus{
				{ID: "drain-original", Title: "Drain pool web" + taint, State: progress.StepDone, Started: at(1), Ended: at(45)},
				{ID: "delete-original", Title: "Delete pool web", State: progress.StepRunning, Started: at(50)},
				{ID: "verify", Title: "Verify", State: progress.StepPending},
			}}},
		},
		Earlier: progress.Earlier{Workloads: shopWorkloads(taint), Events: []progress.Event{
			{Type: progress.EventStarted, Time: at(0), Message: "Run started"},
			{Type: progress.EventStepStarted, Time: at(1), Pool: "web", Step: "drain-original", Message: "Drain pool web"},
			{Type: progress.EventOutage, Time: at(2), Message: "The API server is away" + taint},
			{Type: progress.EventRecovered, Time: at(5), Message: "The API server is back"},
			{Type: progress.EventEvicted, Time: at(6), Pool: "web" + taint, Step: "drain-original", Message: "Evicted shop/cart-1" + taint},
		}},
		Forecast: shopWorkloads(taint)[:1],
		Advice:   []display.Advice{{Text: "Change the code:" + taint, Lines: []string{`machine_type = "n2-standard-8"` + taint}}},
	}
}

func shopStop(taint string) Result {
	result := Observed("web-20261225-k3f9", shopReview(taint), progress.Result{
		Outcome: progress.Stopped, Message: "PDB shop/cart allows nothing." + taint, Situation: []string{"Pool web is cordoned." + taint},
		Seconds: 360, Workloads: shopWorkloads(taint),
	})
	result.Next = []display.Advice{{Text: "To go on:", Lines: []string{"poolmigrate resume web-20261225-k3f9" + taint}}}
	return result
}
