package simulation

import (
	"fmt"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
)

// labelled puts a point's number in front of a failure.
type labelled struct {
	*testing.T
	label string
}

func (l labelled) Errorf(format string, args ...any) {
	l.Helper()
	l.T.Fatalf("%s: %s", l.label, fmt.Sprintf(format, args...))
}

func (l labelled) Fatalf(format string, args ...any) {
	l.Helper()
	l.Errorf(format, args...)
}

// pauses are how long nobody looks after a crash: not at all, while things are in flight, and until all has landed.
var pauses = []time.Duration{0, 4 * time.Second, 10 * time.Minute}

// atEveryPoint kills an invocation at each point in turn, and hands what is left to carryOn. The world's own guard on
// deletion is off, so the engine alone has to be right.
func atEveryPoint(t *testing.T, s scenario, prepare func(*rig), doomed []option, carryOn func(*rig)) {
	for point := 1; ; point++ {
		r, floors := s.stage(labelled{t, fmt.Sprint("point ", point)}, 1)
		r.Unguard()
		prepare(r)
		r.dieAt = r.points + point
		if r.run(doomed...).Outcome != died {
			if point < 20 {
				t.Fatalf("the run had only %d points", point-1)
			}
			t.Logf("%d points covered", point-1)
			return
		}
		r.Advance(pauses[point%len(pauses)])
		carryOn(r)
		r.expectFloors(floors)
		r.expectWhole(floors)
	}
}

func eachScenario(t *testing.T, test func(*testing.T, scenario)) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func TestCrashAtEveryPointThenResume(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		uninterrupted, _ := s.stage(t, 1)
		uninterrupted.finish()
		atEveryPoint(t, s, func(*rig) {}, nil, func(r *rig) {
			r.finish()
			if creates, deletes := r.accepted(cluster.VerbCreatePool), r.accepted(cluster.VerbDeletePool); creates != s.creates || deletes != s.creates {
				r.t.Errorf("%d creates and %d deletes were accepted, want %d of each\n%s", creates, deletes, s.creates, r.transcript())
			}
			if vms := r.requestedVMs(); vms != uninterrupted.requestedVMs() {
				r.t.Errorf("%d VMs were asked for, and %d with no crash\n%s", vms, uninterrupted.requestedVMs(), r.transcript())
			}
			if adds := r.accepted(cluster.VerbAddHosts); adds != len(r.plan.Groups) {
				r.t.Errorf("hosts were added %d times\n%s", adds, r.transcript())
			}
		})
	})
}

func TestCrashAtEveryPointThenRollBack(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		atEveryPoint(t, s, func(*rig) {}, nil, func(r *rig) {
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
		})
	})
}

func TestCrashAtEveryPointOfARollbackThenResume(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		atEveryPoint(t, s, func(r *rig) { r.finish() }, []option{rollback}, func(r *rig) {
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
		})
	})
}

func TestCrashAtEveryPointThenAColleagueFinishesFromTheClusterCopy(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		atEveryPoint(t, s, func(*rig) {}, nil, func(r *rig) {
			if r.Copy() == nil {
				if mutations := r.Cloud().Mutations(); len(mutations) > 0 {
					r.t.Errorf("the cloud was changed before the journal was in the cluster: %v", mutations)
				}
				return
			}
			r.expect(r.runAs(&operator{name: "second"}), progress.Done)
			r.expectEnd(false)
			accepted := len(r.Cloud().Mutations())
			r.expect(r.run(), progress.Done)
			if len(r.Cloud().Mutations()) != accepted {
				r.t.Errorf("the first operator's stale journal changed the cloud\n%s", r.transcript())
			}
		})
	})
}
