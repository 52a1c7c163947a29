package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
)

func TestThePlanReadsAsAgreed(t *testing.T) {
	var out bytes.Buffer
	Text(&out, nil, 60).Review(shopReview(""), true)
	golden(t, "plan.txt", &out)
}

func TestTheAdviceReadsAsAgreed(t *testing.T) {
	var out bytes.Buffer
	Text(&out, nil, 80).Result(Advised(shopAdvice("")))
	golden(t, "advice.txt", &out)
}

func TestTheChangeRecordReadsAsAgreed(t *testing.T) {
	var out bytes.Buffer
	Text(&out, nil, 0).Record(NewRecord(shopHistory("")))
	golden(t, "record.md", &out)
}

func TestListAndStatusGiveTheStepTheHolderAndTheNextAction(t *testing.T) {
	var out bytes.Buffer
	run := Describe(shopHistory("").Summary, false)
	Text(&out, nil, 0).Runs([]RunInfo{run, {ID: "db-20261101-0000", State: Unreadable, Problem: "the journal is damaged at line 2"}})
	Text(&out, nil, 0).Status(run)
	golden(t, "status.txt", &out)
}

func TestAStopEndsWithWhatIsTrueAndTheWayOn(t *testing.T) {
	var out bytes.Buffer
	printer := Text(&out, nil, 0)
	for _, event := range shopHistory("").Events {
		printer.Event(event)
	}
	printer.Result(shopStop(""))
	golden(t, "stop.txt", &out)
}

func TestAnErrorGoesToStderrAlone(t *testing.T) {
	var out, diagnostics bytes.Buffer
	Text(&out, &diagnostics, 0).Result(Result{Outcome: progress.Failed, Message: "no pool\nChoose from: web"})
	if want := "Error: no pool\n  Choose from: web\n"; out.Len() > 0 || diagnostics.String() != want {
		t.Errorf("stdout %q, stderr %q", &out, &diagnostics)
	}
}

func TestARollbackShowsTheChangesTurnedRound(t *testing.T) {
	review := shopReview("")
	review.Rollback = true
	var out bytes.Buffer
	Text(&out, nil, 0).Review(review, false)
	first := Forecast(review, progress.Rehearsed, "").Changes[0]
	if !strings.Contains(out.String(), "n2-standard-8 -> e2-standard-4") || first.To != "e2-standard-4" {
		t.Errorf("first change %+v in:\n%s", first, &out)
	}
}

func TestALongTableLeavesOutOnlyWorkloadsWithNoDowntime(t *testing.T) {
	var records []progress.WorkloadRecord
	for i := range 100 {
		records = append(records, progress.WorkloadRecord{Kind: "Deployment", Name: fmt.Sprint("w", i), DowntimeSeconds: float64(i % 2 * 7)})
	}
	var out bytes.Buffer
	newPage(&out, 0).workloads(records, observedRows, false)
	if strings.Count(out.String(), " 7s\n") != 50 || !strings.Contains(out.String(), "and 50 more workloads") {
		t.Errorf("got:\n%s", &out)
	}
}

func printEverything(printer Printer, taint string) {
	history := shopHistory(taint)
	printer.Notice("Saved" + taint)
	printer.Review(shopReview(taint), true)
	for _, event := range history.Events {
		printer.Event(event)
	}
	printer.Runs([]RunInfo{Describe(history.Summary, true)})
	printer.Status(Describe(history.Summary, false))
	printer.Record(NewRecord(history))
	printer.Result(Advised(shopAdvice(taint)))
	printer.Result(shopStop(taint))
}

func TestTextFromTheClusterCannotDriveTheTerminalOrAddALine(t *testing.T) {
	var clean, out bytes.Buffer
	printEverything(Text(&clean, &clean, 0), "")
	printEverything(Text(&out, &out, 0), "\x1b[2J\a\r\nDone.\u009b\u202e")
	dangerous := func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }
	if strings.ContainsFunc(out.String(), dangerous) || strings.Count(out.String(), "\n") != strings.Count(clean.String(), "\n") {
		t.Errorf("got:\n%q", &out)
	}
}

func TestTextFromTheClusterStaysTextInMarkdown(t *testing.T) {
	var out bytes.Buffer
	Text(&out, nil, 0).Record(NewRecord(shopHistory(" <img src=x> [a](b) `c` *d* e|f \\|g https://h\n# i")))
	escaped := regexp.MustCompile(`\\.`)
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "    ") {
			continue // Code.
		}
		bare := escaped.ReplaceAllString(line, "")
		if strings.ContainsAny(bare, "<>[]`*") || strings.Contains(bare, "e|f") || strings.Contains(bare, "|g") ||
			strings.Contains(bare, "://") || strings.Contains(bare, "# i") {
			t.Errorf("markup got through: %s", line)
		}
	}
}

func TestEveryJSONLineHasATypeAndAUTCTimeAndNoNull(t *testing.T) {
	var out bytes.Buffer
	printEverything(JSON(&out, func() time.Time { return startTime }), "\n\"")
	for line := range strings.Lines(out.String()) {
		var object struct{ Type, Time string }
		if err := json.Unmarshal([]byte(line), &object); err != nil || object.Type == "" || !strings.HasSuffix(object.Time, "Z") ||
			strings.Contains(line, "null") {
			t.Errorf("%v in %s", err, line)
		}
	}
}

func TestTheResultHasEveryFieldEvenWhenThereIsNothingToSay(t *testing.T) {
	var out bytes.Buffer
	JSON(&out, func() time.Time { return startTime }).Result(Result{Outcome: progress.Failed, Message: "no"})
	want := `{"type":"result","time":"2026-12-25T22:00:00Z","schema":1,"run":"","outcome":"error","message":"no",` +
		`"seconds":0,"drainSeconds":0,"changes":[],"findings":[],"workloads":[]}` + "\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryTimeInWhichNothingWasObservedIsListed(t *testing.T) {
	event := func(kind progress.EventType, minute int) progress.Event {
		return progress.Event{Type: kind, Time: at(minute)}
	}
	started, ended := progress.EventStarted, progress.EventEnded
	for _, c := range []struct {
		name        string
		invocations []int
		events      []progress.Event
		want        string
	}{
		{"watched throughout", []int{0}, []progress.Event{event(started, 0), event(ended, 60)}, ""},
		{"an outage", []int{0}, []progress.Event{event(started, 0), event(progress.EventOutage, 5), event(progress.EventRecovered, 9), event(ended, 60)}, "5-9 "},
		{"parked", []int{0, 30}, []progress.Event{event(started, 0), event(ended, 10), event(started, 30), event(ended, 60)}, "10-30 "},
		{"killed in an outage", []int{0, 30}, []progress.Event{event(started, 0), event(progress.EventOutage, 5), event(started, 30), event(ended, 60)}, "5-30 "},
		{"taken from here", []int{0, 30}, []progress.Event{event(started, 0), event(progress.EventEvicted, 10)}, "10-60 "},
		{"taken over here", []int{0, 30}, []progress.Event{event(started, 30), event(ended, 60)}, "0-30 "},
		{"never here", []int{0}, nil, "0-60 "},
	} {
		summary := &progress.Summary{Run: &history.Run{Started: at(0), Updated: at(60)}}
		for _, minute := range c.invocations {
			summary.Invocations = append(summary.Invocations, history.Invocation{Time: at(minute)})
		}
		got := ""
		for _, period := range unobserved(summary, c.events) {
			got += fmt.Sprintf("%v-%v ", period.From.Sub(startTime).Minutes(), period.To.Sub(startTime).Minutes())
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
