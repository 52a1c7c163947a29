package tui

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"poolmigrate/internal/app"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/tui/internal/paint"
)

func TestReviewShowsThePlanItsFindingsForecastAndCommands(t *testing.T) {
	d := drive(t, Options{Task: &newDesk(withStockFindings).Task})
	for _, name := range []string{"review-plan", "review-findings", "review-forecast", "review-commands"} {
		d.holds(name)
		d.press("tab")
	}
	d.press("2", "?")
	d.holds("review-help")
}

func TestReviewSaysWhyAPoolWaits(t *testing.T) {
	d := drive(t, Options{Task: &newDesk(func(r *rehearse.Review) {
		second, lane := *r.Plan.Pools[0], r.Forecast.Lanes[0]
		second.Name, lane.Pool, lane.StartsAfter, lane.QueuedBecause = "batch", "batch", 20*time.Minute, "quota N2_CPUS has no room"
		r.Plan.Pools, r.Forecast.Lanes = append(r.Plan.Pools, &second), append(r.Forecast.Lanes, lane)
	}).Task})
	d.sees("web, batch")
	d.press("end")
	d.sees("quota N2_CPUS has no room")
}

func TestNoKeyStartsARunWhileABlockerIsOpen(t *testing.T) {
	task := newDesk(withStockFindings)
	d := drive(t, Options{Task: &task.Task, Yes: true})
	d.sees("20 blockers", "[2 Findings")
	d.press("r")
	d.sees("Accept or fix 20 blockers first")
	d.press("1", "enter", "y", "enter", "y")
	same(t, "starts", nil, task.starts)
	same(t, "bells", 1, d.bells())
}

func TestTwentyBlockersWithOneReasonTakeTwoKeysPerNamespace(t *testing.T) {
	task := newDesk(withStockFindings)
	d := drive(t, Options{Task: &task.Task})
	d.press("enter", "a", "CHG-1042", "enter", "a", "enter", "a", "enter", "a", "enter")
	d.holds("review-accepted")
	d.press("r", "y")
	same(t, "accepted", 20, len(task.starts[0].Accept))
	for _, id := range task.starts[0].Accept {
		same(t, "the reason for "+id, "CHG-1042", task.starts[0].Reasons[id])
	}
}

func TestEachAcceptanceHasItsOwnReason(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) { r.Findings = stockFindings()[:4] })
	task.Reason = "CHG-1042"
	d := drive(t, Options{Task: &task.Task})
	d.press("enter", "space")
	d.holds("review-reason")
	d.press("esc")
	d.sees("4 blockers")
	d.press("space", "enter", "space", "renews at noon", "enter", "space", "enter", "space", "enter")
	d.sees("Accepted because: renews at noon")
	d.press("e", "end", ", says its owner", "enter", "r", "y")
	same(t, "reasons", map[string]string{
		"downtime:argocd/deployment/app-00": "CHG-1042", "downtime:cert-manager/deployment/app-01": "renews at noon",
		"downtime:data/statefulset/redis": "renews at noon", "downtime:monitoring/deployment/app-02": "renews at noon, says its owner",
	}, task.starts[0].Reasons)
}

func TestSurgeReviewsAgainAndConsentToWhatItAvoidsLapses(t *testing.T) {
	task := newDesk(withStockFindings)
	d := drive(t, Options{Task: &task.Task})
	d.press("enter", "a", "lapses", "enter", "s")
	d.sees("1 blocker to accept", "Surge is on")
	d.press("space", "ctrl+u", "enter", "r", "y")
	same(t, "reviews", []app.Choices{{}, {Surge: true, Accept: []string{}}}, task.reviews)
	same(t, "starts", []app.Choices{{Surge: true, Accept: []string{"downtime:data/statefulset/redis"}}}, task.starts)
}

func TestAnAcceptanceCanBeTakenBackUnlessItWasGivenElsewhere(t *testing.T) {
	d := drive(t, Options{Task: &newDesk(func(r *rehearse.Review) {
		r.Findings = stockFindings()[:2]
		r.Findings[0].Accepted = true
	}).Task})
	d.press("2", "space", "enter")
	d.sees("Ready to run")
	d.press("space")
	d.sees("1 blocker to accept")
	d.press("down", "space", "a")
	d.sees("1 blocker to accept", "1 accepted")
}

