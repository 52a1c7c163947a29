package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
	"poolmigrate/tui/internal/paint"
)

// form is the page on which a pool's change is put together.
type form struct {
	wizard
	ref  cluster.Ref
	pool poolFacts

	machineType, diskType, diskSize, imageType, spot, nodes *setting
	serviceAccount, minNodes, maxNodes                      *setting
	soak, healthCheck, deadline                             *setting
	labels, taints                                          []*setting
	// advice is by the settings that a price depends on: Spot, and the disk's type and size.
	advice map[[3]string]*advise.Advice
	scroll scroll
}

// setting is one value as it is and as it should be. A label or a taint that is absent is empty.
type setting struct{ from, to string }

func unchanged(value string) *setting { return &setting{value, value} }

// changed is the new value, and empty if there is none.
func (s *setting) changed() string {
	if s.to == s.from {
		return ""
	}
	return s.to
}

// formRow is a row of the form. One that only does something has no setting.
type formRow struct {
	name, help string
	setting    *setting
	removable  bool
	enter      binding
}

func newForm(w wizard, ref cluster.Ref, pool poolFacts) *form {
	config, autoscaling := pool.spec.GetConfig(), pool.spec.GetAutoscaling()
	diskType, diskSize := machine.BootDisk(config)
	f := &form{
		wizard: w, ref: ref, pool: pool,
		machineType: unchanged(machine.TypeOf(config)), diskType: unchanged(diskType), diskSize: unchanged(strconv.Itoa(diskSize)),
		imageType: unchanged(config.GetImageType()), spot: unchanged(onOff(config.GetSpot())), nodes: unchanged(strconv.Itoa(pool.perZone)),
		serviceAccount: unchanged(cmp.Or(config.GetServiceAccount(), "default")),
		minNodes:       unchanged(strconv.Itoa(int(autoscaling.GetMinNodeCount()))), maxNodes: unchanged(strconv.Itoa(int(autoscaling.GetMaxNodeCount()))),
		soak: &setting{}, healthCheck: &setting{}, deadline: &setting{}, advice: map[[3]string]*advise.Advice{},
	}
	for _, key := range slices.Sorted(maps.Keys(config.GetLabels())) {
		f.labels = append(f.labels, unchanged(key+"="+config.GetLabels()[key]))
	}
	for _, taint := range config.GetTaints() {
		f.taints = append(f.taints, unchanged(plan.FormatTaint(taint)))
	}
	return f
}

func (f *form) rows() []formRow {
	edit := func(name string, s *setting, help string, do func()) formRow {
		return formRow{name: name, help: help, setting: s, enter: bind("enter", "edit", do)}
	}
	number := func(name string, s *setting, least int, help string) formRow {
		return edit(name, s, help, func() { f.askNumber(name, help, s, least) })
	}
	text := func(name string, s *setting, help string, check func(string) error) formRow {
		return edit(name, s, help, func() { f.askText(name, help, s, check) })
	}
	rows := []formRow{
		edit("Machine type", f.machineType, "See the suggestions, or search the machine types by name, CPUs or memory.", f.askMachine),
		edit("Disk type", f.diskType, "The type of each node's boot disk.", func() {
			f.askOneOf("disk type", f.diskType, machine.BootDiskTypes(f.machineType.to))
		}),
		number("Disk size, GB", f.diskSize, 1, "The size of each node's boot disk."),
		edit("Image type", f.imageType, "The nodes' operating system.", func() {
			f.askOneOf("image type", f.imageType, []string{"COS_CONTAINERD", "UBUNTU_CONTAINERD"})
		}),
		edit("Spot", f.spot, "Spot machines cost less, and Google can take them back at any time.", func() { f.spot.to = onOff(f.spot.to == "off") }),
		number("Nodes per zone", f.nodes, 0, "Left alone, the pool keeps the size that it has when the run starts."),
	}
	if f.pool.spec.GetAutoscaling().GetMaxNodeCount() > 0 {
		rows = append(rows,
			number("Min nodes", f.minNodes, 0, "The autoscaler's minimum in each zone."),
			number("Max nodes", f.maxNodes, 1, "The autoscaler's maximum in each zone."))
	}
	rows = append(rows, f.listRows("Label", "Write a label as key=value.", &f.labels, checkLabel)...)
	rows = append(rows, f.listRows("Taint", "Write a taint as key=value:Effect, such as team=ml:NoSchedule.", &f.taints, checkTaint)...)
	rows = append(rows,
		text("Service account", f.serviceAccount, "The e-mail address of the nodes' Google service account.", func(string) error { return nil }),
		text("Soak", f.soak, "How long to hold before each deletion, such as 10m.", checkSoak),
		text("Health check", f.healthCheck, "A URL or a command that must pass before each step and while evicting.", func(string) error { return nil }),
		text("Deadline", f.deadline, "Start nothing new after this: 05:30, 2026-12-26T02:00:00Z or 2h.", func(deadline string) error {
			return runbook.Options{Deadline: deadline}.Check()
		}))
	return append(rows, formRow{
		name: "Review the change →", help: "See the diff, the findings and the forecast. Nothing is changed yet.", enter: bind("enter", "review", f.submit),
	})
}

