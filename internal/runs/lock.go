package runs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"poolmigrate/internal/cluster"
)

// ErrBusy means that another process with this state directory works on the cluster. The Lease cannot keep it out,
// since both have the same LockID there.
var ErrBusy = errors.New("another poolmigrate process on this machine is working on this cluster")

// Checking whether a lock is held takes it for an instant, which must not turn away a process that wants it.
const lockTimeout, lockRetry = 500 * time.Millisecond, 20 * time.Millisecond

func (s *Store) clusterLock(ref cluster.Ref) string {
	return filepath.Join(s.dir, "locks", fmt.Sprintf("%.12x", sha256.Sum256([]byte(ref.String()))))
}

func lock(path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(path), privateDirectory); err != nil {
		return nil, fmt.Errorf("write to the state directory: %w", err)
	}
	file := flock.New(path, flock.SetPermissions(privateFile))
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	switch locked, err := file.TryLockContext(ctx, lockRetry); {
	case locked:
		return file, nil
	case errors.Is(err, context.DeadlineExceeded):
		return nil, ErrBusy
	default:
		return nil, fmt.Errorf("lock the state directory: %w", err)
	}
}

func held(path string) bool {
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer file.Close()
	locked, err := file.TryRLock()
	return err == nil && !locked
}
