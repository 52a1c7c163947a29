package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"

	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
)

type invocation struct {
	code           int
	stdout, stderr string
}

func (i invocation) String() string { return fmt.Sprintf("exit %d\n%s%s", i.code, i.stdout, i.stderr) }

func (i invocation) result(t *testing.T) report.Result {
	t.Helper()
	var last struct {
		Type string
		report.Result
	}
	lines := slices.Collect(strings.Lines(i.stdout))
	if len(lines) == 0 || json.Unmarshal([]byte(lines[len(lines)-1]), &last) != nil || last.Type != "result" {
		t.Fatalf("the last line is no result: %v", i)
	}
	return last.Result
}

// isolate gives a test an empty home and working directory, and no kubeconfig.
func isolate(t *testing.T) (home string) {
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("KUBECONFIG", filepath.Join(home, "absent"))
	t.Chdir(home)
	return home
}

func invoke(ctx context.Context, stdin io.Reader, args ...string) invocation {
	var stdout, stderr bytes.Buffer
	code := newCLI(stdin, &stdout, &stderr).execute(ctx, append([]string{}, args...))
	return invocation{code, stdout.String(), stderr.String()}
}

func poolmigrate(t *testing.T, args ...string) invocation {
	return invoke(t.Context(), strings.NewReader(""), args...)
}

// tripwire returns the flags of a cluster on loopback that hangs up on every caller, and counts them.
func tripwire(t *testing.T) (flags []string, calls *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	calls = &atomic.Int32{}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			calls.Add(1)
			caller.Close()
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		<-done
	})
	url := "http://" + listener.Addr().String()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	write(t, kubeconfig, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "gke_shop_europe-west1_prod",
		"clusters": [{"name": "c", "cluster": {"server": %q}}],
		"contexts": [{"name": "gke_shop_europe-west1_prod", "context": {"cluster": "c"}}]}`, url))
	return []string{"--kubeconfig", kubeconfig, "--gke-endpoint", url, "--compute-endpoint", url}, calls
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestBadInputExits2NamingTheCauseBeforeAnyNetworkCall(t *testing.T) {
	home := isolate(t)
	cluster, calls := tripwire(t)
	write(t, "misspelt.yaml", "apiVersion: poolmigrate/v1\nkind: Runbook\npools:\n  - name: web\n    set: {config: {machinType: n2-standard-8}}\n")
	write(t, "tfplan", "PK\x03\x04binary")
	for line, want := range map[string]string{
		"rnu":                                         "run",
		"plan":                                        "--pool",
		"plan web":                                    "--pool",
		"plan --pool web --machine-typ x":             "Did you mean --machine-type?",
		"plan --pool web --spot --zone x":             "Did you mean --location?",
		"run --pool web --spot --force":               "--accept",
		"plan --pool web --spot false":                "--spot=false",
		"plan --pool web --pool db --spot":            "only once",
		"plan --pool web --spot --cluster=":           "--cluster is empty",
		"plan --pool web --label tier":                "key=value",
		"plan --pool web --taint a=b:Never":           "NoSchedule",
		"plan --pool web --num-nodes 1.5":             "whole number",
		"plan --pool web --spot --soak 5":             "with a unit",
		"plan --pool web --spot --stall-timeout -1s":  "longer than zero",
		"plan --pool web --spot --strategy inplace":   "in-place",
		"plan --pool web --spot --deadline soon":      "--deadline",
		"run --pool web --spot -y --until drain-orig": `Did you mean "drain-original"?`,
		"plan --pool web --set config.machinType=x":   "machineType",
		"plan -f absent.yaml":                         "cannot read absent.yaml",
		"plan -f .":                                   "cannot read .",
		"plan -f misspelt.yaml":                       "line 5",
		"plan -f misspelt.yaml --from-pulumi tfplan":  "only one of",
		"plan --from-terraform tfplan":                "show -json",
		"plan --pool web --spot --save misspelt.yaml": "overwrite",
		"run --pool web --machine-type n2-standard-8": "--yes",
		"resume":                  "--yes",
		"rollback":                "--yes",
		"resume --yes --pool web": "unknown flag: --pool",
		"status ../../etc":        "not the ID of a run",
		"status one two":          "at most 1",
	} {
		args := slices.Concat(strings.Fields(line), cluster)
		if got := poolmigrate(t, args...); got.code != exitBadInput || got.stdout != "" || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: want %q, got %v", line, want, got)
		}
		got := poolmigrate(t, append(args, "-o", "json")...)
		if result := got.result(t); got.code != exitBadInput || result.Outcome != progress.Failed || !strings.Contains(result.Message, want) {
			t.Errorf("%s -o json: want %q, got %v", line, want, got)
		}
	}
	if _, err := os.Stat(filepath.Join(home, ".local")); calls.Load() > 0 || err == nil {
		t.Errorf("%d calls were made, and looking for the state directory gave %v", calls.Load(), err)
	}
}

func TestEverySpellingOfJSONOutputSurvivesAUsageError(t *testing.T) {
	isolate(t)
	for _, spelling := range []string{"-o json", "-ojson", "-o=json", "--output json", "--output=json", "-yo json"} {
		if got := poolmigrate(t, strings.Fields("run --bogus "+spelling)...); got.result(t).Outcome != progress.Failed {
			t.Errorf("%s: %v", spelling, got)
		}
	}
	if got := poolmigrate(t, "demo", "-o", "yaml"); got.code != exitBadInput || !strings.Contains(got.stderr, "text, json") {
		t.Error(got)
	}
}

func TestASignalEndsAWaitForStdin(t *testing.T) {
	isolate(t)
	cluster, _ := tripwire(t)
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, stop := context.WithCancelCause(t.Context())
	stop(errors.New("interrupted"))
	got := invoke(ctx, silent, append([]string{"run", "-f", "-", "--yes", "-o", "json"}, cluster...)...)
	if result := got.result(t); got.code != exitStopped || !strings.Contains(result.Message, "before anything was changed: interrupted") {
		t.Error(got)
	}
}

func TestWithNoTerminalTheBareCommandPrintsHelp(t *testing.T) {
	isolate(t)
	if got := poolmigrate(t); got.code != exitOK || !strings.Contains(got.stdout, "poolmigrate demo") {
		t.Error(got)
	}
	if got := poolmigrate(t, "--version"); got.code != exitOK || !strings.HasPrefix(got.stdout, "poolmigrate version ") {
		t.Error(got)
	}
}

func TestEveryFlagIsInItsCommandsHelpAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range newCLI(nil, nil, nil).rootCommand().Commands() {
		help := poolmigrate(t, command.Name(), "--help").stdout
		if !strings.Contains(help, "Examples:\n  poolmigrate "+command.Name()) {
			t.Errorf("%s has no example", command.Name())
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(help, "--"+flag.Name) || !bytes.Contains(manual, []byte("`--"+flag.Name)) {
				t.Errorf("%s --%s is not in both", command.Name(), flag.Name)
			}
		})
	}
}

