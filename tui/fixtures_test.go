package tui

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"poolmigrate/internal/app"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/waiting"
)

var (
	prod    = cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}
	evening = time.Date(2026, 3, 14, 22, 0, 0, 0, time.UTC)
	stepIDs = []string{
		"check", "create-temporary", "cordon-original", "drain-original", "delete-original",
		"create-final", "cordon-temporary", "drain-temporary", "delete-temporary", "verify",
	}
	records = []progress.WorkloadRecord{
		{Namespace: "data", Kind: "StatefulSet", Name: "redis", Replicas: 1, Moves: 2, DowntimeSeconds: 40},
		{Namespace: "shop", Kind: "Deployment", Name: "cart", Replicas: 4, MinReady: 3, Moves: 8},
		{Namespace: "shop", Kind: "Deployment", Name: "checkout", Replicas: 3, MinReady: 2, Moves: 6},
	}
	pdbWait = waiting.Wait{
		Object: "shop/deployment/checkout", Pod: "checkout-7d9f", Reason: "PDB shop/checkout allows no disruption (2 of 3 pods ready)",
		Fix: "Repair pod checkout-7d9f.", Since: evening.Add(5 * time.Minute), Level: waiting.Blocked,
		Finding: "unready:shop/deployment/checkout",
	}
	done = progress.Result{
		Outcome: progress.Done, Message: "Pool web is migrated.", Situation: []string{"Pool web has 6 nodes of n2-standard-8."},
		Seconds: 1260, DrainSeconds: 410, PeakNodes: 12, PeakCPUs: 96, Workloads: records,
	}
	stopped          = progress.Result{Outcome: progress.Stopped, Message: "Stopped by the operator.", Situation: []string{"Pool web is cordoned."}, Seconds: 540, RollbackEstimate: rollbackEstimate}
	rollbackEstimate = &progress.RollbackEstimate{Actions: []string{"uncordon web", "drain and delete web-tmp"}, Estimate: &progress.RollbackCost{Seconds: 370, Restarts: 10}}
)

func shopReview() *rehearse.Review {
	lane := rehearse.LaneForecast{Pool: "web"}
	for _, id := range stepIDs {
		lane.Steps = append(lane.Steps, rehearse.StepForecast{
			ID: id, Title: "The title of " + id, Takes: rehearse.Span{Expected: 2 * time.Minute, AtMost: 3 * time.Minute}, Commands: commandsOf(id),
		})
	}
	size := plan.Size{PerZone: 2}
	return &rehearse.Review{
		Plan: &plan.Plan{Cluster: prod, MaxConcurrent: 1, Pools: []*plan.Pool{{
			Name: "web", FinalName: "web", TemporaryName: "web-tmp", Strategy: plan.Recreate, OriginalSize: size, Size: size, TemporarySize: size,
			Changes: []plan.Change{
				{Field: "config.machineType", From: "e2-standard-4", To: "n2-standard-8"},
				{Field: "config.labels.tier", To: "frontend"}, {Field: "config.labels.legacy", From: "true"},
			},
		}}},
		Settings: plan.Settings{StallTimeout: plan.DefaultStallTimeout},
		Forecast: rehearse.Forecast{
			Total: rehearse.Span{Expected: 20 * time.Minute, AtMost: 30 * time.Minute}, Drain: rehearse.Span{Expected: 4 * time.Minute},
			Lanes: []rehearse.LaneForecast{lane}, Workloads: records, PeakNodes: 12, PeakCPUs: 96, Pacesetter: "shop/deployment/cart",
			Assumptions: []string{"Pods start as fast as their siblings did."},
		},
	}
}

func commandsOf(step string) []string {
	if step != "drain-original" {
		return nil
	}
	return []string{"kubectl drain --selector cloud.google.com/gke-nodepool=web --ignore-daemonsets --delete-emptydir-data"}
}

// stockFindings are twenty blockers in four namespaces, all but one of which surge avoids, a warning and a note.
func stockFindings() []finding.Finding {
	findings := []finding.Finding{{
		ID: "downtime:data/statefulset/redis", Severity: finding.Blocker, Namespace: "data",
		Message: "StatefulSet data/redis has one replica, so it is down while it moves.", Fix: "Add a replica, or accept the downtime.",
	}}
	for i := range 19 {
		namespace := []string{"argocd", "cert-manager", "monitoring"}[i%3]
		findings = append(findings, finding.Finding{
			ID: fmt.Sprintf("downtime:%s/deployment/app-%02d", namespace, i), Severity: finding.Blocker, Namespace: namespace,
			Message: "It has one replica.", Fix: "Use --surge.", SurgeAvoids: true,
		})
	}
	return append(findings,
		finding.Finding{ID: "job:batch/job/export", Severity: finding.Warning, Namespace: "batch", Message: "It is waited for."},
		finding.Finding{ID: "not-checked:quota", Severity: finding.Note, Message: "Quota was not checked."})
}

// desk is a task that notes what it is asked.
type desk struct {
	Task
	run                         *scriptedRun
	reviews, starts, rehearsals []app.Choices
	reopened                    *desk
}

