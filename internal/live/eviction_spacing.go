package live

import (
	"context"
	"sync"
	"time"

	"poolmigrate/internal/cluster"
)

// evictionGap is about the time that the API server takes to read a PDB and write its status.
const evictionGap = 30 * time.Millisecond

// evictionSpacing keeps the evictions under one PDB apart. Each writes the PDB's status, and the API server holds one
// that meets a conflict for half a second before it tries again.
type evictionSpacing struct {
	mu sync.Mutex
	// next is the earliest time for each PDB's next eviction.
	next map[cluster.Key]time.Time
}

// reserve returns how long from now an eviction has to wait.
func (s *evictionSpacing) reserve(pdb cluster.Key, now time.Time) time.Duration {
	if pdb == (cluster.Key{}) {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := max(s.next[pdb].Sub(now), 0)
	s.next[pdb] = now.Add(wait + evictionGap)
	return wait
}

func (s *evictionSpacing) awaitTurn(ctx context.Context, pdb cluster.Key) {
	select {
	case <-time.After(s.reserve(pdb, time.Now())):
	case <-ctx.Done():
	}
}
