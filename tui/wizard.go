package tui

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/progress"
	"poolmigrate/tui/internal/paint"
)

// wizard leads from nothing to a review, a page for each question.
type wizard struct {
	root *root
	*Wizard
}

func (w wizard) begin() { w.offerUnfinished(cluster.Ref{}, w.askCluster) }

// offerUnfinished goes on to next if there is no unfinished run, or if the operator wants none of them.
func (w wizard) offerUnfinished(ref cluster.Ref, next func()) {
	a := w.root
	list := func(ctx context.Context) ([]*progress.Summary, error) { return w.Unfinished(ctx, ref) }
	await(a, "Looking for unfinished runs", list, func(runs []*progress.Summary, err error) {
		if err != nil {
			a.notice = paint.Warn.Text("! Unfinished runs were not checked: " + err.Error())
		}
		if len(runs) == 0 {
			next()
			return
		}
		p := &picker{
			root: a, ref: ref, title: "Unfinished runs", question: "A run was left unfinished. Go on with it?",
			columns: []string{"RUN", "CLUSTER", "LAST ACTIVE (UTC)"},
		}
		for _, run := range runs {
			if run.Alive {
				p.question = "A run is under way. Watch it?"
			}
			p.options = append(p.options, w.runOption(run))
		}
		p.options = append(p.options, option{cells: paint.Plain.Cells("Something else"), keys: []binding{bind("enter", "plan a new change", next)}})
		p.open()
	})
}

func (w wizard) runOption(run *progress.Summary) option {
	a := w.root
	reopen := func(rollback bool) func() {
		return func() {
			load(a, "Reading the run", func(ctx context.Context) (*Task, error) { return w.Reopen(ctx, run, rollback) },
				func(task *Task) { a.review(task, false) })
		}
	}
	detail := []string{activity(run.Plan, run.RollingBack) + " on " + run.Plan.Cluster.String() + ".", "Next: " + run.Next}
	if n := len(run.Invocations); n > 0 {
		detail = append(detail, "Last run by "+run.Invocations[n-1].Operator+".")
	}
	keys := append([]binding{bind("enter", "review the rest", reopen(false))}, when(!run.RollingBack, bind("b", "review a rollback", reopen(true)))...)
	if run.Alive {
		keys = []binding{bind("enter", "watch", func() {
			load(a, "Reading the run", func(ctx context.Context) (*Watch, error) { return w.Watch(ctx, run) }, a.watch)
		})}
	}
	return option{cells: paint.Plain.Cells(run.ID, run.Plan.Cluster.Name, run.Updated.UTC().Format(time.DateTime)), detail: detail, keys: keys}
}

func (w wizard) askCluster() {
	a := w.root
	load(a, "Listing clusters", w.Clusters, func(refs []cluster.Ref) {
		if len(refs) == 0 {
			a.fail(errors.New("no GKE cluster was found: name one with --project, --location and --cluster"))
			return
		}
		p := &picker{root: a, title: "Step 1 of 3", question: "Which cluster?", columns: []string{"CLUSTER", "LOCATION", "PROJECT"}}
		for _, ref := range refs {
			choose := func() { w.offerUnfinished(ref, func() { w.askPool(ref) }) }
			p.options = append(p.options, option{
				cells: paint.Plain.Cells(ref.Name, ref.Location, ref.Project), keys: []binding{bind("enter", "choose", choose)},
				detail: []string{"Nothing is changed until you have reviewed a plan and started it."},
			})
		}
		p.open()
	})
}

// poolFacts is what the wizard keeps of a pool, so that it need not keep the State.
type poolFacts struct {
	spec    *containerpb.NodePool
	perZone int
	row     []paint.Line
	detail  string
}

func (w wizard) askPool(ref cluster.Ref) {
	a := w.root
	load(a, "Reading cluster "+ref.Name, func(ctx context.Context) ([]poolFacts, error) {
		state, err := w.Observe(ctx, ref)
		if err != nil {
			return nil, err
		}
		var pools []poolFacts
		for _, name := range slices.Sorted(maps.Keys(state.Pools)) {
			pools = append(pools, factsOf(state, name))
		}
		if pools == nil {
			return nil, fmt.Errorf("cluster %s has no node pool", ref)
		}
		return pools, nil
	}, func(pools []poolFacts) {
		p := &picker{
			root: a, ref: ref, title: "Step 2 of 3", question: "Which node pool?",
			columns: []string{"POOL", "MACHINE TYPE", "NODES", "PODS", "CPU", "MEMORY"},
		}
		for _, pool := range pools {
			edit := func() { a.push(newForm(w, ref, pool)) }
			p.options = append(p.options, option{cells: pool.row, keys: []binding{bind("enter", "change this pool", edit)}, detail: []string{pool.detail}})
		}
		p.open()
	})
}

func factsOf(state *cluster.State, name string) poolFacts {
	spec, nodes := state.Pools[name].Spec, state.NodesOf(name)
	var requested, allocatable cluster.Resources
	for _, node := range nodes {
		requested, allocatable = requested.Plus(state.Requested(node.Name)), allocatable.Plus(node.Allocatable)
	}
	gauge := func(used, all int64) paint.Line {
		share := float64(used) / float64(max(all, 1))
		return paint.Join(paint.Accent.Bar(share, 6), paint.Plain.Textf(" %3.0f%%", share*100))
	}
	machineType := machine.TypeOf(spec.GetConfig())
	detail := fmt.Sprintf("%s: %s in %s", name, display.Count(len(nodes), "node"), display.Count(len(spec.GetLocations()), "zone"))
	if m, known := machine.FromName(machineType); known {
		detail += fmt.Sprintf(", each with %s and %s", display.Count(m.CPUs, "CPU"), memory(m))
	}
	if spec.GetConfig().GetSpot() {
		detail += ", Spot"
	}
	if spec.GetAutoscaling().GetEnabled() {
		detail += ", autoscaled"
	}
	return poolFacts{
		spec: spec, perZone: state.FullestZone(name),
		detail: detail + ". The bars are what its pods request.",
		row: append(paint.Plain.Cells(name, machineType, fmt.Sprint(len(nodes)), fmt.Sprint(requested.Pods)),
			gauge(requested.MilliCPU, allocatable.MilliCPU), gauge(requested.Memory, allocatable.Memory)),
	}
}

func memory(m cluster.Machine) string {
	return fmt.Sprintf("%g GB", math.Round(float64(m.MemoryMiB)/1024*100)/100)
}
