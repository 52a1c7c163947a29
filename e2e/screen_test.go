package e2e

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/vt"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/e2e/terminal"
)

// seat is an operator at an 80x24 terminal. A method that fails ends the test.
type seat struct {
	*terminal.Terminal
	t *testing.T
}

func sitAt(t *testing.T, command *exec.Cmd, environment ...string) seat {
	t.Helper()
	screen, err := terminal.Start(command, 80, 24, environment...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(screen.Close)
	return seat{screen, t}
}

func (s seat) within(wait func(context.Context) error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	if err := wait(ctx); err != nil {
		s.t.Fatal(err)
	}
}

// sees waits for each text in turn.
func (s seat) sees(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		s.within(func(ctx context.Context) error {
			_, err := s.Await(ctx, text)
			return err
		})
	}
}

// on waits for a text, and then types.
func (s seat) on(text, keys string) {
	s.t.Helper()
	s.sees(text)
	if err := s.Type(keys); err != nil {
		s.t.Fatal(err)
	}
}

// starts waits for a text of the review, and starts the job.
func (s seat) starts(text string) {
	s.t.Helper()
	s.on(text, "r")
	s.on("Go or no-go", "y")
}

func questionOf(step string) string { return "╭─ " + step + " " }

// agrees answers each question until the text shows, and returns the steps that asked.
func (s seat) agrees(until string) (steps []string) {
	s.t.Helper()
	question := regexp.MustCompile(`(?s)╭─ ([a-z-]+) .*(?:Type (\S+) and press Enter|y yes).*╰─`)
	for {
		var asked []string
		s.within(func(ctx context.Context) error {
			return s.Until(ctx, func(e *vt.Emulator) bool {
				if asked = question.FindStringSubmatch(e.String()); asked != nil && slices.Contains(steps, asked[1]) {
					asked = nil
				}
				return terminal.Drawn(e) && (asked != nil || strings.Contains(e.String(), until))
			})
		})
		if asked == nil {
			return steps
		}
		keys := "y"
		if name := asked[2]; name != "" {
			keys = name + terminal.Enter
		}
		s.on(questionOf(asked[1]), keys)
		steps = append(steps, asked[1])
	}
}

// leaves checks the exit code, and that the terminal has been given back.
func (s seat) leaves(want int) {
	s.t.Helper()
	code := 0
	s.within(func(ctx context.Context) (err error) {
		code, err = s.Exit(ctx)
		return err
	})
	if code != want {
		s.t.Fatalf("exit %d, want %d:\n%s", code, want, s.Screen())
	}
	s.Look(func(e *vt.Emulator) {
		if e.IsAltScreen() || e.CursorHidden() {
			s.t.Error("the terminal was left on the alternate screen, or without its cursor")
		}
	})
}

func screenCluster(t *testing.T) *harness.Cluster {
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 4))
	c.Apply(harness.DaemonSet("logs"), harness.Deployment("cart", 4), harness.MaxUnavailable("cart", 1))
	c.Settle()
	return c
}

func screenRun(c *harness.Cluster, more ...string) *exec.Cmd {
	return c.Command("run", append([]string{"--pool", "web", "--machine-type", "n2-standard-8"}, more...)...)
}

func expectOnlyWebOn(t *testing.T, c *harness.Cluster, machineType string) {
	t.Helper()
	if pools, got := c.PoolNames(), c.Pool("web").GetConfig().GetMachineType(); !slices.Equal(pools, []string{"web"}) || got != machineType {
		t.Errorf("pools are %v and web is %q, want web alone on %s", pools, got, machineType)
	}
	if cordoned, fewest := c.Cordoned(), c.FewestReady("cart"); len(cordoned) > 0 || fewest < 3 {
		t.Errorf("cordoned %v, fewest ready %d; want none and at least 3", cordoned, fewest)
	}
}

