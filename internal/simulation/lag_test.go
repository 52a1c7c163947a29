package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

// laggingWorld shows the engine a State that is behind the twin's, as informers and the poller do. Each kind has its
// own delay and keeps its order. Replies are not delayed, and the check before a deletion reads the twin itself.
type laggingWorld struct {
	engine.World
	seen   *cluster.State
	caches []*cache
	// readCloud is set by a reply, since a new reading of the cloud is news even if it shows no change.
	readCloud bool
}

// cache is one kind of object. Its changes returns the edits that bring the engine's State up to the twin's.
type cache struct {
	lag     time.Duration
	changes func() []func()
	pending []update
}

type update struct {
	due   time.Time
	apply func()
}

// lagging gives each kind a delay of up to most. A process begins with a fresh list of everything.
func lagging(random *rand.Rand, most time.Duration) option {
	return func(c *engine.Config) {
		truth := c.World.Observe()
		seen := truth.Clone()
		w := &laggingWorld{World: c.World, seen: seen}
		for _, changes := range []func() []func(){
			watch(truth.Pods, func(p *cluster.Pod) types.UID { return p.UID }, seen.SetPod, seen.RemovePod),
			watch(truth.Nodes, func(n *cluster.Node) string { return n.Name }, seen.SetNode, seen.RemoveNode),
			watch(truth.Owners, func(o *cluster.Owner) types.UID { return o.UID }, seen.SetOwner, seen.RemoveOwner),
			watch(truth.PDBs, (*cluster.PDB).Key, seen.SetPDB, seen.RemovePDB),
			watchAttachments(truth, seen), watchDrivers(truth, seen), w.watchCloud(truth),
		} {
			w.caches = append(w.caches, &cache{lag: time.Duration(random.Int64N(int64(most))), changes: changes})
		}
		c.World = w
	}
}

func (w *laggingWorld) Observe() *cluster.State { return w.seen }

func (w *laggingWorld) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	for truth := w.World.Observe(); ; {
		next := until
		for _, c := range w.caches {
			if len(c.pending) > 0 && c.pending[0].due.Before(next) {
				next = c.pending[0].due
			}
		}
		results, err := w.World.Wait(ctx, next)
		w.readCloud = w.readCloud || len(results) > 0
		changed := w.seen.KubernetesOutage != truth.KubernetesOutage || w.seen.CloudOutage != truth.CloudOutage
		w.seen.Now, w.seen.KubernetesOutage, w.seen.CloudOutage = truth.Now, truth.KubernetesOutage, truth.CloudOutage
		for _, c := range w.caches {
			for _, apply := range c.changes() {
				c.pending = append(c.pending, update{truth.Now.Add(c.lag), apply})
			}
			for ; len(c.pending) > 0 && !c.pending[0].due.After(truth.Now); c.pending = c.pending[1:] {
				c.pending[0].apply()
				changed = true
			}
		}
		if changed || len(results) > 0 || err != nil || ctx.Err() != nil || !truth.Now.Before(until) {
			return results, err
		}
	}
}

// watch follows a kind by comparing each list with the one before.
func watch[K comparable, T any](list func() []*T, key func(*T) K, set func(T) *T, remove func(K)) func() []func() {
	var keys []K
	last := map[K]*T{}
	changes := func() (edits []func()) {
		before, listed := keys, map[K]bool{}
		keys = nil
		for _, object := range list() {
			k := key(object)
			if keys, listed[k] = append(keys, k), true; last[k] == nil || !sameExportedFields(last[k], object) {
				copied := new(*object)
				last[k], edits = copied, append(edits, func() { set(*copied) })
			}
		}
		for _, k := range before {
			if !listed[k] {
				delete(last, k)
				edits = append(edits, func() { remove(k) })
			}
		}
		return edits
	}
	changes()
	return changes
}

