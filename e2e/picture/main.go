// Picture makes the README's picture: it builds poolmigrate, runs the demo on a pseudo-terminal, and writes what the
// screen shows in the middle of a drain as SVG. Run it from the root of the repository.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/charmbracelet/x/vt"

	"poolmigrate/e2e/terminal"
)

const width, height = 120, 31

func main() {
	path := flag.String("o", "docs/screen.svg", "the file to write")
	flag.Parse()
	if err := takePicture(*path); err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
}

func takePicture(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "poolmigrate-picture")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "poolmigrate")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/poolmigrate").CombinedOutput(); err != nil {
		return fmt.Errorf("build poolmigrate: %w\n%s", err, output)
	}
	screen, err := terminal.Start(exec.CommandContext(ctx, binary, "demo", "--yes"), width, height)
	if err != nil {
		return err
	}
	defer screen.Close()
	var picture string
	err = screen.Until(ctx, func(e *vt.Emulator) bool {
		if midDrain(e) {
			picture = svg(e)
		}
		return picture != ""
	})
	if err != nil {
		return fmt.Errorf("wait for the middle of a drain: %w", err)
	}
	return os.WriteFile(path, []byte(picture), 0o644)
}

var moved = regexp.MustCompile(`✓ \S+/`)

// midDrain holds when some workloads have moved and some have not.
func midDrain(e *vt.Emulator) bool {
	text := e.String()
	return terminal.Drawn(e) && strings.Contains(text, "▸ drain-original") &&
		strings.Contains(text, " to move ") && len(moved.FindAllString(text, -1)) >= 2
}