func checkSoak(text string) error {
	_, err := runbook.ParseDuration(text)
	return err
}

func checkLabel(text string) error {
	if key, _, paired := strings.Cut(text, "="); !paired || key == "" {
		return fmt.Errorf("%q is not a label: write key=value", text)
	}
	return nil
}

func checkTaint(text string) error {
	_, err := runbook.ParseTaint(text)
	return err
}

func (f *form) listRows(name, help string, list *[]*setting, check func(string) error) []formRow {
	ask := func(s *setting) func() {
		return func() {
			f.root.prompt(name, help, cmp.Or(s.to, s.from), func(text string) error {
				if err := check(text); err != nil {
					return err
				}
				if s.to = text; !slices.Contains(*list, s) {
					*list = append(*list, s)
				}
				return nil
			})
		}
	}
	var rows []formRow
	for _, s := range *list {
		if *s != (setting{}) {
			rows = append(rows, formRow{name: name, help: help, setting: s, removable: true, enter: bind("enter", "edit", ask(s))})
		}
	}
	return append(rows, formRow{name: "+ Add a " + strings.ToLower(name), help: help, enter: bind("enter", "add", ask(&setting{}))})
}

// askText takes an empty answer for no change.
func (f *form) askText(name, help string, s *setting, check func(string) error) {
	f.root.prompt(name, help, s.changed(), func(text string) error {
		if err := check(text); text != "" && err != nil {
			return err
		}
		s.to = cmp.Or(text, s.from)
		return nil
	})
}

func (f *form) askNumber(name, help string, s *setting, least int) {
	f.root.prompt(name, help+" It is "+s.from+" now.", "", func(text string) error {
		n, err := strconv.Atoi(cmp.Or(text, s.to))
		if err != nil || n < least {
			return fmt.Errorf("%q is not a whole number of at least %d", text, least)
		}
		s.to = strconv.Itoa(n)
		return nil
	})
}

func (f *form) askOneOf(what string, s *setting, values []string) {
	rows := make([][]string, len(values))
	for i, value := range values {
		rows[i] = []string{value, ""}
	}
	f.search(what, s, []string{strings.ToUpper(what)}, rows)
}

// search asks for one of the rows, whose first cell is the value and whose last is a note.
func (f *form) search(what string, s *setting, columns []string, rows [][]string) *picker {
	set := func(value string) { s.to = cmp.Or(value, s.to); f.root.pop() }
	p := &picker{root: f.root, ref: f.ref, title: "Step 3 of 3", question: "Which " + what + "? Type to search.", columns: columns, typed: set}
	current := 0
	for i, row := range rows {
		cells := paint.Plain.Cells(row...)
		if row[0] == s.from {
			cells, current = append(paint.Plain.Cells(row[:len(row)-1]...), paint.Accent.Text("← now")), i
		}
		p.options = append(p.options, option{cells: cells, keys: []binding{bind("enter", "choose", func() { set(row[0]) })}})
	}
	p.scroll = scroll{cursor: current, top: max(current-3, 0)}
	p.open()
	return p
}