func newDesk(edit func(*rehearse.Review)) *desk {
	d := &desk{}
	prepare := func(noted *[]app.Choices) func(context.Context, app.Choices) (Engine, error) {
		return func(_ context.Context, choices app.Choices) (Engine, error) {
			*noted, d.run = append(*noted, choices), newScriptedRun()
			return d.run, nil
		}
	}
	d.Task = Task{
		Cluster: prod, Start: prepare(&d.starts), Rehearse: prepare(&d.rehearsals),
		Review: func(_ context.Context, choices app.Choices) (*rehearse.Review, error) {
			d.reviews = append(d.reviews, choices)
			review := shopReview()
			if edit != nil {
				edit(review)
			}
			review.Settings.Surge = choices.Surge
			review.Findings = slices.DeleteFunc(review.Findings, func(f finding.Finding) bool { return f.SurgeAvoids && choices.Surge })
			review.Findings = slices.DeleteFunc(review.Findings, func(f finding.Finding) bool {
				return f.RetargetAvoids && choices.Retarget || f.SpareNodes != nil && choices.SpareNodes != nil
			})
			if choices.Recreate {
				review.Plan.Pools[0].Strategy, review.Plan.Pools[0].InPlaceByDefault = plan.Recreate, false
			}
			return review, nil
		},
		Reopen: func(_ context.Context, rollback bool) (*Task, error) {
			d.reopened = newDesk(func(r *rehearse.Review) { r.Rollback = rollback })
			d.reopened.Run = "web-20260314-k3f9"
			return &d.reopened.Task, nil
		},
	}
	return d
}

func withStockFindings(r *rehearse.Review) { r.Findings = stockFindings() }

// running starts a run, and shows it in the middle of its first drain.
func running(t *testing.T) (*driver, *desk) {
	task := newDesk(nil)
	d := drive(t, Options{Task: &task.Task})
	d.press("r", "y")
	d.shows(task.run, draining(6))
	return d, task
}

func laneAt(pool string, state progress.LaneState, at int) progress.Lane {
	lane := progress.Lane{Pool: pool, State: state}
	for i, id := range stepIDs {
		step := progress.StepStatus{ID: id, Title: "The title of " + id, State: progress.StepPending, Commands: commandsOf(id)}
		if started := evening.Add(time.Duration(i) * 100 * time.Second); i < at {
			step.State, step.Started, step.Ended = progress.StepDone, started, started.Add(100*time.Second)
		} else if i == at {
			step.State, step.Started = progress.StepRunning, started
		}
		lane.Steps = append(lane.Steps, step)
	}
	return lane
}

func poolOf(lane, name string, role plan.Role, nodes int) progress.PoolStatus {
	pool := progress.PoolStatus{Lane: lane, Name: name, Role: role, MachineType: "n2-standard-8", State: "running", WantedNodes: nodes}
	for i := range nodes {
		pool.Nodes = append(pool.Nodes, progress.NodeStatus{
			Name: fmt.Sprintf("gke-prod-%s-5f3a9c1e-n%03d", name, i), Zone: "europe-west1-" + "bcd"[i%3:i%3+1],
			Ready: true, Cordoned: role == plan.Original, Pods: i % 5, Load: float64(i%5) / 5,
		})
	}
	return pool
}

func draining(nodes int) *progress.Status {
	status := &progress.Status{
		Run: "web-20260314-k3f9", Cluster: prod, Started: evening, Time: evening.Add(9 * time.Minute), RollbackEstimate: rollbackEstimate,
		Lanes: []progress.Lane{laneAt("web", progress.LaneRunning, 3)},
		Pools: []progress.PoolStatus{poolOf("web", "web", plan.Original, nodes), poolOf("web", "web-tmp", plan.Temporary, nodes)},
	}
	wait := waiting.Wait{Object: "shop/deployment/cart", Reason: "a replacement is starting", Since: status.Time.Add(-8 * time.Second)}
	status.Lanes[0].Waits = []waiting.Wait{wait}
	status.Workloads = []progress.WorkloadStatus{
		{WorkloadRecord: records[0], Ready: 1}, {WorkloadRecord: records[1], Ready: 3, Remaining: 2, Wait: &wait},
		{WorkloadRecord: records[2], Ready: 3, Remaining: 3},
	}
	for i := range 60 {
		status.Events = append(status.Events, progress.Event{
			Type: progress.EventEvicted, Time: evening.Add(time.Duration(i) * time.Second), Pool: "web", Message: fmt.Sprintf("Evicted pod shop/cart-%02d", i),
		})
	}
	return status
}

func stuckOnPDB() *progress.Status {
	status := draining(6)
	status.Lanes[0].Waits = append(status.Lanes[0].Waits, pdbWait)
	status.Workloads[2].Ready, status.Workloads[2].Wait = 2, &pdbWait
	return status
}

func asks(q waiting.Question) *progress.Status {
	status := draining(6)
	status.Question = &q
	if q.Kind == waiting.AskDelete {
		status.RollbackAfterDelete = afterDelete
	}
	return status
}
