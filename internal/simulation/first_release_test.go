package simulation

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/journal"
)

// The journals in testdata/first-release were written by the first release on the twin, with seed 1. They stand for the
// journals that users hold, so they are never written again. Each is a migration and then its rollback.
var firstReleaseRuns = []firstReleaseRun{
	{"recreate", ""}, {"recreate", "drain-original"}, {"recreate", "delete-original"}, {"recreate", "create-final"},
	{"replace", ""}, {"replace", "drain-original"},
	{"in-place", ""}, {"in-place roll", ""},
	{"two pools", ""},
	{"sole-tenant", ""}, {"sole-tenant", "drain-original"},
}

// firstReleaseRun names a scenario, and the step after which it was rolled back. With no step, it had finished.
type firstReleaseRun struct{ scenario, until string }

func (f firstReleaseRun) name() string {
	return strings.TrimSuffix(strings.ReplaceAll(f.scenario, " ", "-")+"."+f.until, ".")
}

// stageAsFirstRelease has this build leave the cluster as the first release did, until its journal is swapped. That
// release created the temporary pool with its nodes, knew only GKE's resize, and let no pod settle.
func (s scenario) stageAsFirstRelease(t failer) (*rig, floors) {
	s.runbook = "settle: 0s\n" + s.runbook
	r, floors := s.stage(t, 1)
	r.Cloud().GroupsReadOnly = true
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		create, creates := action.(*cluster.CreatePool)
		for _, pool := range r.plan.Pools {
			if creates && r.actsAsFirstRelease && create.Spec.GetName() == pool.TemporaryName {
				create.Spec.InitialNodeCount = int32(pool.SizeOf(plan.Temporary, plan.DirectionOf(hasTurnedBack(r.first))).PerZone)
			}
		}
		return cluster.Result{}, false
	})
	r.actsAsFirstRelease, r.countMayDiffer = true, true
	return r, floors
}

func hasTurnedBack(who *operator) bool {
	return bytes.Contains(who.disk, []byte(`"kind":"turned-back"`))
}

func TestARunThatTheFirstReleaseLeftUnfinished(t *testing.T) {
	t.Parallel()
	for _, f := range firstReleaseRuns {
		t.Run(f.name(), func(t *testing.T) {
			t.Parallel()
			s := scenarioNamed(t, f.scenario)
			reference, _ := s.stageAsFirstRelease(t)
			// The journal's length at each point.
			var lengths []int
			reference.onPoint = func() { lengths = append(lengths, len(reference.first.disk)) }
			reference.run(until(f.until))
			forward := reference.points
			reference.expect(reference.run(rollback), progress.RolledBack)
			old := matchJournals(t, f.records(t), reference.first.disk)

			first := 1
			if f.until != "" {
				// The journal of the finished run covers the way there.
				first = forward + 1
			}
			points := pointsBetweenRecords(lengths, first)
			if t.Logf("%d points covered", len(points)); len(points) < 20 {
				t.Error("too few points are covered")
			}
			for i, point := range points {
				// A step has at least two points, so it is both resumed and taken over.
				ways := []string{[]string{"resume", "takeover"}[i%2]}
				if point <= forward {
					ways = append(ways, "rollback")
				}
				for _, way := range ways {
					r, floors := s.stageAsFirstRelease(labelled{t, fmt.Sprint(way, " at point ", point)})
					if r.dieAt = point; r.run(until(f.until)).Outcome != died {
						r.expect(r.run(rollback), died)
					}
					r.swapJournal(old)
					r.Unguard()
					r.Advance(pauses[i%len(pauses)])
					r.carryOn(s, way)
					r.expectFloors(floors)
					r.expectWhole(floors)
				}
			}
		})
	}
}

// The first release named the workloads that it had moved by UID, and this build names them by ID.
func TestAWorkloadThatTheFirstReleaseMovedHoldsTheDeletionBack(t *testing.T) {
	t.Parallel()
	f := firstReleaseRun{"recreate", "drain-original"}
	s := scenarioNamed(t, f.scenario)
	reference, _ := s.stageAsFirstRelease(t)
	reference.run(until(f.until))
	reference.expect(reference.run(rollback), progress.RolledBack)

	r, _ := s.stageAsFirstRelease(t)
	r.expect(r.run(until(f.until)), progress.Stopped)
	r.swapJournal(matchJournals(t, f.records(t), reference.first.disk))
	cart := r.Workload("shop/deployment/cart")
	r.Break(cart, "n2-standard-4", twin.CrashLoop)
	for _, pod := range slices.Clone(cart.Pods) {
		r.Crash(pod)
	}
	r.expect(r.run(), progress.Stopped, cart.ID())
	r.expectOriginalKept()
}

