package main

import (
	"fmt"

	"poolmigrate/internal/app"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
)

// outputs are where an invocation writes. log is nil unless one was asked for.
type outputs struct{ stdout, stderr, log *report.Stream }

// exitCode is the ending's code, unless that says success and output was lost. It reports each loss on stderr.
func (o outputs) exitCode(ended ending) int {
	diagnostics, code := report.Text(o.stderr, o.stderr, 0), ended.code
	for _, output := range []struct {
		name   string
		stream *report.Stream
	}{{"standard output", o.stdout}, {"standard error", o.stderr}, {"the log file", o.log}} {
		if output.stream == nil || output.stream.Lost() == nil {
			continue
		}
		message := fmt.Sprintf("cannot write to %s: %v. What was written there is incomplete.", output.name, app.WithoutPath(output.stream.Lost()))
		if ended.Message != "" {
			message += "\nThat did not stop the command. Its result: " + ended.Message
		}
		if ended.Observed {
			message += "\nFor the details, run `poolmigrate report " + ended.Run + "`."
		}
		diagnostics.Result(report.Result{Outcome: progress.Failed, Message: message})
		code = max(code, exitError)
	}
	return code
}
