package preflight_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

// scenario is a cluster with pool web, one e2-standard-4 in each of three zones, and a change to it.
type scenario struct {
	name string
	// pool edits pool web. build adds the rest, and edit has the last word on the state.
	pool  twin.Pool
	build func(*twin.Builder)
	edit  func(*cluster.State)
	// change is the keys of the pool in a runbook, and top those beside "pools".
	change, top string
	real        bool
	// want lists every blocker and warning as "SEVERITY ID", and the notes that matter.
	want []string
	// says is text that one of those has in its message or its fix.
	says []string
}

const newMachines = "set: {config: {machineType: n2-standard-4}}"

func (s scenario) findings(t *testing.T) []finding.Finding {
	t.Helper()
	b := twin.NewBuilder()
	s.pool.Name = "web"
	b.Pool(s.pool)
	if s.build != nil {
		s.build(b)
	}
	state := b.State()
	if s.edit != nil {
		s.edit(state)
	}
	if s.change == "" {
		s.change = newMachines
	}
	text := "apiVersion: poolmigrate/v1\nkind: Runbook\n" + s.top + "\npools: [{name: web, " + s.change + "}]\n"
	book, err := runbook.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		t.Fatal(err)
	}
	preflight.Size(state, p)
	return preflight.Check(preflight.Input{State: state, Plan: p, Settings: book.Settings(), Real: s.real})
}

func runScenarios(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var got []string
			var text strings.Builder
			for _, found := range s.findings(t) {
				if found.Message == "" || found.Fix == "" {
					t.Errorf("finding %s lacks a message or a fix", found.ID)
				}
				if line := string(found.Severity) + " " + found.ID; found.Severity != finding.Note || slices.Contains(s.want, line) {
					got = append(got, line)
					text.WriteString(found.Message + " " + found.Fix + "\n")
				}
			}
			if diff := cmp.Diff(s.want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
				t.Errorf("findings (-want +got):\n%s%s", diff, &text)
			}
			for _, phrase := range s.says {
				if !strings.Contains(text.String(), phrase) {
					t.Errorf("no finding says %q:\n%s", phrase, &text)
				}
			}
		})
	}
}

func deployment(app twin.App) func(*twin.Builder) {
	app.Name, app.On = "shop/cart", "web"
	return func(b *twin.Builder) { b.Deployment(app) }
}

func statefulSet(app twin.App) func(*twin.Builder) {
	app.Name, app.On = "data/db", "web"
	return func(b *twin.Builder) { b.StatefulSet(app) }
}

func TestSurgeAvoidsIsSetExactlyWhereSurgeEndsTheFinding(t *testing.T) {
	build := func(b *twin.Builder) {
		b.Deployment(twin.App{Name: "single"})
		b.Deployment(twin.App{Name: "shut", Replicas: 2, MaxUnavailable: "0"})
		b.Deployment(twin.App{Name: "overshut", Replicas: 2, MinAvailable: "3"})
		b.Deployment(twin.App{Name: "recreated", Owner: func(o *cluster.Owner) { o.Recreate = true }})
		b.Deployment(twin.App{Name: "on-disk", Disk: "pd-balanced"})
		b.Deployment(twin.App{Name: "half-broken", Replicas: 2, Broken: 1, MaxUnavailable: "1"})
		b.StatefulSet(twin.App{Name: "stateful", MinAvailable: "1"})
		b.Autoscaler(b.Deployment(twin.App{Name: "scaled", Replicas: 3, MinAvailable: "1"}), 1, 5)
		b.Webhook(b.Deployment(twin.App{Name: "policy"}))
	}
	surged := scenario{build: build, top: "surge: true"}.findings(t)
	for _, found := range (scenario{build: build}).findings(t) {
		stays := slices.ContainsFunc(surged, func(f finding.Finding) bool { return f.ID == found.ID && f.Blocks() })
		if found.Blocks() && found.SurgeAvoids == stays {
			t.Errorf("%s: SurgeAvoids is %t, and blocking with surge is %t", found.ID, found.SurgeAvoids, stays)
		}
	}
}

func TestAcceptMarksWhatMatchesAndTellsOfMisses(t *testing.T) {
	findings := []finding.Finding{
		{ID: "downtime:argocd/deployment/server", Severity: finding.Blocker},
		{ID: "downtime:argocd/statefulset/controller", Severity: finding.Blocker},
		{ID: "downtime:argocd2/deployment/a.b", Severity: finding.Blocker},
		{ID: "job:batch/job/report", Severity: finding.Warning},
	}
	for _, test := range []struct {
		pattern         string
		accepted, later []string
		says            string
	}{
		{pattern: "downtime:argocd/*", accepted: []string{findings[0].ID, findings[1].ID}},
		{pattern: "*:*/job/*", accepted: []string{findings[3].ID}},
		{pattern: findings[2].ID, accepted: []string{findings[2].ID}},
		{pattern: "downtime:argocd/deployment/serve", later: []string{"downtime:argocd/deployment/serve"}, says: findings[0].ID},
		{pattern: "downtime:argocd./*", says: "matches no finding"},
		{pattern: "job:[\xff(*", says: "matches no finding"},
	} {
		marked, later := finding.Accept(findings, []string{test.pattern})
		var accepted []string
		told := ""
		for _, finding := range marked {
			if finding.Accepted {
				accepted = append(accepted, finding.ID)
			}
			if finding.Kind() == "unmatched-accept" {
				told = finding.Message
			}
		}
		if !slices.Equal(accepted, test.accepted) || !slices.Equal(later, test.later) || !strings.Contains(told, test.says) || (told == "") != (test.says == "") {
			t.Errorf("%q accepted %q, kept %q and said %q", test.pattern, accepted, later, told)
		}
	}
	if findings[0].Accepted {
		t.Error("Accept changed its argument")
	}
}
