package waiting

import "poolmigrate/internal/cluster"

var shortageFixes = map[cluster.ShortageKind]string{
	cluster.Stockout:       "Wait for Compute to have the machines.",
	cluster.QuotaExceeded:  "Raise the quota or free some of it.",
	cluster.RangeExhausted: "Free addresses in the range, or enlarge it.",
	cluster.OtherShortage:  "Remove the cause.",
}

// ForShortages has a wait for each zone in which a pool, which may be nil, cannot get its VMs.
func ForShortages(pool *cluster.Pool) []Wait {
	if pool == nil {
		return nil
	}
	var waits []Wait
	for _, shortage := range pool.Shortages() {
		wait := New(ForNodes, Failing, "pool "+pool.Spec.GetName(), shortage.String())
		wait.Code = shortage.Zone + " " + shortage.Code
		waits = append(waits, wait.WithFixOrRollback(shortageFixes[shortage.Kind()]+" The instance group keeps trying."))
	}
	return waits
}
