package rehearse

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/twin"
)

// The plays that the forecast is made from.
const (
	expectedPlay = 0
	slowestPlay  = 1
)

// Nothing that is merely slow takes the twin longer than this.
const longestSlowWait = 2 * time.Hour

// A rehearsal comes before every resume and rollback, so it has to end even if the twin never ends a wait.
const horizon = 7 * 24 * time.Hour

// A pod that only this many nodes would take might have found none, had others landed otherwise.
const narrowChoice = 2

const podsPerMover = 32

// play is one run on one twin.
type play struct {
	result engine.Result
	// stalls are by the ID of their finding.
	stalls map[string]stall
	// queuedBecause has, for each lane, the first reason that it gave for not starting.
	queuedBecause map[string]string

	// tight is set if a drain left little room, or some pod had hardly any choice of node.
	tight bool
	// podsPerSecond is the rate at which the cluster creates pods, if that slowed the drain to speak of.
	podsPerSecond int
	// overridden are the workloads whose budgets an update in place gave up on.
	overridden []*cluster.Workload

	scene *scene
	twin  *twin.Twin
	run   *engine.Engine
	// stuckAt has the step of each lane that is stuck, and troubles the latest trouble that was told of each object.
	stuckAt, troubles map[string]string
	byID              map[string]*cluster.Workload
	// accepted are the findings that the play has accepted in order to go on.
	accepted finding.Consents
	// altered is set once a workload has been taken out.
	altered bool
}

// stall is a wait that a play did not get past by itself.
type stall struct {
	preflight.Stall
	// workload is empty for a wait on anything else.
	workload types.UID
	// pool is the one whose lane is stuck. It is empty if several are.
	pool string
}

func (s stall) lacksRoom() bool {
	return s.Trouble && s.workload != "" && strings.HasPrefix(s.Offered, string(drain.NoRoom)+":")
}

func (s stall) mendable() bool { return s.Trouble && (s.workload != "" || s.Offered != "") }

func (s *scene) play(ctx context.Context, number int) (*play, error) {
	state, settings := s.state, s.request.Settings
	if number > slowestPlay {
		state = shuffled(state, uint64(number))
		if number%2 == 0 {
			// Strictly one by one, a large workload would take the twin too long.
			settings.MaxMoving = 1 + s.mostPods/podsPerMover
		}
	}
	p := &play{
		twin:  twin.New(state, twin.Options{Seed: uint64(number), Slowest: number == slowestPlay}),
		scene: s, stalls: map[string]stall{}, stuckAt: map[string]string{}, troubles: map[string]string{}, accepted: finding.Consents{},
	}
	scratch, err := scratchJournal(s.request, engine.Header{ID: rehearser, Plan: s.plan, Settings: settings, Operator: rehearser})
	if err != nil {
		return nil, err
	}
	p.run, err = engine.New(engine.Config{
		World: p.twin.Connect(), Journal: scratch, Holder: rehearser, Operator: rehearser,
		Rollback: s.request.Rollback, Settings: &settings, Accept: s.accepted, Yes: true,
		OnEvent: p.note, OnStall: p.getPast,
	})
	if err != nil {
		return nil, fmt.Errorf("start a rehearsal: %w", err)
	}
	if number == expectedPlay && len(s.plan.Pools)+len(s.plan.Groups) > 1 {
		// Asking has the first pass publish a status, which alone says why a lane is queued.
		p.run.Status()
		p.twin.After(time.Millisecond, p.noteQueue)
	}
	p.twin.After(horizon+settings.Soak*time.Duration(2*len(s.plan.Pools)), func() { p.run.Send(engine.Stop{Reason: "after a simulated week"}) })
	p.result = p.run.Run(ctx)
	p.tight = p.tight || p.twin.FewestChoices() <= narrowChoice
	if rate, atLimit := p.twin.PodRate(); atLimit.Seconds() > p.result.DrainSeconds/10 {
		p.podsPerSecond = rate
	}
	for _, pool := range s.plan.Pools {
		if pool.Strategy == plan.InPlace {
			p.overridden = append(p.overridden, p.twin.Overridden(pool.Name)...)
		}
	}
	p.twin, p.run, p.byID = nil, nil, nil
	return p, context.Cause(ctx)
}

func (p *play) stopped() bool { return p.result.Outcome == engine.Stopped }

// shuffled returns a copy in which the workloads start their pods at other speeds, and so take their turns in another
// order. A real run's order is no more certain than its scheduler's ties.
func shuffled(state *cluster.State, seed uint64) *cluster.State {
	state = state.Clone()
	random := rand.New(rand.NewPCG(seed, 1))
	for _, w := range state.Workloads() {
		took := time.Duration(1+random.IntN(20)) * time.Second
		for _, pod := range slices.Clone(w.Pods) {
			if pod.Ready() {
				edited := *pod
				edited.Scheduled = pod.ReadySince.Add(-took)
				state.SetPod(edited)
			}
		}
	}
	return state
}