func TestScreenLeadsFromThePlanToTheEnd(t *testing.T) {
	t.Parallel()
	c := screenCluster(t)
	s := sitAt(t, screenRun(c, "--label", "tier=frontend"))
	s.sees("prod shop/europe-west1-b", "e2-standard-4 → n2-standard-8", "+ config.labels.tier")
	c.ExpectNoChange()
	s.starts("Ready to run")

	s.on(questionOf("create-temporary"), terminal.Enter)
	s.sees("Enter does not confirm")
	if sent := c.Mutations(); len(sent) > 0 {
		t.Fatalf("before any yes, GKE was sent %v", sent)
	}
	s.on(questionOf("create-temporary"), "y")
	s.on(questionOf("cordon-original"), "y")
	s.on("Type web and press Enter", terminal.Enter+terminal.Enter+"y"+terminal.Enter)
	s.sees("Not confirmed")
	if got := c.Pool("web").GetConfig().GetMachineType(); got != harness.MachineType {
		t.Fatalf("the original went without its name typed: web is %q", got)
	}
	if err := s.Resize(160, 50); err != nil {
		t.Fatal(err)
	}
	s.sees("shop/deployment/cart")
	s.on("Not confirmed", "\x7fweb"+terminal.Enter)

	s.sees(questionOf("create-final"))
	if diff := cmp.Diff([]string{"create-final", "cordon-temporary", "delete-temporary"}, s.agrees("✓ Done")); diff != "" {
		t.Errorf("questions of the second half (-want +got):\n%s", diff)
	}
	s.sees("with no downtime", "3 of 4")
	s.on("q quit", "q")
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
	if !strings.Contains(s.Written(), "\x1b[38;2;") {
		t.Error("a colour terminal was sent no colour")
	}
	if s.Bells() < 6 {
		t.Errorf("the bell rang %d times for six questions", s.Bells())
	}
}

func TestWizardMigratesAPoolAfterRehearsingAndSavingIt(t *testing.T) {
	t.Parallel()
	c := screenCluster(t)
	c.Apply(harness.Deployment("admin", 1))
	c.Settle()
	command := harness.Command(t, c.Flags()...)
	s := sitAt(t, command)
	s.on("Which cluster?", terminal.Enter)
	s.on("Which node pool?", terminal.Enter)
	s.on("What should change in pool web?", terminal.Enter)
	s.on("Which machine type?", "n2-standard-8"+terminal.Enter)
	s.on("e2-standard-4 → n2-standard-8", "r")
	s.on("1 blocker to accept or fix", terminal.Enter)
	s.on("surge avoids it", "s")
	s.on("Ready to run", "w")
	s.on("Save as a runbook", terminal.Enter)
	s.on("Saved", "d")
	s.on("REHEARSAL", "q")
	s.on("the cluster was not touched", "\x1b")
	c.ExpectNoChange()
	s.starts("Ready to run")
	s.agrees("✓ Done")
	s.on("q quit", "q")
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
	if fewest := c.FewestReady("admin"); fewest != 1 {
		t.Errorf("the single replica had %d ready pods at its worst, in spite of surge", fewest)
	}
	c.Run("plan", "-f", filepath.Join(command.Dir, "web.yaml")).Expect(0, "unchanged")
}

func TestWizardOffersARunThatCtrlCStopped(t *testing.T) {
	t.Parallel()
	c := screenCluster(t)
	release := c.Hold("cart")
	s := sitAt(t, screenRun(c, "--yes"))
	c.Eventually("the first eviction", func() bool { return c.Moves("cart") > 0 })
	s.on("▸ drain-original", terminal.CtrlC)
	s.leaves(4)
	s.sees("poolmigrate resume", "poolmigrate rollback")
	release()

	s = sitAt(t, harness.Command(t, c.Flags()...))
	s.on("A run was left unfinished", terminal.Enter)
	s.starts("Ready to resume")
	s.agrees("✓ Done")
	s.on("q quit", "q")
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
}

func TestWizardTakesOverARunOfAnotherMachine(t *testing.T) {
	t.Parallel()
	c := screenCluster(t)
	c.Run("run", "--pool", "web", "--machine-type", "n2-standard-8", "--yes", "--until", "delete-original").Expect(4, "stopped")
	c.StateDir = t.TempDir()
	s := sitAt(t, harness.Command(t, c.Flags()...))
	s.on("Which cluster?", terminal.Enter)
	s.on("A run was left unfinished", terminal.Enter)
	s.on("The run is held by", "r")
	s.on("This takes the run over", "y")
	s.agrees("✓ Done")
	s.on("Terraform or Pulumi", "q")
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
}

func TestDemoWizardLeadsToARunWithNoCluster(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	s := sitAt(t, harness.Command(t, "demo", "--wizard"))
	s.on("Which cluster?", terminal.Enter)
	s.on("Which node pool?", terminal.Down+terminal.Enter)
	s.on("What should change in pool web?", terminal.Enter)
	s.on("Which machine type?", "n2 standard 8"+terminal.Enter)
	s.on("e2-standard-4 → n2-standard-8", "r")
	s.on("1 blocker to accept or fix", terminal.Enter)
	s.on("[ ] blocker", " ")
	s.on("Accept 1 finding", "mail is queued"+terminal.Enter)
	s.starts("Accepted because: mail is queued")
	s.on(questionOf("create-temporary"), "y")
	s.sees(questionOf("cordon-original"))
	s.on("A rollback from here would delete web-tmp", "b")
	s.on("Roll back?", "y")
	s.starts("Ready to roll back")
	s.agrees("✓ Rolled back")
	s.on("q quit", "q")
	s.leaves(0)
}

