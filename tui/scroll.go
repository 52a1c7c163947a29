package tui

import "poolmigrate/tui/internal/paint"

// scroll is a position in a list that may be longer than its window. It learns both sizes when it is drawn.
type scroll struct {
	// cursor is the selected row, where the list has one. top is the first row shown.
	cursor, top  int
	rows, height int
}

func moves(by func(rows int), page int) []binding {
	const all = 1 << 30
	move := func(rows int) func() { return func() { by(rows) } }
	return []binding{
		bind("up", "up", move(-1)).quiet(), bind("down", "down", move(1)).quiet(),
		bind("pgup", "a page up", move(-page)).quiet(), bind("pgdown", "a page down", move(page)).quiet(),
		bind("home", "to the top", move(-all)).quiet(), bind("end", "to the end", move(all)).quiet(),
	}
}

// withLetters adds vi's keys to moves, for where nothing is being typed.
func withLetters(moves []binding) []binding {
	for i, letter := range []string{"k", "j", "ctrl+u", "ctrl+d", "g", "G"} {
		moves[i] = moves[i].or(letter)
	}
	return moves
}

// textKeys scroll a text.
func (s *scroll) textKeys() []binding {
	return moves(func(rows int) { s.top = clamp(s.top+rows, s.rows-s.height) }, max(s.height-1, 1))
}

// cursorKeys move the cursor among this many rows.
func (s *scroll) cursorKeys(rows int) []binding {
	return moves(func(by int) { s.cursor = clamp(s.cursor+by, rows-1) }, max(s.height-1, 1))
}

func clamp(n, most int) int { return max(min(n, most), 0) }

// window is the range of rows to draw.
func (s *scroll) window(rows, height int) (from, to int) {
	s.rows, s.height = rows, max(height, 0)
	s.top = clamp(s.top, rows-s.height)
	return s.top, min(s.top+s.height, rows)
}

// around is a window that has this row in it.
func (s *scroll) around(row, rows, height int) (from, to int) {
	s.top = max(min(s.top, row), row-height+1)
	return s.window(rows, height)
}

func (s *scroll) text(lines []paint.Line, height int) []paint.Line {
	from, to := s.window(len(lines), height)
	return lines[from:to]
}

// position says which rows the latest window had, unless it had them all.
func (s *scroll) position() paint.Line {
	if s.rows <= s.height {
		return nil
	}
	return paint.Muted.Textf("↑↓ %d-%d of %d", s.top+1, s.top+s.height, s.rows)
}

func pointer(selected bool) paint.Line {
	if selected {
		return paint.Selected.Text("❯ ")
	}
	return paint.Space(2)
}

// emphasis is the tone of a row's name.
func emphasis(selected bool) paint.Tone {
	if selected {
		return paint.Selected
	}
	return paint.Plain
}
