package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/twin/cloud"
)

const biggerMachine = "n2-standard-8"

// mishap is a small shop whose migration is about to go wrong.
type mishap struct {
	*harness.Cluster
	t        *testing.T
	original *containerpb.NodePool
}

func newMishap(t *testing.T, edits ...func(*containerpb.NodePool)) mishap {
	t.Helper()
	c := harness.New(t)
	pool := harness.Pool("web", 2)
	for _, edit := range edits {
		edit(pool)
	}
	c.AddPool(pool)
	c.Apply(harness.DaemonSet("logs"), harness.Deployment("cart", 3), harness.MaxUnavailable("cart", 1))
	c.Settle()
	return mishap{c, t, c.Pool("web")}
}

func (m mishap) migrate(flags ...string) *harness.Process {
	m.t.Helper()
	return m.Start("run", slices.Concat([]string{"--pool", "web", "--machine-type", biggerMachine, "--yes"}, flags)...)
}

// park runs the migration up to the end of a step, and returns the run's ID.
func (m mishap) park(step string) string {
	m.t.Helper()
	return m.migrate("--until", step).Wait().Expect(4, "stopped").Run
}

// stuckInDrain returns a migration that has evicted one pod, whose replacement does not start until release.
func (m mishap) stuckInDrain(flags ...string) (run *harness.Process, release func()) {
	m.t.Helper()
	release = m.Hold("cart")
	run = m.migrate(flags...)
	run.Await("evicted", "drain-original")
	return run, release
}

// elsewhere are the flags of another operator, who has never seen the run.
func (m mishap) elsewhere() []string { return []string{"--state-dir", m.t.TempDir(), "--yes"} }

func (m mishap) journalOf(run string) string {
	return filepath.Join(m.StateDir, "runs", run, "journal.jsonl")
}

func (m mishap) sent(verb cluster.Verb) int {
	return len(slices.DeleteFunc(m.Mutations(), func(mutation cloud.Mutation) bool { return mutation.Verb != verb }))
}

// expectQuiet fails the test if anything is written while a function runs.
func (m mishap) expectQuiet(while func()) {
	m.t.Helper()
	m.ForgetCalls()
	before := len(m.Mutations())
	while()
	// A write that is refused for its version is how a former holder learns that it is one.
	writes := slices.DeleteFunc(m.Writes(), func(call harness.Call) bool { return call.Code == 409 })
	if mutations := m.Mutations()[before:]; len(writes)+len(mutations) > 0 {
		m.t.Errorf("nothing should have changed, but Kubernetes got %+v and the cloud %+v", writes, mutations)
	}
}

func (m mishap) expectMigrated(creates int) {
	m.t.Helper()
	m.expectWhole(biggerMachine, creates)
}

// expectWhole checks that the one pool is the original but for its machine type, that the app was never short of more
// than its PDB allows, and that each pool was created and deleted once.
func (m mishap) expectWhole(machineType string, creates int) {
	m.t.Helper()
	if pools, cordoned := m.PoolNames(), m.Cordoned(); !slices.Equal(pools, []string{"web"}) || len(cordoned) > 0 || len(m.Nodes("web")) != 2 {
		m.t.Fatalf("the pools are %v, with %d nodes, and %v are cordoned", pools, len(m.Nodes("")), cordoned)
	}
	want := plan.Clone(m.original)
	want.Config.MachineType = machineType
	if diff := cmp.Diff(want, plan.Clone(m.Pool("web")), protocmp.Transform()); diff != "" {
		m.t.Errorf("the pool (-want +got):\n%s", diff)
	}
	if ready, fewest := m.Ready("cart"), m.FewestReady("cart"); ready != 3 || fewest < 2 {
		m.t.Errorf("cart has %d ready pods and had as few as %d", ready, fewest)
	}
	if created, deleted := m.sent(cluster.VerbCreatePool), m.sent(cluster.VerbDeletePool); created != creates || deleted != creates {
		m.t.Errorf("GKE accepted %d creates and %d deletes, want %d of each", created, deleted, creates)
	}
}
