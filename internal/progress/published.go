package progress

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/waiting"
)

// Published is the part of a Status that the holder keeps in the cluster, for anyone to read. Its JSON is a stored format.
type Published struct {
	Time time.Time `json:"time"`
	// Ended is set by a process that has stopped in good order, and Message then says why.
	Ended   bool   `json:"ended,omitempty"`
	Message string `json:"message,omitempty"`
	Paused  bool   `json:"paused,omitempty"`
	// PodsLeft are on the nodes that are being emptied.
	PodsLeft int `json:"podsLeft"`
	// Waits have whatever is down first, and then the most serious.
	Waits []PublishedWait `json:"waits,omitempty"`
	// Workloads have the longest downtimes first. Omitted counts those that did not fit.
	Workloads []WorkloadStatus `json:"workloads,omitempty"`
	Omitted   int              `json:"omitted,omitempty"`
	// RollbackCost is counted from the pods, which the journal cannot show.
	RollbackCost *RollbackCost `json:"rollbackCost,omitempty"`
	// Pools are left out if they have too many nodes.
	Pools   []PoolStatus `json:"pools,omitempty"`
	Notable []Event      `json:"notable,omitempty"`
	Recent  []Event      `json:"recent,omitempty"`
}

// PublishedWait is a waiting.Wait as others see it.
type PublishedWait struct {
	Pool   string    `json:"pool,omitempty"`
	Object string    `json:"object"`
	Reason string    `json:"reason"`
	Fix    string    `json:"fix,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	// Down is set for a workload with no ready pod, Problem if something is wrong, and NeedsPerson if waiting will not help.
	Down        bool `json:"down,omitempty"`
	Problem     bool `json:"problem,omitempty"`
	NeedsPerson bool `json:"needsPerson,omitempty"`
}

func (w PublishedWait) String() string { return w.Object + ": " + w.Reason }

// These keep a status under MaxPublished, whatever the cluster is like.
const (
	waitsPublished, workloadsPublished, nodesPublished = 8, 60, 120
	notablePublished, recentPublished                  = 20, 12
	textPublished                                      = 500
	// MaxPublished is the most bytes of JSON. Kubernetes allows the annotations of an object 256 KiB.
	MaxPublished = 240 << 10
)

// Publish cuts a status down.
func Publish(s *Status) *Published {
	p := &Published{Time: s.Time.UTC(), Paused: s.Paused, Waits: publishWaits(s), Notable: lastOf(s.Notable, notablePublished), Recent: lastOf(s.Events, recentPublished)}
	if s.RollbackEstimate != nil {
		p.RollbackCost = s.RollbackEstimate.Estimate
	}
	if s.Result != nil {
		p.Ended, p.Message = true, cut(s.Result.Message)
	}
	for _, w := range s.Workloads {
		p.PodsLeft += w.Remaining
	}
	worstFirst := slices.SortedStableFunc(slices.Values(s.Workloads), func(a, b WorkloadStatus) int {
		return cmp.Or(cmp.Compare(b.closedAt(s.Time).DowntimeSeconds, a.closedAt(s.Time).DowntimeSeconds), cmp.Compare(b.Remaining, a.Remaining))
	})
	p.Workloads = worstFirst[:min(len(worstFirst), workloadsPublished)]
	p.Omitted = len(worstFirst) - len(p.Workloads)
	nodes := 0
	for _, pool := range s.Pools {
		nodes += len(pool.Nodes) + 1
	}
	if nodes <= nodesPublished {
		p.Pools = s.Pools
	}
	return p
}

func publishWaits(s *Status) []PublishedWait {
	publish := func(pool string, w waiting.Wait) PublishedWait {
		return PublishedWait{
			Pool: pool, Object: w.Object, Reason: cut(w.Reason), Fix: cut(w.Fix), Since: w.Since.UTC(), Until: w.Until.UTC(),
			Down: w.Cause == waiting.ForDowntime, Problem: w.IsProblem(), NeedsPerson: w.Level >= waiting.Blocked || w.TimedOut,
		}
	}
	var down, problems, rest []PublishedWait
	for _, wait := range s.Down[:min(len(s.Down), waitsPublished/2)] {
		down = append(down, publish("", wait))
	}
	if q := s.Question; q != nil && q.Kind != waiting.AskStalled {
		rest = append(rest, publish(q.Lane, waiting.New(waiting.ForAnswer, waiting.Timed, "the operator's answer", q.Text)))
	}
	for _, lane := range s.Lanes {
		for _, wait := range lane.Waits {
			if wait.IsProblem() {
				problems = append(problems, publish(lane.Pool, wait))
			} else if lane.State != LaneQueued && len(rest) < waitsPublished {
				rest = append(rest, publish(lane.Pool, wait))
			}
		}
	}
	all := slices.Concat(down, problems, rest)
	return all[:min(len(all), waitsPublished)]
}

func lastOf(events []Event, count int) []Event {
	var last []Event
	for _, event := range slices.Backward(events) {
		if len(last) < count && event.Type != EventWorkload && event.Type != EventRollbackEstimate {
			event.Message, event.RollbackEstimate = cut(event.Message), nil
			last = append(last, event)
		}
	}
	slices.Reverse(last)
	return last
}

func cut(text string) string {
	if len(text) <= textPublished {
		return text
	}
	return strings.ToValidUTF8(text[:textPublished], "") + "..."
}

// LatestPublished decodes statuses and returns the latest, or nil. One that cannot be read counts as absent, since the
// journal alone is enough to go on with.
func LatestPublished(encoded ...string) *Published {
	var latest *Published
	for _, text := range encoded {
		var p Published
		if json.Unmarshal([]byte(text), &p) == nil && (latest == nil || p.Time.After(latest.Time)) {
			latest = &p
		}
	}
	return latest
}

// StatusOf is a run as someone who only reads the cluster sees it.
func StatusOf(summary *Summary, p *Published, now time.Time) *Status {
	s := &Status{
		Run: summary.ID, Cluster: summary.Plan.Cluster, Time: now, Started: summary.Started, RollingBack: summary.RollingBack,
		Lanes: slices.Clone(summary.Lanes), RollbackEstimate: summary.RollbackEstimate,
	}
	if n := len(summary.Invocations); n > 0 {
		s.Started = summary.Invocations[n-1].Time
	}
	if p == nil {
		return s
	}
	if s.RollbackEstimate != nil && p.RollbackCost != nil {
		s.RollbackEstimate = &RollbackEstimate{Actions: s.RollbackEstimate.Actions, Estimate: p.RollbackCost}
	}
	s.Paused, s.Pools, s.Workloads, s.Events = p.Paused, p.Pools, slices.Clone(p.Workloads), p.Recent
	for _, published := range p.Waits {
		wait := waiting.Wait{Object: published.Object, Reason: published.Reason, Fix: published.Fix, Since: published.Since, Until: published.Until}
		if published.NeedsPerson {
			wait.Level = waiting.Blocked
		} else if published.Problem {
			wait.Level = waiting.Failing
		}
		if published.Down {
			wait.Cause = waiting.ForDowntime
			s.Down = append(s.Down, wait)
		} else if i := slices.IndexFunc(s.Lanes, func(l Lane) bool { return l.Pool == published.Pool }); i >= 0 {
			s.Lanes[i].Waits = append(s.Lanes[i].Waits, wait)
		}
		if i := slices.IndexFunc(s.Workloads, func(w WorkloadStatus) bool { return w.ID() == wait.Object }); i >= 0 && s.Workloads[i].Wait == nil {
			s.Workloads[i].Wait = &wait
		}
	}
	return s
}
