package harness

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Line is one line of -o json: an event or the result. Raw has any field that it lacks.
type Line struct {
	Type                        string
	Time                        time.Time
	Pool, Step, Object, Message string

	Run, Outcome          string
	Seconds, DrainSeconds float64
	Changes               []Change
	Findings              []Finding
	Workloads             []Workload
	Cost                  *Cost
	Options               []MachineOption

	Raw []byte `json:"-"`
}

// Cost is that of a result.
type Cost struct {
	Currency                         string
	MonthlyBefore, MonthlyAfter, Run float64
}

// MachineOption is an entry of a result's options.
type MachineOption struct {
	MachineType     string
	NodesPerZone    int
	Monthly         float64
	Flags, Blockers []string
}

// Change is an entry of a result's changes.
type Change struct{ Pool, Field, From, To string }

// Finding is an entry of a result's findings.
type Finding struct {
	ID, Severity, Message, Fix string
	Accepted                   bool
}

// Workload is an entry of a result's workloads.
type Workload struct {
	Namespace, Kind, Name string
	Replicas, MinReady    int
	DowntimeSeconds       float64
	Moves                 int
}

// Finding returns the first finding whose ID starts with the prefix, or nil.
func (l Line) Finding(prefix string) *Finding {
	if i := slices.IndexFunc(l.Findings, func(f Finding) bool { return strings.HasPrefix(f.ID, prefix) }); i >= 0 {
		return &l.Findings[i]
	}
	return nil
}

// Result is how a process ended. Its Line is the last one of type result, if there is one.
type Result struct {
	Line
	// Code is -1 for a process that a signal killed.
	Code           int
	Lines          []Line
	Stdout, Stderr string
	// State has the process's use of CPU and memory.
	State *os.ProcessState

	t testing.TB
}

// Expect ends the test unless the process exited with this code and outcome. The outcome of text output is "".
func (r *Result) Expect(code int, outcome string) *Result {
	r.t.Helper()
	if r.Code != code || r.Outcome != outcome {
		r.t.Fatalf("exit %d, outcome %q; want %d, %q\nstdout ends:\n%s\nstderr ends:\n%s",
			r.Code, r.Outcome, code, outcome, lastLines(r.Stdout, 25), lastLines(r.Stderr, 40))
	}
	return r
}

// Says fails the test unless each phrase is in the result's message or, for text output, anywhere in the output.
func (r *Result) Says(phrases ...string) *Result {
	r.t.Helper()
	text := r.Message
	if r.Outcome == "" {
		text = r.Stdout + r.Stderr
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			r.t.Errorf("%q is not in: %s", phrase, text)
		}
	}
	return r
}

// Environment is all that a child of the tests is given. It has a home of its own, no credentials, and a dead end on
// loopback for its proxy and its metadata server. A request that arrives there fails the test.
func Environment(t testing.TB) []string {
	t.Helper()
	deadEnd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request tried to leave loopback or to find credentials: %s %s%s", r.Method, r.Host, r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(deadEnd.Close)
	home, host := t.TempDir(), deadEnd.Listener.Addr().String()
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "USER=operator", "LANG=C.UTF-8",
		"HTTPS_PROXY=" + deadEnd.URL, "HTTP_PROXY=" + deadEnd.URL, "https_proxy=" + deadEnd.URL, "http_proxy=" + deadEnd.URL,
		"NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1",
		"GCE_METADATA_HOST=" + host, "GCE_METADATA_ROOT=" + host, "GCE_METADATA_IP=" + host,
		"GOOGLE_APPLICATION_CREDENTIALS=" + filepath.Join(home, "no-credentials.json"),
		"CLOUDSDK_CONFIG=" + filepath.Join(home, "gcloud"), "CLOUDSDK_CORE_CHECK_GCE_METADATA=false",
	}
}

// Command is poolmigrate with exactly these arguments, in the Environment. It needs no cluster.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env, cmd.Dir = Environment(t), t.TempDir()
	return cmd
}

