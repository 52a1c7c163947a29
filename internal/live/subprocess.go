package live

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	// pipeGrace is how long a finished program's children may keep its output open.
	pipeGrace = time.Second
	// keptOutput bounds what is held of a program's output, and quotedOutput what a message repeats of it.
	keptOutput, quotedOutput = 1 << 16, 400
)

// runQuietly runs a program that can neither read the keyboard nor write to the screen, and returns its standard
// output. Its error ends with the last of what the program complained of.
func runQuietly(ctx context.Context, limit time.Duration, env []string, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stdout, stderr tail
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), &stdout, &stderr, pipeGrace
	detach(cmd)
	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return stdout, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = noAnswerError(limit)
	}
	if complaint := lastLines(stderr); complaint != "" {
		err = fmt.Errorf("%w: %s", err, complaint)
	}
	return stdout, err
}

// noAnswerError is the time after which a program was ended.
type noAnswerError time.Duration

func (e noAnswerError) Error() string { return "no answer within " + time.Duration(e).String() }

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-keptOutput, 0):]
	return len(data), nil
}

func lastLines(output []byte) string {
	words := bytes.Join(bytes.Fields(output), []byte(" "))
	if len(words) > quotedOutput {
		return "…" + strings.ToValidUTF8(string(words[len(words)-quotedOutput:]), "")
	}
	return string(words)
}
