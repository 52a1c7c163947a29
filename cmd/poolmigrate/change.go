package main

import (
	"context"
	"io"
	"os"
	"slices"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runbook"
)

// readChange finds every mistake that can be known without the cluster.
func (a *cli) readChange(ctx context.Context) (*app.Change, error) {
	f := &a.flags
	c := &app.Change{Flags: f.change, Options: f.options}
	files := slices.DeleteFunc([]string{f.runbook, f.terraform, f.pulumi}, func(path string) bool { return path == "" })
	if len(files) > 1 {
		return nil, display.BadInput("give only one of -f, --from-terraform and --from-pulumi")
	}
	if len(files) == 0 {
		return app.ChangeFromFlags(f.change, f.options)
	}
	err := a.withFile(ctx, files[0], func(name string, file io.Reader) (err error) {
		switch {
		case f.terraform != "":
			c.Source, err = iac.ReadTerraform(name, file)
		case f.pulumi != "":
			c.Source, err = iac.ReadPulumi(name, file)
		default:
			c.Runbook, err = readRunbook(name, file)
		}
		return err
	})
	if err != nil || c.Runbook == nil {
		return c, err
	}
	book, err := c.Apply(nil)
	if err == nil && len(book.Pools)+len(book.Groups) == 0 && book.Origin.Tool == "" {
		return nil, display.BadInput("%s asks for no change: name a pool under pools, or give the change with flags", f.runbook)
	}
	if err == nil && !f.noHealthCheck {
		err = live.ValidateHealthCheck(book.HealthCheck)
	}
	return c, err
}

// readWorkloads is -f for a run that has begun, whose pools no runbook can change.
func (a *cli) readWorkloads(ctx context.Context) error {
	if a.flags.runbook == "" {
		return nil
	}
	return a.withFile(ctx, a.flags.runbook, func(name string, file io.Reader) error {
		book, err := readRunbook(name, file)
		if err == nil && len(book.Workloads) == 0 {
			return display.BadInput("%s has no workloads, and a run that has begun takes nothing else from a runbook: leave -f out", name)
		} else if err == nil {
			a.app.Options.Workloads = book.Workloads
		}
		return err
	})
}

func readRunbook(name string, file io.Reader) (*runbook.Runbook, error) {
	data, err := io.ReadAll(io.LimitReader(file, runbook.MaxBytes+1))
	if err != nil {
		return nil, display.BadInput("cannot read %s: %v", name, app.WithoutPath(err))
	}
	book, err := runbook.Parse(name, data)
	if err != nil {
		return nil, err
	}
	for _, w := range book.Workloads {
		if err := live.ValidateHealthCheck(w.HealthCheck); err != nil {
			return nil, display.BadInput("%s: workloads entry %q: %v", name, w.Name(), err)
		}
	}
	return book, nil
}

// withFile gives up when ctx ends, since a pipe or a terminal can keep a read waiting for ever.
func (a *cli) withFile(ctx context.Context, path string, read func(name string, file io.Reader) error) error {
	done := make(chan error, 1)
	go func() {
		if path == "-" {
			done <- read("stdin", a.stdin)
			return
		}
		file, err := os.Open(path)
		if err != nil {
			done <- display.BadInput("cannot read %s: %v", path, app.WithoutPath(err))
			return
		}
		defer file.Close()
		done <- read(path, file)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
