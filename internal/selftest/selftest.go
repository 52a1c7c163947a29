// Package selftest tries what poolmigrate assumes of GKE and Compute, on a throwaway clone of one pool. It moves no pod
// and keeps no journal: its pool is known by a label, so a later selftest can clear up after one that was killed.
package selftest

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// Label is the resource label of a selftest's pool, and namePrefix starts its name.
const (
	Label      = "poolmigrate-selftest"
	namePrefix = "selftest-"
)

// World is the part of an engine's world that a selftest needs.
type World interface {
	Observe() *cluster.State
	Start(context.Context, cluster.Action)
	Wait(context.Context, time.Time) ([]cluster.Result, error)
}

// Test is a selftest that is ready to run.
type Test struct {
	// Spec is the clone: in one zone, with no nodes, and with a taint that keeps pods off.
	Spec *containerpb.NodePool
	// Leftovers are the pools of earlier selftests, which are deleted first.
	Leftovers []string
	source    *cluster.Pool
	redactor  *redactor
}

// Prepare only reads.
func Prepare(state *cluster.State, pool string) (*Test, error) {
	source := state.Pools[pool]
	switch {
	case state.Cluster.GetAutopilot().GetEnabled():
		return nil, display.Refuse("cluster %s is an Autopilot cluster, which has no pools to clone", state.Ref.Name)
	case source == nil:
		return nil, display.BadInput("cluster %s has no pool %q. %s", state.Ref.Name, pool, display.Suggest(pool, slices.Sorted(maps.Keys(state.Pools))))
	case source.Spec.GetAutoscaling().GetAutoprovisioned() || source.Spec.GetPlacementPolicy().GetTpuTopology() != "":
		return nil, display.Refuse("pool %q is auto-provisioned or a multi-host TPU slice, and poolmigrate migrates neither. Choose another pool", pool)
	}
	t := &Test{Spec: plan.Clone(source.Spec), source: source, redactor: newRedactor(state.Ref)}
	id := strings.ToLower(rand.Text()[:6])
	t.Spec.Name, t.Spec.Locations = namePrefix+id, []string{state.Zones(source.Spec)[0]}
	plan.MakeThrowaway(t.Spec, Label, id, true)
	for _, name := range slices.Sorted(maps.Keys(state.Pools)) {
		if strings.HasPrefix(name, namePrefix) && state.Pools[name].Spec.GetConfig().GetResourceLabels()[Label] != "" {
			t.Leftovers = append(t.Leftovers, name)
		}
	}
	return t, nil
}

// Describe says what the test will do and cost.
func (t *Test) Describe() string {
	config := t.Spec.GetConfig()
	diskType, diskGB := machine.BootDisk(config)
	vm := "one " + machine.TypeOf(config) + " VM"
	for _, gpu := range config.GetAccelerators() {
		vm += fmt.Sprintf(" with %d %s", gpu.GetAcceleratorCount(), gpu.GetAcceleratorType())
	}
	text := fmt.Sprintf("The selftest clones the pool as %s, with a taint that keeps your pods off. It adds a node, removes it, and deletes the clone. "+
		"It costs %s and a %d GB %s disk in %s, for about 5 minutes. It moves no pod.", t.Spec.GetName(), vm, diskGB, diskType, t.Spec.GetLocations()[0])
	if t.Leftovers != nil {
		text += " First it deletes what an interrupted selftest has left: " + strings.Join(t.Leftovers, ", ") + "."
	}
	return text
}

// Config is one run of a Test.
type Config struct {
	World World
	// Timeout bounds the wait for each thing that is tried.
	Timeout time.Duration
	// OnCheck is told each verdict as it is reached, and Notice what is going on meanwhile.
	OnCheck func(Check)
	Notice  func(string)
}

// Run tries the assumptions and deletes the clone. The end of the context skips what is left to try, but not the
// deletion. The error says what could not be deleted.
func (t *Test) Run(ctx context.Context, config Config) ([]Check, error) {
	r := &run{Test: t, Config: config, state: config.World.Observe(), interrupt: ctx, ctx: context.WithoutCancel(ctx)}
	for _, name := range t.Leftovers {
		r.Notice("Deleting pool " + name + ", which an interrupted selftest has left.")
		if err := r.deletePool(name); err != nil {
			return nil, r.leftBehind(name, err)
		}
	}
	r.tryAll()
	if ctx.Err() != nil {
		r.Notice("Deleting pool " + t.Spec.GetName() + " before stopping. Ctrl-C again leaves it for the next selftest to delete.")
	}
	err := r.tryDeletion()
	r.skipRest()
	if err != nil {
		return r.checks, r.leftBehind(t.Spec.GetName(), err)
	}
	return r.checks, nil
}

func (r *run) leftBehind(pool string, cause error) error {
	return fmt.Errorf("pool %s could not be deleted: %s. Remove the cause and run the selftest again, which deletes it first", pool, r.redactor.redact(cause.Error()))
}
