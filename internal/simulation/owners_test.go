package simulation

import (
	"testing"
	"time"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestNoPodIsTakenThatItsStatefulSetWouldNotMakeAgain(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Broken: 1})
	r := newRig(t, b, toN2)
	r.expect(r.run(), progress.Stopped, "start in order", "db-0")
	r.expect(r.run(rollback), progress.RolledBack)
	r.Advance(time.Hour)
	if r.Ready(w) < 2 {
		t.Errorf("%d ready after the rollback, 2 before", r.Ready(w))
	}
}

func TestACustomKindsSizeOutlivesTheProcess(t *testing.T) {
	b := withWeb(t)
	w := b.Custom("Cluster", twin.App{Name: "db", Replicas: 3, Start: time.Minute, PreStop: 20 * time.Second})
	r := newRig(t, b, toN2)
	r.once(progress.EventEvicted, "", func() { r.engine.Send(engine.Stop{}) })
	r.run()
	r.finish()
	r.expectFewest(w, 2)
}

func TestACustomKindThatIsDeletedIsNotWaitedFor(t *testing.T) {
	b := withWeb(t)
	w := b.Custom("Cluster", twin.App{Name: "db", Replicas: 3})
	r := newRig(t, b, toN2)
	r.once(progress.EventStepStarted, "create-final", func() { r.Delete(w) })
	r.finish()
}

func TestOnlyAnAddOnOfOneReplicaIsSparedTheQuestion(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "gke-system/dns", Replicas: 2, Broken: 1})
	r := newRig(t, b, toN2)
	r.expect(r.run(), progress.Stopped, "downtime:"+w.ID())
	r.expectFewest(w, 1)
}
