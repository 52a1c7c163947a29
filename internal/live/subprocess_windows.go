package live

import (
	"os/exec"
	"syscall"
)

var shell = []string{"cmd", "/C"}

// detach starts the program with no console, so that it cannot ask for a password there.
func detach(cmd *exec.Cmd) {
	const createNoWindow = 0x08000000
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: createNoWindow}
}
