package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runbook"
)

// Change is what the operator asked for. Exactly one of Runbook and Source is set: a Terraform or Pulumi plan becomes
// a runbook only when it is laid over the live pools.
type Change struct {
	Runbook *runbook.Runbook
	Source  *iac.Source
	// Flags and Options go over either.
	Flags   runbook.ChangeFlags
	Options runbook.Options
}

// ChangeFromFlags returns the change that flags alone ask for.
func ChangeFromFlags(flags runbook.ChangeFlags, options runbook.Options) (*Change, error) {
	book, err := flags.Runbook()
	if err != nil {
		return nil, err
	}
	return &Change{Runbook: book, Options: options}, cmp.Or(options.Check(), live.ValidateHealthCheck(options.HealthCheck))
}

// WithoutPath leaves out the path of a file error, for a message that names the file itself.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Cluster fills in what the flags leave open of the cluster's name.
func (c *Change) Cluster(given cluster.Ref) (cluster.Ref, error) {
	if c.Source == nil {
		return given.Or(c.Runbook.Cluster), nil
	}
	named, err := c.Source.Cluster(given)
	return given.Or(named), err
}

// Apply returns the runbook with the flags applied. Only a Terraform or Pulumi plan needs the state.
func (c *Change) Apply(state *cluster.State) (book *runbook.Runbook, err error) {
	if c.Source == nil {
		book = c.Runbook.Clone()
	} else if book, err = c.Source.Runbook(state); err != nil {
		return nil, err
	}
	if !reflect.ValueOf(c.Flags).IsZero() {
		if err := book.Add(c.Flags); err != nil {
			return nil, err
		}
	}
	return book, book.Override(c.Options)
}

// saveRunbook never overwrites: the file may be a reviewed runbook, or the very plan that was read. Only its owner may
// read it, since a health check or a metadata value may be secret.
func saveRunbook(path string, book *runbook.Runbook) error {
	data, err := book.YAML()
	if err != nil {
		return err
	}
	if len(data) > runbook.MaxBytes {
		return display.BadInput("cannot save to %s: a runbook may be at most %d MiB. Change fewer pools at once.", path, runbook.MaxBytes>>20)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return display.BadInput("cannot save to %s: %v. Choose another path.", path, WithoutPath(err))
	}
	_, err = file.Write(data)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot save to %s: %w", path, WithoutPath(err)), os.Remove(path))
	}
	return nil
}

// SaveRunbook writes the change of the latest review, with the choices, to a new file.
func (t *Task) SaveRunbook(path string, choices Choices) error {
	book, options := t.runbook.Clone(), chosen(choices)
	options.Accept, options.Reasons = choices.Accept, choices.Reasons
	if err := book.Override(options); err != nil {
		return err
	}
	return saveRunbook(path, book)
}
