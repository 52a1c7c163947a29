package history

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/journal"
)

// The fixture is a sole-tenant migration on the twin: a failed create, a resume with a consent, and a colleague's
// rollback that has to leave a host behind. It stands for the journals that users hold, so it is never written again.
func fixture(t *testing.T) []journal.Record {
	t.Helper()
	data, err := os.ReadFile("testdata/format-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	records, err := journal.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestEveryFieldOfTheFirstFormatIsStillRead(t *testing.T) {
	seen := map[string]bool{}
	for _, record := range fixture(t) {
		seen[record.Kind] = true
		entry := blankEntry(record.Kind)
		decoder := json.NewDecoder(bytes.NewReader(record.Data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(entry); err != nil {
			t.Errorf("record %d (%s): %v", record.Seq, record.Kind, err)
		}
	}
	if len(seen) != 18 {
		t.Errorf("the fixture has %d kinds of record, and the first format had 18", len(seen))
	}
}

func TestTheFirstFormatTellsTheSameStory(t *testing.T) {
	run, err := Replay(fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	pool := run.Plan.Pools[0]
	if !run.Finished || !run.RollingBack || run.Settings.Soak != time.Minute || pool.Original.Config.DiskSizeGb != 100 || pool.Target.Config.DiskSizeGb != 200 {
		t.Errorf("the run is read as %+v", run)
	}
	if c := run.Consents[1]; c.Finding != "downtime:data/statefulset/redis" || c.Reason != "the cache refills" || run.Invocations[2].Operator != "second" {
		t.Errorf("the consents are %+v, by %+v", run.Consents, run.Invocations)
	}
	var calls []string
	for _, call := range run.Lane("web").Calls {
		calls = append(calls, strings.TrimSpace(strings.Join([]string{map[CallState]string{Failed: "failed"}[call.State], string(call.Target.Verb), call.Target.Pool, string(call.Role)}, " ")))
	}
	want := []string{
		"failed create-pool web-tmp temporary", "delete-pool web-tmp", "create-pool web-tmp temporary", "delete-pool web",
		"create-pool web final", "delete-pool web", "create-pool web original", "delete-pool web-tmp",
	}
	if diff := cmp.Diff(want, calls); diff != "" || len(run.LeftBehind) != 1 {
		t.Errorf("left behind: %q; calls:\n%s", run.LeftBehind, diff)
	}
}

func TestAJournalThatMakesNoSenseIsRefused(t *testing.T) {
	records := fixture(t)
	for says, broken := range map[string][]journal.Record{
		"never began":      nil,
		"its first record": records[1:],
		"a later one":      append(slices.Clone(records), journal.Record{Kind: "from-the-future"}),
		"no call is open":  append(slices.Clone(records), journal.Record{Kind: "sent", Data: []byte(`{"lane":"web"}`)}),
	} {
		if _, err := Replay(broken); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
}

type countingJournal struct{ records int }

func (j *countingJournal) Append(time.Time, string, json.RawMessage) error {
	j.records++
	return nil
}

func TestAnEntryThatReplayWouldRefuseIsNeverWritten(t *testing.T) {
	for _, entry := range []Entry{
		&Planned{}, &Sent{Lane: "web"}, &Settled{Lane: "web"}, &StepDone{Lane: "web", Step: "unknown"}, &Edited{Lane: "web", UID: "unknown"},
	} {
		run, err := Replay(fixture(t))
		if err != nil {
			t.Fatal(err)
		}
		var to countingJournal
		if err := run.Append(&to, time.Now(), entry); err == nil || to.records > 0 {
			t.Errorf("%T: got %v, and %d records were written", entry, err, to.records)
		}
	}
}
