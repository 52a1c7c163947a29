package cloud

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

const zone = "europe-west1-b"

// rig is a cloud in virtual time, with a State whose nodes follow its VMs.
type rig struct {
	*Cloud
	t      *testing.T
	state  *cluster.State
	timers []timer
	// most and fewest are the extremes of the number of nodes since resetExtremes.
	most, fewest int
}

type timer struct {
	at   time.Time
	call func()
}

func newRig(t *testing.T, pools ...*containerpb.NodePool) *rig {
	r := rigFrom(t, cluster.NewState(cluster.Ref{Project: "shop", Location: zone, Name: "prod"}, time.Unix(1e9, 0)))
	for _, spec := range pools {
		r.must(r.AddPool(spec))
	}
	return r
}

func rigFrom(t *testing.T, s *cluster.State) *rig {
	r := &rig{t: t, state: s}
	r.Cloud = New(s, Options{Clock: r, Hooks: Hooks{
		NodeAdded: func(in Instance) {
			s.SetNode(machine.Node(s, in.Spec, in.Zone, in.Name))
			r.most = max(r.most, len(s.Nodes()))
		},
		NodeUpdated: func(in Instance, before *containerpb.NodePool) {
			s.SetNode(Relabel(s, *s.Node(in.Name), before, in.Spec))
		},
		NodeRemoved: func(in Instance) {
			s.RemoveNode(in.Name)
			r.fewest = min(r.fewest, len(s.Nodes()))
		},
		Drain: func(_ Instance, done func()) { r.After(time.Minute, done) },
	}})
	return r
}

func (r *rig) resetExtremes() { r.most, r.fewest = len(r.state.Nodes()), len(r.state.Nodes()) }

func (r *rig) Now() time.Time { return r.state.Now }

func (r *rig) After(d time.Duration, call func()) {
	r.timers = append(r.timers, timer{r.Now().Add(d), call})
	slices.SortStableFunc(r.timers, func(a, b timer) int { return a.at.Compare(b.at) })
}

// finishAll runs every timer, and reads the cloud.
func (r *rig) finishAll() {
	for len(r.timers) > 0 {
		next := r.timers[0]
		r.timers, r.state.Now = r.timers[1:], next.at
		next.call()
	}
	r.Read(r.state)
}

func (r *rig) snapshot() *cluster.State {
	r.Read(r.state)
	r.state.Facts = r.Facts()
	return r.state.Clone()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start(action cluster.CloudAction) string {
	r.t.Helper()
	id, err := r.Do(action)
	r.must(err)
	return id
}

func (r *rig) complete(action cluster.CloudAction) cluster.Operation {
	r.t.Helper()
	id := r.start(action)
	r.finishAll()
	return r.state.Operations[id]
}

func (r *rig) refuses(action cluster.CloudAction, code codes.Code, text string) {
	r.t.Helper()
	accepted := len(r.Mutations())
	if _, err := r.Do(action); status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), text) {
		r.t.Errorf("%s: got %v, want %v with %q", action, err, code, text)
	}
	if len(r.Mutations()) != accepted {
		r.t.Errorf("%s was refused, yet logged as accepted", action)
	}
}

func poolOf(name string, nodes int32) *containerpb.NodePool {
	return &containerpb.NodePool{Name: name, InitialNodeCount: nodes, Config: &containerpb.NodeConfig{MachineType: "n2-standard-4"}}
}

func create(spec *containerpb.NodePool) *cluster.CreatePool { return &cluster.CreatePool{Spec: spec} }
