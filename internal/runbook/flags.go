package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/plan"
)

// ChangeFlags are the flags that describe a change to one pool. What is nil or empty was not given.
type ChangeFlags struct {
	Pool                             string
	MachineType, DiskType, ImageType string
	NewName, ServiceAccount          string
	// Each of these may hold several items with commas between them, as gcloud's flags do.
	Labels, RemoveLabels, Taints, RemoveTaints []string
	// Set are PATH=VALUE assignments.
	Set                                    []string
	DiskSize, NumNodes, MinNodes, MaxNodes *int
	Spot                                   *bool
}

// Runbook returns the runbook that says the same. Its errors are *InputError.
func (f ChangeFlags) Runbook() (*Runbook, error) {
	runbook := &Runbook{}
	return runbook, runbook.Add(f)
}

// Add lays the flags over the runbook's entry for their pool, or adds one. The pool need not be named if the runbook
// has just one. Its errors are *InputError, and leave the runbook as it was.
func (r *Runbook) Add(flags ChangeFlags) error {
	given, err := flags.change()
	if err != nil {
		return position{}.wrap("", err)
	}
	i := slices.IndexFunc(r.Pools, func(c *PoolChange) bool { return c.Name == flags.Pool || flags.Pool == "" && len(r.Pools) == 1 })
	switch {
	case flags.Pool == "" && given.asksNothing() && len(r.Pools)+len(r.Groups) > 0:
		return nil
	case flags.Pool == "" && i < 0:
		return &InputError{Message: "say which pool to change, with --pool NAME"}
	case i >= 0:
		if given, err = r.Pools[i].overriddenBy(given); err != nil {
			return position{}.wrap("", err)
		}
	}
	if err := given.check(); err != nil {
		return given.wrap(err)
	}
	if i < 0 {
		r.Pools = append(r.Pools, given)
	} else {
		r.Pools[i] = given
	}
	return nil
}

func (c *PoolChange) overriddenBy(flags *PoolChange) (*PoolChange, error) {
	merged := *c
	if flags.NewName != "" {
		merged.NewName, merged.NamePrefix = flags.NewName, ""
	}
	merged.NumNodes = cmp.Or(flags.NumNodes, c.NumNodes)
	merged.RemoveTaints = slices.Concat(c.RemoveTaints, flags.RemoveTaints)
	merged.AddTaints = editTaints(slices.Clone(c.AddTaints), flags.RemoveTaints, flags.AddTaints)
	var err error
	merged.Set, err = c.Set.with(flags.Set.edits...)
	return &merged, err
}

func editTaints(taints, remove, add []*containerpb.NodeTaint) []*containerpb.NodeTaint {
	for _, pattern := range remove {
		taints = slices.DeleteFunc(taints, func(taint *containerpb.NodeTaint) bool { return taintMatches(pattern, taint) })
	}
	for _, taint := range add {
		taints = withTaint(taints, taint)
	}
	return taints
}

func (f ChangeFlags) change() (*PoolChange, error) {
	change := &PoolChange{Name: f.Pool, NewName: f.NewName, NumNodes: f.NumNodes}
	edits, err := f.edits()
	if err != nil {
		return nil, err
	}
	for i, e := range edits {
		if slices.ContainsFunc(edits[:i], func(earlier edit) bool { return e.contains(earlier) && !e.equal(earlier) }) {
			return nil, fmt.Errorf("the flags give %s two different values: keep one", e.path)
		}
	}
	if change.Set, err = change.Set.with(edits...); err != nil {
		return nil, err
	}
	for _, text := range splitList(f.Taints...) {
		taint, err := ParseTaint(text)
		if err != nil {
			return nil, fmt.Errorf("--taint %s: %w", text, err)
		}
		if slices.ContainsFunc(change.AddTaints, func(t *containerpb.NodeTaint) bool {
			return plan.SameKeyAndEffect(t, taint) && t.GetValue() != taint.GetValue()
		}) {
			return nil, fmt.Errorf("the flags give taint %s two different values: keep one", taint.GetKey())
		}
		change.AddTaints = withTaint(change.AddTaints, taint)
	}
	for _, text := range splitList(f.RemoveTaints...) {
		pattern, err := parseTaintPattern(text)
		if err != nil {
			return nil, fmt.Errorf("--remove-taint %s: %w", text, err)
		}
		change.RemoveTaints = append(change.RemoveTaints, pattern)
	}
	return change, nil
}

func (f ChangeFlags) edits() ([]edit, error) {
	var edits []edit
	var problems []error
	add := func(flag string, more []edit, err error) {
		// A line number would point into the flag's own JSON.
		if input, is := errors.AsType[*InputError](err); is {
			err = errors.New(input.Message)
		}
		if edits = append(edits, more...); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", flag, err))
		}
	}
	set := func(flag, path, text string) {
		if text != "" {
			more, err := parseAssignment(path + "=" + text)
			add(flag, more, err)
		}
	}
	set("--machine-type", "config.machineType", f.MachineType)
	set("--disk-type", "config.diskType", f.DiskType)
	set("--image-type", "config.imageType", f.ImageType)
	if f.DiskSize != nil {
		set("--disk-size", "config.diskSizeGb", strconv.Itoa(*f.DiskSize))
		add("--disk-size", nil, checkDiskSize(int64(*f.DiskSize)))
	}
	set("--service-account", "config.serviceAccount", f.ServiceAccount)
	if f.MinNodes != nil {
		set("--min-nodes", "autoscaling.minNodeCount", strconv.Itoa(*f.MinNodes))
	}
	if f.MaxNodes != nil {
		set("--max-nodes", "autoscaling.maxNodeCount", strconv.Itoa(*f.MaxNodes))
	}
	if f.Spot != nil {
		set("--spot", "config.spot", strconv.FormatBool(*f.Spot))
	}
	for _, label := range splitList(f.Labels...) {
		more, err := labelEdit(label, false)
		add("--label "+label, more, err)
	}
	for _, label := range splitList(f.RemoveLabels...) {
		more, err := labelEdit(label, true)
		add("--remove-label "+label, more, err)
	}
	for _, assignment := range f.Set {
		more, err := parseAssignment(assignment)
		add("--set", more, err)
	}
	return edits, cmp.Or(problems...)
}

func labelEdit(text string, remove bool) ([]edit, error) {
	key, value, hasValue := strings.Cut(text, "=")
	switch {
	case remove && hasValue:
		return nil, fmt.Errorf("give the label's key alone, as in --remove-label %s", key)
	case !remove && !hasValue:
		return nil, errors.New("write a label as key=value, such as tier=frontend")
	}
	if err := checkPair("label", key, value); err != nil {
		return nil, err
	}
	path, err := parsePath("config.labels." + key)
	if err != nil || remove {
		return []edit{{path: path}}, err
	}
	// The value is taken as typed, so that a label may be "null".
	entry, err := readEntry(textNode(value), path)
	return []edit{entry}, err
}
