// Package engine carries a run out. One goroutine serves all pools: it observes, asks each pool's step, journals what is
// meant, commits that to the cluster, and only then acts. A fresh run is a resume of a one-record journal.
//
// The engine reads no clock and opens no connection. All of that is the World's, so the same code runs on a twin.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
	"poolmigrate/journal"

	"k8s.io/apimachinery/pkg/types"
)

// World is a cluster, real or simulated. It never repeats a mutation by itself. An outage is no error: it shows in the
// State.
type World interface {
	// Observe returns the same State every time.
	Observe() *cluster.State
	// Start returns at once. Exactly one Result follows. A mutation that has not been sent by the time the context ends
	// is NotSent, and one that has been is seen through.
	Start(context.Context, cluster.Action)
	// Wait brings the State up to date and returns when there is a change or a result, at the given time, or when the
	// context ends, which is no error. It fails with cluster.ErrNotOurs after a takeover.
	Wait(context.Context, time.Time) ([]cluster.Result, error)
	// Commit stores the whole journal in the cluster. It fails with cluster.ErrNotOurs after a takeover.
	Commit(context.Context, []byte) error
}

// Journal is the run's local journal.
type Journal interface {
	history.Appender
	Records() []journal.Record
	Bytes() []byte
}

// Config is one invocation of a run.
type Config struct {
	World   World
	Journal Journal
	// Holder is the host and the state directory, and Operator the person.
	Holder, Operator string
	// Rollback turns the run back, unless it is going back already.
	Rollback bool
	// OnlyPools, if any are given, are all that turn back. The others leave the run.
	OnlyPools []string
	// Settings replace the run's, if they are given.
	Settings *plan.Settings
	// Accept are further findings that Operator accepts, each for its entry in Reasons or else for Reason.
	Accept  []finding.Consent
	Reason  string
	Reasons map[string]string
	Gates   plan.Gates
	// Attended is set when someone answers Questions. Otherwise a stall ends the invocation.
	Attended bool
	// Yes agrees beforehand to every create, drain, edit and delete. It accepts no finding.
	Yes bool
	// StepSeconds is the forecast, by lane and step. Without it no event gives a rollback estimate, which spares a rehearsal
	// the counting.
	StepSeconds map[string]map[string]float64
	// Past is the event log so far, from which the workloads' records carry on.
	Past []progress.Event
	// Published is what the last holder kept in the cluster, if anything.
	Published *progress.Published
	// Forecast is what a downtime is set against.
	Forecast []progress.WorkloadRecord
	// Rehearsal is set on a twin, where the workloads' records are of this invocation alone.
	Rehearsal bool
	// OnEvent is called on the loop. An error stops the run before its next action.
	OnEvent func(progress.Event) error
	// MoveByHand stands in, on a twin, for the person whose turn it is to move a pod of a workload.
	MoveByHand func(workload, pod string)
	// OnStall lets a rehearsal look past a stall. It is called in place of stopping an unattended run, and may change
	// the world.
	OnStall func([]waiting.Wait) (goOn bool)
}

// Engine is one invocation of a run.
type Engine struct {
	config  Config
	state   *cluster.State
	run     *history.Run
	drainer *drain.Drainer
	monitor *progress.Monitor
	lanes   []*lane

	mailbox  mailbox
	outbox   outbox
	health   healthCheck
	steering steering
	outage   outage
	removals map[types.UID]*removal

	// quietUntil is when whatever a killed process had sent has arrived.
	quietUntil time.Time
	// wake is when the next pass is due at the latest.
	wake       time.Time
	paused     bool
	questions  int
	inspection *progress.Inspection
	// inspecting gives the workload of each request for events.
	inspecting map[cluster.Action]string
	// ending is set once the invocation has to stop.
	ending *ending
}

// New prepares an invocation. It writes nothing.
func New(config Config) (*Engine, error) {
	run, err := history.Replay(config.Journal.Records())
	if err != nil {
		return nil, err
	}
	if !config.Attended && !config.Yes {
		return nil, errors.New("the steps need confirmation, but the run is unattended and --yes was not given")
	}
	state := config.World.Observe()
	if planned, found := run.Plan.ClusterID, state.Cluster.GetId(); planned != "" && found != "" && planned != found {
		return nil, fmt.Errorf("run %s was planned for an earlier cluster named %s, which has since been replaced", run.ID, run.Plan.Cluster)
	}
	e := &Engine{
		config: config, state: state, run: run, inspecting: map[cluster.Action]string{}, removals: map[types.UID]*removal{},
		outbox:   outbox{inFlight: map[cluster.Action]*lane{}, attempts: map[attemptKey]*attempt{}},
		steering: steering{patches: map[string]*taintPatch{}, announced: map[string]bool{}},
	}
	var earlier progress.Earlier
	if !config.Rehearsal {
		earlier = progress.Recall(run, config.Past, config.Published)
	}
	e.monitor = progress.NewMonitor(state, run, earlier, config.Forecast, e.logEvent)
	e.mailbox.publish(&progress.Status{Run: run.ID, Cluster: run.Plan.Cluster, Time: state.Now, Started: state.Now, RollingBack: run.RollingBack || config.Rollback})
	return e, nil
}

// The loop looks up this often even if nothing calls for it.
const longestWait = time.Minute

// Run goes on until the goal is reached or something stops it. The end of the context is a clean stop.
func (e *Engine) Run(ctx context.Context) progress.Result {
	// A signal must not cut off a commit, nor the tidying that follows it.
	acting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	e.mailbox.permitMutations(ctx)
	e.begin()
	for {
		if ctx.Err() != nil {
			e.stop(ending{message: stopReason(ctx), interrupted: true})
		}
		e.applyCommands(acting)
		e.pass(acting)
		if e.ending != nil {
			return e.end(acting)
		}
		if e.mailbox.statusWanted() {
			e.mailbox.publish(e.status())
		}
		e.await(ctx, e.wake)
	}
}

