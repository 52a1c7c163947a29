package cluster

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPrintableLeavesNothingThatATerminalWouldObey(t *testing.T) {
	if got, want := Printable("a\x1b[2Jb\r\n\u009b\u202e界"), "a\ufffd[2Jb  \ufffd\ufffd界"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryWordOfAShellCommandReachesTheProgramAsItIs(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no sh to try it on")
	}
	words := []string{"plain", "", "two words", "it's", "$(echo x)", "`echo x`", "*", "~", "a;b", "#", `\`, "界"}
	out, err := exec.Command("sh", "-c", ShellCommand(append([]string{"printf", `%s\n`}, words...)...)).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v", out, err)
	}
}
