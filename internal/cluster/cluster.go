// Package cluster is the vocabulary that the rest of the program shares: what has been observed of a cluster (State),
// what can be done to it (Action) and what came of that (Result). It holds no client and does no I/O.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Labels and annotations that Kubernetes and GKE define.
const (
	PoolLabel         = "cloud.google.com/gke-nodepool"
	TemplateHashLabel = "pod-template-hash"
)

// The marks that a run leaves while it is under way. Each is written in the same request as the change that it
// describes, so it tells what is ours even after a crash.
const (
	// RunLabel is the resource label of a temporary pool. Its value is the run's ID.
	RunLabel = "poolmigrate-run"
	// CordonAnnotation is on a node that a run cordoned. Its value is the run's ID.
	CordonAnnotation = "poolmigrate/cordoned-by"
	// SteeringTaint is the key of the PreferNoSchedule taint that keeps moving pods off other pools.
	SteeringTaint = "poolmigrate/migration-in-progress"
	// StaysEmptyTaint is the key of the NoSchedule taint of a pool that only proves a spec. It keeps the autoscaler from growing it.
	StaysEmptyTaint = "poolmigrate/stays-empty"
	// DetachedFromAnnotation is on a pod that a surge took out of its ReplicaSet. Its value is the Deployment's UID.
	DetachedFromAnnotation = "poolmigrate/detached-from"
	// DetachedHashAnnotation keeps the TemplateHashLabel that the surge removed.
	DetachedHashAnnotation = "poolmigrate/detached-hash"
	// PullPodLabel is on a pod that only pulls images, and PullPodPrefix starts its name.
	PullPodLabel  = "poolmigrate/pulls-images"
	PullPodPrefix = "poolmigrate-pull-"
)

// Ref names a GKE cluster.
type Ref struct {
	Project  string `json:"project"`
	Location string `json:"location"`
	Name     string `json:"name"`
}

// Or fills in the parts that are empty from another Ref.
func (r Ref) Or(other Ref) Ref {
	return Ref{Project: cmp.Or(r.Project, other.Project), Location: cmp.Or(r.Location, other.Location), Name: cmp.Or(r.Name, other.Name)}
}

func (r Ref) String() string { return r.Project + "/" + r.Location + "/" + r.Name }

// Parent is the resource name under which the cluster's operations are listed.
func (r Ref) Parent() string { return fmt.Sprintf("projects/%s/locations/%s", r.Project, r.Location) }

// Path is the cluster's resource name.
func (r Ref) Path() string { return r.Parent() + "/clusters/" + r.Name }

// PoolPath is the resource name of one of the cluster's pools.
func (r Ref) PoolPath(pool string) string { return r.Path() + "/nodePools/" + pool }

// Region is the region of a location, which may be a zone or a region already.
func Region(location string) string {
	if strings.Count(location, "-") < 2 {
		return location
	}
	return location[:strings.LastIndex(location, "-")]
}

// Key names a namespaced Kubernetes object.
type Key struct{ Namespace, Name string }

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Zonal names a zonal Compute resource.
type Zonal struct {
	Zone string `json:"zone"`
	Name string `json:"name"`
}

func (z Zonal) String() string { return z.Zone + "/" + z.Name }

// Problem is the cluster's own account of why something is not working. The zero value is no problem.
type Problem struct{ Code, Message string }

func (p Problem) String() string {
	if p.Message == "" {
		return p.Code
	}
	return p.Code + ": " + p.Message
}

// Earlier returns the earlier of two times, where zero is never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// NameIn is the name that follows a collection, such as "zones", in a resource's URL or path. It steps through the pairs
// of collection and name, since a cluster or a project may itself be named like a collection.
func NameIn(link, collection string) string {
	segments := strings.Split(link, "/")
	for i := max(slices.Index(segments, "projects"), 0); i+1 < len(segments); i += 2 {
		if segments[i] == collection {
			return segments[i+1]
		}
	}
	return ""
}
