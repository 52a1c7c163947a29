package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/display"
)

var cliChange = []string{"--pool", "web", "--machine-type", "n2-standard-8"}

func cliWith(more ...string) []string { return slices.Concat(cliChange, more) }

func cliCluster(t *testing.T) *harness.Cluster {
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 2))
	c.Settle()
	return c
}

func cliExpectNothingWritten(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.ExpectNoChange()
	if entries, _ := os.ReadDir(c.StateDir); len(entries) > 0 {
		t.Errorf("the state directory has %v", entries)
	}
}

// cliPrinted returns the last command of this verb that a process told the operator to type.
func cliPrinted(t *testing.T, r *harness.Result, verb string) (command string) {
	t.Helper()
	for line := range strings.Lines(r.Stdout + r.Stderr) {
		if strings.HasPrefix(line, "  poolmigrate "+verb+" ") {
			command = strings.TrimSpace(line)
		}
	}
	if command == "" {
		t.Fatalf("no %s command in:\n%s%s", verb, r.Stdout, r.Stderr)
	}
	return command
}

// cliType runs a printed command as it is, in a fresh shell that knows nothing of the cluster.
func cliType(t *testing.T, command string) *harness.Result {
	t.Helper()
	shell := exec.Command("sh", "-c", display.ShellCommand(harness.Binary(t))+strings.TrimPrefix(command, "poolmigrate"))
	shell.Env, shell.Dir = harness.Environment(t), t.TempDir()
	return harness.Start(t, shell).Wait()
}

func TestRefusedRunWritesNothingAndAConsentReachesTheRecord(t *testing.T) {
	t.Parallel()
	c := cliCluster(t)
	c.Apply(harness.StatefulSet("redis", 1))
	c.Settle()
	const downtimeID, reason = "downtime:shop/statefulset/redis", "CHG-1042 <b>|agreed"

	refused := c.Run("run", cliWith("--yes")...).Expect(3, "refused").Says(downtimeID)
	if refused.Run != "" || refused.Finding(downtimeID) == nil || len(refused.Changes) != 1 {
		t.Errorf("the result is %s", refused.Raw)
	}
	c.Run("plan", cliWith("-o", "text")...).Expect(3, "").Says("--accept "+downtimeID, "e2-standard-4 -> n2-standard-8")
	cliExpectNothingWritten(t, c)

	saved := filepath.Join(t.TempDir(), "web.yaml")
	c.Run("plan", cliWith("--accept", "downtime:shop/*", "--reason", reason, "--save", saved)...).Expect(0, "planned")
	cliExpectNothingWritten(t, c)
	run := c.Run("run", "-f", saved, "--yes").Expect(0, "done")
	c.Run("run", "-f", saved, "--yes").Expect(0, "unchanged")

	c.Run("report", "-o", "markdown").Expect(0, "").Says("# Change record: "+run.Run, downtimeID, `CHG-1042 &lt;b&gt;\|agreed`, "watched throughout")
	reported := c.Run("report", run.Run).Expect(0, "done")
	byName := func(a, b harness.Workload) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(run.Workloads, byName)
	slices.SortFunc(reported.Workloads, byName)
	if diff := cmp.Diff(run.Workloads, reported.Workloads); diff != "" || len(run.Workloads) != 2 || run.Workloads[1].MinReady != 0 {
		t.Errorf("the run saw %+v, and the report differs by:\n%s", run.Workloads, diff)
	}
}

func TestPrintedCommandsWorkAsTheyAreWhateverTheContextHasBecome(t *testing.T) {
	t.Parallel()
	c := cliCluster(t)
	c.StateDir = filepath.Join(t.TempDir(), "it's my state")
	stopped := c.Run("run", cliWith("--yes", "--until", "create-temporary", "-o", "text")...).Expect(4, "").Says("What is true now")
	if !strings.HasSuffix(stopped.Stdout, cliPrinted(t, stopped, "rollback")+"\n") {
		t.Errorf("the output does not end with the commands:\n%s", stopped.Stdout)
	}

	for _, edit := range [][]string{{"set-context", "elsewhere", "--cluster", "none"}, {"use-context", "elsewhere"}} {
		kubectl := exec.Command(harness.Tool(t, "kubectl"), slices.Concat([]string{"--kubeconfig", c.Kubeconfig, "config"}, edit)...)
		kubectl.Env = harness.Environment(t)
		harness.Start(t, kubectl).Wait().Expect(0, "")
	}
	c.Run("resume", "--yes", "--cluster", "staging", strings.Fields(cliPrinted(t, stopped, "resume"))[2]).Expect(2, "error").Says("belongs to cluster")
	cliType(t, cliPrinted(t, stopped, "resume")+" --until cordon-original").Expect(4, "")
	cliType(t, cliPrinted(t, stopped, "rollback")).Expect(0, "").Says("Rollback plan")
	if pools := c.PoolNames(); len(pools) != 1 || len(c.Cordoned()) > 0 || c.Pool("web").GetConfig().GetMachineType() != harness.MachineType {
		t.Errorf("pools %v, cordoned %v", pools, c.Cordoned())
	}
}

