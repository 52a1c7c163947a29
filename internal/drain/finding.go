// Package drain decides which pods leave a pool now. It moves workloads, not nodes: each at its own pace, never more
// of it than it can spare, and only to where it fits. It does no I/O and reads no clock.
package drain

import "poolmigrate/internal/cluster"

// Kind is the kind of a finding whose acceptance changes what a drain does.
type Kind string

// The kinds. Each comment says what accepting the finding permits. The subject is a workload unless it says otherwise.
const (
	// Downtime: the workload's last ready pod is evicted, in the last wave. Where the plan has no pool to receive the
	// pods, they are also evicted with nowhere to go, and not waited for until the end of the run.
	Downtime Kind = "downtime"
	// BarePod: the pod is evicted, and nothing brings it back.
	BarePod Kind = "bare-pod"
	// NotSafeToEvict: pods are evicted in spite of their annotation.
	NotSafeToEvict Kind = "not-safe-to-evict"
	// DataLoss: a StatefulSet's pods are evicted, and the data in their emptyDirs is erased.
	DataLoss Kind = "data-loss"
	// EmptyDir, whose subject is a namespace: the emptyDirs of the workloads that were shown are erased.
	EmptyDir Kind = "empty-dir"
	// HostPath: pods are evicted, and what they wrote to their nodes' disks goes with those nodes.
	HostPath Kind = "host-path"
	// ClaimDeleted: pods are evicted, which lets the deletion of their claims finish.
	ClaimDeleted Kind = "claim-deleted"
	// Spot: pods are evicted although their replacements may land on Spot VMs.
	Spot Kind = "spot"
	// Job: running Job pods are evicted instead of waited for.
	Job Kind = "job"
	// Returns: pods that keep coming back to the pool are left, to be deleted with it.
	Returns Kind = "returns"
	// Unready: the pods that the workload lacks at that moment are not waited for, nor any that fail after its last move.
	Unready Kind = "unready"
	// Terminating: pods that outlive their grace period, on a dead node or under a finalizer, are left behind.
	Terminating Kind = "terminating"
	// Attached, whose subject is a PersistentVolume: the pool is deleted with the volume still attached.
	Attached Kind = "attached"

	// With any of these five accepted, the real scheduler decides where the workload fits, one pod at a time.

	// Pinned: the pods select a label or a node that the receiving nodes lack.
	Pinned Kind = "pinned"
	// Untolerated: the receiving nodes have a taint that the pods do not tolerate.
	Untolerated Kind = "untolerated"
	// NoRoom: resources, ports, spread, affinity to other pods, volume zones or attach limits leave no node.
	NoRoom Kind = "no-room"
	// LocalVolume: a pod's volume is on the node that it is leaving.
	LocalVolume Kind = "local-volume"
	// DiskType: the receiving machines cannot attach a pod's disk.
	DiskType Kind = "disk-type"
)

// Of is the ID of the finding of this kind about a workload.
func (k Kind) Of(w *cluster.Workload) string { return k.About(w.ID()) }

// About is the ID of the finding of this kind about any subject.
func (k Kind) About(subject string) string { return string(k) + ":" + subject }
