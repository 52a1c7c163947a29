// Command poolmigrate changes GKE node pools with no outage. This package holds the flags, the wiring, the signals and
// the exit codes; every decision about a migration is made elsewhere.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

// version is set by the linker in a release build.
var version string

func main() {
	a, ctx := newCLI(os.Stdin, os.Stdout, os.Stderr), untilSignalled()
	context.AfterFunc(ctx, func() { exitIfStuck(ctx, a) })
	os.Exit(a.execute(ctx, os.Args[1:]))
}

// exitIfStuck ends a command that has changed nothing and does not answer a signal, because it is in a long computation
// or in a write to a full pipe.
func exitIfStuck(ctx context.Context, a *cli) {
	const toAnswer, toPrint = 3 * time.Second, time.Second
	time.Sleep(toAnswer)
	if a.mustFinish.Load() {
		return
	}
	time.AfterFunc(toPrint, func() { os.Exit(exitStopped) })
	a.newPrinter().Result(failure(ctx, ctx.Err()).Result)
	os.Exit(exitStopped)
}

// untilSignalled returns a context that ends, with the reason as its cause, when the process is asked to stop.
func untilSignalled() context.Context {
	// Once it is asked for, SIGPIPE no longer kills the process, so `| head` cannot end a run midway.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	reasons := map[os.Signal]string{os.Interrupt: "interrupted (SIGINT)", syscall.SIGTERM: "terminated (SIGTERM)"}
	if !signal.Ignored(syscall.SIGHUP) { // nohup asks for the run to outlive its terminal.
		reasons[syscall.SIGHUP] = "the terminal was closed (SIGHUP)"
	}
	received := make(chan os.Signal, 1)
	for stop := range reasons {
		signal.Notify(received, stop)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		cancel(errors.New(reasons[<-received]))
		// One Ctrl-C can arrive twice by way of a wrapper. A later one is an operator who will not wait, and exiting at once is safe.
		first := time.Now()
		for again := range received {
			if again == os.Interrupt && time.Since(first) > 2*time.Second {
				os.Exit(exitStopped)
			}
		}
	}()
	return ctx
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
