package iac

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/runbook"
)

func repeated(n int, entry func(i int) string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = entry(i)
	}
	return strings.Join(entries, ",")
}

// withOthers puts n changes of other resources before those of a sample.
func withOthers(t testing.TB, file string, n int, edits ...string) []byte {
	list, entry := `"resource_changes":[`, `{"address":"dns.record%d","mode":"managed","type":"dns","change":{"actions":["update"],"after_unknown":{}}}`
	if file == preview {
		list, entry = `"steps":[`, `{"op":"update","urn":"urn:pulumi:dev::infra::dns:Record::record%d"}`
	}
	others := repeated(n, func(i int) string { return fmt.Sprintf(entry, i) })
	return []byte(strings.Replace(string(sample(t, file, append(edits, "compacted=true")...)), list, list+others+",", 1))
}

func TestOtherChangesAreCountedAndFitInASavedRunbook(t *testing.T) {
	const others = 60_000
	for _, file := range []string{updating, preview} {
		state := stateOf(prod, livePool("web"))
		source, err := read(withOthers(t, file, others))
		if err != nil {
			t.Fatal(err)
		}
		book, err := source.Runbook(state)
		if err != nil {
			t.Fatal(err)
		}
		saved, err := book.YAML()
		if err != nil {
			t.Fatal(err)
		}
		if book, err = runbook.Parse("saved", saved); err != nil {
			t.Fatal(err)
		}
		p, err := runbook.Resolve(book, state)
		if err != nil {
			t.Fatal(err)
		}
		more := others + len(mustResolve(t, sample(t, file), state).Origin.LeftAlone) - 10
		wantText(t, fmt.Sprint(Advise(p, nil, false)), fmt.Sprintf("record9 and %d more.", more))
	}
}

func TestWhatIsLeftOfAPoolIsNamedBeforeOtherResources(t *testing.T) {
	p := mustResolve(t, withOthers(t, updating, 20, `@change/after/deletion_policy="ABANDON"`), stateOf(prod, livePool("web")))
	wantText(t, p.Origin.LeftAlone[0], "deletion_policy")
}

func TestFilePastALimitIsRefusedWithTheLimit(t *testing.T) {
	empty := repeated(250_001, func(int) string { return "{}" })
	numbers := func(n int) string { return "[" + repeated(n, func(int) string { return "1" }) + "]" }
	pools := repeated(2_001, func(i int) string {
		return fmt.Sprintf(`{"address":"p%d","type":"google_container_node_pool","change":{"actions":["delete"]}}`, i)
	})
	for _, c := range []struct {
		data []byte
		want string
	}{
		{sample(t, updating, "resource_changes=["+empty+"]"), "more than 250000 entries. Plan only"},
		{sample(t, updating, "configuration/root_module/resources=["+empty+"]"), "more than 250000 entries"},
		{sample(t, preview, "diagnostics=["+empty+"]"), "more than 250000 entries. Preview only"},
		{sample(t, updating, "resource_changes=["+pools+"]"), "more than 2000 node pools"},
		{sample(t, updating, "@change/after/@config/tags="+numbers(2_001)), "more than 2000 entries"},
		{sample(t, preview, "@new/x=["+repeated(251, func(int) string { return numbers(2_000) })+"]"), "more than 500000 keys and values"},
	} {
		_, err := read(c.data)
		wantInputError(t, err, c.want)
	}
	inText := `note="\"[` + strings.Repeat(",", 300_000) + `"`
	if _, err := read(sample(t, updating, inText)); err != nil {
		t.Errorf("commas in a string count as entries: %v", err)
	}
}

func TestErrorRepeatsAtMostALineOfTheFile(t *testing.T) {
	long := `"` + strings.Repeat(`some \"words\" é `, 100_000) + `"`
	for want, data := range map[string][]byte{
		"poolmigrate reads":     sample(t, updating, "format_version="+long),
		"lacks its attributes":  sample(t, updating, "resource_changes/0/address="+long, "@change/before=null"),
		"does not take there":   sample(t, updating, "@change/after/@config/disk_size_gb="+long),
		"poolmigrate cannot":    sample(t, updating, "@change/after/"+strings.Repeat("a b ", 100_000)+"=1"),
		"a preview that failed": sample(t, preview, `diagnostics=[{"severity":"error","message":`+long+`}]`),
	} {
		_, err := resolve(data, stateOf(prod, livePool("web")), runbook.Options{})
		if err == nil || len(err.Error()) > 500 {
			t.Errorf("%s: the error is missing or long: %.600v", want, err)
			continue
		}
		wantInputError(t, err, want)
	}
}

// BenchmarkTenfoldOtherChanges reports how much longer ten times as many other changes take. Linear is 10.
func BenchmarkTenfoldOtherChanges(b *testing.B) {
	for name, file := range map[string]string{"terraform": updating, "pulumi": preview} {
		b.Run(name, func(b *testing.B) {
			files := [][]byte{withOthers(b, file, 6_000), withOthers(b, file, 60_000)}
			var took [2]time.Duration
			for b.Loop() {
				for i, data := range files {
					began := time.Now()
					if _, err := resolve(data, stateOf(prod, livePool("web")), runbook.Options{}); err != nil {
						b.Fatal(err)
					}
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
		})
	}
}