func TestAcceptingANamespaceLeavesWhatTheFilterHides(t *testing.T) {
	d := drive(t, Options{Task: &newDesk(withStockFindings).Task})
	d.press("2", "/", "app-03", "enter", "a", "enter")
	d.sees("19 blockers", "1 accepted")
}

func TestAcceptingAJobIsRehearsedAgain(t *testing.T) {
	task := newDesk(withStockFindings)
	drive(t, Options{Task: &task.Task}).press("2", "/", "export", "enter", "space", "enter")
	same(t, "reviews", []app.Choices{{}, {Accept: []string{"job:batch/job/export"}}}, task.reviews)
}

func TestAKeyRecreatesAPoolThatWouldBeChangedInPlace(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) {
		r.Plan.Pools[0].Strategy, r.Plan.Pools[0].InPlaceByDefault = plan.InPlace, true
	})
	d := drive(t, Options{Task: &task.Task})
	d.sees("update in place")
	d.press("i")
	d.lacks("update in place")
	d.press("r", "y")
	same(t, "starts", []app.Choices{{Recreate: true}}, task.starts)
}

func TestAKeyTakesTheSpareNodesThatClearEveryShortage(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) {
		r.Findings = []finding.Finding{
			{ID: "quota:web/CPUS", Severity: finding.Blocker, SpareNodes: new(3)}, {ID: "ip-space:web/pods", Severity: finding.Blocker, SpareNodes: new(2)},
		}
	})
	d := drive(t, Options{Task: &task.Task})
	d.sees("b batches")
	d.press("b", "r", "y")
	same(t, "starts", []app.Choices{{SpareNodes: new(2)}}, task.starts)
}

func TestAKeyTakesTheSurgeWidthThatSavesTime(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) {
		r.Findings, r.Forecast.SurgeSaving = nil, &rehearse.SurgeSaving{Width: plan.FullWidth, With: 9 * time.Minute, Without: 20 * time.Minute}
	})
	d := drive(t, Options{Task: &task.Task})
	d.sees("f faster: 9m")
	d.press("f", "r", "y")
	same(t, "starts", []app.Choices{{FullWidth: true}}, task.starts)
}

func TestAKeyTurnsRetargetOn(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) {
		r.Findings = []finding.Finding{{ID: "pinned:shop/deployment/cart", Severity: finding.Blocker, RetargetAvoids: true}}
	})
	d := drive(t, Options{Task: &task.Task})
	d.press("t", "r", "y")
	same(t, "starts", []app.Choices{{Retarget: true}}, task.starts)
}

func TestARunThatWillStallIsNeverReadyAndHasNoTime(t *testing.T) {
	for name, edit := range map[string]func(*rehearse.Review){
		"Will stall at step drain-original on budget:db": func(r *rehearse.Review) {
			r.Findings = []finding.Finding{{ID: "budget:db", Severity: finding.Warning, StallsAt: "drain-original"}}
		},
		"Will stall on pinned:db": func(r *rehearse.Review) {
			r.Findings = []finding.Finding{{ID: "pinned:db", Severity: finding.Blocker, Accepted: true, NeedsFix: true}}
		},
		"The rehearsal does not reach the end": func(r *rehearse.Review) { r.Forecast.Incomplete = "It stopped." },
	} {
		task := newDesk(edit)
		d := drive(t, Options{Task: &task.Task})
		d.sees(name)
		d.lacks("Ready")
		d.lacks("takes ")
		d.press("r")
		d.lacks("should take")
	}
}

func TestALossOfDataIsAcceptedAloneAndWithItsOwnReason(t *testing.T) {
	task := newDesk(func(r *rehearse.Review) {
		r.Findings = []finding.Finding{
			finding.Downtime.New("db/statefulset/cache", "", "").In("db"), finding.DataLoss.New("db/statefulset/cache", "", "").In("db"),
		}
	})
	d := drive(t, Options{Task: &task.Task})
	d.press("enter", "a", "x", "enter", "a")
	d.sees("one finding at a time")
	d.press(" ", "enter", "r", "y")
	want := app.Choices{Accept: []string{"data-loss:db/statefulset/cache", "downtime:db/statefulset/cache"}, Reasons: map[string]string{"downtime:db/statefulset/cache": "x"}}
	same(t, "starts", []app.Choices{want}, task.starts)
}

