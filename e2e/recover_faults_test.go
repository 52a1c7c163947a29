package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

func awaitSaying(process *harness.Process, eventType, phrase string) {
	process.AwaitLine(eventType+" that says "+phrase, func(l harness.Line) bool { return l.Type == eventType && strings.Contains(l.Message, phrase) })
}

func TestEveryCloudReplyIsLostAndNothingIsSentTwice(t *testing.T) {
	t.Parallel()
	for name, hidden := range map[string]string{"with operations listed": "", "by the pools alone": "ListOperations"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Long(t)
			m := newMishap(t)
			m.Server.Hide(hidden)
			m.Inject(cloud.Fault{Kind: cloud.LostReply, Times: cloud.Always})
			m.migrate().Wait().Expect(0, "done")
			m.expectMigrated(2)
			if calls := m.Server.Calls(); calls["CreateNodePool"] != 2 || calls["DeleteNodePool"] != 2 {
				t.Errorf("the calls were %v", calls)
			}
		})
	}
}

func TestBusyAndUnavailableCloudIsWaitedOut(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("drain-original")
	var upgrade string
	m.Cloud(func(gke *cloud.Cloud) {
		upgrade = gke.Occupy(containerpb.Operation_UPGRADE_MASTER, "", 15*time.Second)
		gke.Inject(cloud.Fault{Kind: cloud.Unavailable, Verb: cluster.VerbCreatePool})
		gke.Inject(cloud.Fault{Kind: cloud.Busy, Verb: cluster.VerbDeletePool, Skip: 1, Times: 2})
	})
	process := m.Start("resume", "--yes")
	awaitSaying(process, "waiting", upgrade)
	process.Wait().Expect(0, "done")
	m.expectMigrated(2)
}

func TestFailedCreateStopsWithWorkloadsServingAndResumeTriesAgain(t *testing.T) {
	t.Parallel()
	for kind, cause := range map[cloud.FaultKind]string{cloud.Stockout: "STOCKOUT", cloud.QuotaLate: "Quota", cloud.PoolError: "ERROR"} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			if kind != cloud.Stockout {
				harness.Long(t)
			}
			m := newMishap(t)
			m.Inject(cloud.Fault{Kind: kind, Verb: cluster.VerbCreatePool, Pool: "web"})
			m.migrate("--stall-timeout", "20s").Wait().Expect(4, "stopped").Says("web", cause)
			if ready, pools := m.Ready("cart"), m.PoolNames(); ready != 3 || len(pools) != 2 {
				t.Errorf("cart has %d ready pods, and the pools are %v", ready, pools)
			}
			m.Run("resume", "--yes").Expect(0, "done")
			m.expectMigrated(3)
		})
	}
}

func TestOutagesAndExpiredLoginsAreWaitedOut(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	proxy := m.Proxy()
	cloudOutage := func(err error) func() { return func() { m.Cloud(func(gke *cloud.Cloud) { gke.SetOutage(err) }) } }
	process, release := m.stuckInDrain()
	count := func(eventType string) int {
		return len(slices.DeleteFunc(process.Lines(), func(l harness.Line) bool { return l.Type != eventType }))
	}
	for _, outage := range []struct {
		begin, end func()
		reason     string
	}{
		{proxy.Refuse, proxy.Restore, "API server is unavailable"},
		{proxy.Unauthorized, proxy.Restore, "API server does not accept the credentials"},
		{cloudOutage(cloud.ErrExpired), cloudOutage(nil), "Google Cloud does not accept the credentials"},
	} {
		recovered := count("recovered")
		outage.begin()
		process.AwaitLine(outage.reason, func(l harness.Line) bool { return strings.Contains(l.Message, outage.reason) })
		outage.end()
		m.Eventually("the run to go on", func() bool { return count("recovered") > recovered || process.Exited() })
	}
	release()
	process.Wait().Expect(0, "done")
	m.expectMigrated(2)
}

func TestLastingOutageStopsTheRunWithinTheStallTimeout(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	proxy := m.Proxy()
	process, release := m.stuckInDrain("--stall-timeout", "20s")
	proxy.Refuse()
	release()
	process.Wait().Expect(4, "stopped").Says("unavailable")
	m.Run("resume", "--yes").Expect(1, "error").Says("unavailable")
	proxy.Restore()
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestPoolChangedBySomeoneElseHaltsTheRunWithTheDifference(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("drain-original")
	setLabels := func(labels map[string]string) {
		m.Cloud(func(gke *cloud.Cloud) {
			gke.EditPool("web", func(pool *containerpb.NodePool) { pool.Config.Labels = labels })
		})
	}
	setLabels(map[string]string{"owner": "payments"})
	m.Run("resume", "--yes").Expect(4, "stopped").Says("web", "owner", "payments")
	if deletes := m.sent(cluster.VerbDeletePool); deletes > 0 {
		t.Fatal("the changed pool was deleted")
	}
	setLabels(nil)
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestOriginalIsKeptWhileTheNodesThatTookOverAreLost(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("drain-original")
	node := m.Pods("cart")[0].Spec.NodeName
	m.SetNodeReady(node, false)
	m.Run("resume", "--yes", "--stall-timeout", "5s").Expect(4, "stopped")
	if deletes := m.sent(cluster.VerbDeletePool); deletes > 0 {
		t.Fatal("the original was deleted while its pods' successors were down")
	}
	m.SetNodeReady(node, true)
	m.Eventually("cart to recover", func() bool { return m.Ready("cart") == 3 })
	m.Mark()
	m.Run("resume", "--yes", "--stall-timeout", "2m").Expect(0, "done")
	m.expectMigrated(2)
}
