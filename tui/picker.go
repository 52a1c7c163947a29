package tui

import (
	"maps"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/tui/internal/paint"
)

// picker is a page that asks for one row of a table.
type picker struct {
	root            *root
	ref             cluster.Ref
	title, question string
	columns         []string
	options         []option
	// typed, if set, makes this a search: typing filters at once, and text that matches no row can be chosen as it is.
	typed func(string)
	// rank, if set, says whether the option with this index matches, and how well.
	rank func(at int, query string) (rank int, matches bool)

	filter filter
	scroll scroll
}

type option struct {
	cells []paint.Line
	// detail is shown under the table while the row is selected.
	detail []string
	// keys are what can be done with the row. Enter should be among them.
	keys []binding
}

func (p *picker) open() {
	p.filter = newFilter(func() { p.scroll.cursor = 0 })
	p.filter.editing = p.typed != nil
	p.root.push(p)
}

func (p *picker) heading() (cluster.Ref, string, paint.Line) { return p.ref, p.title, nil }

func (p *picker) field() *field { return p.filter.field() }

// rankOf is lower for a better match. By default only an exact match of the first cell goes ahead of the rest.
func (p *picker) rankOf(at int) (rank int, matches bool) {
	query := p.filter.input.text()
	if p.rank != nil {
		return p.rank(at, query)
	}
	texts := make([]string, len(p.options[at].cells))
	for i, cell := range p.options[at].cells {
		texts[i] = cell.String()
	}
	if texts[0] == query {
		return 0, true
	}
	return 1, p.filter.matches(texts...)
}

// shown are the options that match, the best first.
func (p *picker) shown() []option {
	byRank := map[int][]option{}
	for at, o := range p.options {
		if rank, matches := p.rankOf(at); matches {
			byRank[rank] = append(byRank[rank], o)
		}
	}
	var shown []option
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		shown = append(shown, byRank[rank]...)
	}
	if text := p.filter.input.text(); shown == nil && p.typed != nil {
		return []option{{
			cells: paint.Plain.Cells(text), detail: []string{"This is not in the list. It is checked with the rest of the change."},
			keys: []binding{bind("enter", "use it as typed", func() { p.typed(text) })},
		}}
	}
	return shown
}

func (p *picker) bindings() []binding {
	shown := p.shown()
	moves := p.scroll.cursorKeys(len(shown))
	var keys []binding
	if len(shown) > 0 {
		keys = shown[p.scroll.cursor].keys
	}
	switch {
	case p.typed != nil:
		return slices.Concat(keys, []binding{bind("esc", "back", p.root.pop)}, moves)
	case p.filter.editing:
		return slices.Concat(p.filter.bindings(), moves)
	}
	return slices.Concat(keys, p.filter.bindings(), p.root.leaveKeys(), withLetters(moves))
}

func (p *picker) view(width, height int) []paint.Line {
	shown := p.shown()
	head := slices.Concat([]paint.Line{nil}, paint.Indent(paint.Strong.Wrap(p.question, width-2), 1))
	head = append(head, paint.Join(paint.Space(1), p.filter.view(width-2)))
	if len(shown) == 0 {
		return append(head, paint.Muted.Text("   Nothing matches."))
	}
	rows := [][]paint.Line{paint.Muted.Cells(p.columns...)}
	for i, o := range shown {
		rows = append(rows, slices.Concat(emphasis(i == p.scroll.cursor).Cells(o.cells[0].String()), o.cells[1:]))
	}
	table := paint.Table(rows, width-4)
	detail := paint.Clip(paragraphs(paint.Plain, shown[p.scroll.cursor].detail, width-2), width-2, height/3)
	room := height - len(head) - 2 - len(detail)
	from, to := p.scroll.around(p.scroll.cursor, len(shown), room)
	var list []paint.Line
	for i := from; i < to; i++ {
		list = append(list, paint.Join(paint.Space(1), pointer(i == p.scroll.cursor), table[i+1]))
	}
	return slices.Concat(head, paint.Indent(table[:1], 3), paint.Fill(list, room),
		[]paint.Line{paint.Rule(paint.Muted, nil, p.scroll.position(), width)}, paint.Indent(detail, 1))
}
