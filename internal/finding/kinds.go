package finding

import (
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
)

// Kind is the part of a finding's ID before the colon. docs/findings.md says when each is raised, and what accepting it
// permits.
type Kind string

// severities has every kind, with the severities that docs/findings.md gives it. New uses the first, and As sets another.
var severities = map[Kind][]Severity{}

func register(kind Kind, possible ...Severity) Kind {
	severities[kind] = possible
	return kind
}

// The kinds whose subject is a workload.
var (
	Downtime       = register("downtime", Blocker)
	BarePod        = register("bare-pod", Blocker)
	NotSafeToEvict = register("not-safe-to-evict", Blocker)
	DataLoss       = register("data-loss", Blocker)
	HostPath       = register("host-path", Blocker)
	ClaimDeleted   = register("claim-deleted", Blocker)
	Spot           = register("spot", Blocker)
	ResourceClaim  = register("resource-claim", Blocker)
	Returns        = register("returns", Blocker, Warning)
	Terminating    = register("terminating", Blocker)
	Unready        = register("unready", Blocker)
	Job            = register("job", Warning, Note)
	Broken         = register("broken", Warning)
	Operator       = register("operator", Warning)
	Webhook        = register("webhook", Blocker, Warning, Note)
	Retarget       = register("retarget", Note, Warning)
	PDB            = register("budget", Blocker)
	PDBOverlap     = register("budget-overlap", Blocker)
	PDBAtMinimum   = register("budget-at-minimum", Blocker)
	PDBOverridden  = register("budget-overridden", Blocker)
	Pinned         = register("pinned", Blocker)
	Untolerated    = register("untolerated", Blocker)
	NoRoom         = register("no-room", Blocker)
	LocalVolume    = register("local-volume", Blocker)
	DiskType       = register("disk-type", Blocker)
	CloseFit       = register("close-fit", Warning)
	Admission      = register("admission", Blocker)
	SurgeQuota     = register("surge-quota", Blocker)
	Image          = register("image", Blocker)
	ImageTag       = register("image-tag", Warning)
	Kubelet        = register("kubelet", Blocker)
	SharedVolume   = register("shared-volume", Blocker)
	Placeholder    = register("placeholder", Warning)
	Unhealthy      = register("unhealthy", Blocker, Warning)
	Manual         = register("manual", Warning, Blocker)
	Stall          = register("stall", Blocker, Warning)
)

// The kinds whose subject is a namespace.
var (
	EmptyDir     = register("empty-dir", Blocker)
	OtherPool    = register("other-pool", Warning)
	LocalTraffic = register("local-traffic", Warning)
	Surge        = register("surge", Note)
)

// The kinds whose subject is a pool, or one of its resources.
var (
	MachineType     = register("machine-type", Blocker)
	BootDisk        = register("boot-disk", Blocker)
	Version         = register("version", Blocker, Warning)
	BetaSetting     = register("beta-setting", Blocker)
	GKEResize       = register("gke-resize", Blocker, Warning)
	Quota           = register("quota", Blocker)
	IPSpace         = register("ip-space", Blocker)
	Reservation     = register("reservation", Blocker)
	InstanceGroups  = register("instance-groups", Blocker)
	Fallback        = register("fallback", Blocker)
	Batches         = register("batches", Note, Warning)
	InPlaceRoll     = register("in-place-roll", Blocker)
	NoExecute       = register("no-execute", Blocker)
	Drift           = register("drift", Blocker)
	Clone           = register("clone", Blocker)
	Identity        = register("identity", Blocker)
	Attached        = register("attached", Blocker)
	Grown           = register("grown", Warning)
	NoTemporaryPool = register("no-temporary-pool", Warning)
	AutoUpgrade     = register("auto-upgrade", Warning)
	PodRange        = register("pod-range", Warning)
	ComputeClass    = register("compute-class", Warning)
	SetByHand       = register("set-by-hand", Warning)
	OwnPod          = register("own-pod", Warning)
	PodsStay        = register("pods-stay", Warning)
	NodeAddresses   = register("node-addresses", Warning)
	StartupTaint    = register("startup-taint", Note)
	InPlace         = register("in-place", Note)
	FewerNodes      = register("fewer-nodes", Note)
)

// The kinds about sole-tenant hosts.
var (
	HostGrowth = register("host-growth", Blocker)
	HostGroup  = register("host-group", Blocker)
	HostType   = register("host-type", Blocker)
	HostLimit  = register("host-limit", Blocker)
	HostQuota  = register("host-quota", Blocker)
	HostsInUse = register("hosts-in-use", Blocker)
	HostCost   = register("host-cost", Warning)
	HostsKept  = register("hosts-kept", Warning)
)

// The kinds about a Terraform or Pulumi plan.
var (
	ClusterPlan    = register("cluster-plan", Blocker, Warning)
	ClusterReplace = register("cluster-replace", Blocker)
	InitialCount   = register("initial-count", Blocker, Warning)
	CodeDrift      = register("code-drift", Warning)
	CodeReplaces   = register("code-replaces", Warning, Blocker)
	CodeDeletes    = register("code-deletes", Warning)
	CodeUnset      = register("code-unset", Warning)
)

// The kinds about the run as a whole.
var (
	Permissions       = register("permissions", Blocker)
	NotChecked        = register("not-checked", Warning, Note)
	Operation         = register("operation", Warning)
	Deadline          = register("deadline", Warning)
	HealthCheck       = register("health-check", Warning)
	CloudShell        = register("cloud-shell", Warning)
	UnmatchedAccept   = register("unmatched-accept", Warning)
	UnmatchedWorkload = register("unmatched-workload", Warning)
	Steering          = register("steering", Note)
	AddOns            = register("gke-add-ons", Note)
)

// Itemized reports whether findings of the kind list items, which can differ from one review to the next. Accepting
// such a finding before it has been shown permits nothing.
func (k Kind) Itemized() bool {
	return slices.Contains([]Kind{EmptyDir, Drift, Clone, Identity, InPlaceRoll, NoExecute}, k)
}

// LosesData reports whether accepting a finding of the kind lets something be erased for good.
func (k Kind) LosesData() bool {
	return slices.Contains([]Kind{DataLoss, EmptyDir, HostPath, ClaimDeleted, LocalVolume, BarePod}, k)
}

// ID is that of the finding of this kind about a subject.
func (k Kind) ID(subject string) string { return string(k) + ":" + subject }

// ParseID splits an ID into its kind and its subject.
func ParseID(id string) (Kind, string) {
	kind, subject, _ := strings.Cut(id, ":")
	return Kind(kind), subject
}

// KindOf is the kind of the finding with this ID.
func KindOf(id string) Kind {
	kind, _ := ParseID(id)
	return kind
}

// New returns a finding of the kind's usual severity.
func (k Kind) New(subject, message, fix string) Finding {
	return Finding{ID: k.ID(subject), Severity: severities[k][0], Message: message, Fix: fix}
}

// ForWorkload is New for a finding whose subject is a workload.
func (k Kind) ForWorkload(w *cluster.Workload, message, fix string) Finding {
	return k.New(w.ID(), message, fix).In(w.Namespace)
}