func TestSecondOperatorIsToldHowToTakeOverAndTheFirstLearnsThatItIsOver(t *testing.T) {
	t.Parallel()
	c := cliCluster(t)
	first := c.StateDir
	release := c.Hold("cart")
	running := c.Start("run", cliWith("--yes", "--until", "drain-original")...)
	running.Await("evicted", "drain-original")
	var status struct{ Run, State, Step, Holder, Next string }
	if err := json.Unmarshal(c.Run("status").Expect(0, "unchanged").Lines[0].Raw, &status); err != nil ||
		status.State != "running" || status.Step != "drain-original" || !strings.HasSuffix(status.Holder, first) || status.Next == "" {
		t.Errorf("status is %+v: %v", status, err)
	}
	c.Run("resume", "--yes").Expect(3, "refused").Says(status.Run, status.Holder)
	release()
	running.Wait().Expect(4, "stopped")

	c.StateDir = t.TempDir()
	c.Run("list", "-o", "text").Expect(0, "").Says(status.Run, "stopped", "delete-original")
	refused := c.Run("run", cliWith("--yes", "-o", "text")...).Expect(3, "").Says(status.Run, status.Holder)
	cliType(t, cliPrinted(t, refused, "resume")).Expect(0, "")

	c.StateDir = first
	before := len(c.Mutations())
	c.Run("resume", "--yes").Expect(0, "done").Says("already done")
	c.Server.Hide("GetCluster")
	c.Run("status").Expect(0, "done")
	if len(c.Mutations()) != before {
		t.Errorf("the first operator changed something: %v", c.Mutations()[before:])
	}
}

func TestFinishedRunIsRolledBackOnlyByItsIDAndPastNoNewBlocker(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := cliCluster(t)
	id := c.Run("run", cliWith("--yes")...).Expect(0, "done").Run
	c.Apply(harness.Deployment("mailer", 1))
	c.Settle()
	before := len(c.Mutations())
	c.Run("rollback", "--yes").Expect(2, "error").Says(id)
	c.Run("rollback", id, "--yes").Expect(3, "refused").Says("shop/deployment/mailer")
	rehearsed := c.Run("rollback", id, "--dry-run", "--surge").Expect(0, "rehearsed")
	if len(c.Mutations()) != before || rehearsed.Changes[0].To != harness.MachineType {
		t.Errorf("sent %v and forecast %s", c.Mutations()[before:], rehearsed.Raw)
	}
	c.Run("rollback", id, "--yes", "--surge").Expect(0, "rolled-back")
	if c.FewestReady("mailer") != 1 || c.Pool("web").GetConfig().GetMachineType() != harness.MachineType {
		t.Errorf("mailer fell to %d, and the pool is %v", c.FewestReady("mailer"), c.Pool("web"))
	}
}

func TestRunOutlivesAClosedStdoutAndLogsToItsFile(t *testing.T) {
	t.Parallel()
	c := cliCluster(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	run := c.Command("run", cliWith("--yes", "--verbose", "--health-check", "true hunter2")...)
	run.Stdout, run.Stderr = writer, writer
	if err := harness.StartChild(run); err != nil {
		t.Fatal(err)
	}
	if err := run.Wait(); err != nil || c.Pool("web").GetConfig().GetMachineType() != "n2-standard-8" {
		t.Fatalf("%v, with pools %v", err, c.PoolNames())
	}
	log, _ := os.ReadFile(filepath.Join(c.StateDir, "poolmigrate.log"))
	for text, wanted := range map[string]bool{"/eviction": true, "event=step-done": true, "hunter2": false, "Bearer": false} {
		if strings.Contains(string(log), text) != wanted {
			t.Errorf("%q is in the log: %t", text, !wanted)
		}
	}

	complete := func(args ...string) *harness.Result {
		return harness.Start(t, harness.Command(t, slices.Concat([]string{"__complete", args[0]}, c.Flags(), args[1:], []string{""})...)).Wait()
	}
	complete("plan", "--pool").Says("web\tn2-standard-8\n")
	complete("report").Says(c.Run("status").Run + "\tdone\n")
}

func TestStateDirectoryThatCannotBeWrittenLeavesTheClusterUntouched(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := cliCluster(t)
	c.StateDir = filepath.Join(c.Kubeconfig, "under-a-file")
	c.Run("run", cliWith("--yes")...).Expect(1, "error").Says("state directory")
	c.ExpectNoChange()
}
