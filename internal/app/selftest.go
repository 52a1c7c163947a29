package app

import (
	"context"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live"
	"poolmigrate/internal/selftest"
)

// Selftest is a selftest that has been prepared on a real cluster.
type Selftest struct {
	*selftest.Test
	// Identity says whose Google credentials it would use, and ControlPlane is the cluster's version.
	Identity, ControlPlane string
	world                  *live.World
}

// PrepareSelftest only reads.
func (a *App) PrepareSelftest(ctx context.Context, pool string) (*Selftest, error) {
	backend, err := a.connectToCluster(ctx, a.Connection.Ref)
	if err != nil {
		return nil, err
	}
	state, err := backend.Observe(ctx)
	if err != nil {
		return nil, err
	}
	test, err := selftest.Prepare(state, pool)
	if err != nil {
		return nil, err
	}
	if state, err = backend.survey(ctx, cluster.Survey{Pools: []*containerpb.NodePool{test.Spec}}); err != nil {
		return nil, err
	}
	return &Selftest{test, state.Facts.Identity, state.Cluster.GetCurrentMasterVersion(), backend.world}, nil
}

// Run is selftest.Test.Run on that cluster.
func (s *Selftest) Run(ctx context.Context, config selftest.Config) ([]selftest.Check, error) {
	s.world.AllowWithoutLease()
	config.World = s.world
	return s.Test.Run(ctx, config)
}
