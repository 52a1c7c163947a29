package live

import (
	"context"
	"maps"
	"sync"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/gkefault"
)

const (
	quickestPoll = 250 * time.Millisecond
	slowestPoll  = 5 * time.Second
	// forgottenAfter is how long the cloud must deny knowing an operation before that is believed. GKE can answer
	// NotFound for one that it has only just started.
	forgottenAfter = 3 * time.Second
)

// poller keeps the cloud half of the State current. Each reading takes the operations first and then the pools and
// groups, so an operation that it shows as done has its effect shown too.
type poller struct {
	apis  *googleAPIs
	ref   cluster.Ref
	inbox *inbox
	nudge chan struct{}

	mu sync.Mutex
	// followed are the unfinished operations that are asked for by name.
	followed map[string]*followed
	surveyed map[string]bool
	groups   []cluster.Zonal

	// reading lets one reading run at a time, and guards what follows.
	reading    sync.Mutex
	operations map[string]cluster.Operation
	sizes      sizeReader
	failing    bool
}

type followed struct {
	// zone is empty for a GKE operation.
	zone         string
	last         cluster.Operation
	missingSince time.Time
}

func newPoller(apis *googleAPIs, ref cluster.Ref, in *inbox) *poller {
	return &poller{
		apis: apis, ref: ref, inbox: in, nudge: make(chan struct{}, 1), followed: map[string]*followed{},
		operations: map[string]cluster.Operation{}, sizes: sizeReader{compute: apis.compute, settled: map[cluster.Zonal][]cluster.Instance{}},
	}
}

// run reads at once when nudged, and then less and less often.
func (p *poller) run(ctx context.Context) {
	for pause := slowestPoll; ; {
		select {
		case <-p.nudge:
			pause = quickestPoll
		case <-time.After(pause):
			pause = min(pause*5/4, slowestPoll)
		case <-ctx.Done():
			return
		}
		if err := p.read(ctx); err != nil && p.report(err) {
			pause = quickestPoll
		}
	}
}

// report says whether the outage has just begun.
func (p *poller) report(err error) bool {
	p.reading.Lock()
	defer p.reading.Unlock()
	p.inbox.post(func(n *pendingChanges) {
		before := n.cloud
		n.cloud = func(state *cluster.State) {
			if before != nil {
				before(state)
			}
			state.CloudOutage = cloudTrouble(err)
		}
	})
	began := !p.failing
	p.failing = true
	return began
}

func cloudTrouble(err error) string {
	switch fault, message := cloudFault(err); fault {
	case cluster.Unauthenticated:
		return "Google Cloud does not accept the credentials, so log in again: " + message
	case cluster.Unknown, cluster.Throttled:
		return "Google Cloud is unavailable: " + message
	default:
		return message
	}
}

// follow puts an operation in the State, as running, and polls it until it is done.
func (p *poller) follow(operation cluster.Operation, zone string) {
	p.mu.Lock()
	if p.followed[operation.ID] == nil {
		p.followed[operation.ID] = &followed{zone: zone, last: operation}
	}
	p.mu.Unlock()
	operation.Done, operation.Error = false, ""
	p.inbox.edit(func(state *cluster.State) {
		if _, known := state.Operations[operation.ID]; !known {
			state.Operations[operation.ID] = operation
		}
	})
	signal(p.nudge)
}

// read makes one complete reading and posts it, or posts nothing.
func (p *poller) read(ctx context.Context) error {
	p.reading.Lock()
	defer p.reading.Unlock()
	began := time.Now()
	p.mu.Lock()
	follow, surveyed, groupNames := maps.Clone(p.followed), p.surveyed, p.groups
	p.mu.Unlock()

	operations, unlisted, err := p.readOperations(ctx, follow)
	if err != nil {
		return err
	}
	described, err := p.apis.getCluster(ctx, p.ref)
	if err != nil {
		return err
	}
	pools, unsized, err := p.sizes.read(ctx, described.GetNodePools(), surveyed)
	if err != nil {
		return err
	}
	groups, err := readGroups(ctx, p.apis.compute, groupNames)
	if err != nil {
		return err
	}

	p.operations, p.failing = operations, false
	p.mu.Lock()
	maps.DeleteFunc(p.followed, func(id string, _ *followed) bool { return operations[id].Done })
	p.mu.Unlock()
	p.inbox.post(func(n *pendingChanges) {
		n.cloud = func(state *cluster.State) {
			state.Cluster, state.Pools, state.Groups, state.CloudRead, state.CloudOutage = described, pools, groups, began, ""
			maps.Copy(state.Operations, operations)
			setUnread(&state.Facts, cluster.TopicOperations, unlisted)
			setUnread(&state.Facts, cluster.TopicSizes, unsized)
		}
	})
	return nil
}

func setUnread(facts *cluster.Facts, topic cluster.Topic, reason string) {
	if reason == "" {
		delete(facts.Unread, topic)
	} else {
		facts.Unread[topic] = reason
	}
}

// readOperations returns every operation seen so far, and the reason if other people's cannot be listed.
func (p *poller) readOperations(ctx context.Context, follow map[string]*followed) (operations map[string]cluster.Operation, unlisted string, err error) {
	list, err := readCloud(ctx, func(ctx context.Context) (*containerpb.ListOperationsResponse, error) {
		return p.apis.gke.ListOperations(ctx, &containerpb.ListOperationsRequest{Parent: p.ref.Parent()})
	})
	if transient(err) {
		return nil, "", err
	}
	unlisted = cloudMessage(err)
	operations, listed := maps.Clone(p.operations), map[string]bool{}
	for _, operation := range list.GetOperations() {
		if gkefault.Concerns(operation, p.ref.Name) {
			operations[operation.GetName()], listed[operation.GetName()] = gkefault.Operation(operation), true
		}
	}
	for id, operation := range operations {
		if !operation.Done && !listed[id] && follow[id] == nil {
			// It was running and has dropped off the list, which may be incomplete. It has to be asked for by name.
			follow[id] = &followed{last: operation}
			p.follow(operation, "")
		}
	}
	for id, f := range follow {
		if !listed[id] && !operations[id].Done {
			if err := p.poll(ctx, f); err != nil {
				return nil, "", err
			}
			operations[id] = f.last
		}
	}
	return operations, unlisted, nil
}

func (p *poller) poll(ctx context.Context, f *followed) error {
	if f.last.Done {
		return nil
	}
	operation, err := readCloud(ctx, func(ctx context.Context) (cluster.Operation, error) {
		if f.zone != "" {
			return p.apis.compute.Operation(ctx, cluster.Zonal{Zone: f.zone, Name: f.last.ID})
		}
		read, err := p.apis.gke.GetOperation(ctx, &containerpb.GetOperationRequest{Name: p.ref.Parent() + "/operations/" + f.last.ID})
		return gkefault.Operation(read), err
	})
	switch fault, _ := cloudFault(err); {
	case err == nil:
		f.last, f.missingSince = operation, time.Time{}
	// What a Compute operation has done shows in its group, so a run can do without the right to read it.
	case fault != cluster.Gone && (fault != cluster.Forbidden || f.zone == ""):
		return err
	case f.missingSince.IsZero():
		f.missingSince = time.Now()
	default:
		f.last.Done = time.Since(f.missingSince) >= forgottenAfter
	}
	return nil
}
