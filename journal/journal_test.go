package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

// extended returns a journal in memory that has a record of each kind after those in data.
func extended(t testing.TB, data []byte, kinds ...string) *Journal {
	t.Helper()
	j, err := InMemory(data)
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds {
		if err := j.Append(noon, kind, fmt.Appendf(nil, "{\n%q: \"line\\nbreak é\"}", kind)); err != nil {
			t.Fatal(err)
		}
	}
	return j
}

func sample(t testing.TB) *Journal { return extended(t, nil, "plan", "intent", "result", "end") }

func wantRecords(t *testing.T, what string, want, got []Record) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s: records (-want +got):\n%s", what, diff)
	}
}

func lines(data []byte) [][]byte { return slices.Collect(bytes.Lines(data)) }

func TestTheStoredFormatDoesNotChange(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(stored), string(sample(t).Bytes())); diff != "" {
		t.Errorf("(-stored +written):\n%s", diff)
	}
}

func TestCreateMakesAPrivateFileAndNeverOverwritesOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.jsonl")
	j, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(j.Append(noon, "plan", json.RawMessage(`1`)), j.Close()); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode is %v", info.Mode())
	}
	if _, err := Create(path); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second Create gave %v", err)
	}
	stored, _ := os.ReadFile(path)
	wantRecords(t, "on disk", []Record{{1, noon, "plan", json.RawMessage(`1`)}}, extended(t, stored).Records())
}

func TestAJournalCutAtAnyByteOpensToAPrefixAndGoesOn(t *testing.T) {
	whole := sample(t)
	path := filepath.Join(t.TempDir(), "run.jsonl")
	for cut := range len(whole.Bytes()) + 1 {
		left := whole.Bytes()[:cut]
		if err := os.WriteFile(path, left, 0o600); err != nil {
			t.Fatal(err)
		}
		j, err := Open(path)
		if err != nil {
			t.Fatalf("cut at %d: %v", cut, err)
		}
		wantRecords(t, fmt.Sprint("cut at ", cut), whole.Records()[:bytes.Count(left, []byte("\n"))], j.Records())
		if torn := left[len(j.Bytes()):]; len(torn) > 0 {
			if aside, _ := os.ReadFile(path + ".torn"); !bytes.Equal(aside, torn) {
				t.Fatalf("cut at %d: set aside %q, want %q", cut, aside, torn)
			}
		}
		if err := errors.Join(j.Append(noon, "resumed", nil), j.Close()); err != nil {
			t.Fatal(err)
		}
		stored, _ := os.ReadFile(path)
		wantRecords(t, fmt.Sprint("appended after a cut at ", cut), j.Records(), extended(t, stored).Records())
	}
}

// disk is a file that knows how much of it would survive a power cut.
type disk struct {
	data              []byte
	synced            int
	writeErr, syncErr error
}

func (d *disk) Write(p []byte) (int, error) {
	if d.writeErr != nil {
		p = p[:len(p)/2]
	}
	d.data = append(d.data, p...)
	return len(p), d.writeErr
}

func (d *disk) Sync() error {
	if d.syncErr == nil {
		d.synced = len(d.data)
	}
	return d.syncErr
}

func (*disk) Close() error { return nil }

func TestAnAcknowledgedRecordSurvivesTheLossOfUnsyncedWrites(t *testing.T) {
	file := &disk{}
	j := &Journal{file: file}
	for _, kind := range []string{"plan", "intent", "result"} {
		if err := j.Append(noon, kind, nil); err != nil {
			t.Fatal(err)
		}
		wantRecords(t, "after "+kind, j.Records(), extended(t, file.data[:file.synced]).Records())
	}
}

// A file system may record the file's new length and only some of its blocks.
func TestALastWriteWithAHoleIsTorn(t *testing.T) {
	whole := sample(t)
	start := len(whole.Bytes()) - len(lines(whole.Bytes())[3])
	for from := start; from < len(whole.Bytes()); from++ {
		for to := from + 1; to <= len(whole.Bytes()); to++ {
			holed := bytes.Clone(whole.Bytes())
			clear(holed[from:to])
			if got := extended(t, holed).Records(); len(got) != 3 {
				t.Fatalf("zeros from %d to %d: %d records, want 3", from, to, len(got))
			}
		}
	}
}

func TestAFailedWriteRefusesFurtherOnes(t *testing.T) {
	for name, file := range map[string]*disk{"write": {writeErr: syscall.ENOSPC}, "sync": {syncErr: syscall.ENOSPC}} {
		j := &Journal{file: file}
		first := j.Append(noon, "intent", nil)
		file.writeErr, file.syncErr = nil, nil
		written := len(file.data)
		second := j.Append(noon, "intent", nil)
		if !errors.Is(first, syscall.ENOSPC) || !errors.Is(second, syscall.ENOSPC) {
			t.Errorf("failed %s: errors are %v and %v", name, first, second)
		}
		if len(file.data) != written || len(j.Records()) != 0 || len(j.Bytes()) != 0 {
			t.Errorf("failed %s: the journal went on", name)
		}
	}
}

