package tui

import (
	"slices"
	"strings"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

var (
	askCreate = waiting.Question{
		ID: 1, Kind: waiting.AskCreate, Step: "create-temporary", Text: "Create pool web-tmp?", Detail: []string{"It adds 6 nodes, which cost money."},
	}
	askDelete = waiting.Question{
		ID: 2, Kind: waiting.AskDelete, Step: "delete-original", Text: "Delete pool web?", Typed: "web",
		Detail: []string{"After this, a rollback has to create the pool anew."},
	}
	afterDelete = &progress.RollbackEstimate{Actions: []string{"create web as it was", "drain and delete web-tmp"}, Estimate: &progress.RollbackCost{Seconds: 490, Restarts: 10}}
	askStalled  = waiting.Question{ID: 3, Kind: waiting.AskStalled, Step: "drain-original", Text: "No progress for 15m. Keep waiting?", Waits: []waiting.Wait{pdbWait}}
)

func TestRunShowsItsMapStepsNodesWorkloadsAndLog(t *testing.T) {
	d, _ := running(t)
	for _, name := range []string{"run-overview", "run-steps", "run-nodes", "run-workloads", "run-log"} {
		d.holds(name)
		d.press("tab")
	}
	d.press("c")
	d.holds("run-commands")
	d.press("esc", "?")
	d.holds("run-help")
}

func TestEachPoolAndTheHostsHaveALane(t *testing.T) {
	d, task := running(t)
	status := draining(3)
	hosts := progress.Lane{Pool: history.HostsLane, State: progress.LaneDone}
	queued := laneAt("gpu", progress.LaneQueued, -1)
	queued.Waits = []waiting.Wait{{Object: "pool gpu", Reason: "quota N2_CPUS has no room"}}
	status.Lanes = append([]progress.Lane{hosts}, status.Lanes[0], laneAt("batch", progress.LaneRunning, 1), queued)
	coming := poolOf("batch", "batch-tmp", plan.Temporary, 1)
	coming.State, coming.WantedNodes = "provisioning", 3
	status.Pools = append(status.Pools, poolOf("batch", "batch", plan.Original, 3), coming, poolOf("gpu", "gpu", plan.Original, 1))
	d.shows(task.run, status)
	d.holds("run-lanes")
	d.press("2", "end")
	d.sees("quota N2_CPUS has no room")
}

func TestOnlyYConfirmsAPlainQuestionAndOnlyOnce(t *testing.T) {
	d, task := running(t)
	d.shows(task.run, asks(askCreate))
	d.holds("run-question")
	d.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune("y"), Paste: true})
	d.press("space", "enter", "enter")
	d.sees("Enter does not confirm")
	d.press("n", "y")
	task.run.wasSent(t)
	d.sees("Press a to answer: Create pool web-tmp?")
	d.press("a", "y", "y")
	task.run.wasSent(t, engine.Confirm{Question: 1})
	d.shows(task.run, asks(askCreate))
	d.lacks("Create pool web-tmp?")
	same(t, "bells", 1, d.bells())
}

func TestDeletingTheOriginalNeedsItsNameTyped(t *testing.T) {
	d, task := running(t)
	d.shows(task.run, asks(askDelete))
	d.press("enter", "enter", "y", "enter", "ctrl+u", "web-tmp", "enter")
	d.holds("run-delete")
	task.run.wasSent(t)
	d.press("ctrl+u", "web", "enter")
	task.run.wasSent(t, engine.Confirm{Question: 2, Typed: "web"})

	next := askDelete
	next.ID++
	d.shows(task.run, asks(next))
	d.press("enter", "enter")
	task.run.wasSent(t, engine.Confirm{Question: 2, Typed: "web"})
}

func TestTheRollbackEstimateIsInViewOnEveryPageAndInEveryQuestion(t *testing.T) {
	d, task := running(t)
	for range 5 {
		d.sees("Rollback (estimate): 6m, 10 restarts · uncordon web, drain and delete web-tmp")
		d.press("tab")
	}
	d.press("b")
	d.sees("would uncordon web", "10 more pod restarts")
	d.press("n")
	for _, question := range []waiting.Question{askCreate, askStalled, askDelete} {
		d.shows(task.run, asks(question))
		d.sees("A rollback from here would uncordon web", "about 6m")
	}
	d.sees("After the deletion it would create web as it was", "about 8m")
	task.run.wasSent(t)
}

