package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

// The exit codes.
const (
	exitOK = iota
	exitError
	exitBadInput
	exitRefused
	exitStopped
)

// cli is one invocation.
type cli struct {
	stdin io.Reader
	// stdout is for the screen, and for asking whether it is a terminal. All else is written to outputs.
	stdout  io.Writer
	outputs outputs
	flags   flags
	printer report.Printer
	app     *app.App
	// held collects notices while screenOpen is set.
	held       []string
	screenOpen bool
	noticing   sync.Mutex
	// ending is set once a command has run. It stays nil for help and completion.
	ending *ending
	// mustFinish is set once there may be a run to stop cleanly, or a terminal to restore.
	mustFinish atomic.Bool
	// cleanups run before the result is printed, so that whoever reads it finds the Lease and the locks free.
	cleanups []func()
}

// ending is a command's result and its exit code.
type ending struct {
	report.Result
	code int
	// observed is set if a real run was made with no screen.
	observed *progress.Result
}

func newCLI(stdin io.Reader, stdout, stderr io.Writer) *cli {
	return &cli{
		stdin: stdin, stdout: stdout,
		outputs: outputs{stdout: report.NewStream(stdout), stderr: report.NewStream(stderr)},
	}
}

func (a *cli) execute(ctx context.Context, args []string) int {
	logTo(slog.DiscardHandler)
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.outputs.stdout)
	root.SetErr(a.outputs.stderr)
	a.flags.output = outputIn(args)
	if command, err := root.ExecuteContextC(ctx); err != nil && !a.outputs.stdout.Failed() {
		// Commands report through a.ending. Cobra's own errors are a failed write, or else a flag, an argument or the command's name.
		a.ending = new(failure(ctx, display.BadInput("%v\nSee `%s --help`.", err, command.CommandPath())))
	}
	for _, cleanup := range slices.Backward(a.cleanups) {
		cleanup()
	}
	if a.ending == nil {
		return a.outputs.exitCode(ending{})
	}
	slog.Info("ended", "outcome", a.ending.Outcome, "code", a.ending.code, "message", a.ending.Message)
	a.print().Result(a.ending.Result)
	return a.outputs.exitCode(*a.ending)
}

// outputIn finds the output format on its own, since cobra gives up at the first mistake and JSON is due even then.
func outputIn(args []string) string {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.BoolP("help", "h", false, "")
	output := set.StringP("output", "o", "", "")
	_ = set.Parse(args) // Cobra reports what is wrong with them.
	return *output
}

// action adapts a command's work to cobra.
func (a *cli) action(work func(ctx context.Context, args []string) (ending, error)) func(*cobra.Command, []string) {
	return func(command *cobra.Command, args []string) {
		ctx := command.Context()
		var ended ending
		err := a.prepare(command)
		if err == nil {
			ended, err = work(ctx, args)
		}
		if err != nil {
			run := ended.Run
			ended = failure(ctx, err)
			ended.Run = run
		}
		a.ending = &ended
	}
}

func (a *cli) prepare(command *cobra.Command) error {
	if err := a.flags.check(command); err != nil {
		return err
	}
	store, err := runs.NewStore(a.flags.stateDir)
	// The demo has to work with no home directory.
	if err != nil && (command.Name() != "demo" || a.flags.verbose) {
		return err
	}
	a.app = &app.App{
		Store: store, StateDirGiven: a.flags.stateDir != "", Connection: a.flags.connection, Options: a.flags.options,
		Yes: a.flags.yes, DryRun: a.flags.dryRun, NoHealthCheck: a.flags.noHealthCheck,
		OnlyPools: a.flags.onlyPools, Notice: a.notice,
	}
	a.cleanups = append(a.cleanups, a.app.Close)
	return a.startLog(command.CommandPath())
}

func (a *cli) print() report.Printer {
	if a.printer == nil {
		a.printer = a.newPrinter()
	}
	return a.printer
}

func (a *cli) newPrinter() report.Printer {
	if a.flags.output == outputJSON {
		return report.JSON(a.outputs.stdout, time.Now)
	}
	return report.Text(a.outputs.stdout, a.outputs.stderr, terminalWidth(a.stdout))
}

// widestText keeps paragraphs readable on a very wide terminal.
const widestText = 120

func terminalWidth(out io.Writer) int {
	if file, isFile := out.(*os.File); isFile {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return min(width, widestText)
		}
	}
	return 0
}

// keyboard returns the terminal to take keys from, or nil if there is to be no screen.
func (a *cli) keyboard() io.Reader {
	out, isFile := a.stdout.(*os.File)
	if a.flags.output != "" || a.flags.commands || !isFile || !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	if in, isFile := a.stdin.(*os.File); isFile && term.IsTerminal(int(in.Fd())) {
		return in
	}
	if !a.flags.readsStdin() {
		return nil
	}
	// The change is being piped in, and the operator is still at the terminal.
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return nil
	}
	a.cleanups = append(a.cleanups, func() { _ = terminal.Close() })
	return terminal
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// failure is the ending for an error. Errors arise only before a run starts: from then on the engine gives a result.
func failure(ctx context.Context, err error) ending {
	result := report.Result{Outcome: progress.Failed, Message: err.Error()}
	switch refused, isRefused := errors.AsType[*display.RefusedError](err); {
	case is[*display.InputError](err), is[*runbook.InputError](err):
		result.Message = display.Shorten(result.Message)
		return ending{Result: result, code: exitBadInput}
	case isRefused:
		result.Outcome, result.Next = progress.Refused, refused.Next
	case errors.Is(err, runs.ErrBusy):
		result.Outcome = progress.Refused
	case ctx.Err() != nil:
		result.Outcome, result.Message = progress.Stopped, fmt.Sprintf("Stopped before anything was changed: %v.", context.Cause(ctx))
	}
	return endingOf(result)
}

func endingOf(result report.Result) ending {
	codes := map[progress.Outcome]int{progress.Failed: exitError, progress.Refused: exitRefused, progress.Stopped: exitStopped}
	return ending{Result: result, code: codes[result.Outcome]}
}
