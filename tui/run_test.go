package tui

import (
	"slices"
	"strings"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"poolmigrate/internal/engine"
)

var (
	askCreate = engine.Question{
		ID: 1, Kind: engine.AskCreate, Step: "create-temporary", Text: "Create pool web-tmp?", Detail: []string{"It adds 6 nodes, which cost money."},
	}
	askDelete = engine.Question{
		ID: 2, Kind: engine.AskDelete, Step: "delete-original", Text: "Delete pool web?", Typed: "web",
		Detail:       []string{"After this, a rollback has to create the pool anew."},
		WayBackAfter: &engine.WayBack{Actions: []string{"create web as it was", "drain and delete web-tmp"}, Estimate: &engine.Estimate{Seconds: 490, Restarts: 10}},
	}
	askStalled = engine.Question{ID: 3, Kind: engine.AskStalled, Step: "drain-original", Text: "No progress for 15m. Keep waiting?", Waits: []engine.Wait{budgetWait}}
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
	d, job := running(t)
	status := draining(3)
	hosts := engine.Lane{Pool: engine.HostsLane, State: engine.LaneDone}
	queued := laneAt("gpu", engine.LaneQueued, -1)
	queued.Waits = []engine.Wait{{Object: "pool gpu", Reason: "quota N2_CPUS has no room"}}
	status.Lanes = append([]engine.Lane{hosts}, status.Lanes[0], laneAt("batch", engine.LaneRunning, 1), queued)
	coming := poolOf("batch", "batch-tmp", engine.RoleTemporary, 1)
	coming.State, coming.WantedNodes = "provisioning", 3
	status.Pools = append(status.Pools, poolOf("batch", "batch", engine.RoleOriginal, 3), coming, poolOf("gpu", "gpu", engine.RoleOriginal, 1))
	d.shows(job.run, status)
	d.holds("run-lanes")
	d.press("2", "end")
	d.sees("quota N2_CPUS has no room")
}

func TestOnlyYConfirmsAPlainQuestionAndOnlyOnce(t *testing.T) {
	d, job := running(t)
	d.shows(job.run, asks(askCreate))
	d.holds("run-question")
	d.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune("y"), Paste: true})
	d.press("space", "enter", "enter")
	d.sees("Enter does not confirm")
	d.press("n", "y")
	job.run.wasSent(t)
	d.sees("Press a to answer: Create pool web-tmp?")
	d.press("a", "y", "y")
	job.run.wasSent(t, engine.Confirm{Question: 1})
	d.shows(job.run, asks(askCreate))
	d.lacks("Create pool web-tmp?")
	same(t, "bells", 1, d.bells())
}

func TestDeletingTheOriginalNeedsItsNameTyped(t *testing.T) {
	d, job := running(t)
	d.shows(job.run, asks(askDelete))
	d.press("enter", "enter", "y", "enter", "ctrl+u", "web-tmp", "enter")
	d.holds("run-delete")
	job.run.wasSent(t)
	d.press("ctrl+u", "web", "enter")
	job.run.wasSent(t, engine.Confirm{Question: 2, Typed: "web"})

	next := askDelete
	next.ID++
	d.shows(job.run, asks(next))
	d.press("enter", "enter")
	job.run.wasSent(t, engine.Confirm{Question: 2, Typed: "web"})
}

func TestTheWayBackIsInViewOnEveryPageAndInEveryQuestion(t *testing.T) {
	d, job := running(t)
	for range 5 {
		d.sees("Rollback (estimate): 6m, 10 restarts · uncordon web, drain and delete web-tmp")
		d.press("tab")
	}
	d.press("b")
	d.sees("would uncordon web", "10 more pod restarts")
	d.press("n")
	for _, question := range []engine.Question{askCreate, askStalled, askDelete} {
		d.shows(job.run, asks(question))
		d.sees("A rollback from here would uncordon web", "about 6m")
	}
	d.sees("After the deletion it would create web as it was", "about 8m")
	job.run.wasSent(t)
}

