package rehearse

import (
	"fmt"
	"testing"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
	"poolmigrate/journal"
)

func TestTheRoomForRecordsHoldsARunAndItsRollback(t *testing.T) {
	const workloads = 150
	for name, c := range map[string]struct {
		pool string
		add  func(*twin.Builder, twin.App)
	}{
		"healthy": {"", func(b *twin.Builder, app twin.App) { b.Deployment(app) }},
		"broken": {"", func(b *twin.Builder, app twin.App) {
			app.Replicas, app.Broken = 3, 1
			b.Deployment(app)
		}},
		"batches": {"spareNodes: 1, ", func(b *twin.Builder, app twin.App) {
			if app.Name == "app-0" {
				for range 92 {
					if _, err := b.Cloud().AddNode("web", "europe-west1-b"); err != nil {
						panic(err)
					}
				}
			}
			b.Deployment(app)
		}},
		"custom": {"", func(b *twin.Builder, app twin.App) { b.Custom("Database", app) }},
		"retargeted": {"retarget: true, ", func(b *twin.Builder, app twin.App) {
			app.Selector = map[string]string{"cloud.google.com/gke-nodepool": "web"}
			b.Deployment(app)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-8", PerZone: 8, Zones: []string{"europe-west1-b"}})
			for i := range workloads {
				c.add(b, twin.App{Name: fmt.Sprint("app-", i), Replicas: 2})
			}
			state := b.State()
			clear(state.Facts.Quotas)
			request := planned(t, state, "pools: [{name: web, "+c.pool+"set: {config: {machineType: n2-standard-8}}}]")
			review, _, err := check(request)
			if err != nil {
				t.Fatal(err)
			}
			config, err := DryRun(request, review, "web-1", 0)
			if err != nil {
				t.Fatal(err)
			}
			before := journal.PackedSize(config.Journal.Bytes())
			for _, want := range []progress.Outcome{progress.Done, progress.RolledBack} {
				config.Yes, config.Rollback = true, want == progress.RolledBack
				run, err := engine.New(config)
				if err != nil {
					t.Fatal(err)
				}
				if result := run.Run(t.Context()); result.Outcome != want {
					t.Fatalf("%s: %s", result.Outcome, result.Message)
				}
			}
			// Nothing went wrong in these runs, so the room for the unforeseen must still be free.
			used, room := journal.PackedSize(config.Journal.Bytes())-before, roomForRecords(state, review.Plan)-roomForRun
			if t.Logf("used %d of %d bytes", used, room); used > room {
				t.Error("the records outgrew their room")
			}
		})
	}
}

func planned(t *testing.T, state *cluster.State, body string) Request {
	t.Helper()
	book, err := runbook.Parse("test.yaml", []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+body+"\n"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		t.Fatal(err)
	}
	return Request{State: state, Plan: p, Settings: book.Settings()}
}
