package rehearse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/progress"
)

// The findings in this file come from what the simulations did, where no stall stopped them.

// checkLandings names the workloads that landed on another pool, and the pools that were tainted against that. A pod that
// did so in any of the simulations may do so in the run.
func (s *assumedCluster) checkLandings(simulations []*simulation) []finding.Finding {
	var findings []finding.Finding
	var steered []string
	byNamespace, poolsOf := map[string][]string{}, map[string][]string{}
	for _, simulated := range simulations {
		steered = append(steered, simulated.result.Steered...)
		for _, stray := range simulated.result.Strays {
			switch w := s.request.State.Workload(stray.Workload); {
			case w == nil:
			case stray.OntoSpot && !w.ManagedByGKE():
				message := fmt.Sprintf("%s lands on pool %s, %s.", w.Title(), stray.To, drain.SpotRisk)
				findings = append(findings, finding.Spot.ForWorkload(w, message, drain.SpotFix))
			default:
				byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w.Name)
				poolsOf[w.Namespace] = append(poolsOf[w.Namespace], stray.To)
			}
		}
	}
	listOnce := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	for namespace, names := range byNamespace {
		findings = append(findings, finding.OtherPool.New(namespace,
			fmt.Sprintf("In namespace %s, pods of these workloads land on another pool (%s), and stay there: %s.", namespace, listOnce(poolsOf[namespace]), listOnce(names)),
			"If that matters, give the new pool room for them, or a label that they select.").In(namespace))
	}
	if len(steered) > 0 {
		findings = append(findings, finding.Steering.New(s.plan.Cluster.Name,
			fmt.Sprintf("While pods are moving, the nodes of these pools get the taint %s:PreferNoSchedule, so that the pods go to the new pool: %s.",
				cluster.SteeringTaint, listOnce(steered)),
			"None is needed. It evicts nothing and leaves no pod Pending. Other new pods also avoid those pools meanwhile, if they can."))
	}
	return findings
}

func pdbOverridden(w *cluster.Workload) finding.Finding {
	return finding.PDBOverridden.ForWorkload(w,
		fmt.Sprintf("In the rehearsal, the PDB of %s held GKE's drain for an hour, and GKE then stopped its pods anyway.", w.Title()),
		"See that its replacements have room at every point, as by adding nodes or zones in a run of their own first, or accept that it is overridden.")
}

// addDowntimes adds to each downtime finding the figures of its workload.
func addDowntimes(findings []finding.Finding, workloads []progress.WorkloadRecord) {
	byFinding := map[string]progress.WorkloadRecord{}
	for _, w := range workloads {
		byFinding[finding.Downtime.ID(w.ID())] = w
	}
	for i, f := range findings {
		if w := byFinding[f.ID]; w.DowntimeSeconds > 0 {
			findings[i].Message += fmt.Sprintf(" Expect it to be down for about %s in all, over %s.",
				display.Duration(seconds(w.DowntimeSeconds)), display.Count(w.Moves, "move"))
		}
	}
}

func tooFewSimulations(count int) finding.Finding {
	return finding.NotChecked.New(string(finding.CloseFit),
		fmt.Sprintf("Whether the fit depends on the scheduler's tie-breaks: not checked (room is tight, and a cluster this large is simulated only %d times).", count),
		"For a margin, add nodes with --num-nodes or --temporary-nodes. A pod with nowhere to go is never evicted.").As(finding.Note)
}

// Cloud Shell ends a session that has had no input for about twice this long.
const longForCloudShell = 20 * time.Minute

func outlastsCloudShell(expected time.Duration) finding.Finding {
	return finding.CloudShell.New("session",
		fmt.Sprintf("The run should take about %.0f minutes, and Cloud Shell ends a session that looks idle.", expected.Minutes()),
		"Run it from a VM or a workstation. If the session does end, poolmigrate resume goes on from there.")
}

// unknownMachineTypes are the open blockers about a machine type that no zone has. That is most likely a typing mistake,
// and all other findings would be about a guess at the machine.
func unknownMachineTypes(state *cluster.State, p *plan.Plan, findings []finding.Finding) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool {
		kind, pool := finding.ParseID(f.ID)
		return kind != finding.MachineType || !f.Blocks() || !preflight.OfferedNowhere(state, p.Pool(pool))
	})
}