// sameExportedFields leaves out the other fields, which link an object to its State.
func sameExportedFields[T any](a, b *T) bool {
	x, y := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	for i := range x.NumField() {
		if f := x.Field(i); f.CanInterface() && !reflect.DeepEqual(f.Addr().Interface(), y.Field(i).Addr().Interface()) {
			return false
		}
	}
	return true
}

func watchAttachments(truth, seen *cluster.State) func() []func() {
	type named struct{ Name, Volume, Node string }
	list := func() (all []*named) {
		for _, node := range truth.Nodes() {
			for name, volume := range truth.AttachedTo(node.Name) {
				all = append(all, &named{name, volume, node.Name})
			}
		}
		return all
	}
	return watch(list, func(a *named) string { return a.Name }, func(a named) *named {
		seen.SetAttachment(a.Name, cluster.Attachment{Volume: a.Volume, Node: a.Node})
		return &a
	}, seen.RemoveAttachment)
}

func watchDrivers(truth, seen *cluster.State) func() []func() {
	last := maps.Clone(truth.Drivers)
	return func() []func() {
		if maps.EqualFunc(last, truth.Drivers, maps.Equal) {
			return nil
		}
		drivers := maps.Clone(truth.Drivers)
		last = drivers
		return []func(){func() { seen.Drivers = drivers }}
	}
}

func (w *laggingWorld) watchCloud(truth *cluster.State) func() []func() {
	last := w.seen.Clone()
	return func() []func() {
		same := maps.Equal(last.Pools, truth.Pools) && maps.Equal(last.Groups, truth.Groups) && maps.Equal(last.Operations, truth.Operations)
		if truth.CloudOutage != "" {
			w.readCloud = true
			return nil
		}
		if same && !w.readCloud {
			return nil
		}
		pools, groups, operations, at := maps.Clone(truth.Pools), maps.Clone(truth.Groups), maps.Clone(truth.Operations), truth.CloudRead
		last.Pools, last.Groups, last.Operations, w.readCloud = pools, groups, operations, false
		return []func(){func() {
			w.seen.Pools, w.seen.Groups, w.seen.Operations, w.seen.CloudRead = pools, groups, operations, at
		}}
	}
}

func TestAMigrationAndItsRollbackWithCachesThatLag(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		r, floors := s.stage(t, 1)
		behind := false
		compare := func(c *engine.Config) {
			seen := c.World.Observe()
			c.World = watchedWorld{c.World, func() { behind = behind || !maps.Equal(seen.Operations, r.State().Operations) }}
		}
		lag := lagging(rand.New(rand.NewPCG(1, 0)), 5*time.Second)
		r.finish(lag, compare)
		if creates := r.accepted(cluster.VerbCreatePool); creates != s.creates || !behind {
			t.Errorf("%d creates were accepted, want %d; the engine was behind: %v", creates, s.creates, behind)
		}
		r.expect(r.run(lag, rollback), progress.RolledBack)
		r.expectEnd(true)
		r.expectFloors(floors)
	})
}

func TestConflictsWhileTheWatchIsBehindLeaveNoTaint(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 1})
	b.Deployment(twin.App{Name: "shop/cart", Replicas: 3})
	b.Pool(twin.Pool{Name: "other", PerZone: 1})
	r := newRig(t, b, toN2)
	var behindUntil time.Time
	r.Intercept(func(action cluster.Action, carryOut func() cluster.Result) (cluster.Result, bool) {
		patch, is := action.(*cluster.SetTaints)
		if !is || len(patch.Taints) > 0 {
			return carryOut(), true
		}
		if behindUntil.IsZero() {
			behindUntil = r.State().Now.Add(20 * time.Second)
		}
		if r.State().Now.Before(behindUntil) {
			return cluster.Result{Fault: cluster.Conflict}, true
		}
		return carryOut(), true
	})
	r.finish()
	if behindUntil.IsZero() {
		t.Error("no taint was removed")
	}
}
