package live

import (
	"testing"
	"time"

	"poolmigrate/internal/cluster"
)

func TestOnlyEvictionsUnderOnePDBWaitForEachOther(t *testing.T) {
	cart, search := cluster.Key{Namespace: "shop", Name: "cart"}, cluster.Key{Namespace: "shop", Name: "search"}
	spacing, began := evictionSpacing{next: map[cluster.Key]time.Time{}}, time.Now()
	for i, step := range []struct {
		pdb      cluster.Key
		at, wait time.Duration
	}{
		{pdb: cart},
		{pdb: cart, wait: evictionGap},
		{pdb: search},
		{},
		{},
		{pdb: cart, at: evictionGap / 2, wait: 3 * evictionGap / 2},
		{pdb: cart, at: time.Minute},
		{pdb: cart, at: time.Minute, wait: evictionGap},
	} {
		if wait := spacing.reserve(step.pdb, began.Add(step.at)); wait != step.wait {
			t.Errorf("eviction %d waits %s, want %s", i, wait, step.wait)
		}
	}
}