func (p *play) noteQueue() {
	p.queuedBecause = map[string]string{}
	for _, lane := range p.run.Status().Lanes {
		if lane.State == engine.LaneQueued && len(lane.Waits) > 0 {
			p.queuedBecause[lane.Pool] = lane.Waits[0].Reason
		}
	}
}

func (p *play) note(event engine.Event) error {
	switch event.Type {
	case engine.EventWaiting:
		p.troubles[event.Object] = event.Message
	case engine.EventStalled:
		p.stuckAt[event.Pool] = event.Step + " of pool " + event.Pool
	case engine.EventStepDone:
		delete(p.stuckAt, event.Pool)
		p.tight = p.tight || strings.HasPrefix(event.Step, "drain-") && !p.roomy()
	default:
	}
	return nil
}

// roomy reports whether, in every pool that is open, most nodes could take the largest pod once more.
func (p *play) roomy() bool {
	state, balance := p.twin.State(), map[string]int{}
	for _, node := range state.Nodes() {
		switch left := node.Allocatable.Minus(state.Requested(node.Name)).Minus(p.scene.largest); {
		case node.Unschedulable:
		case min(left.MilliCPU, left.Memory, left.Storage, left.Pods) >= 0:
			balance[node.Pool()]++
		default:
			balance[node.Pool()]--
		}
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(balance)), func(n int) bool { return n <= 0 })
}

// getPast records what causes a stall and takes it out of the twin, so that one play finds what lies behind it too.
func (p *play) getPast(waits []engine.Wait) (goOn bool) {
	state, altered := p.twin.State(), p.altered
	for _, wait := range p.causes(waits) {
		found := p.stallOf(wait)
		earlier := p.stalls[found.ID()]
		// Pods that do not come up may only miss what was taken out. If it is more than that, the next round shows it.
		if !earlier.Trouble && (!altered || found.workload == "" || !strings.HasPrefix(found.Offered, string(drain.Unready))) {
			p.stalls[found.ID()] = found
		}
		switch w := state.Workload(found.workload); {
		case !wait.Trouble:
			goOn = true
		case w != nil:
			p.twin.Erase(w)
			goOn, p.altered = true, true
		case wait.Finding != "" && !p.accepted.Cover(wait.Finding, wait.Covers...):
			p.accepted.Add(finding.Consent{ID: wait.Finding, Covers: wait.Covers})
			p.run.Send(engine.Accept{Finding: wait.Finding, Covers: wait.Covers})
			goOn = true
		}
	}
	return goOn
}

// causes are the gravest of a stall's waits. The others are often only waits for those.
func (p *play) causes(waits []engine.Wait) []engine.Wait {
	var hopeless, troubled, slow []engine.Wait
	for _, wait := range waits {
		switch {
		case wait.Hopeless:
			hopeless = append(hopeless, wait)
		// Every wait of a stuck lane is marked as trouble. The real ones were told of before it got stuck.
		case p.troubles[wait.Object] == wait.Object+": "+wait.Reason, p.twin.State().Now.Sub(wait.Since) > longestSlowWait:
			troubled = append(troubled, wait)
		default:
			wait.Trouble = false
			slow = append(slow, wait)
		}
	}
	if hopeless != nil {
		return hopeless
	}
	if troubled != nil {
		return troubled
	}
	return slow
}

func (p *play) stallOf(wait engine.Wait) stall {
	if p.byID == nil {
		p.byID = map[string]*cluster.Workload{}
		for _, w := range p.twin.State().Workloads() {
			p.byID[w.ID()] = w
		}
	}
	found := stall{Stall: preflight.Stall{
		Object: wait.Object, Reason: wait.Reason, Fix: wait.Fix, Offered: wait.Finding, Covers: wait.Covers, Trouble: wait.Trouble, Obstacle: wait.Obstacle,
		Begun: p.scene.request.Journal != nil,
	}}
	found.Step = strings.Join(slices.Sorted(maps.Values(p.stuckAt)), " or ")
	if len(p.stuckAt) == 1 {
		found.pool = slices.Collect(maps.Keys(p.stuckAt))[0]
		for _, pool := range p.scene.plan.Pools {
			if pool.Name == found.pool {
				zones := len(plan.Zones(p.scene.state, pool.Target.NodePool))
				found.InPlace, found.Autoscaled = pool.Strategy == plan.InPlace, grows(pool) && mostNodes(pool, zones) > pool.Size.PerZone
			}
		}
	}
	w := p.byID[wait.Object]
	if w == nil {
		return found
	}
	found.workload, found.Namespace = w.UID, w.Namespace
	// The pod at issue may be that of another workload under the same budget.
	pending := p.twin.State().PodsOn("")
	if i := slices.IndexFunc(pending, func(pod *cluster.Pod) bool { return pod.Name == wait.Pod && pod.Namespace == w.Namespace }); i >= 0 {
		found.Obstacle = p.twin.Obstacle(pending[i])
		// The scheduler gave the room that was counted on to another pod.
		if wait.Finding == drain.Unready.Of(w) {
			found.Offered = drain.NoRoom.Of(w)
		}
	}
	return found
}