// Flags connect poolmigrate to the cluster.
func (c *Cluster) Flags() []string {
	return []string{
		"--gke-endpoint", c.Server.GKEEndpoint(), "--compute-endpoint", c.Server.ComputeEndpoint(), "--billing-endpoint", c.Server.BillingEndpoint(),
		"--kubeconfig", c.Kubeconfig, "--state-dir", c.StateDir,
	}
}

// Command is a command of poolmigrate's with the Flags, which later arguments override. It is for a terminal, or stdin.
func (c *Cluster) Command(command string, args ...string) *exec.Cmd {
	c.t.Helper()
	flags := c.Flags()
	if (command == "run" || command == "plan") && !c.DefaultSettle {
		flags = append(flags, "--settle", "0s")
	}
	return Command(c.t, slices.Concat([]string{command}, flags, args)...)
}

// Start starts a Command with -o json, which a later -o overrides.
func (c *Cluster) Start(command string, args ...string) *Process {
	c.t.Helper()
	return Start(c.t, c.Command(command, slices.Concat([]string{"-o", "json"}, args)...))
}

// Run is Start, then Wait.
func (c *Cluster) Run(command string, args ...string) *Result {
	c.t.Helper()
	return c.Start(command, args...).Wait()
}

// Process is a command that has been started. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

type output struct{ guarded[[]byte] }

func (o *output) Write(data []byte) (int, error) {
	o.update(func(held *[]byte) { *held = append(*held, data...) })
	return len(data), nil
}

// Start starts any command and collects its output.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, 10*time.Second
	must(t, StartChild(cmd))
	go func() {
		_ = cmd.Wait() // The exit code is in the Result.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s\nstdout ends:\n%s\nstderr ends:\n%s", cmd, lastLines(string(p.stdout.get()), 15), lastLines(string(p.stderr.get()), 15))
		}
	})
	return p
}

// Lines are the whole lines of JSON that the process has printed so far.
func (p *Process) Lines() []Line {
	var lines []Line
	for text := range strings.Lines(string(p.stdout.get())) {
		line := Line{Raw: []byte(text)}
		// Another type of line may use one of these names for something else.
		var mismatch *json.UnmarshalTypeError
		if err := json.Unmarshal(line.Raw, &line); (err == nil || errors.As(err, &mismatch)) && line.Type != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await waits for the first event of a type in a step, or in any step for "". It ends the test if the process ends first.
func (p *Process) Await(eventType, step string) Line {
	p.t.Helper()
	return p.AwaitLine(strings.TrimSpace(eventType+" "+step), func(l Line) bool { return l.Type == eventType && (step == "" || l.Step == step) })
}

// AwaitLine waits for the first line that matches. It ends the test if the process ends first.
func (p *Process) AwaitLine(what string, match func(Line) bool) (found Line) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		p.t.Helper()
		exited, lines := p.Exited(), p.Lines()
		i := slices.IndexFunc(lines, match)
		if i < 0 && exited {
			p.t.Fatalf("the process ended with code %d before: %s", p.cmd.ProcessState.ExitCode(), what)
		}
		if i >= 0 {
			found = lines[i]
		}
		return i >= 0
	})
	return found
}

// Signal sends a signal, unless the process has ended. It may be called from any goroutine.
func (p *Process) Signal(signal syscall.Signal) {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("send %v: %v", signal, err)
	}
}

// Kill is kill -9, and returns once the process is gone. It may be called from any goroutine.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait waits for the process to end. It ends the test if the process prints nothing for the length of Patience.
func (p *Process) Wait() *Result {
	p.t.Helper()
	for printed := -1; !p.Exited(); {
		if printed == len(p.stdout.get()) {
			p.t.Fatal("the process is stuck")
		}
		printed = len(p.stdout.get())
		select {
		case <-p.exited:
		case <-time.After(Patience):
		}
	}
	r := &Result{
		Code: p.cmd.ProcessState.ExitCode(), State: p.cmd.ProcessState, Lines: p.Lines(),
		Stdout: string(p.stdout.get()), Stderr: string(p.stderr.get()), t: p.t,
	}
	if n := len(r.Lines); n > 0 && r.Lines[n-1].Type == "result" {
		r.Line = r.Lines[n-1]
	}
	return r
}
