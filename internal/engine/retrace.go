package engine

import (
	"cmp"
	"maps"
	"math"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// holdings has the movable pods of each of a lane's pools. A pool that is gone, or going, is not in it.
type holdings map[history.Role]int

// retrace follows the steps that steps.ForPool lists for a rollback, giving each the forecast time of its like on the
// way out. It is nil for a run that is going back already. A zero now counts no call as under way.
func retrace(run *history.Run, lanes []*lane, held map[string]holdings, now time.Time) *WayBack {
	if run.RollingBack {
		return nil
	}
	way := &WayBack{Actions: []string{}}
	var hosts, longest, sum float64
	var hostActions []string
	restarts, pools := 0, 0
	for _, l := range lanes {
		r := retracing{lane: l, forecast: run.Forecast[l.name]}
		if l.pool == nil {
			r.hosts()
			hosts, hostActions = r.seconds, r.actions
			continue
		}
		r.migration(held[l.name])
		if call := l.story.Pending(); call != nil && call.State == history.Running && !now.IsZero() {
			r.seconds += max(r.forecast.Seconds[call.Step]-now.Sub(call.Time).Seconds(), 0)
		}
		way.Actions, restarts, pools = append(way.Actions, r.actions...), restarts+r.restarts, pools+1
		longest, sum = max(longest, r.seconds), sum+r.seconds
	}
	way.Actions = append(way.Actions, hostActions...)
	if run.Forecast != nil {
		atOnce := float64(cmp.Or(run.Plan.MaxConcurrent, pools, 1))
		way.Estimate = &Estimate{Seconds: math.Round(hosts + max(longest, sum/atOnce)), Restarts: restarts}
	}
	return way
}

// retracing is one lane's way back, as far as it has been worked out.
type retracing struct {
	*lane
	forecast history.LaneForecast
	actions  []string
	seconds  float64
	restarts int
}

func (r *retracing) add(action string, like ...string) {
	r.actions = append(r.actions, action)
	for _, step := range like {
		r.seconds += r.forecast.Seconds[step]
	}
}

func (r *retracing) called() bool {
	return r.story.Last(func(c *history.Call) bool { return c.State != history.Dropped }) != nil
}

func (r *retracing) hosts() {
	if r.called() {
		r.add("restore the node groups", "grow-hosts", "shrink-hosts")
	}
}

func (r *retracing) migration(held holdings) {
	p := r.pool
	if p.Strategy == plan.InPlace {
		r.inPlace(held)
		return
	}
	_, hasOriginal := held[history.Original]
	onTemporary, hasTemporary := held[history.Temporary]
	onFinal, hasFinal := held[history.Final]
	if hasFinal && p.Strategy == plan.Recreate {
		if hasTemporary {
			r.reopen(history.Temporary, p.TemporaryName)
		} else if hasTemporary = p.HasTemporary(); hasTemporary {
			r.add("create "+p.TemporaryName, "create-temporary")
		}
		r.vacate("the new "+p.FinalName, onFinal)
		onTemporary += onFinal
	}
	if hasOriginal {
		r.reopen(history.Original, p.Name)
	} else {
		r.add("create "+p.Name+" as it was", "create-final")
	}
	if len(r.story.Edits) > 0 || p.Retarget && p.Strategy == plan.Replace && r.story.Done("restore-selectors") {
		r.add("restore the edited selectors", "restore-selectors")
	}
	if hasTemporary {
		r.vacate(p.TemporaryName, onTemporary)
	}
	if hasFinal && p.Strategy == plan.Replace {
		r.vacate(p.FinalName, onFinal)
	}
}

func (r *retracing) inPlace(held holdings) {
	if !r.called() {
		return
	}
	r.add("update "+r.name+" back", "update")
	if r.pool.Disruption(true).Any() {
		for _, pods := range held {
			r.restarts += pods
		}
	}
}

func (r *retracing) reopen(role history.Role, name string) {
	if r.cordoned(role) {
		r.add("uncordon "+name, "cordon-original")
	}
}

func (r *retracing) vacate(name string, pods int) {
	if pods == 0 {
		r.add("delete "+name, "delete-original")
		return
	}
	r.add("drain and delete "+name, "cordon-original", "delete-original")
	r.seconds += r.forecast.Seconds["drain-original"] * float64(pods) / float64(cmp.Or(r.forecast.Pods, pods))
	r.restarts += pods
}

// cordoned is false while the step only waits for its confirmation.
func (l *lane) cordoned(role history.Role) bool {
	step := "cordon-" + string(role)
	return l.story.Done(step) || l.stepID() == step && !l.story.DrainingSince.IsZero()
}

// observedHoldings takes the counts from a picture of the pools, so that it looks at no pod itself.
func observedHoldings(lanes []*lane, pools []PoolStatus) map[string]holdings {
	held := map[string]holdings{}
	for _, l := range lanes {
		held[l.name] = holdings{}
		for _, pool := range pools {
			call := l.story.Pending()
			going := call != nil && call.Target == cluster.Target{Verb: cluster.VerbDeletePool, Pool: pool.Name} && call.State == history.Running
			if pool.Lane == l.name && !going {
				held[l.name][history.Role(pool.Role)] = pool.pods()
			}
		}
	}
	return held
}

func (p PoolStatus) pods() (pods int) {
	for _, node := range p.Nodes {
		pods += node.Pods
	}
	return pods
}

// journaledWayBack needs no look at the cluster. It takes a drain that has begun to have moved every pod.
func journaledWayBack(run *history.Run, lanes []*lane) *WayBack {
	held, midDrain := map[string]holdings{}, false
	for _, l := range lanes {
		if l.pool != nil {
			held[l.name], midDrain = l.journaledHoldings(run.Forecast[l.name].Pods), midDrain || !l.story.DrainingSince.IsZero()
		}
	}
	way := retrace(run, lanes, held, time.Time{})
	if way != nil && way.Estimate != nil {
		way.Estimate.AtMost = midDrain
	}
	return way
}

func (l *lane) journaledHoldings(pods int) holdings {
	roles := map[string]history.Role{l.name: history.Original}
	for _, call := range l.story.Calls {
		switch verb := call.Target.Verb; {
		case call.State == history.Dropped:
		case verb == cluster.VerbCreatePool && !call.MadeNone:
			roles[call.Target.Pool] = call.Role
		case verb == cluster.VerbDeletePool && call.State != history.Failed:
			delete(roles, call.Target.Pool)
		}
	}
	carrier := history.Original
	switch {
	case l.pool.HasTemporary() && l.cordoned(history.Original) && !l.cordoned(history.Temporary):
		carrier = history.Temporary
	case l.cordoned(history.Original):
		carrier = history.Final
	}
	held := holdings{}
	for _, role := range roles {
		if held[role] = 0; role == carrier {
			held[role] = pods
		}
	}
	return held
}

// forecastToKeep is the forecast for the journal, if this is the invocation that begins the run.
func (e *Engine) forecastToKeep() map[string]history.LaneForecast {
	if len(e.run.Invocations) > 0 || e.config.StepSeconds == nil {
		return nil
	}
	forecast := map[string]history.LaneForecast{}
	for name, seconds := range e.config.StepSeconds {
		var pool PoolStatus
		for _, node := range e.state.NodesOf(name) {
			pool.Nodes = append(pool.Nodes, e.nodeStatus(node))
		}
		forecast[name] = history.LaneForecast{Pods: pool.pods(), Seconds: seconds}
	}
	return forecast
}

// wayBackAfter is the way back once a deletion that is being asked about has been made. It is nil for other questions.
func (e *Engine) wayBackAfter(question *Question, held map[string]holdings) *WayBack {
	role, deletes := strings.CutPrefix(question.Step, "delete-")
	if !deletes || question.Kind != AskDelete {
		return nil
	}
	held = maps.Clone(held)
	held[question.Lane] = maps.Clone(held[question.Lane])
	delete(held[question.Lane], history.Role(role))
	return retrace(e.run, e.lanes, held, e.state.Now)
}

// tellWayBack makes an event of the way back if that has changed. It counts the pods, so it is called once for a step.
func (e *Engine) tellWayBack(l *lane) {
	if e.config.StepSeconds == nil || e.run.RollingBack {
		return
	}
	var pools []PoolStatus
	for _, each := range e.lanes {
		pools = append(pools, e.poolsOf(each)...)
	}
	way := retrace(e.run, e.lanes, observedHoldings(e.lanes, pools), e.state.Now)
	if text := way.String(); text != e.toldWayBack && len(way.Actions) > 0 {
		e.toldWayBack = text
		e.emit(Event{Type: EventWayBack, Pool: l.name, Step: l.stepID(), Message: text, WayBack: way})
	}
}
