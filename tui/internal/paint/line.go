// Package paint lays out lines of text for a terminal. Text becomes a Line only through Tone.Text, which makes it
// printable, and escape sequences are added only by a Palette. So no text can reach the terminal as a command.
package paint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"poolmigrate/internal/display"
)

const ellipsis = "…"

// Line is one row of the screen, or a part of one. Its methods never change it.
type Line []span

type span struct {
	text  string
	width int
	tone  Tone
}

// Text makes a line of any text.
func (t Tone) Text(text string) Line {
	text = display.Printable(text)
	return Line{{text, ansi.StringWidth(text), t}}
}

// Textf is Text with formatting.
func (t Tone) Textf(format string, args ...any) Line { return t.Text(fmt.Sprintf(format, args...)) }

// Repeat makes a line of n copies of the text, and an empty one if n is negative.
func (t Tone) Repeat(text string, n int) Line { return t.Text(strings.Repeat(text, max(n, 0))) }

// Wrap breaks text into lines of at most width cells, between words where it can.
func (t Tone) Wrap(text string, width int) []Line {
	width = max(width, 2)
	var lines []Line
	row := ""
	for word := range strings.FieldsSeq(display.Printable(text)) {
		switch {
		case row == "":
			row = word
		case ansi.StringWidth(row)+1+ansi.StringWidth(word) <= width:
			row += " " + word
		default:
			lines, row = append(lines, t.Text(row)), word
		}
		for ansi.StringWidth(row) > width {
			head := ansi.Truncate(row, width, "")
			if head == "" {
				break
			}
			lines, row = append(lines, t.Text(head)), row[len(head):]
		}
	}
	if row != "" {
		lines = append(lines, t.Text(row))
	}
	return lines
}

// Hang wraps text after a lead, and indents the further lines to match.
func (t Tone) Hang(lead Line, text string, width int) []Line {
	lines := t.Wrap(text, width-lead.Width())
	for i, line := range lines {
		lines[i] = Join(lead, line)
		lead = Space(lead.Width())
	}
	return lines
}

// Follow wraps text after a lead that is too long to hang from, and indents the further lines a little.
func (t Tone) Follow(lead Line, text string, width int) []Line {
	text = strings.Join(strings.Fields(display.Printable(text)), " ")
	lines := t.Wrap(text, width-lead.Width())
	if lines == nil {
		return []Line{lead}
	}
	return append([]Line{Join(lead, lines[0])}, t.Hang(Space(2), text[len(lines[0].String()):], width)...)
}

// Name fits a name into exactly width cells. It cuts the middle, since generated names differ at the end.
func (t Tone) Name(name string, width int) Line {
	line := t.Text(name)
	if line.Width() <= width || width < 5 {
		return line.Fit(width)
	}
	tail := width / 2
	end := ansi.TruncateLeft(line[0].text, line.Width()-tail+1, "")
	return t.Text(ansi.Truncate(line[0].text, width-ansi.StringWidth(end), ellipsis) + end).Fit(width)
}

// Tail fits a name into exactly width cells, and keeps its end.
func (t Tone) Tail(name string, width int) Line {
	line := t.Text(name)
	if over := line.Width() - width; over > 0 {
		line = t.Text(ansi.TruncateLeft(line[0].text, over+1, ellipsis))
	}
	return line.Fit(width)
}

// Bar is a gauge that is width cells wide. Only none looks empty, and only all looks full.
func (t Tone) Bar(share float64, width int) Line {
	filled := 0
	switch {
	case share >= 1:
		filled = width
	case share > 0:
		filled = min(max(int(share*float64(width)+0.5), 1), width-1)
	}
	return Join(t.Repeat("■", filled), Muted.Repeat("·", width-filled))
}

// Space is n blank cells.
func Space(n int) Line { return Plain.Repeat(" ", n) }

// Join puts lines end to end.
func Join(parts ...Line) Line { return slices.Concat(parts...) }

// Width is the number of cells that the line takes.
func (l Line) Width() int {
	width := 0
	for _, s := range l {
		width += s.width
	}
	return width
}

// String is the text alone.
func (l Line) String() string {
	var text strings.Builder
	for _, s := range l {
		text.WriteString(s.text)
	}
	return text.String()
}

// Cut shortens the line to at most width cells, and marks the cut.
func (l Line) Cut(width int) Line {
	if l.Width() <= width {
		return l
	}
	var cut Line
	for _, s := range l {
		if width <= 0 {
			break
		}
		if s.width >= width {
			return Join(cut, s.tone.Text(ansi.Truncate(s.text, width-1, "")+ellipsis))
		}
		cut, width = append(cut, s), width-s.width
	}
	return cut
}

// Fit cuts or pads the line to exactly width cells.
func (l Line) Fit(width int) Line {
	l = l.Cut(width)
	return Join(l, Space(width-l.Width()))
}

// Spread puts two lines at the two ends of width cells. The left one gives way.
func Spread(left, right Line, width int) Line {
	right = right.Cut(width)
	if right.Width() > 0 && right.Width() < width {
		right = Join(Space(1), right)
	}
	return Join(left.Fit(width-right.Width()), right)
}
