package harness

import "syscall"

// diesWithParent has the kernel kill a child when the thread that started it ends, even if the tests are killed.
func diesWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
