package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"k8s.io/klog/v2"

	"poolmigrate/internal/report"
)

// requestLevel makes client-go log each request's method, URL and status. Higher levels add headers and bodies.
const requestLevel = 6

// logTo takes the libraries' logging too: on stderr it would garble the screen.
func logTo(handler slog.Handler) {
	slog.SetDefault(slog.New(handler))
	klog.SetSlogLogger(slog.Default())
}

// startLog opens the log file, if one is asked for.
func (a *cli) startLog(command string) error {
	path := a.flags.logFile
	if path == "" && !a.flags.verbose {
		return nil
	}
	if path == "" {
		path = filepath.Join(a.app.Store.Dir(), "poolmigrate.log")
		if err := os.MkdirAll(a.app.Store.Dir(), 0o700); err != nil {
			return fmt.Errorf("open the log: %w", err)
		}
	}
	// The file stays open until the process ends, since the libraries' goroutines may log until then.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	a.outputs.log = report.NewStream(file)
	logTo(slog.NewTextHandler(a.outputs.log, &slog.HandlerOptions{Level: slog.Level(-requestLevel)}))
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	if err := klogFlags.Set("v", fmt.Sprint(requestLevel)); err != nil {
		return err
	}
	// The arguments are left out: a health check may hold a secret.
	slog.Info("started", "command", command, "version", buildVersion())
	a.print().Notice("Logging to " + path)
	return nil
}