func TestAHeldKeyDoesNotCarryOverIntoADeletion(t *testing.T) {
	d, job := running(t)
	d.pace = 30 * time.Millisecond
	d.shows(job.run, asks(askCreate))
	d.press("y")
	d.shows(job.run, asks(engine.Question{ID: 2, Kind: engine.AskDelete, Text: "Delete pool web-tmp?"}))
	d.press(slices.Repeat([]string{"y"}, 20)...)
	job.run.wasSent(t, engine.Confirm{Question: 1})
	d.pace = time.Second
	d.press("y")
	job.run.wasSent(t, engine.Confirm{Question: 1}, engine.Confirm{Question: 2})
}

func TestAQuestionThatCannotBeReadCannotBeAnswered(t *testing.T) {
	d, job := running(t)
	d.resize(30, 8)
	d.shows(job.run, asks(askCreate))
	d.sees("30x8")
	d.press("y")
	job.run.wasSent(t)
}

func TestAStuckWorkloadComesFirstAndExplainsItself(t *testing.T) {
	d, job := running(t)
	d.shows(job.run, stuckOnBudget())
	d.shows(job.run, stuckOnBudget())
	same(t, "bells", 1, d.bells())
	d.holds("run-stuck")
	d.press("enter")
	status := stuckOnBudget()
	status.Inspected = &engine.Inspection{Workload: budgetWait.Object, Events: []string{"checkout-7d9f BackOff: restarting failed container"}}
	d.shows(job.run, status)
	d.holds("run-why")
	d.press("a", "known bad pod", "enter")
	job.run.wasSent(t, engine.Inspect{Workload: budgetWait.Object}, engine.Accept{Finding: budgetWait.Finding, Reason: "known bad pod"})
}

func TestAnExplanationNoticesTheFix(t *testing.T) {
	d, job := running(t)
	d.shows(job.run, stuckOnBudget())
	d.press("enter")
	d.shows(job.run, draining(6))
	d.sees("Nothing is waiting for it")
	d.lacks("a accept")
}

func TestTheCursorStaysOnItsRowWhenTheOrderChanges(t *testing.T) {
	d, job := running(t)
	d.press("down")
	d.shows(job.run, stuckOnBudget())
	d.press("enter")
	job.run.wasSent(t, engine.Inspect{Workload: "shop/deployment/checkout"})
}

func TestAStallOffersToWaitAcceptRollBackOrStop(t *testing.T) {
	d, job := running(t)
	status := stuckOnBudget()
	status.Question, status.Lanes[0].State = &askStalled, engine.LaneStuck
	d.shows(job.run, status)
	d.holds("run-stalled")
	d.press("w")
	job.run.wasSent(t, engine.Confirm{Question: 3})
}

func TestOldDataNeverLooksLive(t *testing.T) {
	d, job := running(t)
	status := asks(askCreate)
	status.Outage, status.StaleSince = "the API server does not answer", status.Time.Add(-90*time.Second)
	d.shows(job.run, status)
	for range 5 {
		d.sees("STALE", "Stale for 1m30s", "the API server does not")
		d.press("tab")
	}
	d.press("n")
	d.holds("run-outage")
}

func TestOneKeyPausesAndContinues(t *testing.T) {
	d, job := running(t)
	d.press("p")
	status := draining(6)
	status.Paused = true
	d.shows(job.run, status)
	d.sees("PAUSED", "p continue")
	d.press("p")
	job.run.wasSent(t, engine.Pause{}, engine.Continue{})
}

func TestCtrlCStopsCleanlyWhateverHasTheKeyboard(t *testing.T) {
	for _, keys := range [][]string{nil, {"esc", "?"}, {"esc", "/"}, {"esc", "q"}} {
		d, job := running(t)
		d.shows(job.run, asks(askDelete))
		d.press(append(keys, "ctrl+c")...)
		job.run.wasSent(t, engine.Stop{Reason: "by Ctrl-C"})
		same(t, "left before the run had stopped", false, d.quit)
		d.ends(job.run, stopped)
		same(t, "left", true, d.quit)
		same(t, "result", &stopped, d.app.close().Result)
	}
}

