package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/live"
	"poolmigrate/internal/plan"
)

// change is what the operator asked for. Exactly one of runbook and source is set: a Terraform or Pulumi plan becomes
// a runbook only when it is laid over the live pools.
type change struct {
	runbook *plan.Runbook
	source  *iac.Source
	// flags and options go over either.
	flags   plan.ChangeFlags
	options plan.Options
}

// readChange finds every mistake that can be known without the cluster.
func (a *app) readChange(ctx context.Context) (*change, error) {
	f := &a.flags
	c := &change{flags: f.change, options: f.options}
	files := slices.DeleteFunc([]string{f.runbook, f.terraform, f.pulumi}, func(path string) bool { return path == "" })
	if len(files) > 1 {
		return nil, badInput("give only one of -f, --from-terraform and --from-pulumi")
	}
	if len(files) == 0 {
		return flagChange(f.change, f.options)
	}
	err := a.withFile(ctx, files[0], func(name string, file io.Reader) (err error) {
		switch {
		case f.terraform != "":
			c.source, err = iac.ReadTerraform(name, file)
		case f.pulumi != "":
			c.source, err = iac.ReadPulumi(name, file)
		default:
			c.runbook, err = readRunbook(name, file)
		}
		return err
	})
	if err != nil || c.runbook == nil {
		return c, err
	}
	runbook, err := c.over(nil)
	if err == nil && !f.noHealthCheck {
		err = live.ValidateHealthCheck(runbook.HealthCheck)
	}
	return c, err
}

func flagChange(flags plan.ChangeFlags, options plan.Options) (*change, error) {
	runbook, err := flags.Runbook()
	if err != nil {
		return nil, err
	}
	c := &change{runbook: runbook, options: options}
	_, err = c.over(nil)
	return c, err
}

func readRunbook(name string, file io.Reader) (*plan.Runbook, error) {
	data, err := io.ReadAll(io.LimitReader(file, plan.MaxRunbookBytes+1))
	if err != nil {
		return nil, badInput("cannot read %s: %v", name, withoutPath(err))
	}
	return plan.ParseRunbook(name, data)
}

// withFile gives up when ctx ends, since a pipe or a terminal can keep a read waiting for ever.
func (a *app) withFile(ctx context.Context, path string, read func(name string, file io.Reader) error) error {
	done := make(chan error, 1)
	go func() {
		if path == "-" {
			done <- read("stdin", a.stdin)
			return
		}
		file, err := os.Open(path)
		if err != nil {
			done <- badInput("cannot read %s: %v", path, withoutPath(err))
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

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// cluster fills in what the flags leave open of the cluster's name.
func (c *change) cluster(given cluster.Ref) (cluster.Ref, error) {
	if c.source == nil {
		return overlayRef(given, c.runbook.Cluster), nil
	}
	named, err := c.source.Cluster(given)
	return overlayRef(given, named), err
}

// over returns the runbook with the flags applied. Only a Terraform or Pulumi plan needs the state.
func (c *change) over(state *cluster.State) (runbook *plan.Runbook, err error) {
	if c.source == nil {
		runbook = c.runbook.Clone()
	} else if runbook, err = c.source.Runbook(state); err != nil {
		return nil, err
	}
	if !reflect.ValueOf(c.flags).IsZero() {
		if err := runbook.Add(c.flags); err != nil {
			return nil, err
		}
	}
	return runbook, runbook.Override(c.options)
}

// saveRunbook never overwrites: the file may be a reviewed runbook, or the very plan that was read. Only its owner may
// read it, since a health check or a metadata value may be secret.
func saveRunbook(path string, runbook *plan.Runbook) error {
	data, err := runbook.YAML()
	if err != nil {
		return err
	}
	if len(data) > plan.MaxRunbookBytes {
		return badInput("cannot save to %s: a runbook may be at most %d MiB. Change fewer pools at once.", path, plan.MaxRunbookBytes>>20)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return badInput("cannot save to %s: %v. Choose another path.", path, withoutPath(err))
	}
	_, err = file.Write(data)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot save to %s: %w", path, withoutPath(err)), os.Remove(path))
	}
	return nil
}

// everyStep lists the steps of every strategy, forwards and then back.
func everyStep() []string {
	everything := &plan.Plan{Groups: []*plan.Group{{}}}
	for _, strategy := range []plan.Strategy{plan.Recreate, plan.Replace, plan.InPlace} {
		everything.Pools = append(everything.Pools,
			&plan.Pool{Name: string(strategy), Strategy: strategy, Retarget: true, TemporarySize: plan.Size{PerZone: 1}})
	}
	var steps []string
	for _, step := range slices.Concat(engine.StepIDs(everything, false), engine.StepIDs(everything, true)) {
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	return steps
}
