package tui

import (
	"strings"

	"poolmigrate/tui/internal/paint"
)

// commandLines lays out shell commands so that what is copied from the screen still runs: nothing is indented, a line
// that goes on ends in a backslash, and a comment gets lines of its own.
func commandLines(commands []string, width int) []paint.Line {
	var lines []paint.Line
	for _, command := range commands {
		rows, comment := continued(command, width)
		for _, row := range rows {
			lines = append(lines, paint.Accent.Text(row))
		}
		for _, line := range paint.Muted.Wrap(comment, width-2) {
			lines = append(lines, paint.Join(paint.Muted.Text("# "), line))
		}
	}
	return lines
}

// continued breaks a command between words, and a word only if it is longer than a line. A backslash means nothing
// inside single quotes, so those are closed before a break and opened again after it.
func continued(command string, width int) (rows []string, comment string) {
	const breakWidth = len(`'\`)
	var (
		row             string
		used, wordStart int
		quoted, escaped bool
	)
	for i, r := range command {
		if r == '#' && !quoted && wordStart == len(row) {
			comment = command[i+1:]
			break
		}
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
	if rows == nil && strings.TrimSpace(row) == "" {
		return nil, comment
	}
	return append(rows, row), comment
}