func TestEveryExampleInTheHelpIsAValidCommandLine(t *testing.T) {
	root := newCLI(nil, nil, nil).rootCommand()
	for _, command := range append(root.Commands(), root) {
		for example := range strings.Lines(command.Example) {
			_, line, _ := strings.Cut(example, "poolmigrate ")
			line, _, _ = strings.Cut(line, ">")
			a := newCLI(nil, nil, nil)
			found, rest, err := a.rootCommand().Find(strings.Fields(line))
			if err == nil {
				err = errors.Join(found.ParseFlags(rest), found.ValidateArgs(found.Flags().Args()), a.flags.check(found))
			}
			if err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
}

func TestCompletionOffersWhatCanBeKnownWithoutACluster(t *testing.T) {
	isolate(t)
	cluster, _ := tripwire(t)
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"run", "--until"}, "drain-original\n"},
		{[]string{"rollback", "--until"}, "drain-final\n"},
		{[]string{"plan", "--strategy"}, "in-place\n"},
		{[]string{"plan", "--machine-type"}, "n2-standard-8\t8 CPUs, 32 GiB\n"},
		{[]string{"report", "-o"}, "markdown\n"},
		{[]string{"list", cluster[0], cluster[1], "--context"}, "gke_shop_europe-west1_prod\n"},
		{[]string{"demo"}, "sole-tenant"},
	} {
		if got := poolmigrate(t, slices.Concat([]string{"__complete"}, c.args, []string{""})...); !strings.Contains(got.stdout, c.want) {
			t.Errorf("%v: want %q in %v", c.args, c.want, got)
		}
	}
}

func TestAClusterThatCannotBeReadNeverLooksLikeOneWithNoRuns(t *testing.T) {
	isolate(t)
	cluster, calls := tripwire(t)
	got := poolmigrate(t, append([]string{"list", "-o", "json"}, cluster...)...)
	if got.code != exitError || got.result(t).Outcome != progress.Failed || calls.Load() == 0 {
		t.Error(got)
	}
}
