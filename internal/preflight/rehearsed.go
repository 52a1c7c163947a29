package preflight

import (
	"fmt"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/fit"
)

// Stall is a wait that a rehearsal did not get past.
type Stall struct {
	// Object is a workload's ID, or such as "pool web". Namespace is set only for a workload.
	Object, Namespace string
	// Step names the step and its pool, Reason is a clause, and Offered the finding that the run would offer, if any.
	Step, Reason, Fix, Offered string
	// Covers are the items that Reason shows with the Offered finding.
	Covers []string
	// Trouble is unset for a wait that is only longer than the stall timeout.
	Trouble bool
	// Obstacle is set if the stall is over a pod that no node takes.
	Obstacle fit.Cause
	// InPlace is set if it is GKE that moves the pods, with no look at where they could go.
	InPlace bool
	// Autoscaled is set if the pool's autoscaler may add nodes.
	Autoscaled bool
	// Begun is set for a resume and a rollback, whose sizes no flag can change.
	Begun bool
	// Enough are settings with which a rehearsal had room for the pods, if such were found.
	Enough string
}

// ID is that of the stall's finding.
func (s Stall) ID() string {
	switch {
	case s.Trouble && s.Offered != "":
		return s.Offered
	case s.Trouble && strings.HasPrefix(s.Reason, "budget "):
		return id(KindBudget, s.Object)
	}
	return id(KindStall, strings.ReplaceAll(s.Object, " ", "/"))
}

// Certain is the finding for a stall that came up however the scheduler's ties fell.
func (s Stall) Certain() Finding {
	finding := Finding{
		ID: s.ID(), Severity: Blocker, Namespace: s.Namespace, Fix: s.Fix, Covers: s.Covers,
		Message: fmt.Sprintf("The rehearsal stalls at step %s, on %s: %s.", s.Step, s.Object, strings.TrimSuffix(s.Reason, ".")),
	}
	switch kind := drain.Kind(finding.Kind()); {
	case !s.Trouble:
		finding.Severity = Warning
		finding.Fix = "That outlasts the stall timeout, which ends an unattended run. Raise --stall-timeout."
	case s.Begun && kind == kindDrift:
		// Refusing now leaves the run finished, and the cluster free for the change that would mend this.
	case s.Namespace == "":
		// The twin's cloud holds our beliefs about GKE, which are not enough to refuse a run on.
		finding.Severity = Warning
		finding.Fix = strings.TrimSpace("The real run is likely to stop there too. " + s.Fix)
	case kind == drain.Returns:
		// A real scheduler may well rank the emptied node otherwise.
		finding.Severity = Warning
	case kind == drain.NoRoom && s.InPlace && s.Autoscaled && s.Obstacle == fit.Resources:
		finding.Severity = Warning
		finding.Fix = "GKE's autoscaler, which the rehearsal leaves out, should add nodes for it up to the pool's maximum. Until then its pods are Pending."
	case kind == drain.NoRoom && s.InPlace:
		finding.Fix = s.roomFix() + " " + stoppedAnyway
	case kind == drain.NoRoom:
		finding.Fix = s.roomFix() + " " + schedulerDecides
	case kind == KindBudget && s.Obstacle != "":
		finding.Fix = "Give its pods somewhere to go with --temporary-nodes, or delete the budget for the length of the run. " + onlyWaits
	case kind == KindStall, kind == KindBudget:
		finding.Fix = strings.TrimSpace(s.Fix + " " + onlyWaits)
	}
	return finding
}

// Possible is the finding for a stall that came up in only some of the plays.
func (s Stall) Possible(stalled, plays int) Finding {
	finding := s.Certain()
	if finding.Severity == Blocker {
		finding.ID, finding.Severity = id(kindCloseFit, strings.ReplaceAll(s.Object, " ", "/")), Warning
		finding.Fix = s.roomFix() + " Otherwise the run may have to wait there."
	}
	finding.Message = fmt.Sprintf("Whether %s gets through step %s hangs on the order of the moves and on how the scheduler breaks ties. In %d of %d plays, %s.",
		s.Object, s.Step, stalled, plays, strings.TrimSuffix(s.Reason, "."))
	return finding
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
		return capitalized(more) + ", or relax that rule."
	default:
	}
	if s.Begun {
		return capitalized(more) + ", or lower its requests."
	}
	return capitalized(more) + ", or choose a larger machine type."
}

// Overridden is the finding for a workload whose budget held the twin's GKE until it gave up.
func Overridden(w *cluster.Workload) Finding {
	return findingAbout(w, Blocker, kindBudgetOverridden,
		fmt.Sprintf("In the rehearsal, the budget of %s held GKE's drain for an hour, and GKE then stopped its pods all the same.", title(w)),
		"See that its replacements have room at every point, as by adding nodes or zones in a run of their own first, or accept that it is overridden.")
}

// Gap is how long a rehearsal had a workload down, over how many moves.
type Gap struct {
	Down  time.Duration
	Moves int
}

// StateGaps adds to each downtime finding the gap of its workload, which is looked up by ID.
func StateGaps(findings []Finding, gaps map[string]Gap) {
	for i, finding := range findings {
		kind, workload, _ := strings.Cut(finding.ID, ":")
		if gap := gaps[workload]; drain.Kind(kind) == drain.Downtime && gap.Down > 0 {
			findings[i].Message += fmt.Sprintf(" Expect it to be down for about %s in all, over %s.", cluster.Duration(gap.Down), cluster.Count(gap.Moves, "move"))
		}
	}
}

// TooFewPlays is the finding for a close fit in a cluster that is too large to play often.
func TooFewPlays(plays int) Finding {
	return Finding{
		ID: id(kindNotChecked, kindCloseFit), Severity: Note,
		Message: fmt.Sprintf("Whether the fit hangs on the scheduler's tie-breaks: not checked (room is tight, and a cluster this large is played only %d times).", plays),
		Fix:     "For a margin, add nodes with --num-nodes or --temporary-nodes. A pod with nowhere to go is never evicted.",
	}
}

// Cloud Shell ends a session that has had no input for about twice this long.
const longForCloudShell = 20 * time.Minute

// CheckCloudShell warns of a run that may outlast an idle Cloud Shell session.
func CheckCloudShell(expected time.Duration) []Finding {
	if expected < longForCloudShell {
		return nil
	}
	return []Finding{{
		ID: id(kindCloudShell, "session"), Severity: Warning,
		Message: fmt.Sprintf("The run should take about %.0f minutes, and Cloud Shell ends a session that looks idle.", expected.Minutes()),
		Fix:     "Run it from a VM or a workstation. If the session does end, poolmigrate resume goes on from there.",
	}}
}
