//go:build unix

package live

import (
	"os/exec"
	"syscall"
)

var shell = []string{"sh", "-c"}

// detach gives the program a session of its own, so that it cannot open the terminal to ask for a password, and so
// that its children end with it.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
