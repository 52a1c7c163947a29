package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

func TestUntilParksARunAndLastsOneInvocation(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.migrate("--until", "drain").Wait().Expect(2, "error").Says("drain-original")
	m.ExpectNoChange()

	m.park("cordon-original")
	if cordoned, moves := m.Cordoned(), m.Moves("cart"); len(cordoned) != 2 || moves != 0 {
		t.Errorf("parked with %v cordoned and %d pods moved", cordoned, moves)
	}
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestSoakHoldsBeforeEachDeletion(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	const soak = 6 * time.Second
	m := newMishap(t)
	m.migrate("--soak", soak.String()).Wait().Expect(0, "done")
	m.expectMigrated(2)
	checked := map[string]bool{}
	for _, mutation := range m.Mutations() {
		for _, event := range m.History() {
			after := mutation.At.Sub(event.At)
			if mutation.Verb != cluster.VerbDeletePool || event.App != "cart" || event.Kind != harness.PodStopping || after <= 0 {
				continue
			}
			// Evictions come before the drain ends, so the soak lies wholly between them and the deletion.
			if checked[mutation.Pool] = true; after < soak {
				t.Errorf("pool %s was deleted %s after an eviction", mutation.Pool, after)
			}
		}
	}
	if len(checked) != 2 {
		t.Errorf("only the deletions of %v followed an eviction", checked)
	}
}

func TestFailingHealthCheckHoldsStepsAndEvictions(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	var healthy atomic.Bool
	var failures atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			failures.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer site.Close()
	m := newMishap(t)
	failTwice := func() {
		before := failures.Load()
		m.Eventually("the health check to be tried again", func() bool { return failures.Load() >= before+2 })
	}

	release := m.Hold("cart")
	process := m.migrate("--health-check", site.URL)
	awaitSaying(process, "waiting", "503")
	failTwice()
	if sent := m.Mutations(); len(sent) > 0 {
		t.Errorf("while unhealthy, sent %+v", sent)
	}

	healthy.Store(true)
	process.Await("evicted", "drain-original")
	healthy.Store(false)
	failTwice()
	release()
	m.Eventually("the replacement", func() bool { return m.Ready("cart") == 3 })
	failTwice()
	if moves := m.Moves("cart"); moves != 1 {
		t.Errorf("%d pods were moved, though the check failed after the first", moves)
	}

	healthy.Store(true)
	process.Wait().Expect(0, "done")
	m.expectMigrated(2)
}

func TestHealthCheckCommandIsNeverRunFromTheClustersCopy(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	trace := filepath.Join(t.TempDir(), "checked")
	m.migrate("--health-check", display.ShellCommand("touch", trace), "--until", "create-temporary").Wait().Expect(4, "stopped")
	if err := os.Remove(trace); err != nil {
		t.Fatalf("the command was not run: %v", err)
	}
	m.Run("resume", slices.Concat(m.elsewhere(), []string{"--take-over"})...).Expect(0, "done")
	if _, err := os.Stat(trace); err == nil {
		t.Error("the second operator ran the first one's command")
	}
}

func TestNothingNewStartsAfterTheDeadline(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("cordon-original")
	release := m.Hold("cart")
	deadline := time.Now().Add(20 * time.Second).Truncate(time.Second)
	process := m.Start("resume", "--yes", "--deadline", deadline.Format(time.RFC3339))
	process.Await("evicted", "drain-original")
	m.Eventually("the deadline", func() bool { return time.Now().After(deadline) })
	release()
	process.Wait().Expect(4, "stopped").Says("deadline")
	if moves, deletes := m.Moves("cart"), m.sent(cluster.VerbDeletePool); moves != 1 || deletes != 0 {
		t.Errorf("%d pods were moved and %d pools deleted", moves, deletes)
	}
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}
