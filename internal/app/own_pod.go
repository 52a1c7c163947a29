package app

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runs"
)

// checkOwnPod refuses a task that would stop the pod in which it runs, or wait for that pod to end.
func (t *Task) checkOwnPod(state *cluster.State, review *rehearse.Review) error {
	pod := findOwnPod(state)
	if pod == nil {
		return nil
	}
	direction := plan.DirectionOf(review.Rollback)
	emptiesOwnPool := func(pool *plan.Pool) bool {
		switch {
		case pool.Strategy.UpdatesInPlace():
			return pool.Name == pod.Pool() && pool.Disruption(direction).Any()
		case t.Run == nil:
			return pool.Name == pod.Pool()
		}
		return t.Run.Summary.ToEmpty(state, direction)[pod.Pool()]
	}
	if !slices.ContainsFunc(review.Plan.Pools, emptiesOwnPool) {
		return nil
	}
	cause := fmt.Sprintf("poolmigrate is running in pod %s on pool %s. The run has to empty that pool, so it would wait for itself or stop itself.", pod.Key(), pod.Pool())
	fix := "Start it outside the cluster, or from a pod whose nodeSelector names a pool that the run does not change."
	if t.Writes {
		return display.Refuse("Nothing was changed: %s %s", cause, fix)
	}
	warning := finding.OwnPod.New(pod.Pool(), cause, fix)
	review.Findings = finding.Sorted(append(review.Findings, warning))
	return nil
}

// findOwnPod returns the pod in which this process runs, or nil. A name alone is not enough, since a laptop or a pod of
// another cluster may have the same one.
func findOwnPod(state *cluster.State) *cluster.Pod {
	names := []string{os.Getenv("POD_NAME"), os.Getenv("HOSTNAME"), runs.Host()}
	addresses, _ := net.InterfaceAddrs() // With none, only a pod that has no IP address yet can match.
	isLocal := func(ip string) bool {
		return ip == "" || slices.ContainsFunc(addresses, func(address net.Addr) bool { return strings.HasPrefix(address.String(), ip+"/") })
	}
	for _, node := range state.Nodes() {
		for _, pod := range state.PodsOn(node.Name) {
			// A pod on the host network has its node's hostname.
			named := slices.Contains(names, pod.Name) || pod.Spec.HostNetwork && pod.Movable() && slices.Contains(names, node.Name)
			if named && !pod.Finished() && isLocal(pod.IP) {
				return pod
			}
		}
	}
	return nil
}
