// Package harness gives a test a GKE cluster on loopback, and the built poolmigrate to run against it.
//
// etcd, the API server, the controller manager and the scheduler are real. Kubelets, GKE and Compute are stand-ins.
// What a test asserts comes from the harness's own pod watch, the audit log and the stand-in, not from the product.
//
//	c := harness.New(t)
//	c.AddPool(harness.Pool("web", 4))
//	c.Apply(harness.Deployment("cart", 4), harness.MaxUnavailable("cart", 1))
//	c.Settle()
//	c.Run("run", "--pool", "web", "--machine-type", "n2-standard-8", "--yes").Expect(0, "done")
//	if fewest := c.FewestReady("cart"); fewest < 3 { ... }
package harness

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/client-go/kubernetes"

	"poolmigrate/e2e/standin"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// Where the cluster is, and the namespace that the builders use.
const (
	Project   = "shop"
	Region    = "europe-west1"
	Zone      = Region + "-b"
	Name      = "prod"
	Namespace = "shop"
)

const (
	// Patience is how long the harness waits for anything. It is generous because only a failing test uses it up.
	Patience     = 4 * time.Minute
	pollInterval = 50 * time.Millisecond
	// OperationTime is how long a cloud operation takes, unless a test sets the cloud's Times.
	OperationTime = 300 * time.Millisecond
)

// Cluster is an empty cluster that one test has to itself. A method that fails ends the test.
type Cluster struct {
	Ref cluster.Ref
	// Client is an administrator's. Its calls are not audited.
	Client kubernetes.Interface
	Server *standin.Server
	// Kubeconfig and StateDir are passed to poolmigrate. A test may change them between commands.
	Kubeconfig, StateDir string
	// DefaultSettle keeps Command from giving --settle 0s, which spares most tests half a minute.
	DefaultSettle bool

	t     testing.TB
	ctx   context.Context
	plane *plane
	// background are the goroutines that end with ctx.
	background sync.WaitGroup
	// cloud is for hooks, which run with the server's lock held.
	cloud      *cloud.Cloud
	kubelets   *kubelets
	watch      *podWatch
	onMutation guarded[func(cloud.Mutation)]
	casualties guarded[[]string]
	auditFrom  int64
	server     string
}

// New returns a zonal cluster with no pools. It waits for a control plane if all are in use.
func New(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, Zone)
}

// NewRegional returns a cluster whose pools span three zones: Region with -b, -c and -d.
func NewRegional(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, Region)
}

func newCluster(t testing.TB, location string) *Cluster {
	t.Helper()
	p := borrow(t)
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{
		Ref: cluster.Ref{Project: Project, Location: location, Name: Name}, Client: p.client,
		StateDir: t.TempDir(), t: t, ctx: ctx, plane: p, server: p.url,
	}
	t.Cleanup(func() {
		if c.Server != nil {
			c.Server.Close()
		}
		cancel()
		c.background.Wait()
		if lost := c.Casualties(); len(lost) > 0 {
			t.Errorf("a pool was deleted under running pods: %v", lost)
		}
	})
	c.Kubeconfig = c.KubeconfigOf(ProductUser)
	c.ForgetCalls()
	c.watchPods()
	c.Server = standin.Start(c.Ref, cloud.Options{Hooks: c.hooks(), Times: cloud.UniformTimes(OperationTime), Seed: rand.Uint64()})
	c.Cloud(func(held *cloud.Cloud) { c.cloud = held })
	c.ensureNamespace(Namespace)
	return c
}

// KubeconfigOf writes a kubeconfig for ProductUser or RestrictedUser, with a context named as gcloud would.
func (c *Cluster) KubeconfigOf(user string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	must(c.t, c.plane.writeKubeconfig(path, "gke_"+c.Ref.Project+"_"+c.Ref.Location+"_"+c.Ref.Name, c.server, user))
	return path
}

// Cloud lends GKE and Compute to a function, to set them up, inject faults or act as someone else.
func (c *Cluster) Cloud(use func(*cloud.Cloud)) { c.Server.With(use) }

// Inject adds a fault to the cloud.
func (c *Cluster) Inject(fault cloud.Fault) { c.Cloud(func(gke *cloud.Cloud) { gke.Inject(fault) }) }

// OnMutation calls a function as each cloud request is accepted, before the caller has its reply. The cloud is held
// meanwhile, so the function must not call a method that needs it. Nil ends the calls.
func (c *Cluster) OnMutation(call func(cloud.Mutation)) { c.onMutation.set(call) }

// AddPool makes pools and their nodes at once.
func (c *Cluster) AddPool(specs ...*containerpb.NodePool) {
	c.t.Helper()
	for _, spec := range specs {
		var err error
		c.Cloud(func(gke *cloud.Cloud) { err = gke.AddPool(spec) })
		must(c.t, err)
	}
}

// Pool is GKE's record of a pool, or nil.
func (c *Cluster) Pool(name string) (spec *containerpb.NodePool) {
	c.Cloud(func(gke *cloud.Cloud) {
		if pool := gke.Pool(name); pool != nil {
			spec = pool.Spec
		}
	})
	return spec
}

// PoolNames are the names of the pools, sorted.
func (c *Cluster) PoolNames() (names []string) {
	c.Cloud(func(gke *cloud.Cloud) { names = slices.Sorted(slices.Values(gke.PoolNames())) })
	return names
}

// Mutations are the requests that GKE and Compute accepted, oldest first.
func (c *Cluster) Mutations() (mutations []cloud.Mutation) {
	c.Cloud(func(gke *cloud.Cloud) { mutations = gke.Mutations() })
	return mutations
}

// Casualties are the pods that were still running on a pool when its deletion was accepted, other than DaemonSet and
// mirror pods. It forgets them. Any that a test has not taken by its end fail it.
func (c *Cluster) Casualties() (pods []string) {
	c.casualties.update(func(held *[]string) { pods, *held = *held, nil })
	return pods
}

// Eventually waits until a condition holds.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.t.Helper()
	Eventually(c.t, what, holds)
}

// Eventually waits until a condition holds, and ends the test if it does not within Patience.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
