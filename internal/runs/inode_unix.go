//go:build unix

package runs

import (
	"fmt"
	"syscall"
)

// inodeOf tells a file from a copy of it. It returns "" if there is no such file.
func inodeOf(path string) string {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