// change is what differs from the pool as it is, and reports whether anything does.
func (f *form) change() (runbook.ChangeFlags, bool) {
	c := runbook.ChangeFlags{Pool: f.pool.spec.GetName(), MachineType: f.machineType.changed(), DiskType: f.diskType.changed(), ImageType: f.imageType.changed()}
	number := func(s *setting) *int {
		if n, err := strconv.Atoi(s.changed()); err == nil {
			return &n
		}
		return nil
	}
	c.DiskSize, c.NumNodes, c.MinNodes, c.MaxNodes = number(f.diskSize), number(f.nodes), number(f.minNodes), number(f.maxNodes)
	c.ServiceAccount = f.serviceAccount.changed()
	if spot := f.spot.changed(); spot != "" {
		c.Spot = new(spot == "on")
	}
	c.Labels, c.RemoveLabels = edits(f.labels, func(label string) string { key, _, _ := strings.Cut(label, "="); return key })
	c.Taints, c.RemoveTaints = edits(f.taints, func(text string) string {
		taint, err := runbook.ParseTaint(text)
		if err != nil {
			return text
		}
		taint.Value = ""
		return plan.FormatTaint(taint)
	})
	return c, !reflect.DeepEqual(c, runbook.ChangeFlags{Pool: c.Pool})
}

func (f *form) options() runbook.Options {
	options := runbook.Options{HealthCheck: f.healthCheck.to, Deadline: f.deadline.to}
	if soak, err := time.ParseDuration(f.soak.to); err == nil {
		options.Soak = &soak
	}
	return options
}

// edits are the entries to set, and the slots that no entry fills any more.
func edits(list []*setting, slot func(string) string) (set, remove []string) {
	for _, s := range list {
		if s.changed() != "" {
			set = append(set, s.to)
		}
		refilled := func(other *setting) bool { return other.to != "" && slot(other.to) == slot(s.from) }
		if s.from != "" && !slices.ContainsFunc(list, refilled) {
			remove = append(remove, slot(s.from))
		}
	}
	return set, remove
}

func (f *form) submit() {
	a := f.root
	change, differs := f.change()
	if !differs {
		a.fail(errors.New("nothing has been changed yet: go to a setting and press Enter to edit it"))
		return
	}
	options := f.options()
	load(a, "Reading the cluster", func(ctx context.Context) (*Task, error) { return f.Open(ctx, f.ref, change, options) },
		func(task *Task) { a.review(task, false) })
}

func (f *form) heading() (cluster.Ref, string, paint.Line) { return f.ref, "Step 3 of 3", nil }

func (f *form) field() *field { return nil }

func (f *form) bindings() []binding {
	rows := f.rows()
	row := rows[f.scroll.cursor]
	s := row.setting
	return slices.Concat([]binding{row.enter, bind("r", "review the change", f.submit)},
		when(row.removable && s.to != "", bind("x", "remove", func() { s.to = "" })),
		when(s != nil && s.to != s.from, bind("u", "undo", func() { s.to = s.from })),
		f.root.leaveKeys(), withLetters(f.scroll.cursorKeys(len(rows))))
}

func (f *form) view(width, height int) []paint.Line {
	rows := f.rows()
	list := make([]paint.Line, len(rows))
	for i, row := range rows {
		selected := i == f.scroll.cursor
		name := emphasis(selected).Text(row.name)
		if row.setting != nil {
			name = paint.Join(name.Fit(17), row.setting.view())
		}
		list[i] = paint.Join(paint.Space(1), pointer(selected), name)
	}
	head := []paint.Line{nil, paint.Strong.Textf(" What should change in pool %s?", f.pool.spec.GetName()), nil}
	help := paint.Indent(paint.Plain.Wrap(rows[f.scroll.cursor].help, width-2), 1)
	room := height - len(head) - 1 - len(help)
	from, to := f.scroll.around(f.scroll.cursor, len(list), room)
	return slices.Concat(head, paint.Fill(list[from:to], room), []paint.Line{paint.Rule(paint.Muted, nil, f.scroll.position(), width)}, help)
}

func (s *setting) view() paint.Line {
	switch {
	case s.to == s.from:
		return paint.Muted.Text(s.from)
	case s.to == "":
		return paint.Bad.Text("- " + s.from + " (removed)")
	case s.from == "":
		return paint.Good.Text("+ " + s.to)
	}
	return paint.Join(paint.Muted.Text(s.from+" → "), paint.Good.Text(s.to))
}
