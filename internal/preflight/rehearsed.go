package preflight

import (
	"fmt"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
)

// Stall is a wait that a rehearsal did not get past. Below the level Failing, it only outlasts the stall timeout.
type Stall struct {
	waiting.Wait
	// Namespace is set only for a workload. Step names the step and its pool.
	Namespace, Step string
	// InPlace is set if it is GKE that moves the pods, with no look at where they could go.
	InPlace bool
	// Autoscaled is set if the pool's autoscaler may add nodes.
	Autoscaled bool
	// Begun is set for a resume and a rollback, whose sizes no flag can change.
	Begun bool
	// Enough are settings with which a rehearsal had room for the pods, if such were found.
	Enough string
}

// HasFailed reports whether the wait is for more than something slow.
func (s Stall) HasFailed() bool { return s.Level >= waiting.Failing }

// ID is that of the stall's finding.
func (s Stall) ID() string {
	switch {
	case s.HasFailed() && s.Finding != "":
		return s.Finding
	case s.HasFailed() && s.Cause == waiting.ForPDB:
		return finding.PDB.ID(s.Object)
	}
	return finding.Stall.ID(strings.ReplaceAll(s.Object, " ", "/"))
}

// Certain is the finding for a stall that came up however the scheduler's ties fell.
func (s Stall) Certain() finding.Finding {
	found := finding.Finding{
		ID: s.ID(), Severity: finding.Blocker, Namespace: s.Namespace, Fix: s.Fix, Covers: s.Covers,
		Message: fmt.Sprintf("The rehearsal stalls at step %s, on %s: %s", s.Step, s.Object, display.Sentence(s.Reason)),
	}
	switch kind := found.Kind(); {
	case !s.HasFailed():
		found.Severity = finding.Warning
		found.Fix = "That outlasts the stall timeout, which ends an unattended run. Raise --stall-timeout."
	case s.Begun && kind == finding.Drift:
		// Refusing now leaves the run finished, and the cluster free for the change that would fix this.
	case s.Namespace == "":
		// The twin's cloud holds our beliefs about GKE, which are not enough to refuse a run on.
		found.Severity = finding.Warning
		found.Fix = strings.TrimSpace("The real run is likely to stop there too. " + s.Fix)
	case kind == finding.Returns:
		// A real scheduler may well rank the emptied node otherwise.
		found.Severity = finding.Warning
	case kind == finding.NoRoom && s.InPlace && s.Autoscaled && s.Obstacle == fit.Resources:
		found.Severity = finding.Warning
		found.Fix = "GKE's autoscaler, which the rehearsal leaves out, should add nodes for it up to the pool's maximum. Until then its pods are Pending."
	case kind == finding.NoRoom && s.InPlace:
		found.Fix = s.roomFix() + " " + stoppedAnyway
	case kind == finding.NoRoom:
		found.Fix = s.roomFix() + " " + schedulerDecides
	case kind == finding.PDB && s.Obstacle != "":
		found.Fix = "Give its pods somewhere to go with --temporary-nodes, or delete the PDB for the length of the run. " + onlyWaits
	case kind == finding.Stall, kind == finding.PDB:
		found.Fix = strings.TrimSpace(s.Fix + " " + onlyWaits)
	}
	return found
}

// Possible is the finding for a stall that came up in only some of the simulations.
func (s Stall) Possible(stalled, simulations int) finding.Finding {
	found := s.Certain()
	if found.Severity == finding.Blocker {
		found.ID, found.Severity = finding.CloseFit.ID(strings.ReplaceAll(s.Object, " ", "/")), finding.Warning
		found.Fix = s.roomFix() + " Otherwise the run may have to wait there."
	}
	found.Message = fmt.Sprintf("Whether %s gets through step %s depends on the order of the moves and on how the scheduler breaks ties. In %d of %d simulations, %s",
		s.Object, s.Step, stalled, simulations, display.Sentence(s.Reason))
	return found
}

func (s Stall) roomFix() string {
	more := "add nodes with --num-nodes or --temporary-nodes"
	switch {
	case s.Begun:
		more = "add nodes to a pool that the run leaves alone"
	case s.Enough != "":
		more = "add nodes (it has room with " + s.Enough + ")"
	case s.InPlace:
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
	if s.Begun {
		return display.Capitalize(more) + ", or lower its requests."
	}
	return display.Capitalize(more) + ", or choose a larger machine type."
}

// Overridden is the finding for a workload whose PDB held the twin's GKE until it gave up.
func Overridden(w *cluster.Workload) finding.Finding {
	return finding.PDBOverridden.ForWorkload(w,
		fmt.Sprintf("In the rehearsal, the PDB of %s held GKE's drain for an hour, and GKE then stopped its pods anyway.", title(w)),
		"See that its replacements have room at every point, as by adding nodes or zones in a run of their own first, or accept that it is overridden.")
}

// Downtime is how long a rehearsal had a workload down, over how many moves.
type Downtime struct {
	Down  time.Duration
	Moves int
}

// AddDowntimes adds to each downtime finding the figures of its workload, which are looked up by ID.
func AddDowntimes(findings []finding.Finding, downtimes map[string]Downtime) {
	for i, f := range findings {
		kind, subject := finding.ParseID(f.ID)
		if d := downtimes[subject]; kind == finding.Downtime && d.Down > 0 {
			findings[i].Message += fmt.Sprintf(" Expect it to be down for about %s in all, over %s.", display.Duration(d.Down), display.Count(d.Moves, "move"))
		}
	}
}

// TooFewSimulations is the finding for a close fit in a cluster that is too large to simulate often.
func TooFewSimulations(simulations int) finding.Finding {
	return finding.NotChecked.New(string(finding.CloseFit),
		fmt.Sprintf("Whether the fit depends on the scheduler's tie-breaks: not checked (room is tight, and a cluster this large is simulated only %d times).", simulations),
		"For a margin, add nodes with --num-nodes or --temporary-nodes. A pod with nowhere to go is never evicted.").As(finding.Note)
}

// Cloud Shell ends a session that has had no input for about twice this long.
const longForCloudShell = 20 * time.Minute

// CheckCloudShell warns of a run that may outlast an idle Cloud Shell session.
func CheckCloudShell(expected time.Duration) []finding.Finding {
	if expected < longForCloudShell {
		return nil
	}
	return []finding.Finding{{
		ID: finding.CloudShell.ID("session"), Severity: finding.Warning,
		Message: fmt.Sprintf("The run should take about %.0f minutes, and Cloud Shell ends a session that looks idle.", expected.Minutes()),
		Fix:     "Run it from a VM or a workstation. If the session does end, poolmigrate resume goes on from there.",
	}}
}
