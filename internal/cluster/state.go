package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/apimachinery/pkg/types"
)

// State is everything observed of one cluster. A world updates it in place, only inside Wait; everyone else reads.
//
// Nodes, pods, owners and PDBs are indexed, so they change through methods. Each keeps its address for as long as it
// exists. The values in the exported maps are replaced, never written in place.
type State struct {
	Now time.Time
	Ref Ref
	// KubernetesOutage and CloudOutage say why that side cannot be read at present. While one is set, its data is old.
	KubernetesOutage, CloudOutage string

	// Cluster is the GKE resource as first read. Its pools are not kept up to date: see Pools.
	Cluster *containerpb.Cluster
	Pools   map[string]*Pool
	// Operations are this cluster's, whoever started them, and the Compute operations that are followed.
	Operations map[string]Operation
	// Groups are the node groups of the Survey that exist.
	Groups map[Zonal]*Group
	// CloudRead is when the latest complete reading of Pools, Operations and Groups began.
	CloudRead time.Time
	Facts     Facts

	Claims      map[Key]Claim
	Volumes     map[string]Volume
	Drivers     map[string]Drivers
	Services    map[Key]Service
	Autoscalers map[Key]Autoscaler
	Namespaces  map[string]Namespace
	// Webhooks are keyed by the kind and name of their configuration.
	Webhooks map[string][]Webhook
	PullPods map[Key]PullPod
	// DeviceClaims and DeviceSlices are empty where they cannot be read.
	DeviceClaims map[Key]DeviceClaim
	DeviceSlices map[string]DeviceSlice

	nodeIndex
	PodIndex
	pods map[types.UID]*Pod
	ownerIndex
	pdbIndex
	attachments map[string]Attachment
	attachedTo  map[string]map[string]string
	changes     Changes
}

// NewState returns a State in which nothing has been observed.
func NewState(ref Ref, now time.Time) *State {
	return &State{
		Now: now, Ref: ref,
		Pools: map[string]*Pool{}, Operations: map[string]Operation{}, Groups: map[Zonal]*Group{},
		Facts: Facts{
			Machines: map[Zonal]*Machine{}, Quotas: map[string]Quota{}, Ranges: map[RangeKey]Range{},
			Reservations: map[Zonal]*Reservation{}, DiskTypes: map[string]string{},
			Templates: map[string]*HostTemplate{}, Unread: map[Topic]string{},
		},
		Claims: map[Key]Claim{}, Volumes: map[string]Volume{}, Drivers: map[string]Drivers{},
		Services: map[Key]Service{}, Autoscalers: map[Key]Autoscaler{}, Namespaces: map[string]Namespace{},
		Webhooks: map[string][]Webhook{}, PullPods: map[Key]PullPod{},
		DeviceClaims: map[Key]DeviceClaim{}, DeviceSlices: map[string]DeviceSlice{},
		nodeIndex: nodeIndex{nodes: map[string]*Node{}, byPool: map[string][]*Node{}, sites: map[nodeSummary]*nodeSummary{}},
		PodIndex:  newPodIndex(), pods: map[types.UID]*Pod{},
		ownerIndex: ownerIndex{
			owners: map[types.UID]*Owner{}, children: map[types.UID][]*Owner{}, workloads: map[types.UID]*Workload{},
			rows: map[types.UID]int{}, byController: podSets[types.UID]{},
		},
		pdbIndex:    pdbIndex{pdbs: map[Key]*PDB{}, byAnchor: map[anchor][]*PDB{}},
		attachments: map[string]Attachment{}, attachedTo: map[string]map[string]string{},
	}
}

// Clone returns a State that can change without affecting s. Its indexes are in an order that depends on the objects
// alone, not on the order in which they were observed, so that a rehearsal is repeatable. Unlike other readers, which
// may complete an index, several goroutines can clone one State at once.
func (s *State) Clone() *State { return s.CloneWith(nil) }

// CloneWith leaves out the workloads that are not kept. A nil keep keeps them all.
func (s *State) CloneWith(keep func(*Workload) bool) *State {
	c := NewState(s.Ref, s.Now)
	c.KubernetesOutage, c.CloudOutage, c.Cluster, c.CloudRead = s.KubernetesOutage, s.CloudOutage, s.Cluster, s.CloudRead
	c.Pools, c.Operations, c.Groups = maps.Clone(s.Pools), maps.Clone(s.Operations), maps.Clone(s.Groups)
	c.Facts = s.Facts.clone()
	c.Claims, c.Volumes, c.Drivers = maps.Clone(s.Claims), maps.Clone(s.Volumes), maps.Clone(s.Drivers)
	c.Services, c.Autoscalers = maps.Clone(s.Services), maps.Clone(s.Autoscalers)
	c.Namespaces, c.Webhooks = maps.Clone(s.Namespaces), maps.Clone(s.Webhooks)
	c.PullPods, c.DeviceClaims, c.DeviceSlices = maps.Clone(s.PullPods), maps.Clone(s.DeviceClaims), maps.Clone(s.DeviceSlices)
	for _, node := range s.appendNodes(nil) {
		c.SetNode(*node)
	}
	for _, owner := range s.Owners() {
		if keep == nil || keep(cmp.Or(s.workloads[owner.UID], s.workloads[owner.Controller.UID])) {
			c.SetOwner(*owner)
		}
	}
	for _, pdb := range s.PDBs() {
		c.SetPDB(*pdb)
	}
	if keep == nil {
		c.pods = make(map[types.UID]*Pod, len(s.pods))
	}
	for _, w := range s.Workloads() {
		if keep != nil && !keep(w) {
			continue
		}
		for _, pod := range slices.SortedFunc(slices.Values(w.Pods), ComparePods) {
			c.SetPod(*pod)
		}
	}
	for name, attachment := range s.attachments {
		c.SetAttachment(name, attachment)
	}
	return c
}