func stopReason(ctx context.Context) string {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return "Stopped: " + cause.Error() + "."
	}
	return "Stopped by the operator."
}

func (e *Engine) begin() {
	config := e.config
	if n := len(config.Past); len(e.run.Invocations) > 0 && (n == 0 || config.Past[n-1].Type != progress.EventEnded) {
		e.quietUntil = e.state.Now.Add(arrivalTime)
	}
	invoked := &history.Invoked{
		Holder: config.Holder, Operator: config.Operator, HealthChecked: config.Gates.HealthCheck != "", Settings: config.Settings,
	}
	// A drain journals little of what it does, so the events can go on well after the last record.
	if n := len(config.Past); n > 0 && config.Past[n-1].Time.After(e.run.Updated) {
		invoked.PreviousEnd = config.Past[n-1].Time.UTC()
	}
	if len(e.run.Invocations) == 0 && config.StepSeconds != nil {
		invoked.Forecast = e.monitor.Forecast(config.StepSeconds)
	}
	turnsBack := config.Rollback && !e.run.RollingBack
	if !e.run.Finished || turnsBack {
		e.record(invoked)
	}
	if turnsBack && len(config.OnlyPools) > 0 {
		e.record(&history.Narrowed{Pools: config.OnlyPools})
	}
	if turnsBack {
		e.record(&history.TurnedBack{})
	}
	e.outbox.uncommitted = true
	e.monitor.Start()
	if !e.run.Finished {
		e.accept(config.Accept, config.Reason, config.Reasons)
		if e.run.Baselines == nil {
			e.record(&history.Baselined{Workloads: workload.TakeBaselines(e.state)})
		}
	}
	e.drainer = drain.New(e.state, e.drainSettings(), e.run.Baselines)
	for _, journaled := range e.run.AllLanes {
		e.lanes = append(e.lanes, &lane{
			Lane: journaled, state: progress.JournaledState(journaled), confirmed: map[confirmation]bool{}, sharesPins: map[*lane]bool{},
		})
	}
}

func (e *Engine) drainSettings() drain.Settings {
	settings := drain.Settings{Settings: e.run.Settings, Accepted: e.run.Accepted, Began: e.run.BaselinesTaken, HealthChecks: e.config.Gates.WorkloadChecks}
	if e.config.Rehearsal {
		// A twin cannot show what a check would say.
		settings.Workloads = slices.Clone(settings.Workloads)
		for i := range settings.Workloads {
			settings.Workloads[i].HealthChecked = false
		}
	}
	return settings
}

// pass is one turn of the loop, up to the waiting.
func (e *Engine) pass(ctx context.Context) {
	if e.ending != nil {
		return
	}
	e.wake = e.state.Now.Add(longestWait)
	changes := e.state.TakeChanges()
	e.drainer.Observe(changes)
	e.noteOutage()
	if e.outage.cause == "" {
		e.monitor.Observe(changes)
		if !e.config.Rehearsal {
			e.wakeAt(e.monitor.AnnounceOverdue())
		}
	} else {
		e.monitor.NoteUnobserved()
	}
	e.advanceLanes()
	if changed := e.drainer.EndPass(); changed != nil {
		e.record(&history.Baselined{Workloads: changed})
	}
	e.probeIfDue()
	finished := !slices.ContainsFunc(e.lanes, func(l *lane) bool { return l.state != progress.LaneDone })
	finished = e.steer(finished) && finished
	finished = e.removePullPods(finished) && finished
	if finished && !e.run.Finished {
		e.record(&history.Finished{})
	}
	e.flush(ctx)
	e.stopIfIdle(finished)
}

// await waits for the world, or for a command, and takes in the results.
func (e *Engine) await(ctx context.Context, until time.Time) {
	ctx, release := e.mailbox.interruptible(ctx)
	results, err := e.config.World.Wait(ctx, until)
	release()
	if err != nil {
		e.fail(err)
	}
	for _, result := range results {
		e.settle(result)
	}
}

func (e *Engine) wakeAt(at time.Time) {
	if !at.IsZero() && at.Before(e.wake) {
		e.wake = at
	}
}

// record journals an entry and folds it in. After a failed write it does nothing, and no action is started again.
func (e *Engine) record(entry history.Entry) bool {
	if e.ending != nil && e.ending.noWrites {
		return false
	}
	if err := e.run.Append(e.config.Journal, e.state.Now, entry); err != nil {
		e.fail(err)
		return false
	}
	e.outbox.uncommitted = true
	return true
}

func (e *Engine) logEvent(event progress.Event) {
	if e.config.OnEvent == nil {
		return
	}
	if err := e.config.OnEvent(event); err != nil {
		e.stop(ending{message: "Stopped, because the event log cannot be written: " + err.Error() + "."})
	}
}

func (e *Engine) status() *progress.Status {
	status := &progress.Status{Paused: e.paused, Outage: e.outage.cause, StaleSince: e.outage.since, Inspected: e.inspection}
	for _, l := range e.lanes {
		status.Lanes = append(status.Lanes, progress.Lane{Pool: l.Name, State: l.state, Waits: e.waitsOf(l)})
		if l.question != nil && status.Question == nil && e.config.Attended {
			if status.Question = new(*l.question); l.isStalled() {
				status.Question.Waits = e.problemsOf(l)
			}
		}
	}
	e.monitor.Complete(status, e.drainer.IsToBeEmptied)
	return status
}
