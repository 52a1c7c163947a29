//go:build !linux

package harness

import "syscall"

// diesWithParent does nothing here: children are stopped by Main, or by the terminal's interrupt.
func diesWithParent(*syscall.SysProcAttr) {}
