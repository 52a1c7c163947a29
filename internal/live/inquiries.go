package live

import (
	"context"
	"time"

	"poolmigrate/internal/cluster"
)

const (
	// inquiryLimit is the most that all of a plan's questions may take together.
	inquiryLimit = 8 * time.Second
	// mostDryRuns bounds the load on admission webhooks.
	mostDryRuns = 16
)

// Ask puts questions that change nothing, and returns their results in the same order. It needs no Lease. What has no
// answer in time is Unknown.
func (c *Client) Ask(ctx context.Context, actions []cluster.Action) []cluster.Result {
	ctx, cancel := context.WithTimeout(ctx, inquiryLimit)
	defer cancel()
	type answer struct {
		index  int
		result cluster.Result
	}
	results, answers := make([]cluster.Result, len(actions)), make(chan answer, len(actions))
	toKubernetes := make(chan int, len(actions))
	put := func(i int) {
		if result, _ := c.inquire(ctx, actions[i]); ctx.Err() == nil {
			answers <- answer{i, result}
		}
	}
	for i, action := range actions {
		results[i] = cluster.Result{Fault: cluster.Unknown, Message: "there was no answer within " + inquiryLimit.String()}
		switch action.(type) {
		case *cluster.LookUpImage, *cluster.Probe:
			go put(i)
		default:
			toKubernetes <- i
		}
	}
	close(toKubernetes)
	for range mostDryRuns {
		go func() {
			for i := range toKubernetes {
				if ctx.Err() == nil {
					put(i)
				}
			}
		}()
	}
	// A credential helper cannot be interrupted, so the workers are not waited for.
	for range actions {
		select {
		case a := <-answers:
			results[a.index] = a.result
		case <-ctx.Done():
			return results
		}
	}
	return results
}

// inquire carries out an action if it is one that changes nothing.
func (c *Client) inquire(ctx context.Context, action cluster.Action) (result cluster.Result, is bool) {
	switch action := action.(type) {
	case *cluster.Probe:
		return Probe(ctx, action.Check), true
	case *cluster.ReadEvents:
		return c.readEvents(ctx, action), true
	case *cluster.DryRunPod:
		return c.dryRunPod(ctx, action), true
	case *cluster.LookUpImage:
		return c.registries.LookUp(ctx, action), true
	case *cluster.ReadFields:
		return c.readFields(ctx, action), true
	case *cluster.CreatePullPod:
		if action.DryRun {
			return c.createPod(ctx, pullPodOf(action), true), true
		}
	}
	return unknownAction(action), false
}

func unchecked(why string) cluster.Result {
	return cluster.Result{Fault: cluster.Unchecked, Message: why}
}