func TestAHeldKeyDoesNotCarryOverIntoADeletion(t *testing.T) {
	d, task := running(t)
	d.pace = 30 * time.Millisecond
	d.shows(task.run, asks(askCreate))
	d.press("y")
	d.shows(task.run, asks(waiting.Question{ID: 2, Kind: waiting.AskDelete, Text: "Delete pool web-tmp?"}))
	d.press(slices.Repeat([]string{"y"}, 20)...)
	task.run.wasSent(t, engine.Confirm{Question: 1})
	d.pace = time.Second
	d.press("y")
	task.run.wasSent(t, engine.Confirm{Question: 1}, engine.Confirm{Question: 2})
}

func TestAQuestionThatCannotBeReadCannotBeAnswered(t *testing.T) {
	d, task := running(t)
	d.resize(30, 8)
	d.shows(task.run, asks(askCreate))
	d.sees("30x8")
	d.press("y")
	task.run.wasSent(t)
}

func TestAStuckWorkloadComesFirstAndExplainsItself(t *testing.T) {
	d, task := running(t)
	d.shows(task.run, stuckOnPDB())
	d.shows(task.run, stuckOnPDB())
	same(t, "bells", 1, d.bells())
	d.holds("run-stuck")
	d.press("enter")
	status := stuckOnPDB()
	status.Inspected = &progress.Inspection{Workload: pdbWait.Object, Events: []string{"checkout-7d9f BackOff: restarting failed container"}}
	d.shows(task.run, status)
	d.holds("run-why")
	d.press("a", "known bad pod", "enter")
	task.run.wasSent(t, engine.Inspect{Workload: pdbWait.Object}, engine.Accept{Consent: finding.Consent{ID: pdbWait.Finding}, Reason: "known bad pod"})
}

func TestAnExplanationNoticesTheFix(t *testing.T) {
	d, task := running(t)
	d.shows(task.run, stuckOnPDB())
	d.press("enter")
	d.shows(task.run, draining(6))
	d.sees("It is not waiting for anything")
	d.lacks("a accept")
}

func TestTheCursorStaysOnItsRowWhenTheOrderChanges(t *testing.T) {
	d, task := running(t)
	d.press("down")
	d.shows(task.run, stuckOnPDB())
	d.press("enter")
	task.run.wasSent(t, engine.Inspect{Workload: "shop/deployment/checkout"})
}

func TestAStallOffersToWaitAcceptRollBackOrStop(t *testing.T) {
	d, task := running(t)
	status := stuckOnPDB()
	status.Question, status.Lanes[0].State = &askStalled, progress.LaneStuck
	d.shows(task.run, status)
	d.holds("run-stalled")
	d.press("w")
	task.run.wasSent(t, engine.Confirm{Question: 3})
}

func TestOldDataNeverLooksLive(t *testing.T) {
	d, task := running(t)
	status := asks(askCreate)
	status.Outage, status.StaleSince = "the API server does not answer", status.Time.Add(-90*time.Second)
	d.shows(task.run, status)
	for range 5 {
		d.sees("STALE", "Stale for 1m30s", "the API server does not")
		d.press("tab")
	}
	d.press("n")
	d.holds("run-outage")
}

func TestOneKeyPausesAndContinues(t *testing.T) {
	d, task := running(t)
	d.press("p")
	status := draining(6)
	status.Paused = true
	d.shows(task.run, status)
	d.sees("PAUSED", "p continue")
	d.press("p")
	task.run.wasSent(t, engine.Pause{}, engine.Continue{})
}

func TestCtrlCStopsCleanlyWhateverHasTheKeyboard(t *testing.T) {
	for _, keys := range [][]string{nil, {"esc", "?"}, {"esc", "/"}, {"esc", "q"}} {
		d, task := running(t)
		d.shows(task.run, asks(askDelete))
		d.press(append(keys, "ctrl+c")...)
		task.run.wasSent(t, engine.Stop{Reason: "by Ctrl-C"})
		same(t, "left before the run had stopped", false, d.quit)
		d.ends(task.run, stopped)
		same(t, "left", true, d.quit)
		same(t, "result", &stopped, d.root.close().Result)
	}
}