// carryOn brings the run to its end with no consent but those in its journal.
func (r *rig) carryOn(s scenario, way string) {
	r.t.Helper()
	r.noFurtherConsent = true
	who, options := r.first, []option(nil)
	switch {
	// Nobody else can see a run that has no copy yet.
	case way == "takeover" && r.Copy() != nil:
		who = &operator{name: "second"}
	case way == "rollback":
		options = append(options, rollback)
	}
	result := r.runAs(who, options...)
	back, outcome := way == "rollback" || hasTurnedBack(who), progress.Done
	if back {
		outcome = progress.RolledBack
	}
	r.expect(result, outcome)
	r.expectEnd(back)
	if creates := r.accepted(cluster.VerbCreatePool); !back && creates != s.creates {
		r.t.Errorf("%d creates were accepted, want %d\n%s", creates, s.creates, r.transcript())
	}
}

// pointsBetweenRecords picks the point just after each record. Where the process acts before the next record, it also
// picks one halfway and the last, at which a call has been accepted and its operation is not journaled.
func pointsBetweenRecords(lengths []int, first int) []int {
	var points []int
	for from := first; from <= len(lengths); {
		to := from
		for to < len(lengths) && lengths[to] == lengths[from-1] {
			to++
		}
		if points = append(points, from); to-from > 5 {
			points = append(points, (from+to)/2)
		}
		if to-from > 1 {
			points = append(points, to)
		}
		from = to + 1
	}
	return points
}

func (f firstReleaseRun) records(t *testing.T) []journal.Record {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", "first-release", f.name()+".jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return mustOpen(t, data).Records()
}

// oldJournals maps the length of this build's journal to what the first release had written at the same place.
type oldJournals map[int][]byte

// recordPlace holds the fields that say where in a run a record is.
type recordPlace struct {
	Lane, Step, Operation string
	Identity              []string
	Target                cluster.Target
	Error                 string
}

func placeOf(t *testing.T, record journal.Record) (place recordPlace) {
	t.Helper()
	if err := json.Unmarshal(record.Data, &place); err != nil {
		t.Fatal(err)
	}
	return place
}

// matchJournals pairs the old records with those that this build writes for the same run. An operation's name holds the
// time at which it began, so the old records get this run's times and operations. All else in them stays as it was.
func matchJournals(t *testing.T, old []journal.Record, current []byte) oldJournals {
	t.Helper()
	matched, rewritten, records := oldJournals{}, mustOpen(t, nil), mustOpen(t, current).Records()
	var renames []string
	length := 0
	for i, line := range bytes.SplitAfterN(current, []byte("\n"), len(records)) {
		record, place := records[i], placeOf(t, records[i])
		// The first release journaled no identity before a create had ended, and had its consents in the plan.
		newer := record.Kind == "accepted" || record.Kind == journal.KindSent && place.Identity != nil
		// Nor did it try the instance groups, which here refuse. Nothing else fails.
		if newer = newer || place.Target.Verb.ChangesInstances() || place.Error != "" || record.Kind == "found"; !newer {
			if len(old) == 0 {
				t.Fatalf("record %d (%s) comes after the end of the old journal", record.Seq, record.Kind)
			}
			was := placeOf(t, old[0])
			if old[0].Kind != record.Kind || was.Lane != place.Lane || was.Step != place.Step {
				t.Fatalf("this build writes %s %s where the first release wrote %s %s", record.Kind, record.Data, old[0].Kind, old[0].Data)
			}
			if was.Operation != "" {
				renames = append(renames, was.Operation, place.Operation)
			}
			data := strings.NewReplacer(renames...).Replace(string(old[0].Data))
			if err := rewritten.Append(record.Time, record.Kind, json.RawMessage(data)); err != nil {
				t.Fatal(err)
			}
			old = old[1:]
		}
		length += len(line)
		matched[length] = rewritten.Bytes()
	}
	if len(old) > 0 {
		t.Fatalf("this build ends before old record %d (%s)", old[0].Seq, old[0].Kind)
	}
	return matched
}

// swapJournal replaces the journal and its copy, which may be shorter.
func (r *rig) swapJournal(old oldJournals) {
	r.t.Helper()
	local, copied := old[len(r.first.disk)], old[len(r.Copy())]
	if local == nil || (copied == nil) != (r.Copy() == nil) {
		r.t.Fatalf("the run has not repeated the one that the old journal was matched to")
	}
	r.first.disk, r.actsAsFirstRelease, r.Cloud().GroupsReadOnly = local, false, false
	// A resize that the old journal announces may still arrive.
	r.countMayDiffer = bytes.Contains(local, []byte(cluster.VerbResizePool))
	if err := r.Connect().Commit(context.Background(), copied); err != nil {
		r.t.Fatalf("commit: %v", err)
	}
}
