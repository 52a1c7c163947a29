package live

import (
	"context"
	"errors"
	"fmt"

	"poolmigrate/internal/cluster"
)

// Start carries an action out in the background. Its one Result comes from a later Wait. The end of the context keeps a
// mutation from being sent, but cuts off none that has been: its reply is what the journal needs.
func (w *World) Start(ctx context.Context, action cluster.Action) {
	w.tasks.Go(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(w.life, cancel)()
		result := w.act(ctx, action)
		result.Action = action
		w.deliver(result)
	})
}

func (w *World) act(ctx context.Context, action cluster.Action) cluster.Result {
	switch action := action.(type) {
	case *cluster.RefreshCloud:
		signal(w.poller.nudge)
		return cluster.Result{}
	case *cluster.FollowOperation:
		w.poller.follow(cluster.Operation{ID: action.ID}, action.Zone)
		return cluster.Result{Operation: action.ID}
	case cluster.CloudAction:
		return w.changeCloud(ctx, action)
	}
	if result, isInquiry := w.client.inquire(ctx, action); isInquiry {
		return result
	}
	return w.changeObject(ctx, action)
}

// clearToSend is the last step before every mutation. It fetches the token first, because that can take longer than
// the Lease stays fresh. It returns nil if the mutation may go.
func (w *World) clearToSend(ctx context.Context, tokens *tokenCache) *cluster.Result {
	if _, err := tokens.get(ctx); isLoginError(err) {
		return &cluster.Result{Fault: cluster.Unauthenticated, Message: err.Error()}
	}
	var reason error
	switch outage := w.kubernetesOutage(); {
	case ctx.Err() != nil:
		reason = context.Cause(ctx)
	case w.lease == nil && !w.withoutLease:
		reason = errors.New("the cluster has not been acquired")
	case w.lease.lostTo() != nil:
		reason = w.lease.lostTo()
	case outage != "":
		reason = errors.New(outage)
	default:
		return nil
	}
	return new(notSent(reason))
}

func notSent(reason error) cluster.Result {
	return cluster.Result{Fault: cluster.NotSent, Message: reason.Error()}
}

func unknownAction(action cluster.Action) cluster.Result {
	return cluster.Result{Fault: cluster.Invalid, Message: fmt.Sprintf("a live cluster has no way to %s", action)}
}