func TestARollbackIsReviewedBeforeAnythingIsUndone(t *testing.T) {
	job := newDesk(nil)
	d := drive(t, Options{Job: &job.Job, Yes: true})
	d.press("b", "enter")
	job.run.wasSent(t)
	d.press("y")
	d.ends(job.run, stopped)
	d.holds("review-rollback")
	same(t, "starts", nil, job.reopened.starts)
	d.press("r", "y")
	d.sees("ROLLBACK", "Rolling back pool web")
}

func TestAStoppedRunCanBeResumedFromItsEndScreen(t *testing.T) {
	d, job := running(t)
	d.press("q", "y")
	d.ends(job.run, stopped)
	d.holds("end-stopped")
	d.press("r")
	d.sees("Resume web-20260314-k3f9", "r resume")
}

func TestARunThatWasTakenOverOffersNothing(t *testing.T) {
	d, job := running(t)
	d.ends(job.run, engine.Result{Outcome: engine.Stopped, TakenOver: true})
	d.press("r", "b")
	d.sees("Taken over")
}

func TestTheEndSetsTheOutcomeAgainstTheForecast(t *testing.T) {
	d, job := running(t)
	job.Afterword = func(engine.Result) []string {
		return []string{"Change this in Terraform:", `  machine_type = "n2-standard-8"`}
	}
	d.ends(job.run, done)
	d.holds("end-done")
	same(t, "left", false, d.quit)
}

func TestYesGoesStraightThroughAndLeaves(t *testing.T) {
	job := newDesk(nil)
	d := drive(t, Options{Job: &job.Job, Yes: true, Demo: "basic"})
	d.sees("DEMO", "Migrating pool web")
	d.ends(job.run, done)
	same(t, "left", true, d.quit)
}

func TestADemoWithYesShowsItsCrashAndThenResumes(t *testing.T) {
	job := newDesk(nil)
	job.Sequel = func(engine.Result) string { return "The operator runs: poolmigrate resume" }
	d := drive(t, Options{Job: &job.Job, Yes: true, Demo: "crash"})
	d.ends(job.run, stopped)
	d.poll()
	d.sees("! Stopped", "The operator runs: poolmigrate resume")
	same(t, "left at the crash", false, d.quit)
	d.clock = d.clock.Add(time.Minute)
	d.poll()
	same(t, "resumes", 1, len(job.reopened.starts))
	d.ends(job.reopened.run, done)
	same(t, "left", true, d.quit)

	d = drive(t, Options{Job: &job.Job, Yes: true, Demo: "crash"})
	d.press("ctrl+c")
	d.ends(job.run, stopped)
	same(t, "left on Ctrl-C", true, d.quit)
}

func TestFiveHundredNodesScrollAndFilter(t *testing.T) {
	d, job := running(t)
	d.shows(job.run, draining(500))
	d.holds("run-500-nodes")
	d.press("3", "end")
	d.sees("web-tmp temporary", "n497")
	d.press("/", "n123", "enter")
	same(t, "nodes shown", 2, strings.Count(d.screen(), "5f3a9c1e"))
	d.press("esc")
	d.sees("n000")
}

func TestAScrolledLogStaysStillAsEventsCome(t *testing.T) {
	d, job := running(t)
	d.press("5")
	d.sees("cart-59")
	d.press("up", "up")
	status := draining(6)
	status.Events = append(status.Events[1:], engine.Event{Message: "the latest"})
	d.shows(job.run, status)
	d.sees("cart-57")
	d.lacks("cart-58")
	d.press("home")
	d.sees("cart-01", "cart-10")
	later := draining(6)
	later.Events = status.Events[30:]
	d.shows(job.run, later)
	d.sees("cart-31", "cart-40")
	d.press("end")
	d.sees("the latest")
}