func TestInvalidDataIsRefusedAndHarmsNothing(t *testing.T) {
	j := sample(t)
	if err := j.Append(noon, "intent", json.RawMessage(`{`)); err == nil {
		t.Error("half an object was accepted")
	}
	if err := j.Append(noon, "intent", nil); err != nil || len(extended(t, j.Bytes()).Records()) != 5 {
		t.Errorf("the next record was lost: %v", err)
	}
}

func TestDamageInTheMiddleIsRestoredFromTheCopyOrRefused(t *testing.T) {
	whole := sample(t).Bytes()
	line := lines(whole)
	damaged := map[string][]byte{
		"a line missing":          slices.Concat(line[0], line[2], line[3]),
		"the last but one absent": slices.Concat(line[0], line[1], line[3]),
		"lines swapped":           slices.Concat(line[0], line[2], line[1], line[3]),
		"a line repeated":         slices.Concat(line[0], line[1], line[1], line[2], line[3]),
		"a line of another run":   slices.Concat(line[0], lines(extended(t, nil, "other", "intent").Bytes())[1], line[2], line[3]),
	}
	for at := range len(whole) - len(line[3]) {
		for bit := range 8 {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 1 << bit
			damaged[fmt.Sprintf("bit %d of byte %d", bit, at)] = flipped
		}
	}
	for name, data := range damaged {
		if records, err := Parse(data); err == nil {
			t.Fatalf("%s: read as %d records", name, len(records))
		}
		if _, err := Reconcile(data, nil); err == nil {
			t.Fatalf("%s: accepted with no copy", name)
		}
		if restored, err := Reconcile(data, whole); err != nil || !bytes.Equal(restored, whole) {
			t.Fatalf("%s: not restored from the copy: %v", name, err)
		}
	}
}

func TestOpenLeavesADamagedFileAloneAndNamesTheLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.jsonl")
	damaged := bytes.Replace(sample(t).Bytes(), []byte("intent"), []byte("indent"), 1)
	if err := Restore(path, damaged); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "run.jsonl: the journal is damaged at line 2") {
		t.Errorf("got %v", err)
	}
	if stored, _ := os.ReadFile(path); !bytes.Equal(stored, damaged) {
		t.Error("the file was changed")
	}
}

func TestANewerFormatIsRefusedWhereverItStarts(t *testing.T) {
	newer := []byte(`{"format":2,"anything":"else"}` + "\n")
	for _, data := range [][]byte{newer, slices.Concat(sample(t).Bytes(), newer)} {
		if _, err := Parse(data); !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("Parse gave %v", err)
		}
		if _, err := Reconcile(extended(t, sample(t).Bytes(), "more").Bytes(), data); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("Reconcile gave %v", err)
		}
	}
}

func TestReconcileKeepsTheLocalJournalOnlyIfItHasAllOfTheCopy(t *testing.T) {
	base := sample(t).Bytes()
	ahead, other := extended(t, base, "mine", "more").Bytes(), extended(t, base, "theirs").Bytes()
	spoil := func(data []byte, word string) []byte {
		return bytes.Replace(data, []byte(word), bytes.ToUpper([]byte(word)), 1)
	}
	for _, c := range []struct {
		name                string
		local, copied, want []byte
	}{
		{"equal", base, base, base},
		{"local ahead", ahead, base, ahead},
		{"local ahead and torn", append(bytes.Clone(ahead), `{"for`...), base, ahead},
		{"copy ahead", base, ahead, ahead},
		{"diverged, copy longer", other, ahead, ahead},
		{"local longer but damaged", spoil(ahead, "intent"), other, other},
		{"no local", nil, base, base},
		{"no copy", base, nil, base},
		{"copy damaged", base, spoil(base, "intent"), base},
		{"copy ahead and damaged", base, spoil(ahead, "mine"), nil},
		{"copy ahead and damaged at its end", base, spoil(ahead, "more"), nil},
	} {
		got, err := Reconcile(c.local, c.copied)
		if !bytes.Equal(got, c.want) || errors.Is(err, ErrDamaged) != (c.want == nil) {
			t.Errorf("%s: got %d bytes and %v, want %d bytes", c.name, len(got), err, len(c.want))
		}
	}
}

func TestReconcileNeverReplacesAGoodJournalByAShorterOne(t *testing.T) {
	base := sample(t).Bytes()
	shorter := extended(t, base, "theirs").Bytes()
	if got, err := Reconcile(extended(t, base, KindIntent, KindSent).Bytes(), shorter); got != nil || !errors.Is(err, ErrCopyShorter) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	if got, err := Reconcile(extended(t, base, "never copied", KindIntent).Bytes(), shorter); !bytes.Equal(got, shorter) {
		t.Errorf("after a takeover during an outage: got %d bytes and %v", len(got), err)
	}
}

func FuzzWhateverIsReadIsAPrefixThatCanGoOn(f *testing.F) {
	whole := sample(f).Bytes()
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add([]byte("{\"format\":9}\n\n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		j, err := InMemory(data)
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("unclassified error: %v", err)
			}
			return
		}
		dropped, isPrefix := bytes.CutPrefix(data, j.Bytes())
		if !isPrefix || len(lines(dropped)) > 1 {
			t.Fatalf("kept %q", j.Bytes())
		}
		longer := extended(t, data, "next")
		wantRecords(t, "read again", longer.Records(), extended(t, longer.Bytes()).Records())
	})
}
