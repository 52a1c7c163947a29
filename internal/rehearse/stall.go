package rehearse

import (
	"fmt"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/waiting"
)

// stall is a wait that a simulation did not get past by itself.
type stall struct {
	waiting.Wait
	// workload is nil for a wait on anything else.
	workload *cluster.Workload
	// step names the step and its pool. pool is empty if several are stuck.
	step, pool string
	// inPlace is set if it is GKE that moves the pods, and autoscaled if the pool's autoscaler may add nodes.
	inPlace, autoscaled bool
	inBatches           bool
	// begun is set for a resume and a rollback, whose sizes no flag can change.
	begun bool
	// enough are settings with which a simulation had room for the pods, if such were found.
	enough string
}

// hasFailed is false for a wait that only outlasts the stall timeout.
func (s stall) hasFailed() bool { return s.Level >= waiting.Failing }

func (s stall) lacksRoom() bool {
	return s.hasFailed() && s.workload != nil && finding.KindOf(s.Finding) == finding.NoRoom && s.Cause != waiting.ForSpareNodes
}

func (s stall) fixable() bool { return s.hasFailed() && (s.workload != nil || s.Finding != "") }

// ID is that of the stall's finding.
func (s stall) ID() string {
	switch {
	case s.hasFailed() && s.Finding != "":
		return s.Finding
	case s.hasFailed() && s.Cause == waiting.ForPDB:
		return finding.PDB.ID(s.Object)
	}
	return finding.Stall.ID(strings.ReplaceAll(s.Object, " ", "/"))
}

// certain is the finding for a stall that came up however the scheduler's ties fell.
func (s stall) certain() finding.Finding {
	found := finding.Finding{
		ID: s.ID(), Severity: finding.Blocker, Fix: s.Fix, Covers: s.Covers,
		Message: fmt.Sprintf("The rehearsal stalls at step %s, on %s: %s", s.step, s.Object, display.Sentence(s.Reason)),
	}
	if s.workload != nil {
		found.Namespace = s.workload.Namespace
	}
	switch kind := found.Kind(); {
	case !s.hasFailed():
		found.Severity = finding.Warning
		found.Fix = "That outlasts the stall timeout, which ends an unattended run. Raise --stall-timeout."
	case s.begun && kind == finding.Drift:
		// Refusing now leaves the run finished, and the cluster free for the change that would fix this.
	case s.workload == nil:
		// The twin's cloud holds our beliefs about GKE, which are not enough to refuse a run on.
		found.Severity = finding.Warning
		found.Fix = strings.TrimSpace("The real run is likely to stop there too. " + s.Fix)
	case kind == finding.Returns:
		// A real scheduler may well rank the emptied node otherwise.
		found.Severity = finding.Warning
	case kind == finding.NoRoom && s.inPlace && s.autoscaled && s.Obstacle == fit.Resources:
		found.Severity = finding.Warning
		found.Fix = "GKE's autoscaler, which the rehearsal leaves out, should add nodes for it up to the pool's maximum. Until then its pods are Pending."
	case kind == finding.NoRoom && s.inPlace:
		found.Fix = s.roomFix()
		found = found.NeedingFix(preflight.StoppedAnyway)
	case kind == finding.NoRoom:
		found.Fix = s.roomFix()
		found = found.NeedingFix(preflight.SchedulerDecides)
	case kind == finding.PDB && s.Obstacle != "":
		found.Fix = "Give its pods somewhere to go with --temporary-nodes, or delete the PDB for the length of the run."
		found = found.NeedingFix(preflight.OnlyWaits)
	case kind == finding.Stall, kind == finding.PDB:
		found = found.NeedingFix(preflight.OnlyWaits)
	case kind == finding.Pinned, kind == finding.Untolerated, kind == finding.DiskType, kind == finding.LocalVolume && s.Obstacle != "":
		found = found.NeedingFix(preflight.SchedulerDecides)
	}
	if found.Severity == finding.Blocker {
		found.StallsAt = s.step
	}
	return found
}

// possible is the finding for a stall that came up in only some of the simulations.
func (s stall) possible(stalled, simulations int) finding.Finding {
	found := s.certain()
	if found.Severity == finding.Blocker {
		found.ID, found.Severity = finding.CloseFit.ID(strings.ReplaceAll(s.Object, " ", "/")), finding.Warning
		found.NeedsFix, found.StallsAt = false, ""
		found.Fix = s.roomFix() + " Otherwise the run may have to wait there."
	}
	found.Message = fmt.Sprintf("Whether %s gets through step %s depends on the order of the moves and on how the scheduler breaks ties. In %d of %d simulations, %s",
		s.Object, s.step, stalled, simulations, display.Sentence(s.Reason))
	return found
}

func (s stall) roomFix() string {
	more := "add nodes with --num-nodes or --temporary-nodes"
	switch {
	case s.Cause == waiting.ForSpareNodes:
		return s.Fix
	case s.inBatches && s.enough == "":
		more = "raise --spare-nodes or add nodes"
	case s.begun:
		more = "add nodes to a pool that the run leaves alone"
	case s.enough != "":
		more = "add nodes (it has room with " + s.enough + ")"
	case s.inPlace:
		more = "add nodes with --num-nodes"
	}
	switch s.Obstacle {
	case fit.CordonedSpread:
		return "Set nodeTaintsPolicy: Honor on the spread constraint, so that cordoned nodes do not count, or " + more + "."
	case fit.PodAffinity:
		return "Make the affinity a preferred one for the length of the run, or move the pods that it needs first."
	case fit.Taint:
		return "Add a toleration to its pod template, or keep a pool without the taint."
	case fit.Selector, fit.PodAntiAffinity, fit.Spread, fit.HostPort:
		return display.Capitalize(more) + ", or relax that rule."
	default:
	}
	if s.begun {
		return display.Capitalize(more) + ", or lower its requests."
	}
	return display.Capitalize(more) + ", or choose a larger machine type."
}
