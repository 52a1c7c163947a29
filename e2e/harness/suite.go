package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"k8s.io/klog/v2"
)

// suite is what the tests of one process share.
var suite struct {
	dir string
	// A test holds a slot while it has a plane, so that no more planes are started than there are slots.
	slots chan struct{}
	// starts carries children to the one thread that starts them all, which lives as long as the process.
	starts chan func()

	mu        sync.Mutex
	idle, all []*plane
}

// Main runs the tests and stops what they started. POOLMIGRATE_PLANES says how many control planes they may share.
func Main(m *testing.M) int {
	planes, err := strconv.Atoi(cmp.Or(os.Getenv("POOLMIGRATE_PLANES"), "1"))
	if err != nil || planes < 1 {
		fmt.Fprintln(os.Stderr, "POOLMIGRATE_PLANES must be a number above 0")
		return 2
	}
	if suite.dir, err = os.MkdirTemp("", "poolmigrate-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(suite.dir)
	if signal.Ignored(syscall.SIGHUP) {
		// Under nohup the binary would ignore it too. A signal that is caught is back to its default in a child.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	klog.SetLogger(klog.Logger{})
	suite.slots, suite.starts = make(chan struct{}, planes), make(chan func())
	go func() {
		runtime.LockOSThread()
		for start := range suite.starts {
			start()
		}
	}()
	code := m.Run()
	for _, p := range suite.all {
		p.stop()
	}
	return code
}

// Long leaves a test out of the representative set, which is what -short runs.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("not in the representative set; run without -short")
	}
}

// Missing skips a test for want of a program, or fails it under CI=true.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Cache is the directory in which make installs a tool, such as "opentofu".
func Cache(tool string) string {
	home, _ := os.UserHomeDir() // With no home, the tool is simply not found.
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "poolmigrate", tool)
}

// Tool is the path of a program of the control plane, such as kubectl.
func Tool(t testing.TB, name string) string {
	t.Helper()
	dir := cmp.Or(os.Getenv("POOLMIGRATE_CONTROL_PLANE"), Cache("control-plane"))
	for _, candidate := range []string{filepath.Join(dir, "bin", name), filepath.Join(dir, name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, "no %s in %s: run make test, or set POOLMIGRATE_CONTROL_PLANE to a directory of binaries", name, dir)
	return ""
}

// StartChild starts a command that will not outlive the tests.
func StartChild(cmd *exec.Cmd) error {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	diesWithParent(cmd.SysProcAttr)
	started := make(chan error)
	suite.starts <- func() { started <- cmd.Start() }
	return <-started
}

// Root is the repository's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	if filepath.IsAbs(file) {
		return filepath.Join(file, "..", "..", "..")
	}
	// Under -trimpath, rely on the tests being run from their own directory.
	root, _ := filepath.Abs("..")
	return root
}

var build = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("POOLMIGRATE_BINARY"); given != "" {
		return filepath.Abs(given)
	}
	binary := filepath.Join(suite.dir, "poolmigrate")
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/poolmigrate")
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build poolmigrate: %w\n%s", err, output)
	}
	return binary, nil
})

// Binary is the path of poolmigrate, which is built once unless POOLMIGRATE_BINARY names it.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	must(t, err)
	return binary
}

// borrow waits for a control plane, and gives it back clean when the test ends.
func borrow(t testing.TB) *plane {
	t.Helper()
	tools := map[string]string{}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		tools[name] = Tool(t, name)
	}
	suite.slots <- struct{}{}
	t.Cleanup(func() { <-suite.slots })
	p := takeIdle()
	if p == nil {
		var err error
		// A port that was free can be taken before its server binds it.
		for range 3 {
			if p, err = startPlane(tools); err == nil {
				break
			}
		}
		must(t, err)
		suite.mu.Lock()
		suite.all = append(suite.all, p)
		suite.mu.Unlock()
	}
	t.Cleanup(func() {
		if err := p.reset(); err != nil {
			t.Logf("dropping a control plane that could not be reset: %v", err)
			p.stop()
			return
		}
		suite.mu.Lock()
		defer suite.mu.Unlock()
		suite.idle = append(suite.idle, p)
	})
	return p
}

func takeIdle() *plane {
	suite.mu.Lock()
	defer suite.mu.Unlock()
	if len(suite.idle) == 0 {
		return nil
	}
	p := suite.idle[0]
	suite.idle = suite.idle[1:]
	return p
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
