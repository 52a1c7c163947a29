package rehearse

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/waiting"
)

// The simulations that the forecast is made from.
const (
	expectedSimulation = 0
	slowestSimulation  = 1
)

// Nothing that is merely slow takes the twin longer than this.
const longestSlowWait = 2 * time.Hour

// A rehearsal comes before every resume and rollback, so it has to end even if the twin never ends a wait.
const horizon = 7 * 24 * time.Hour

// A pod that only this many nodes would take might have found none, had others landed otherwise.
const narrowChoice = 2

const podsPerMover = 32

// simulation is one run on one twin.
type simulation struct {
	result progress.Result
	// stalls are by the ID of their finding.
	stalls map[string]stall
	// queuedBecause has, for each lane, the first reason that it gave for not starting.
	queuedBecause map[string]string

	// ofSample is set if it had only the slowest workloads.
	ofSample bool
	// tight is set if a drain left little room, or some pod had hardly any choice of node.
	tight bool
	// podsPerSecond is the rate at which the cluster creates pods, if that slowed the drain to speak of.
	podsPerSecond int
	// rateSetsThePace is set if the cluster was at that rate for most of the drains.
	rateSetsThePace bool
	// overridden are the workloads whose PDBs an update in place gave up on.
	overridden []*cluster.Workload
	// finalNodes is how many each pool ended with, by its original name.
	finalNodes map[string]int
	// crowdedOut is the ID of a workload whose pods went to another pool for lack of room, if that was asked for.
	crowdedOut string

	assumed *assumedCluster
	twin    *twin.Twin
	run     *engine.Engine
	// stuckAt has the step of each lane that is stuck.
	stuckAt map[string]string
	byID    map[string]*cluster.Workload
	// accepted are the findings that the simulation has accepted in order to go on.
	accepted finding.Consents
	// altered is set once a workload has been taken out.
	altered bool
}

func (s *assumedCluster) simulate(ctx context.Context, number int) (*simulation, error) {
	state, settings := s.state, s.request.Settings
	// A pull costs a simulation many passes, and can show nothing on a twin.
	settings.SkipImages = true
	if number > slowestSimulation {
		state = shuffled(state, uint64(number))
		if number%2 == 0 {
			// Strictly one by one, a large workload would take the twin too long.
			settings.MaxMoving = 1 + s.mostPods/podsPerMover
		}
	}
	p := &simulation{
		twin:    twin.New(state, twin.Options{Seed: uint64(number), Slowest: number == slowestSimulation, MergeChanges: true}),
		assumed: s, stalls: map[string]stall{}, stuckAt: map[string]string{}, accepted: finding.Consents{}, finalNodes: map[string]int{},
	}
	scratch, err := scratchJournal(s.request, &history.Planned{ID: rehearser, Plan: s.plan, Settings: settings})
	if err != nil {
		return nil, err
	}
	p.run, err = engine.New(engine.Config{
		World: p.twin.Connect(), Journal: scratch, Holder: rehearser, Operator: rehearser, Rehearsal: true,
		Rollback: s.request.Rollback, Settings: &settings, Accept: s.accepted, Yes: true,
		OnEvent: p.note, OnStall: p.removeStall, MoveByHand: p.twin.MoveByHand,
	})
	if err != nil {
		return nil, fmt.Errorf("start a rehearsal: %w", err)
	}
	if number == expectedSimulation && len(s.plan.Pools)+len(s.plan.Groups) > 1 {
		// Asking has the first pass publish a status, which alone says why a lane is queued.
		p.run.Status()
		p.twin.After(time.Millisecond, p.noteQueue)
	}
	p.twin.After(horizon+settings.Soak*time.Duration(2*len(s.plan.Pools)), func() { p.run.Send(engine.Stop{Reason: "after a simulated week"}) })
	p.result = p.run.Run(ctx)
	p.tight = p.tight || p.twin.FewestChoices() <= narrowChoice
	if rate, atLimit := p.twin.PodRate(); atLimit.Seconds() > p.result.DrainSeconds/10 {
		p.podsPerSecond, p.rateSetsThePace = rate, atLimit.Seconds() > p.longestDrain()/2
	}
	if s.explainsStrays {
		p.crowdedOut = s.crowdedOutOf(p.twin.State(), p.result.Strays)
	}
	for _, pool := range s.plan.Pools {
		p.finalNodes[pool.Name] = p.twin.State().TotalSize(pool.FinalName)
		if pool.Strategy.UpdatesInPlace() {
			p.overridden = append(p.overridden, p.twin.Overridden(pool.Name)...)
		}
	}
	p.twin, p.run, p.byID = nil, nil, nil
	return p, context.Cause(ctx)
}

