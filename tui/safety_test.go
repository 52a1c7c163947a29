package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/waiting"
)

// awkward has escape sequences, a bell, a direction override, invalid UTF-8 and wide characters, and is long.
var awkward = strings.Repeat("\x1b[2J\x1b]0;title\a\u009b31m\r\n\u202e\xff注文サービス👩‍👩‍👧é", 4)

func awkwardReview(r *rehearse.Review) {
	r.Findings = stockFindings()[:3]
	f, pool, step := &r.Findings[0], r.Plan.Pools[0], &r.Forecast.Lanes[0].Steps[0]
	f.ID, f.Namespace, f.Message, f.Fix = awkward, awkward, awkward, awkward
	pool.Name, pool.Changes[0].Field, pool.Changes[0].To = awkward, awkward, awkward
	step.Title, step.Commands, r.Forecast.Pacesetter = awkward, []string{awkward}, awkward
}

func awkwardStatus(nodes int, question *waiting.Question) *progress.Status {
	s := draining(nodes)
	wait := waiting.Wait{Object: awkward, Pod: awkward, Reason: awkward, Fix: awkward, Finding: awkward, Level: waiting.Failing}
	s.Run, s.Outage, s.Question, s.Lanes[0].Waits = awkward, awkward, question, []waiting.Wait{wait}
	s.Workloads[1].Name, s.Workloads[1].Wait, s.Events[59].Message = awkward, &wait, awkward
	s.Pools[0].Name, s.Pools[0].State, s.Pools[0].MachineType = awkward, awkward, awkward
	s.Inspected = &progress.Inspection{Workload: s.Workloads[1].ID(), Events: []string{awkward}}
	if nodes > 0 {
		s.Pools[0].Nodes[0].Name, s.Pools[0].Nodes[0].Zone = awkward, awkward
	}
	if nodes%2 == 1 {
		s.Lanes = append(s.Lanes, laneAt(awkward, progress.LaneStuck, 2))
	}
	return s
}

// The frames of a test have no colour, so any control character in one came from the data.
func TestNoKeySizeOrTextBreaksTheFrame(t *testing.T) {
	keys := append(slices.Sorted(maps.Keys(namedKeys)), strings.Split("1 2 3 4 5 a b c d e i n p q r s u w x y / ? 注", " ")...)
	questions := []*waiting.Question{nil, nil, &askStalled, {ID: 7, Step: awkward, Text: awkward, Detail: []string{awkward}, Typed: awkward}}
	rapid.Check(t, func(rt *rapid.T) {
		g := newGuide()
		g.task = newDesk(awkwardReview)
		g.task.Cluster.Project = awkward
		options := Options{Task: &g.task.Task, Lesson: awkward}
		start := rapid.SampledFrom([]string{"wizard", "review", "run", "end"}).Draw(rt, "start")
		if start == "wizard" {
			options = Options{Wizard: &g.Wizard}
		}
		d := drive(t, options)
		if start == "run" || start == "end" {
			d.press("2", "a", awkward, "enter", "a", "enter", "a", "enter", "r", "y")
			d.shows(g.task.run, awkwardStatus(6, nil))
		}
		if start == "end" {
			d.ends(g.task.run, progress.Result{Outcome: progress.Stopped, Message: awkward, Situation: []string{awkward}})
		}
		for range 30 {
			switch what := rapid.IntRange(0, 9).Draw(rt, "what"); {
			case what == 0:
				d.resize(rapid.IntRange(1, 200).Draw(rt, "width"), rapid.IntRange(1, 60).Draw(rt, "height"))
			case what == 1 && g.task.run != nil:
				d.shows(g.task.run, awkwardStatus(rapid.IntRange(0, 200).Draw(rt, "nodes"), rapid.SampledFrom(questions).Draw(rt, "question")))
			default:
				d.press(rapid.SampledFrom(keys).Draw(rt, "key"))
			}
			screen := d.screen()
			unsafe := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
			if !utf8.ValidString(screen) || strings.ContainsFunc(screen, unsafe) {
				rt.Fatalf("the frame is not plain text: %q", screen)
			}
			if header, _, _ := strings.Cut(screen, "\n"); start != "wizard" && !d.root.tooSmall() && !strings.Contains(header, "prod") {
				rt.Fatalf("the header lacks the cluster: %q", header)
			}
		}
	})
}

func TestACommandCopiedFromTheScreenStillRuns(t *testing.T) {
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("no POSIX shell")
	}
	words := []string{"--selector", "a=b", `{"spec": {"unschedulable": true, "why": "it's late"}}`, strings.Repeat("x", 70), "注文 サービス", `back\slash`, "no # comment", "''''''''"}
	var script, want strings.Builder
	for width := 12; width <= 100; width++ {
		command := display.ShellCommand(append([]string{"printf", `%s\n`}, words...)...) + "  # and it's a comment that is longer than a line"
		for _, row := range commandLines([]string{command, "# a comment alone"}, width) {
			if row.Width() > width {
				t.Fatalf("%q is wider than %d", row, width)
			}
			fmt.Fprintln(&script, row)
		}
		fmt.Fprintln(&want, strings.Join(words, "\n"))
	}
	got, err := exec.CommandContext(t.Context(), shell, "-c", script.String()).Output()
	if err != nil {
		t.Fatal(err)
	}
	same(t, "words", want.String(), string(got))
}

func keyboard(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader
}

func TestShowWaitsForTheRunWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	task := newDesk(nil)
	task.Start = func(context.Context, app.Choices) (Engine, error) {
		cancel(errors.New("SIGHUP"))
		return newScriptedRun(), nil
	}
	ending, err := Show(ctx, Options{Input: keyboard(t), Output: io.Discard, Task: &task.Task, Yes: true})
	if err != nil {
		t.Fatal(err)
	}
	same(t, "result", &progress.Result{Outcome: progress.Stopped, Message: "SIGHUP"}, ending.Result)
}

func TestShowReturnsAnErrorThatNoOneIsThereToRead(t *testing.T) {
	refusal := errors.New("someone else holds the run")
	first, unasked := newDesk(nil), newDesk(nil)
	first.Review = func(context.Context, app.Choices) (*rehearse.Review, error) { return nil, refusal }
	unasked.Start = func(context.Context, app.Choices) (Engine, error) { return nil, refusal }
	for _, task := range []*desk{first, unasked} {
		if _, err := Show(t.Context(), Options{Input: keyboard(t), Output: io.Discard, Task: &task.Task, Yes: true}); !errors.Is(err, refusal) {
			t.Errorf("got %v, want the refusal", err)
		}
	}
}

// BenchmarkFrame takes in a new status and draws it, as the screen does ten times a second.
func BenchmarkFrame(b *testing.B) {
	for _, nodes := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			a, run, status := newRoot(b.Context(), Options{Output: io.Discard}), newScriptedRun(), draining(nodes)
			defer a.close()
			for i := range nodes * 2 {
				record := progress.WorkloadRecord{Namespace: "shop", Kind: "Deployment", Name: fmt.Sprint("app-", i), Replicas: 3}
				status.Workloads = append(status.Workloads, progress.WorkloadStatus{WorkloadRecord: record, Ready: 3, Remaining: i % 3})
			}
			a.width, a.height = 160, 50
			a.push(newRunPage(&reviewPage{root: a, task: &Task{}, review: shopReview()}, a.launch(run, false)))
			for b.Loop() {
				next := *status
				run.status = &next
				a.poll()
				a.View()
			}
		})
	}
}
