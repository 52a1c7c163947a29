package engine

import "time"

// An outage's wording can change with every attempt to read, so a new cause is told no more often than this.
const retellOutageAfter = 15 * time.Second

type toldOutage struct {
	cause string
	at    time.Time
}

// noteOutage announces an outage, its end, and any change in its cause: the first error is often only a symptom, such as
// a rejected token, and a later one says what to do.
func (e *Engine) noteOutage() {
	outage, now := "", e.state.Now
	switch {
	case e.state.KubernetesOutage != "":
		outage = "the Kubernetes API cannot be read: " + e.state.KubernetesOutage
	case e.state.CloudOutage != "":
		outage = "the GKE API cannot be read: " + e.state.CloudOutage
	}
	switch due := e.toldOutage.at.Add(retellOutageAfter); {
	case outage == e.toldOutage.cause:
	case outage == "":
		e.toldOutage = toldOutage{}
		e.emit(Event{Type: EventRecovered, Message: "The cluster can be read again after " + now.Sub(e.outageSince).Round(time.Second).String()})
	case now.Before(due):
		e.wakeAt(due)
	default:
		if e.outage == "" {
			e.outageSince = now
		}
		e.toldOutage = toldOutage{outage, now}
		e.emit(Event{Type: EventOutage, Message: "Nothing new starts while " + outage})
	}
	e.outage = outage
}
