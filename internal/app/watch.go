package app

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runs"
)

// watchEvery is how often a watched run is read.
const watchEvery = 2 * time.Second

// Watcher follows a run that another process works on. It takes no lock and writes nothing.
type Watcher struct {
	backend Backend
	onRead  func(*runs.Run, *progress.Status)
	left    chan struct{}
	leave   sync.Once

	mu     sync.Mutex
	run    *runs.Run
	status *progress.Status
}

// Watch returns a watcher that calls onRead, which may be nil, after each look at the run.
func (a *App) Watch(ctx context.Context, run *runs.Run, onRead func(*runs.Run, *progress.Status)) (*Watcher, error) {
	backend, err := a.connectToRun(ctx, run)
	if err != nil {
		return nil, err
	}
	return &Watcher{backend: backend, onRead: onRead, left: make(chan struct{}), run: run}, nil
}

// AwaitRun returns once there is a run to watch, or it is clear that none can be found.
func (a *App) AwaitRun(ctx context.Context) {
	for told := false; ; told = true {
		if found, err := a.FindRuns(ctx, "", false); err != nil || len(found.All)+len(found.Unread) > 0 || !found.askedACluster {
			return
		}
		if !told {
			a.Notice("No run has begun yet. Waiting for one; Ctrl-C leaves.")
		}
		select {
		case <-time.After(watchEvery):
		case <-ctx.Done():
			return
		}
	}
}

// Run returns when the run is over or its holder has stopped it, or else as Interrupted. It goes on past a silent
// holder, whose run someone may yet take over.
func (w *Watcher) Run(ctx context.Context) progress.Result {
	run, readAt := w.Latest(), time.Now()
	var unread error
	for {
		status := progress.StatusOf(run.Summary, run.Published, time.Now())
		stopped := !run.Alive && run.Published != nil && run.Published.Ended && !run.Published.Time.Before(run.Summary.Updated)
		switch {
		case unread != nil:
			status.Outage, status.StaleSince = "the cluster cannot be read: "+unread.Error(), readAt
		case !run.Alive && !run.Over() && !stopped:
			status.Outage, status.StaleSince = "its holder has gone silent. To go on, run `poolmigrate resume`, with --take-over on another machine", run.LastSeen()
		}
		w.mu.Lock()
		w.run, w.status = run, status
		w.mu.Unlock()
		if w.onRead != nil {
			w.onRead(run, status)
		}
		// The last status comes as the Lease is released, a moment after the journal's end.
		if run.Over() && !run.Alive || stopped {
			return resultOf(run, status)
		}
		select {
		case <-time.After(watchEvery):
			var latest *runs.Run
			if latest, unread = w.backend.Find(ctx, run.ID); unread == nil {
				run, readAt = latest, time.Now()
			}
			continue
		case <-ctx.Done():
		case <-w.left:
		}
		return progress.Result{Outcome: progress.Stopped, Interrupted: true, Message: "You stopped watching. That does not affect the run."}
	}
}

func resultOf(run *runs.Run, status *progress.Status) progress.Result {
	result := progress.Result{
		Outcome: cmp.Or(run.Summary.Outcome, progress.Stopped), Seconds: run.LastSeen().Sub(status.Started).Seconds(), Lanes: status.Lanes,
		Workloads: progress.Recall(run.Summary.Run, nil, run.Published).Workloads,
	}
	result.Message = fmt.Sprintf("Run %s is %s.", run.ID, result.Outcome)
	if p := run.Published; p != nil && p.Ended {
		result.Message += " " + p.Message
	}
	for _, wait := range status.Down {
		result.Situation = append(result.Situation, display.Sentence(wait.String()))
	}
	return result
}

// Latest is the run as it was last read.
func (w *Watcher) Latest() *runs.Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.run
}

// Status is nil until the first look.
func (w *Watcher) Status() *progress.Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}

// Send ends the watching on a Stop. No command reaches the run.
func (w *Watcher) Send(command engine.Command) {
	if _, stops := command.(engine.Stop); stops {
		w.leave.Do(func() { close(w.left) })
	}
}
