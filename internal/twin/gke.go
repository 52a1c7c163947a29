package twin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/gkefault"
	"poolmigrate/internal/twin/cloud"
)

// slowCloud is how many times longer than usual operations take in the upper bound.
const slowCloud = 2

// gke joins the simulated cloud to the State.
type gke struct {
	cloud        *cloud.Cloud
	cloudChanged bool
}

type cloudClock struct{ *Twin }

func (c cloudClock) Now() time.Time { return c.state.Now }

func (t *Twin) startCloud() {
	times := cloud.UsualTimes()
	if t.options.Slowest {
		times = times.Scaled(slowCloud)
	}
	t.cloud = cloud.New(t.state, cloud.Options{Clock: cloudClock{t}, Times: times, Seed: t.options.Seed, Hooks: cloud.Hooks{
		NodeAdded: t.nodeAdded, NodeUpdated: t.nodeUpdated, Drain: t.drainForGKE,
		NodeRemoved: func(in cloud.Instance) { t.removeNode(in.Name) },
		Changed:     func() { t.cloudChanged = true },
	}})
	t.cloud.Read(t.state)
}

// Cloud is the twin's GKE and Compute, with their times, their faults and the log of what they accepted.
func (t *Twin) Cloud() *cloud.Cloud { return t.cloud }

// publishCloud reads the cloud at every instant, so a reading is never old unless there is an outage.
func (t *Twin) publishCloud() {
	outage := ""
	if err := t.cloud.Outage(); err != nil {
		outage = status.Convert(err).Message()
	}
	if outage != t.state.CloudOutage {
		t.state.CloudOutage, t.changed = outage, true
	}
	if outage != "" {
		return
	}
	if t.state.CloudRead = t.state.Now; t.cloudChanged {
		t.cloud.Read(t.state)
		t.cloudChanged, t.changed = false, true
	}
}

// survey brings up to date the facts that a new process would read again.
func (t *Twin) survey() {
	t.publishCloud()
	readFacts(t.cloud, &t.state.Facts)
}

// readFacts leaves alone the facts that the cloud is not the source of.
func readFacts(c *cloud.Cloud, facts *cluster.Facts) {
	now := c.Facts()
	facts.Machines, facts.Quotas, facts.Ranges = now.Machines, now.Quotas, now.Ranges
	facts.Reservations, facts.Templates, facts.Versions = now.Reservations, now.Templates, now.Versions
}

// Snapshot is a copy of the State, as a review would read it now.
func (t *Twin) Snapshot() *cluster.State {
	t.survey()
	return t.state.Clone()
}

func (t *Twin) sendToCloud(action cluster.CloudAction) cluster.Result {
	if err := t.cloud.Outage(); err != nil {
		return cloudFailure(err)
	}
	harm := t.harmOf(action)
	if objection := t.objectionTo(action, harm); objection != "" && !t.unguarded {
		return failure(cluster.NotSent, objection)
	}
	accepted := len(t.cloud.Mutations())
	id, err := t.cloud.Do(action)
	if mutations := t.cloud.Mutations(); len(mutations) > accepted {
		t.witnessMutation(action, mutations[accepted].Operation, harm)
	}
	t.cloudChanged = true
	if err != nil {
		return cloudFailure(err)
	}
	return cluster.Result{Operation: id}
}

// harmOf says what would be destroyed along with the machines that the action removes.
func (t *Twin) harmOf(action cluster.CloudAction) string {
	switch a := action.(type) {
	case *cluster.DeletePool:
		for _, node := range t.state.NodesOf(a.Name) {
			for _, pod := range t.state.PodsOn(node.Name) {
				if pod.Movable() && !slices.Contains(a.Leave, pod.UID) {
					return fmt.Sprintf("pod %s is on node %s", pod.Key(), node.Name)
				}
			}
		}
	case *cluster.ChangeGroup:
		group := t.cloud.Group(a.Group)
		if group == nil {
			return ""
		}
		for _, host := range group.Hosts {
			goes := a.Verb == cluster.VerbDeleteGroup || a.Verb == cluster.VerbRemoveHosts && slices.Contains(a.Remove, host.Name)
			if goes && len(host.VMs) > 0 {
				return fmt.Sprintf("VM %s is on host %s", host.VMs[0], host.Name)
			}
		}
	}
	return ""
}

// objectionTo makes the checks that a world owes before it sends an action.
func (t *Twin) objectionTo(action cluster.CloudAction, harm string) string {
	a, deletes := action.(*cluster.DeletePool)
	if !deletes {
		return harm
	}
	switch pool := t.cloud.Pool(a.Name); {
	case t.state.KubernetesOutage != "":
		return "cannot list the pods of pool " + a.Name + ": " + t.state.KubernetesOutage
	case pool == nil:
		return ""
	case !pool.Identity().Same(a.Identity):
		return "pool " + a.Name + " is not the one that this run means"
	case harm != "":
		return harm
	}
	for _, node := range t.state.NodesOf(a.Name) {
		for _, volume := range slices.Sorted(maps.Values(t.state.AttachedTo(node.Name))) {
			if !slices.Contains(a.Attached, volume) {
				return fmt.Sprintf("volume %s is attached to node %s", volume, node.Name)
			}
		}
	}
	for _, uid := range a.Serving {
		if pod := t.state.Pod(uid); pod == nil {
			return "a pod that was serving has gone"
		} else if !pod.Serving() {
			return "pod " + pod.Key().String() + " is no longer ready"
		}
	}
	return ""
}

func cloudFailure(err error) cluster.Result {
	fault, message := gkefault.Of(err)
	// The simulated Compute answers in GKE's codes, where a resource that is still changing looks like a refusal.
	if fault == cluster.Invalid && strings.HasSuffix(message, "is not ready") {
		fault = cluster.Busy
	}
	return failure(fault, message)
}