func TestDemoOfACrashGoesOnToTheResume(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	s := sitAt(t, harness.Command(t, "demo", "crash", "--yes"))
	s.sees("▸ drain-original", "poolmigrate resume", "▸ delete-original", "▸ drain-temporary", "▸ delete-temporary")
	s.leaves(0)
}

func TestScreenExplainsAStuckWorkloadAndRollsBack(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	c.Break("cart", "n2-standard-8")
	s := sitAt(t, screenRun(c))
	s.starts("Ready to run")
	s.agrees("1 stuck")
	s.on("❯ ! shop/cart", terminal.Enter)
	s.sees("CrashLoopBackOff", "Outlook")
	s.on("b roll back", "b")
	s.on("Roll back?", "y")
	s.sees("n2-standard-8 → e2-standard-4")
	s.starts("Ready to roll back")
	s.agrees("✓ Rolled back")
	s.on("q quit", "q")
	s.leaves(0)
	expectOnlyWebOn(t, c, harness.MachineType)
}

func TestScreenOffersInPlaceFirstForALabel(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	s := sitAt(t, c.Command("run", "--pool", "web", "--label", "tier=frontend"))
	s.starts("No pod moves.")
	s.agrees("✓ Done")
	s.on("q quit", "q")
	s.leaves(0)
	if label, moves := c.Pool("web").GetConfig().GetLabels()["tier"], c.Moves("cart"); label != "frontend" || moves != 0 {
		t.Errorf("label %q after %d moves, want frontend after none", label, moves)
	}
}

func TestScreenWithYesNeedsNoKeyAndNoColour(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	s := sitAt(t, screenRun(c, "--yes"), "NO_COLOR=1")
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
	if written := s.Written(); !strings.Contains(written, "Overview") {
		t.Error("the screen never opened")
	} else if colour := regexp.MustCompile("\x1b\\[[0-9;]*[1-9][0-9;]*m").FindString(written); colour != "" {
		t.Errorf("under NO_COLOR the terminal was sent %q", colour)
	}
}

func TestScreenMarksOldDataUntilTheAPIServerIsBack(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	proxy, release := c.Proxy(), c.Hold("cart")
	s := sitAt(t, screenRun(c, "--yes"))
	c.Eventually("the first eviction", func() bool { return c.Moves("cart") > 0 })
	proxy.Refuse()
	s.sees("STALE", "Stale for")
	proxy.Restore()
	release()
	s.leaves(0)
	expectOnlyWebOn(t, c, "n2-standard-8")
}

func TestScreenPlaysADryRunMarkedAsARehearsal(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	s := sitAt(t, screenRun(c, "--dry-run"))
	s.sees("DRY RUN")
	s.starts("Ready to rehearse")
	s.sees("REHEARSAL")
	s.agrees("✓ Rehearsed")
	s.on("q quit", "q")
	s.leaves(0)
	c.ExpectNoChange()
}

func TestScreenEndsADryRunThatWasStoppedAsStopped(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := screenCluster(t)
	s := sitAt(t, screenRun(c, "--dry-run"))
	s.starts("Ready to rehearse")
	s.on(questionOf("create-temporary"), "q")
	s.on("! Stopped", "q")
	s.leaves(4)
	s.sees("The rehearsal did not reach its end")
	c.ExpectNoChange()
}

func TestScreenStopsCleanlyOnASignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		command := harness.Command(t, "demo")
		s := sitAt(t, command)
		s.starts("Ready to run")
		s.sees(questionOf("create-temporary"))
		if err := command.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		s.leaves(4)
	}
}

func TestRunStartedUnderNohupOutlivesAHangup(t *testing.T) {
	t.Parallel()
	demo := harness.Command(t, "demo")
	command := exec.Command("sh", append([]string{"-c", `trap "" HUP; exec "$@"`, "sh"}, demo.Args...)...)
	command.Env, command.Dir = demo.Env, demo.Dir
	s := sitAt(t, command)
	s.starts("Ready to run")
	s.sees(questionOf("create-temporary"))
	if err := command.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	s.on(questionOf("create-temporary"), "y")
	s.sees("✓ create-temporary")
}

// A terminal that does not answer would hold the command up for five seconds.
func TestNoCommandAsksTheTerminalForItsColours(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--version"}, {"--help"}, {"demo", "--list"}, {"demo", "-o", "text", "--yes"}} {
		s := sitAt(t, harness.Command(t, args...))
		s.leaves(0)
		if written := s.Written(); written == "" || strings.Contains(written, "\x1b]11;?") {
			t.Errorf("%v printed nothing, or asked for the background colour: %.200q", args, written)
		}
	}
}
