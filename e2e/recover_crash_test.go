//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

// An autoscaled pool makes a run send every kind of request: its limits are held, and restored at the end.
func autoscaled(pool *containerpb.NodePool) {
	pool.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 1, MaxNodeCount: 4}
}

// killAtEachCloudCall kills the process as GKE accepts each request, before the reply, and resumes until it ends by itself.
func (m mishap) killAtEachCloudCall(first func() *harness.Process) (last *harness.Result) {
	m.t.Helper()
	before, kills := len(m.Mutations()), 0
	for start := first; ; start = func() *harness.Process { return m.Start("resume", "--yes") } {
		started := make(chan *harness.Process, 1)
		m.OnMutation(func(cloud.Mutation) {
			process := <-started
			started <- process
			process.Kill()
		})
		process := start()
		started <- process
		if last = process.Wait(); last.Code != -1 {
			break
		}
		kills++
	}
	if sent := len(m.Mutations()) - before; kills != sent || kills < 4 {
		m.t.Errorf("%d kills for %d cloud calls", kills, sent)
	}
	m.t.Logf("killed at %d cloud calls", kills)
	return last
}

func TestResumeAfterAKillAsEachCloudCallLands(t *testing.T) {
	t.Parallel()
	m := newMishap(t, autoscaled)
	m.killAtEachCloudCall(func() *harness.Process { return m.migrate() }).Expect(0, "done")
	m.expectMigrated(2)
}

func TestRollbackResumesAfterAKillAsEachCloudCallLands(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t, autoscaled)
	m.park("drain-temporary")
	m.killAtEachCloudCall(func() *harness.Process { return m.Start("rollback", "--yes") }).Expect(0, "rolled-back")
	m.expectWhole(harness.MachineType, 3)
}

func TestResumeAfterRepeatedKillsAtRandom(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t, autoscaled)
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	process, kills := m.migrate(), 0
	for {
		process.Await("started", "")
		// The sleep is the moment of the kill. It grows, so that the run ends on a slow machine too.
		time.Sleep(time.Duration(random.IntN(2000+250*kills)) * time.Millisecond)
		process.Kill()
		if slices.ContainsFunc(process.Lines(), func(l harness.Line) bool { return l.Type == "step-started" && l.Step == "verify" || l.Type == "result" }) {
			break
		}
		kills++
		process = m.Start("resume", "--yes")
		if resumed := process.AwaitLine("the run to go on", func(l harness.Line) bool { return l.Type == "started" || l.Type == "result" }); resumed.Type == "result" {
			break
		}
	}
	t.Logf("killed %d times", kills)
	runs, err := os.ReadDir(m.StateDir + "/runs")
	if err != nil || len(runs) != 1 || kills == 0 {
		t.Fatalf("after %d kills the runs are %v, %v", kills, runs, err)
	}
	m.Run("resume", runs[0].Name(), "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestRollbackFromEachStage(t *testing.T) {
	t.Parallel()
	for step, creates := range map[string]int{"drain-original": 1, "delete-original": 2, "drain-temporary": 3} {
		t.Run("after "+step, func(t *testing.T) {
			t.Parallel()
			if step != "delete-original" {
				harness.Long(t)
			}
			m := newMishap(t, autoscaled)
			m.park(step)
			m.expectQuiet(func() { m.Run("rollback", "--dry-run").Expect(0, "rehearsed") })
			m.Run("rollback", "--yes").Expect(0, "rolled-back")
			m.expectWhole(harness.MachineType, creates)
		})
	}
}

func TestRollbackOfAFinishedRun(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	run := m.migrate().Wait().Expect(0, "done").Run
	m.Run("rollback", slices.Concat([]string{run}, m.elsewhere())...).Expect(0, "rolled-back")
	m.expectWhole(harness.MachineType, 4)
}

func TestRollbackOfARunStalledByTheNewMachinesLiftsOnlyItsOwnCordons(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	theirs := m.Nodes("web")[0].Name
	m.Cordon(theirs, true)
	m.Break("cart", biggerMachine)
	m.migrate("--stall-timeout", "5s").Wait().Expect(4, "stopped").Says("cart")
	m.Run("rollback", "--yes", "--stall-timeout", "2m").Expect(0, "rolled-back")
	if cordoned := m.Cordoned(); !slices.Equal(cordoned, []string{theirs}) {
		t.Errorf("cordoned are %v, want %s alone", cordoned, theirs)
	}
	m.Cordon(theirs, false)
	m.expectWhole(harness.MachineType, 1)
}

func TestSignalsStopARunCleanly(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	process, release := m.stuckInDrain()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		process.Signal(signal)
		process.Wait().Expect(4, "stopped")
		if holder := m.leaseHolder(); holder != "" {
			t.Errorf("after %s the Lease is still held by %s", signal, holder)
		}
		process = m.Start("resume", "--yes")
		process.Await("started", "")
	}
	release()
	process.Wait().Expect(0, "done")
	m.expectMigrated(2)
}

func TestDamagedJournalIsRestoredFromTheCluster(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	path := m.journalOf(m.park("delete-original"))
	journal, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	copy(journal[bytes.IndexByte(journal, '\n')+20:], "damage")
	if err := os.WriteFile(path, journal, 0o600); err != nil {
		t.Fatal(err)
	}
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestFullDiskStopsARunBeforeItsNextAction(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	path := m.journalOf(m.park("drain-original"))
	var unrecorded atomic.Int32
	m.OnMutation(func(mutation cloud.Mutation) {
		if journal, _ := os.ReadFile(path); !bytes.Contains(journal, []byte(mutation.Verb)) {
			unrecorded.Add(1)
		}
	})
	// A limit on the size of files stands in for the disk. It rises a block at a time, so that it strikes at many records.
	stops := 0
	for result := (*harness.Result)(nil); result == nil || result.Code != 0; stops++ {
		journal, err := os.Stat(path)
		if err != nil || stops > 40 {
			t.Fatalf("after %d stops: %v", stops, err)
		}
		resume := m.Command("resume", "--yes", "-o", "json")
		limited := exec.Command("sh", slices.Concat([]string{"-c", fmt.Sprintf(`ulimit -f %d && exec "$@"`, journal.Size()/512+1+int64(stops)), "sh"}, resume.Args)...)
		limited.Env, limited.Dir = resume.Env, resume.Dir
		if result = harness.Start(t, limited).Wait(); result.Code != 0 {
			result.Expect(4, "stopped").Says("too large")
		}
	}
	if stops < 2 || unrecorded.Load() > 0 {
		t.Errorf("%d attempts, and %d cloud calls that were not in the journal", stops, unrecorded.Load())
	}
	m.expectMigrated(2)
}