func (f Facts) clone() Facts {
	f.Machines, f.Quotas, f.Ranges = maps.Clone(f.Machines), maps.Clone(f.Quotas), maps.Clone(f.Ranges)
	f.Reservations, f.DiskTypes = maps.Clone(f.Reservations), maps.Clone(f.DiskTypes)
	f.Templates, f.Unread = maps.Clone(f.Templates), maps.Clone(f.Unread)
	return f
}

// Changes is what has changed since it was last taken, so that a pass need not look at everything.
type Changes struct {
	// Workloads had a change in a pod, in an owner, in a PDB over them or in a node under them. Some may be gone.
	Workloads []*Workload
	// Nodes is set if a node came, went or changed.
	Nodes bool
	// RoomFreed is set if a pod has left a node or a volume has been detached.
	RoomFreed bool
}

// TakeChanges returns the changes and forgets them. It is for the one loop that acts on the State.
func (s *State) TakeChanges() Changes {
	for _, pdb := range s.restated {
		pdb.restated = false
		s.touchPodsOf(pdb)
	}
	s.restated = nil
	changes := s.changes
	s.changes = Changes{}
	for _, workload := range changes.Workloads {
		workload.changed = false
		s.group(workload)
	}
	return changes
}

func (s *State) touch(workload *Workload) {
	if workload != nil && !workload.changed {
		workload.changed = true
		s.changes.Workloads = append(s.changes.Workloads, workload)
	}
}

// PoolSizes is the pool's size by zone: what its instance groups aim for or, without Compute, the nodes that it has.
func (s *State) PoolSizes(name string) map[string]int {
	if pool := s.Pools[name]; pool != nil && pool.Sizes != nil {
		return pool.Sizes
	}
	return s.NodeCounts(name)
}

// NodeCounts is how many of the pool's nodes have joined, by zone.
func (s *State) NodeCounts(name string) map[string]int {
	sizes := map[string]int{}
	for _, node := range s.NodesOf(name) {
		sizes[node.Zone()]++
	}
	return sizes
}

// TotalSize is the sum of PoolSizes.
func (s *State) TotalSize(name string) int { return SumSizes(s.PoolSizes(name)) }

// SumSizes adds up the numbers of nodes in some zones.
func SumSizes(sizes map[string]int) (nodes int) {
	for _, size := range sizes {
		nodes += size
	}
	return nodes
}

// Spot reports whether Compute may take the pool's VMs away at any time.
func (s *State) Spot(name string) bool {
	pool := s.Pools[name]
	return pool != nil && IsSpot(pool.Spec)
}

// FullestZone is the size of the pool in the zone where it is largest.
func (s *State) FullestZone(name string) int {
	fullest := 0
	for _, size := range s.PoolSizes(name) {
		fullest = max(fullest, size)
	}
	return fullest
}

// SetAttachment adds or replaces the VolumeAttachment of this name.
func (s *State) SetAttachment(name string, attachment Attachment) {
	s.RemoveAttachment(name)
	s.attachments[name] = attachment
	if s.attachedTo[attachment.Node] == nil {
		s.attachedTo[attachment.Node] = map[string]string{}
	}
	s.attachedTo[attachment.Node][name] = attachment.Volume
}

// RemoveAttachment forgets a VolumeAttachment.
func (s *State) RemoveAttachment(name string) {
	if attachment, known := s.attachments[name]; known {
		delete(s.attachments, name)
		delete(s.attachedTo[attachment.Node], name)
		s.changes.RoomFreed = true
	}
}

// AttachedTo maps the names of a node's VolumeAttachments to those of their volumes.
func (s *State) AttachedTo(node string) map[string]string { return s.attachedTo[node] }

// Zones are those of a pool: its own or, if it names none, the cluster's.
func (s *State) Zones(pool *containerpb.NodePool) []string {
	for _, zones := range [][]string{pool.GetLocations(), s.Cluster.GetLocations()} {
		if len(zones) > 0 {
			return zones
		}
	}
	return []string{s.Ref.Location}
}
