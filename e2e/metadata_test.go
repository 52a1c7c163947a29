package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/e2e/harness"
)

// expectNotShown fails the test if a secret is in what a process printed, or in the state directory's logs.
func (m mishap) expectNotShown(secret string, results ...*harness.Result) {
	m.t.Helper()
	var outputs []string
	for _, result := range results {
		outputs = append(outputs, result.Stdout, result.Stderr)
	}
	events, err := filepath.Glob(filepath.Join(m.StateDir, "runs", "*", "events*"))
	if len(events) == 0 {
		m.t.Fatalf("there is no event log: %v", err)
	}
	for _, path := range append(events, filepath.Join(m.StateDir, "poolmigrate.log")) {
		data, err := os.ReadFile(path)
		if err != nil {
			m.t.Fatal(err)
		}
		outputs = append(outputs, string(data))
	}
	for line := range strings.Lines(strings.Join(outputs, "\n")) {
		if at := strings.Index(line, secret); at >= 0 {
			m.t.Errorf("the secret is shown after: %s", line[max(at-120, 0):at])
		}
	}
}

func TestUnchangedMetadataValuesAreShownOnlyWithCommands(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	const secret = "hunter2"
	m := newMishap(t, func(pool *containerpb.NodePool) {
		pool.Config.Metadata = map[string]string{"disable-legacy-endpoints": "true", "api-token": secret, "key": "line\n" + secret}
	})
	change := func(more ...string) []string {
		return slices.Concat([]string{"--pool", "web", "--set", "config.metadata.owner=shop", "--verbose"}, more)
	}
	expectShown := func(result *harness.Result) {
		t.Helper()
		if !strings.Contains(result.Stdout, "api-token="+secret) {
			t.Errorf("--commands does not show the value:\n%s", result.Stdout)
		}
	}
	expectShown(m.Run("plan", change("--commands")...))
	expectShown(m.Run("plan", change("--commands", "-o", "text")...))
	results := []*harness.Result{
		m.Run("plan", change()...).Expect(0, "planned"),
		m.Run("run", change("--yes", "--until", "delete-original")...).Expect(4, "stopped"),
		m.Run("status").Expect(0, "stopped"),
		m.Run("rollback", "--dry-run").Expect(0, "rehearsed"),
		m.Run("resume", "--yes", "--commands").Expect(2, "error"),
	}
	// With the original pool deleted, only the journal has the values for finishing by hand.
	expectShown(m.Run("resume", "--dry-run", "--commands"))
	expectShown(m.Run("rollback", "--dry-run", "--commands"))
	m.expectNotShown(secret, append(results,
		m.Run("resume", "--yes", "--verbose").Expect(0, "done"),
		m.Run("report").Expect(0, "done"),
		m.Run("report", "-o", "markdown").Expect(0, "").Says(`"owner" = "shop"`, `"api-token" = UNCHANGED`),
	)...)
	if got := m.Pool("web").GetConfig().GetMetadata()["api-token"]; got != secret {
		t.Errorf("the final pool's token is %q", got)
	}
}
