package preflight

// The kinds of finding that a drain does not act on; the others are drain.Kinds. docs/findings.md has them all.
const (
	// Of workloads.
	KindBudget           = "budget"
	kindBudgetAtMinimum  = "budget-at-minimum"
	KindBudgetOverlap    = "budget-overlap"
	KindWebhook          = "webhook"
	KindOperator         = "operator"
	kindBudgetOverridden = "budget-overridden"
	kindBroken           = "broken"
	kindRetarget         = "retarget"

	// Of namespaces.
	kindOtherPool    = "other-pool"
	kindLocalTraffic = "local-traffic"
	kindSurge        = "surge"

	// Of pools.
	KindMachineType = "machine-type"
	KindBootDisk    = "boot-disk"
	KindVersion     = "version"
	KindQuota       = "quota"
	KindReservation = "reservation"
	KindAddresses   = "ip-space"
	kindSetByHand   = "set-by-hand"
	kindInPlace     = "in-place"
	kindInPlaceRoll = "in-place-roll"
	kindNoExecute   = "no-execute"
	kindGrown       = "grown"
	kindDrift       = "drift"
	kindNoTemporary = "no-temporary-pool"

	// Of the run.
	kindSteering        = "steering"
	kindAddOns          = "gke-add-ons"
	kindPermissions     = "permissions"
	kindOperation       = "operation"
	kindNotChecked      = "not-checked"
	kindUnmatchedAccept = "unmatched-accept"

	// Of what only a rehearsal shows.
	KindStall      = "stall"
	kindCloseFit   = "close-fit"
	kindCloudShell = "cloud-shell"
)

// What a fix ends with where accepting the finding permits nothing.
const (
	onlyWaits        = "Accepting this only starts a run that waits here."
	googleDecides    = "Accepting this only lets Google Cloud refuse it."
	stoppedAnyway    = "If you accept this, its pods are stopped all the same, and the run waits for as long as they have no node."
	schedulerDecides = "If you accept this, one pod is evicted for the scheduler to try, and the run waits if it stays Pending."
)

// listed is how many names a message gives before it counts the rest.
const listed = 12
