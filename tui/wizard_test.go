package tui

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

func shopState() *cluster.State {
	state := cluster.NewState(prod, evening)
	for name, machineType := range map[string]string{"system": "e2-medium", "web": "e2-standard-4"} {
		spec := &containerpb.NodePool{Name: name, Locations: []string{"europe-west1-b", "europe-west1-c"}, Config: &containerpb.NodeConfig{
			MachineType: machineType, DiskType: "pd-balanced", DiskSizeGb: 100, ImageType: "COS_CONTAINERD",
			Labels: map[string]string{"legacy": "true", "tier": "back"},
			Taints: []*containerpb.NodeTaint{{Key: "team", Value: "shop", Effect: containerpb.NodeTaint_NO_SCHEDULE}},
		}}
		state.Pools[name] = &cluster.Pool{Spec: spec}
		for i, zone := range spec.GetLocations() {
			node := machine.Node(state, spec, zone, fmt.Sprint(name, i))
			node.Allocatable = cluster.Resources{MilliCPU: 4000, Memory: 16 << 30}
			state.SetNode(node)
			state.SetPod(cluster.Pod{
				UID: types.UID(node.Name), Name: node.Name, Node: node.Name, Spec: &corev1.PodSpec{},
				Requests: cluster.Resources{MilliCPU: 2400, Memory: 4 << 30, Pods: 1},
			})
		}
	}
	return state
}

// guide is a wizard's caller, which notes the changes that it is handed.
type guide struct {
	Wizard
	task    *desk
	changes []runbook.ChangeFlags
}

// adviseAmong advises on a pool like the shop's web, in zones that offer these types.
func adviseAmong(names string) func(context.Context, cluster.Ref, advise.Question) (*advise.Advice, error) {
	return func(ctx context.Context, ref cluster.Ref, question advise.Question) (*advise.Advice, error) {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Zones: []string{"europe-west1-b", "europe-west1-c"}})
		b.Deployment(twin.App{Name: "shop", Replicas: 4, MilliCPU: 1200, MemoryMiB: 512})
		state := b.State()
		maps.DeleteFunc(state.Facts.Machines, func(at cluster.Zonal, _ *cluster.Machine) bool {
			return !slices.Contains(strings.Fields(names), at.Name)
		})
		return advise.Advise(ctx, advise.Request{Question: question, State: state, Prices: func() (*price.List, error) { return demo.Prices(ref), nil }})
	}
}

func newGuide() *guide {
	g := &guide{task: newDesk(nil)}
	g.Wizard = Wizard{
		Unfinished: func(context.Context, cluster.Ref) ([]*progress.Summary, error) { return nil, nil },
		Reopen: func(ctx context.Context, _ *progress.Summary, rollback bool) (*Task, error) {
			return g.task.Reopen(ctx, rollback)
		},
		Clusters: func(context.Context) ([]cluster.Ref, error) {
			return []cluster.Ref{prod, {Project: "shop", Location: "us-east1-b", Name: "staging"}}, nil
		},
		Observe: func(context.Context, cluster.Ref) (*cluster.State, error) { return shopState(), nil },
		Advise:  adviseAmong("n2-standard-80 n2-standard-8 e2-standard-4 e2-highcpu-8 e2-highcpu-4 e2-medium n4-highcpu-4 t2a-standard-8"),
		Open: func(_ context.Context, _ cluster.Ref, change runbook.ChangeFlags, _ runbook.Options) (*Task, error) {
			g.changes = append(g.changes, change)
			return &g.task.Task, nil
		},
	}
	return g
}

func (g *guide) atForm(t *testing.T) *driver {
	d := drive(t, Options{Wizard: &g.Wizard})
	d.press("enter", "down", "enter")
	return d
}

func TestWizardLeadsFromClusterToRun(t *testing.T) {
	g := newGuide()
	d := drive(t, Options{Wizard: &g.Wizard})
	d.holds("wizard-cluster")
	d.press("enter", "down")
	d.holds("wizard-pool")
	d.press("enter", "enter")
	d.holds("wizard-machine")
	d.press("n2 32")
	d.lacks("t2a")
	d.press("enter")
	d.holds("wizard-form")
	d.press("r", "r", "y")
	d.sees("Migrating pool web")
	same(t, "changes", []runbook.ChangeFlags{{Pool: "web", MachineType: "n2-standard-8"}}, g.changes)
}

func TestTheMachineSearchTakesWordsWholeAndPutsTheBestFirst(t *testing.T) {
	g := newGuide()
	g.Advise = adviseAmong("n2-highmem-96 n2-standard-2 n2-standard-8 n2-standard-80 n2-highcpu-32 n2d-standard-8 t2a-standard-8")
	for query, want := range map[string]string{
		"n2 8":          "n2-standard-8 n2-standard-2 n2d-standard-8",
		"N2 32":         "n2-highcpu-32 n2-standard-8 n2d-standard-8",
		"8 gb":          "n2-standard-2",
		"32 cpus":       "n2-highcpu-32",
		"768":           "n2-highmem-96",
		"high":          "n2-highcpu-32 n2-highmem-96",
		"arm":           "t2a-standard-8",
		"n2-standard-8": "n2-standard-8 n2-standard-80",
	} {
		d := g.atForm(t)
		d.press("enter", query)
		var got []string
		for _, row := range regexp.MustCompile(`(\S+) +\d+ +[\d.]+ GB`).FindAllStringSubmatch(d.screen(), -1) {
			got = append(got, row[1])
		}
		same(t, query, want, strings.Join(got, " "))
	}
}