func TestLabelsThatAreCutStillDiffer(t *testing.T) {
	labels := []string{"argocd/argocd-application-controller", "argocd/argocd-applicationset-controller", "argocd/argocd-notifications-controller"}
	for width := 14; width < 40; width++ {
		shown := map[string]bool{}
		for _, label := range distinguish(labels, width) {
			shown[fmt.Sprint(paint.Plain.Name(label, width))] = true
		}
		if len(shown) != len(labels) {
			t.Errorf("at width %d they read %v", width, shown)
		}
	}
}

func TestEveryWayToStartAsksAsTheRunDoes(t *testing.T) {
	for _, key := range []string{"r", "enter"} {
		task := newDesk(nil)
		d := drive(t, Options{Task: &task.Task})
		d.press(key)
		d.holds("review-start")
		d.press(key, "enter")
		d.sees("Start the migration of pool web on cluster shop/europe-west1/prod?", "Enter does not confirm")
		same(t, "starts", nil, task.starts)
		d.press("y")
		same(t, "starts", []app.Choices{{}}, task.starts)
		for _, exit := range []string{"q", "b"} {
			d.press(exit)
			d.sees("│ y yes  n not now")
			d.press("esc")
		}
		task.run.wasSent(t)
	}
}

func TestATakeoverIsNamedBeforeItStarts(t *testing.T) {
	task := newDesk(nil)
	task.Run, task.TakesOverFrom = "web-20260314-k3f9", "bastion:/state"
	d := drive(t, Options{Task: &task.Task})
	d.sees("The run is held by bastion:/state")
	d.press("r")
	d.sees("This takes the run over from bastion:/state")
}

func TestARehearsalIsMarkedAndLeadsBackToTheReview(t *testing.T) {
	task := newDesk(nil)
	d := drive(t, Options{Task: &task.Task})
	d.press("d")
	d.shows(task.run, asks(askCreate))
	d.sees("REHEARSAL", "nothing real happens")
	d.lacks("roll back")
	d.ends(task.run, done)
	d.sees("REHEARSAL", "the cluster was not touched")
	d.press("esc")
	d.sees("Ready to run")
	ending := d.root.close()
	same(t, "results", []*progress.Result{nil, &done}, []*progress.Result{ending.Result, ending.Rehearsal})
	same(t, "starts", nil, task.starts)
}

func TestADryRunCanOnlyRehearse(t *testing.T) {
	task := newDesk(nil)
	task.Start = nil
	d := drive(t, Options{Task: &task.Task})
	d.sees("DRY RUN", "r rehearse")
	d.press("r", "y")
	d.sees("REHEARSAL")
}

func TestAFailedSaveKeepsThePathForAnotherTry(t *testing.T) {
	task := newDesk(nil)
	var saved []string
	task.Save = func(path string, _ app.Choices) error {
		if path == "web.yaml" {
			return errors.New("web.yaml exists")
		}
		saved = append(saved, path)
		return nil
	}
	d := drive(t, Options{Task: &task.Task})
	d.press("w", "enter")
	d.sees("web.yaml exists", "❯ web.yaml")
	d.press("ctrl+u", "my plan.yaml", "enter")
	d.sees("poolmigrate run -f 'my plan.yaml'")
	same(t, "saved", []string{"my plan.yaml"}, saved)
}

func TestARefusedStartIsExplainedAndReviewedAgain(t *testing.T) {
	task := newDesk(nil)
	task.Start = func(context.Context, app.Choices) (Engine, error) {
		return nil, errors.New("ana@laptop holds the cluster")
	}
	d := drive(t, Options{Task: &task.Task})
	d.press("r", "y")
	d.sees("ana@laptop holds the cluster")
	same(t, "reviews", 2, len(task.reviews))
}

func TestForecastHasNoDrainTimeForARunThatDrainsNothing(t *testing.T) {
	d := drive(t, Options{Task: &newDesk(func(r *rehearse.Review) { r.Forecast.Drain = rehearse.Span{} }).Task})
	d.press("3")
	d.sees("In all", "At the peak")
	d.lacks("Draining")
}
