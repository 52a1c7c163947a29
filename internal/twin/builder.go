package twin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

// Builder makes up a settled cluster for a test, a benchmark or the demo. Add pools first, then DaemonSets, then the
// rest. It panics at a cluster that cannot exist, since that is a mistake in the calling code.
type Builder struct {
	state  *cluster.State
	cloud  *cloud.Cloud
	placer *fit.Placer
	made   int
}

// stoppedClock is enough for a cloud that is only set up.
type stoppedClock struct{ now time.Time }

func (c stoppedClock) Now() time.Time            { return c.now }
func (stoppedClock) After(time.Duration, func()) {}

// NewBuilder starts the regional cluster shop/europe-west1/prod, in zones b, c and d, at a fixed time.
func NewBuilder() *Builder {
	return NewBuilderOf(cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}, time.Date(2026, 3, 10, 22, 0, 0, 0, time.UTC))
}

// NewBuilderOf starts an empty cluster with ample quota.
func NewBuilderOf(ref cluster.Ref, now time.Time) *Builder {
	b := &Builder{state: cluster.NewState(ref, now)}
	b.placer = fit.New(b.state)
	b.cloud = cloud.New(b.state, cloud.Options{Clock: stoppedClock{now}, Hooks: cloud.Hooks{NodeAdded: b.addNode}})
	b.cloud.Read(b.state)
	return b
}

// Cloud is for quota, IP ranges, reservations, node templates and node groups. Faults belong on the twin's own Cloud.
func (b *Builder) Cloud() *cloud.Cloud { return b.cloud }

// State is the cluster so far, with its PDBs' status and its facts up to date. It may be edited further.
func (b *Builder) State() *cluster.State {
	b.cloud.Read(b.state)
	readFacts(b.cloud, &b.state.Facts)
	for _, pdb := range b.state.PDBs() {
		synced := *pdb
		synced.Status = pdbStatus(b.state, pdb, func(w *cluster.Workload) int { return len(w.Pods) })
		b.state.SetPDB(synced)
	}
	b.state.TakeChanges()
	return b.state
}

// Twin returns a twin of the cluster so far.
func (b *Builder) Twin(options Options) *Twin { return New(b.State(), options) }

// Pool describes a node pool. Only Name is required.
type Pool struct {
	Name string
	// Machine defaults to e2-standard-4, PerZone to one, and Zones to all of the cluster's.
	Machine string
	PerZone int
	Zones   []string
	Labels  map[string]string
	// Min and Max are per zone. A Max turns the autoscaler on.
	Min, Max int
	// Edit has the last word on the spec.
	Edit func(*containerpb.NodePool)
}

// Pool adds a pool and its nodes.
func (b *Builder) Pool(p Pool) {
	spec := &containerpb.NodePool{
		Name: p.Name, InitialNodeCount: int32(cmp.Or(p.PerZone, 1)), Locations: p.Zones,
		Config: &containerpb.NodeConfig{MachineType: cmp.Or(p.Machine, "e2-standard-4"), Labels: p.Labels},
	}
	if p.Max > 0 {
		spec.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: int32(p.Min), MaxNodeCount: int32(p.Max)}
	}
	if p.Edit != nil {
		p.Edit(spec)
	}
	if err := b.cloud.AddPool(spec); err != nil {
		panic(fmt.Sprintf("build pool %s: %v", p.Name, err))
	}
}

func (b *Builder) addNode(in cloud.Instance) {
	// With no pools in the State yet, a node has no relative to take after.
	clear(b.state.Pools)
	node := machine.Node(b.state, in.Spec, in.Zone, in.Name)
	node.Created = b.state.Now.Add(-builtAge)
	b.state.SetNode(node)
	m, _ := machine.FromName(machine.TypeOf(in.Spec.GetConfig()))
	b.state.Drivers[in.Name] = cluster.Drivers{machine.DiskDriver: machine.AttachLimit(m)}
}

// PDB adds a PodDisruptionBudget over the pods with these labels; none selects the whole namespace. Of the two
// limits, each a number or a percentage, one is empty.
func (b *Builder) PDB(name string, matching map[string]string, minAvailable, maxUnavailable string) *cluster.PDB {
	limit := func(text string) *intstr.IntOrString {
		if text == "" {
			return nil
		}
		return new(intstr.Parse(text))
	}
	key := keyOf(name)
	return b.state.SetPDB(cluster.PDB{
		Namespace: key.Namespace, Name: key.Name, Selector: labels.SelectorFromValidatedSet(matching),
		MinAvailable: limit(minAvailable), MaxUnavailable: limit(maxUnavailable),
	})
}

// Service adds a Service of the workload's name in front of its pods.
func (b *Builder) Service(w *cluster.Workload, localTraffic bool) cluster.Key {
	key := cluster.Key{Namespace: w.Namespace, Name: w.Name}
	b.state.Services[key] = cluster.Service{Selector: map[string]string{appLabel: w.Name}, LocalTraffic: localTraffic}
	return key
}

// Webhook makes the workload the backend of a webhook that fails closed on the creation of any pod, its own too.
func (b *Builder) Webhook(backend *cluster.Workload) {
	b.state.Webhooks["MutatingWebhookConfiguration/"+backend.Name] = []cluster.Webhook{{
		Name: backend.Name + ".example.com", Service: b.Service(backend, false),
		NamespaceSelector: labels.Everything(), ObjectSelector: labels.Everything(),
	}}
}

// Autoscaler puts the workload under a HorizontalPodAutoscaler, which the twin never acts for.
func (b *Builder) Autoscaler(w *cluster.Workload, minReplicas, maxReplicas int) {
	b.state.Autoscalers[cluster.Key{Namespace: w.Namespace, Name: w.Name}] = cluster.Autoscaler{
		TargetKind: w.Kind, TargetName: w.Name, MinReplicas: minReplicas, MaxReplicas: maxReplicas,
	}
}

func (b *Builder) newUID() types.UID {
	b.made++
	return types.UID(fmt.Sprintf("built-%d", b.made))
}

// keyOf reads namespace/name, or a name in the default namespace.
func keyOf(name string) cluster.Key {
	if namespace, bare, qualified := strings.Cut(name, "/"); qualified {
		return cluster.Key{Namespace: namespace, Name: bare}
	}
	return cluster.Key{Namespace: "default", Name: name}
}