// longestDrain is in seconds, over all of a workload's moves.
func (p *simulation) longestDrain() (longest float64) {
	for _, w := range p.result.Workloads {
		longest = max(longest, w.DrainSeconds)
	}
	return longest
}

func (p *simulation) stopped() bool { return p.result.Outcome == progress.Stopped }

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

func (p *simulation) noteQueue() {
	p.queuedBecause = map[string]string{}
	for _, lane := range p.run.Status().Lanes {
		if lane.State == progress.LaneQueued && len(lane.Waits) > 0 {
			p.queuedBecause[lane.Pool] = lane.Waits[0].Reason
		}
	}
}

func (p *simulation) note(event progress.Event) error {
	switch event.Type {
	case progress.EventStalled:
		p.stuckAt[event.Pool] = event.Step + " of pool " + event.Pool
	case progress.EventStepDone:
		delete(p.stuckAt, event.Pool)
		p.tight = p.tight || event.Stage == plan.Drain && !p.hasSpareRoom()
	default:
	}
	return nil
}

// hasSpareRoom reports whether, in every pool that is open, most nodes could take the largest pod once more.
func (p *simulation) hasSpareRoom() bool {
	state, balance := p.twin.State(), map[string]int{}
	for _, node := range state.Nodes() {
		switch left := node.Allocatable.Minus(state.Requested(node.Name)).Minus(p.assumed.largest); {
		case node.Unschedulable:
		case min(left.MilliCPU, left.Memory, left.Storage, left.Pods) >= 0:
			balance[node.Pool()]++
		default:
			balance[node.Pool()]--
		}
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(balance)), func(n int) bool { return n <= 0 })
}

// removeStall records what causes a stall and takes it out of the twin, so that one simulation finds what lies behind it too.
func (p *simulation) removeStall(waits []waiting.Wait) (goOn bool) {
	altered := p.altered
	for _, wait := range p.causes(waits) {
		found := p.stallOf(wait)
		// Pods that do not come up may only miss what was taken out. If it is more than that, the next round shows it.
		mayBeOurDoing := altered && found.workload != nil && finding.KindOf(found.Finding) == finding.Unready
		if !p.stalls[found.ID()].hasFailed() && !mayBeOurDoing {
			p.stalls[found.ID()] = found
		}
		switch {
		case !found.hasFailed():
			goOn = true
		case found.workload != nil && p.twin.State().Workload(found.workload.UID) != nil:
			p.twin.Erase(found.workload)
			goOn, p.altered = true, true
		case wait.Finding != "" && !p.accepted.Cover(wait.Finding, wait.Covers...):
			p.accepted.Add(wait.Consent())
			p.run.Send(engine.Accept{Consent: wait.Consent()})
			goOn = true
		}
	}
	return goOn
}

// causes are the most serious of a stall's waits. The others are often only waits for those.
func (p *simulation) causes(waits []waiting.Wait) []waiting.Wait {
	byLevel, highest := map[waiting.Level][]waiting.Wait{}, waiting.Untimed
	for _, wait := range waits {
		if p.twin.State().Now.Sub(wait.Since) > longestSlowWait {
			wait.Level = max(wait.Level, waiting.Failing)
		}
		level := min(max(wait.Level, waiting.Untimed), waiting.Blocked)
		byLevel[level], highest = append(byLevel[level], wait), max(highest, level)
	}
	return byLevel[highest]
}

func (p *simulation) stallOf(wait waiting.Wait) stall {
	if p.byID == nil {
		p.byID = map[string]*cluster.Workload{}
		for _, w := range p.twin.State().Workloads() {
			p.byID[w.ID()] = w
		}
	}
	found := stall{Wait: wait, workload: p.byID[wait.Object], begun: p.assumed.request.Journal != nil}
	found.step = strings.Join(slices.Sorted(maps.Values(p.stuckAt)), " or ")
	if len(p.stuckAt) == 1 {
		found.pool = slices.Collect(maps.Keys(p.stuckAt))[0]
	}
	if pool := p.assumed.plan.Pool(found.pool); pool != nil {
		found.inBatches = pool.InBatches()
		found.inPlace, found.autoscaled = pool.Strategy.UpdatesInPlace(), grows(pool) && p.assumed.mostNodes(pool) > pool.Size.PerZone
	}
	w := found.workload
	if w == nil {
		return found
	}
	// The pod at issue may be that of another workload under the same PDB.
	pending := p.twin.State().PodsOn("")
	if i := slices.IndexFunc(pending, func(pod *cluster.Pod) bool { return pod.Name == wait.Pod && pod.Namespace == w.Namespace }); i >= 0 {
		found.Obstacle = p.twin.Obstacle(pending[i])
		// The scheduler gave the room that was counted on to another pod.
		if wait.Finding == finding.Unready.ID(w.ID()) {
			found.Finding = finding.NoRoom.ID(w.ID())
		}
	}
	return found
}
