package tui

import "poolmigrate/tui/internal/paint"

// commandLines lays out shell commands so that what is copied from the screen still runs: nothing is indented, and a
// line that goes on ends in a backslash.
func commandLines(commands []string, width int) []paint.Line {
	var lines []paint.Line
	for _, command := range commands {
		for _, row := range continued(command, width) {
			lines = append(lines, paint.Accent.Text(row))
		}
	}
	return lines
}

// continued breaks a command between words, and a word only if it is longer than a line. A backslash means nothing
// inside single quotes, so those are closed before a break and opened again after it.
func continued(command string, width int) []string {
	const breakWidth = len(`'\`)
	var (
		rows            []string
		row             string
		used, wordStart int
		quoted, escaped bool
	)
	for _, r := range command {
		cells := paint.Plain.Text(string(r)).Width()
		for !escaped && used > 1 && used+cells+breakWidth > width {
			head, rest := row, ""
			if wordStart > 0 {
				head, rest = row[:wordStart], row[wordStart:]
			} else if quoted {
				head, rest = row+"'", "'"
			}
			rows, row, wordStart = append(rows, head+`\`), rest, 0
			used = paint.Plain.Text(row).Width()
		}
		row, used = row+string(r), used+cells
		switch {
		case escaped:
			escaped = false
		case r == '\'':
			quoted = !quoted
		case r == '\\':
			escaped = !quoted
		case r == ' ' && !quoted:
			wordStart = len(row)
		}
	}
	return append(rows, row)
}
