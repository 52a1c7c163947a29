package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/journal"
)

// randomText compresses as badly as a certificate or an archive in base64 does.
func randomText(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.Read(random) // It never returns an error.
	return base64.StdEncoding.EncodeToString(random)
}

func withRandomMetadata(size int) func(*containerpb.NodePool) {
	return func(pool *containerpb.NodePool) {
		pool.Config.Metadata = map[string]string{"bundle": randomText(size / 2), "certificates": randomText(size/2 - 1000)}
	}
}

func TestPoolWithLargeMetadataMigratesAndRollsBack(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t, withRandomMetadata(400<<10))
	run := m.migrate("--stall-timeout", "20s").Wait().Expect(0, "done").Run
	m.expectMigrated(2)
	m.Run("rollback", append(m.elsewhere(), run)...).Expect(0, "rolled-back")
	m.expectWhole(harness.MachineType, 4)
}

func TestPlanRefusesAJournalThatWouldNotFitItsConfigMap(t *testing.T) {
	t.Parallel()
	m := newMishap(t, withRandomMetadata(510<<10))
	change := []string{"--pool", "web", "--machine-type", biggerMachine, "--accept", "*"}
	m.Run("plan", change...).Expect(3, "refused").Says("too large", "metadata of pool web", "--set config.metadata.bundle=null")
	m.Run("run", append(change, "--yes")...).Expect(3, "refused").Says("too large")
	m.Run("plan", append(change, "--set", "config.metadata.bundle=null")...).Expect(0, "planned")
	m.ExpectNoChange()
}

func TestCommitThatIsTooLargeIsNotReportedAsAnOutage(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	proxy := c.Proxy()
	w := watchLive(t, c)
	w.acquire()

	err := w.Commit(t.Context(), []byte(randomText(2<<20)))
	if _, tooLarge := errors.AsType[*journal.TooLargeError](err); !tooLarge || strings.Contains(err.Error(), "unavailable") {
		t.Errorf("a journal of 2 MiB gave %v", err)
	}
	// The limit that is checked beforehand is no higher than the API server's.
	nearLimit := make([]byte, journal.MaxPacked-1000)
	_, _ = rand.Read(nearLimit)
	if err := w.Commit(t.Context(), nearLimit); err != nil {
		t.Errorf("a journal just under the limit gave %v", err)
	}

	proxy.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/configmaps")
		if refused {
			harness.WriteStatus(reply, metav1.Status{Code: http.StatusRequestEntityTooLarge, Reason: metav1.StatusReasonRequestEntityTooLarge})
		}
		return refused
	})
	if err := w.Commit(t.Context(), []byte("small")); !apierrors.IsRequestEntityTooLargeError(err) || !strings.Contains(err.Error(), "as too large") {
		t.Errorf("a refusal for size gave %v", err)
	}
}