func TestARollbackIsReviewedBeforeAnythingIsUndone(t *testing.T) {
	task := newDesk(nil)
	d := drive(t, Options{Task: &task.Task, Yes: true})
	d.press("b", "enter")
	task.run.wasSent(t)
	d.press("y")
	d.ends(task.run, stopped)
	d.holds("review-rollback")
	same(t, "starts", nil, task.reopened.starts)
	d.press("r", "y")
	d.sees("ROLLBACK", "Rolling back pool web")
}

func TestAStoppedRunCanBeResumedFromItsEndScreen(t *testing.T) {
	d, task := running(t)
	d.press("q", "y")
	d.ends(task.run, stopped)
	d.holds("end-stopped")
	d.press("r")
	d.sees("Resume web-20260314-k3f9", "r resume")
}

func TestARunThatWasTakenOverOffersNothing(t *testing.T) {
	d, task := running(t)
	d.ends(task.run, progress.Result{Outcome: progress.Stopped, TakenOver: true})
	d.press("r", "b")
	d.sees("Taken over")
}

func TestTheEndSetsTheOutcomeAgainstTheForecast(t *testing.T) {
	d, task := running(t)
	task.Advice = func(progress.Result) []display.Advice {
		return []display.Advice{{Text: "Change this in Terraform:", Lines: []string{`machine_type = "n2-standard-8"`}}}
	}
	d.ends(task.run, done)
	d.holds("end-done")
	same(t, "left", false, d.quit)
}

func TestYesGoesStraightThroughAndLeaves(t *testing.T) {
	task := newDesk(nil)
	d := drive(t, Options{Task: &task.Task, Yes: true, Demo: "basic"})
	d.sees("DEMO", "Migrating pool web")
	d.ends(task.run, done)
	same(t, "left", true, d.quit)
}

func TestADemoWithYesShowsItsCrashAndThenResumes(t *testing.T) {
	task := newDesk(nil)
	task.FollowUp = func(progress.Result) string { return "The operator runs: poolmigrate resume" }
	d := drive(t, Options{Task: &task.Task, Yes: true, Demo: "crash"})
	d.ends(task.run, stopped)
	d.poll()
	d.sees("! Stopped", "The operator runs: poolmigrate resume")
	same(t, "left at the crash", false, d.quit)
	d.clock = d.clock.Add(time.Minute)
	d.poll()
	same(t, "resumes", 1, len(task.reopened.starts))
	d.ends(task.reopened.run, done)
	same(t, "left", true, d.quit)

	d = drive(t, Options{Task: &task.Task, Yes: true, Demo: "crash"})
	d.press("ctrl+c")
	d.ends(task.run, stopped)
	same(t, "left on Ctrl-C", true, d.quit)
}

func TestFiveHundredNodesScrollAndFilter(t *testing.T) {
	d, task := running(t)
	d.shows(task.run, draining(500))
	d.holds("run-500-nodes")
	d.press("3", "end")
	d.sees("web-tmp temporary", "n497")
	d.press("/", "n123", "enter")
	same(t, "nodes shown", 2, strings.Count(d.screen(), "5f3a9c1e"))
	d.press("esc")
	d.sees("n000")
}

func TestAScrolledLogStaysStillAsEventsCome(t *testing.T) {
	d, task := running(t)
	d.press("5")
	d.sees("cart-59")
	d.press("up", "up")
	status := draining(6)
	status.Events = append(status.Events[1:], progress.Event{Message: "the latest"})
	d.shows(task.run, status)
	d.sees("cart-57")
	d.lacks("cart-58")
	d.press("home")
	d.sees("cart-01", "cart-10")
	later := draining(6)
	later.Events = status.Events[30:]
	d.shows(task.run, later)
	d.sees("cart-31", "cart-40")
	d.press("end")
	d.sees("the latest")
}
