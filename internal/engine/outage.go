package engine

import (
	"cmp"
	"time"

	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// outage is a time in which the cluster or the cloud cannot be read. Its cause is empty when there is none.
type outage struct {
	cause string
	since time.Time
	// announced is the cause that had the last event, at announcedAt.
	announced   string
	announcedAt time.Time
}

// An outage's cause can change with every attempt to read, so a new one is announced no more often than this.
const outageEventInterval = 15 * time.Second

// noteOutage announces an outage, its end, and any change in its cause: the first error is often only a symptom, such as
// a rejected token, and a later one says what to do.
func (e *Engine) noteOutage() {
	o, now := &e.outage, e.state.Now
	switch o.cause = ""; {
	case e.state.KubernetesOutage != "":
		o.cause = "the Kubernetes API cannot be read: " + e.state.KubernetesOutage
	case e.state.CloudOutage != "":
		o.cause = "the GKE API cannot be read: " + e.state.CloudOutage
	}
	switch due := o.announcedAt.Add(outageEventInterval); {
	case o.cause == o.announced:
	case o.cause == "":
		e.monitor.Emit(progress.Event{Type: progress.EventRecovered, Message: "The cluster can be read again after " + now.Sub(o.since).Round(time.Second).String()})
		*o = outage{}
	case now.Before(due):
		e.wakeAt(due)
	default:
		o.since, o.announced, o.announcedAt = cmp.Or(o.since, now), o.cause, now
		e.monitor.Emit(progress.Event{Type: progress.EventOutage, Message: "Nothing new starts while " + o.cause})
	}
}

func (e *Engine) outageWait() waiting.Wait {
	wait := waiting.New(waiting.ForConnection, waiting.Failing, "cluster "+e.state.Ref.Name, e.outage.cause)
	wait.Since = e.outage.since
	return wait.WithFix("Check the network and your login. The run goes on by itself once it can.")
}
