package twin

import (
	"fmt"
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
		Pods: func(in cloud.Instance) int { return len(t.state.PodsOn(in.Name)) },
		NodeRemoved: func(in cloud.Instance) {
			t.witnessNodeRemoval(in.Name)
			t.removeNode(in.Name)
		},
		Changed: func() { t.cloudChanged = true },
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
	facts.Reservations, facts.Templates = now.Reservations, now.Templates
	facts.Versions, facts.ChannelVersions = now.Versions, now.ChannelVersions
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
	if objection := t.objectionTo(action); objection != nil && !t.unguarded {
		return failure(cluster.NotSent, objection.Error())
	}
	harms, accepted := t.harmsOf(action), len(t.cloud.Mutations())
	id, err := t.cloud.Do(action)
	if mutations := t.cloud.Mutations(); len(mutations) > accepted {
		t.witnessMutation(action, mutations[accepted].Operation, harms)
	}
	t.cloudChanged = true
	if err != nil {
		return cloudFailure(err)
	}
	return cluster.Result{Operation: id}
}

// objectionTo makes the checks that a world owes before it sends an action.
func (t *Twin) objectionTo(action cluster.CloudAction) error {
	switch a := action.(type) {
	case *cluster.ChangeGroup:
		if group := t.cloud.Group(a.Group); group != nil {
			return a.Objection(group)
		}
	case *cluster.DeletePool:
		return t.objectionToRemoval(cluster.NodeSet{Pool: a.Name}, a.Identity, &a.Vacated)
	case *cluster.ResizePool:
		if a.NeedsVacating(t.sizesOf(a.Name)) {
			return t.objectionToRemoval(cluster.NodeSet{Pool: a.Name}, a.Identity, &a.Vacated)
		}
		return t.objectionToRemoval(cluster.NodeSet{Pool: a.Name}, a.Identity, nil)
	case *cluster.ChangeInstances:
		if a.Verb == cluster.VerbDeleteInstances {
			return t.objectionToRemoval(t.state.NodesOfVMs(a.Pool, a.Names), a.Identity, &a.Vacated)
		}
		return t.objectionToRemoval(cluster.NodeSet{Pool: a.Pool}, a.Identity, nil)
	}
	return nil
}

// objectionToRemoval checks only the pool's identity if no node is to be removed, for which vacated is nil.
func (t *Twin) objectionToRemoval(nodes cluster.NodeSet, identity cluster.Identity, vacated *cluster.Vacated) error {
	name := nodes.Pool
	switch pool := t.cloud.Pool(name); {
	case t.state.KubernetesOutage != "":
		return fmt.Errorf("cannot list the pods of pool %s: %s", name, t.state.KubernetesOutage)
	case pool == nil:
	case !pool.Identity().Same(identity):
		return fmt.Errorf("pool %s is not the one that this run means", name)
	case vacated != nil:
		return vacated.Objection(t.state, nodes)
	}
	return nil
}

// sizesOf is the pool's size by zone at this very moment.
func (t *Twin) sizesOf(name string) map[string]int {
	if pool := t.cloud.Pool(name); pool != nil && pool.Sizes != nil {
		return pool.Sizes
	}
	return t.state.PoolSizes(name)
}

func cloudFailure(err error) cluster.Result {
	fault, message := gkefault.Of(err)
	// The simulated Compute answers in GKE's codes, where a resource that is still changing looks like a refusal.
	if fault == cluster.Invalid && strings.HasSuffix(message, "is not ready") {
		fault = cluster.Busy
	}
	return failure(fault, message)
}