func TestEverySettingOfTheFormReachesTheChange(t *testing.T) {
	g := newGuide()
	d := g.atForm(t)
	d.press("enter", "n2-custom-6-8192", "enter")
	d.press("down", "enter", "ssd", "enter")
	d.press("down", "enter", "200", "enter")
	d.press("down", "enter", "ubuntu", "enter")
	d.press("down", "enter")
	d.press("down", "enter", "0", "enter")
	d.press("down", "x")
	d.press("down", "enter", "ctrl+u", "tier=front", "enter")
	d.press("down", "enter", "v=1.10", "enter")
	d.press("down", "down", "enter", "ctrl+u", "team=shop:PreferNoSchedule", "enter")
	d.holds("wizard-form-edited")
	d.press("end", "enter")
	same(t, "changes", []runbook.ChangeFlags{{
		Pool: "web", MachineType: "n2-custom-6-8192", DiskType: "pd-ssd", DiskSize: new(200), ImageType: "UBUNTU_CONTAINERD", Spot: new(true), NumNodes: new(0),
		Labels: []string{"tier=front", "v=1.10"}, RemoveLabels: []string{"legacy"},
		Taints: []string{"team=shop:PreferNoSchedule"}, RemoveTaints: []string{"team:NoSchedule"},
	}}, g.changes)
}

func TestBadInputOnTheFormIsNamedAndLosesNothing(t *testing.T) {
	g := newGuide()
	g.Open = func(context.Context, cluster.Ref, runbook.ChangeFlags, runbook.Options) (*Task, error) {
		return nil, errors.New("the disk is too small")
	}
	d := g.atForm(t)
	d.press("r")
	d.sees("nothing has been changed yet")
	d.press("esc", "down", "down", "enter", "1.5", "enter")
	d.sees(`"1.5" is not a whole number`)
	d.press("ctrl+u", "5", "enter", "end", "up", "up", "up", "up", "up", "enter", "team=ml", "enter")
	d.sees("has no effect")
	d.press("esc", "r")
	d.sees("the disk is too small")
	d.press("esc")
	d.sees("100 → 5")
}

func TestEscGoesBackAPageAndKeepsTheChange(t *testing.T) {
	d := newGuide().atForm(t)
	d.press("enter", "n2-standard-8", "enter", "r", "esc")
	d.sees("e2-standard-4 → n2-standard-8\n")
	d.press("u")
	d.lacks("n2-standard-8")
	d.press("esc", "esc")
	d.sees("Which cluster?")
}

func TestWithoutComputeTheCatalogIsOfferedAndSaidToBe(t *testing.T) {
	g := newGuide()
	g.Advise = func(context.Context, cluster.Ref, advise.Question) (*advise.Advice, error) {
		return nil, errors.New("denied")
	}
	d := g.atForm(t)
	d.press("enter")
	d.sees("with no price or fit: denied", "e2-standard-8")
}

func TestASuggestionSetsTheCountAndTheDiskToo(t *testing.T) {
	g := newGuide()
	g.Advise = adviseAmong("n4-highcpu-2")
	d := g.atForm(t)
	d.press("enter")
	d.sees("suggested")
	d.press("down", "enter", "r")
	same(t, "changes", []runbook.ChangeFlags{{Pool: "web", MachineType: "n4-highcpu-2", NumNodes: new(2), DiskType: "hyperdisk-balanced"}}, g.changes)
}

func TestTheSuggestionsPriceAndKeepTheDiskOfTheForm(t *testing.T) {
	g := newGuide()
	g.Advise = adviseAmong("e2-highcpu-4")
	d := g.atForm(t)
	d.press("enter")
	d.sees("$179")
	d.press("esc", "down", "enter")
	d.press("pd-ssd", "enter", "up", "enter")
	d.sees("$193")
	d.press("enter", "r")
	same(t, "changes", []runbook.ChangeFlags{{Pool: "web", MachineType: "e2-highcpu-4", DiskType: "pd-ssd"}}, g.changes)
}

func TestAnUnfinishedRunIsOfferedFirst(t *testing.T) {
	for name, knownTo := range map[string]cluster.Ref{"this machine": {}, "the cluster alone": prod} {
		t.Run(name, func(t *testing.T) {
			g := newGuide()
			g.Unfinished = func(_ context.Context, ref cluster.Ref) ([]*progress.Summary, error) {
				if ref != knownTo {
					return nil, nil
				}
				return []*progress.Summary{{Next: "drain pool web", Run: &history.Run{
					Planned: history.Planned{ID: "web-20260314-k3f9", Plan: shopReview().Plan}, Updated: evening,
					Invocations: []history.Invocation{{Invoked: history.Invoked{Operator: "ana@laptop"}}},
				}}}, nil
			}
			d := drive(t, Options{Wizard: &g.Wizard})
			if knownTo == prod {
				d.press("enter")
			} else {
				d.holds("wizard-unfinished")
			}
			d.press("enter")
			d.sees("Ready to resume")
			d.press("esc", "b")
			d.sees("Ready to roll back")
			d.press("esc", "down", "enter")
			d.sees("Which ")
		})
	}
}
