package app

import (
	"context"
	"slices"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

// Advise ranks the machine types for a pool of a cluster, whose name may be partly left to the kubeconfig.
func (a *App) Advise(ctx context.Context, ref cluster.Ref, question advise.Question) (*advise.Advice, error) {
	if err := question.Check(); err != nil {
		return nil, err
	}
	backend, err := a.connectToCluster(ctx, ref)
	if err != nil {
		return nil, err
	}
	return Advise(ctx, backend, question)
}

// Advise ranks the machine types for a pool. It changes nothing.
func Advise(ctx context.Context, backend Backend, question advise.Question) (*advise.Advice, error) {
	prices := backend.pricer(ctx)
	state, err := backend.Observe(ctx)
	if err != nil {
		return nil, err
	}
	survey, err := question.Survey(state)
	if err != nil {
		return nil, err
	}
	if state, err = backend.survey(ctx, survey); err != nil {
		return nil, err
	}
	// The pool may have gone between the two readings.
	if _, err := question.Survey(state); err != nil {
		return nil, err
	}
	return advise.Advise(ctx, advise.Request{Question: question, State: state, Prices: prices, Ask: backend.asker(ctx)})
}

// PlanCommand is the command that plans an option on the cluster that the operator named.
func (a *App) PlanCommand(option advise.Option) string {
	return display.ShellCommand(slices.Concat([]string{"poolmigrate", "plan"}, option.Flags, a.stateDirFlag(), connectionFlags(a.Connection))...)
}
