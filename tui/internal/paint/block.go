package paint

import "slices"

// Fill cuts or pads a block to exactly height lines.
func Fill(lines []Line, height int) []Line {
	block := make([]Line, max(height, 0))
	copy(block, lines)
	return block
}

// Clip keeps the first height lines, and marks the last of them if there were more.
func Clip(lines []Line, width, height int) []Line {
	if len(lines) <= height {
		return lines
	}
	lines = Fill(lines, height)
	if height > 0 {
		lines[height-1] = Join(lines[height-1], Muted.Text(" "+ellipsis)).Cut(width)
	}
	return lines
}

// Indent moves a block n cells to the right.
func Indent(lines []Line, n int) []Line {
	indented := make([]Line, len(lines))
	for i, line := range lines {
		indented[i] = Join(Space(n), line)
	}
	return indented
}

// Beside puts a block to the right of one that is given leftWidth cells.
func Beside(left []Line, leftWidth int, right []Line) []Line {
	height := max(len(left), len(right))
	left, right = Fill(left, height), Fill(right, height)
	for i := range left {
		left[i] = Join(left[i].Fit(leftWidth), right[i])
	}
	return left
}

// Rule is a horizontal line with a title on its left and a note on its right. Either may be empty.
func Rule(tone Tone, title, note Line, width int) Line {
	left, right := tone.Text("─"), tone.Text("─")
	if title.Width() > 0 {
		left = Join(left, Space(1), title.Cut(width-4), Space(1))
	}
	if note.Width() > 0 && left.Width()+note.Width()+3 <= width {
		right = Join(Space(1), note, Space(1), right)
	}
	return Join(left, tone.Repeat("─", width-left.Width()-right.Width()), right).Cut(width)
}

// Panel is a block of exactly height lines under a rule.
func Panel(title string, note Line, body []Line, width, height int) []Line {
	return Fill(slices.Concat([]Line{Rule(Muted, Strong.Text(title), note, width)}, body), height)
}

// BoxMargin is how much narrower the inside of a Box is than the box.
const BoxMargin = 4

// Box draws a border around a block.
func Box(tone Tone, title string, note Line, body []Line, width int) []Line {
	box := []Line{Join(tone.Text("╭"), Rule(tone, Strong.Text(title), note, width-2), tone.Text("╮"))}
	for _, line := range body {
		box = append(box, Join(tone.Text("│ "), line.Fit(width-BoxMargin), tone.Text(" │")))
	}
	return append(box, Join(tone.Text("╰"), tone.Repeat("─", width-2), tone.Text("╯")))
}

// Table lines up rows of cells in columns. While it is too wide, the widest column gives way.
func Table(rows [][]Line, width int) []Line {
	const gap = 2
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(cell.Width(), width))
		}
	}
	total := -gap
	for _, w := range widths {
		total += w + gap
	}
	for ; total > width && len(widths) > 0 && slices.Max(widths) > 1; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	lines := make([]Line, len(rows))
	for r, row := range rows {
		for i, cell := range row {
			if i > 0 {
				lines[r] = append(lines[r], Space(gap)...)
			}
			lines[r] = append(lines[r], cell.Fit(widths[i])...)
		}
	}
	return lines
}

// Cells makes a table row of texts in one tone.
func (t Tone) Cells(texts ...string) []Line {
	cells := make([]Line, len(texts))
	for i, text := range texts {
		cells[i] = t.Text(text)
	}
	return cells
}
