package display

import (
	"os/exec"
	"strings"
	"testing"
	"time"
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

func TestDurationsKeepThePrecisionThatMatters(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", time.Millisecond: "0.1s", 45 * time.Second: "45s", 59900 * time.Millisecond: "1m", 250 * time.Second: "4m10s",
		1270 * time.Second: "21m", 3599 * time.Second: "1h00m", 185 * time.Minute: "3h05m",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}
