package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"poolmigrate/internal/display"
)

// page lays out text. Every string goes through display.Printable here, so nothing that uses it has to remember to.
type page struct {
	out io.Writer
	// width is the terminal's. It is zero for a file or a pipe, where a paragraph stays on one line for grep.
	width int

	plain, strong, faint, good, caution, bad lipgloss.Style
}

func newPage(out io.Writer, width int) *page {
	plain := lipgloss.NewRenderer(destination(out)).NewStyle()
	return &page{
		out: out, width: width, plain: plain, strong: plain.Bold(true), faint: plain.Faint(true),
		good: plain.Foreground(lipgloss.Color("2")), caution: plain.Foreground(lipgloss.Color("3")), bad: plain.Foreground(lipgloss.Color("1")),
	}
}

func (p *page) blank() { fmt.Fprintln(p.out) }

func (p *page) heading(text string) {
	p.blank()
	p.line(p.strong, 0, text)
}

// line writes text that must not be broken, such as a command.
func (p *page) line(style lipgloss.Style, indent int, text string) {
	fmt.Fprintln(p.out, strings.Repeat(" ", indent)+style.Render(display.Printable(text)))
}

func (p *page) paragraph(style lipgloss.Style, indent int, text string) {
	for _, line := range p.wrap(indent, text) {
		p.line(style, indent, line)
	}
}

// wrap breaks text only at spaces, so that an ID or a flag in it can be copied.
func (p *page) wrap(indent int, text string) []string {
	var lines, words []string
	used := indent
	for word := range strings.FieldsSeq(display.Printable(text)) {
		cells := ansi.StringWidth(word)
		if len(words) > 0 && p.width > 0 && used+cells > p.width {
			lines, words, used = append(lines, strings.Join(words, " ")), nil, indent
		}
		words, used = append(words, word), used+cells+1
	}
	return append(lines, strings.Join(words, " "))
}

// fields writes each label that has a value, with the value wrapped beside it.
func (p *page) fields(fields [][2]string) {
	const column = 10
	for _, field := range fields {
		if label, value := field[0], field[1]; value != "" {
			for _, line := range p.wrap(column, value) {
				p.line(p.plain, 0, fmt.Sprintf("%-*s%s", column, label, line))
				label = ""
			}
		}
	}
}

type row struct {
	style lipgloss.Style
	cells []string
	// below are lines that go under the row and take no part in the columns.
	below []string
}

func styled(style lipgloss.Style, cells ...string) row { return row{style: style, cells: cells} }

func (p *page) table(indent int, rows []row) {
	widths := map[int]int{}
	for _, r := range rows {
		for i, cell := range r.cells {
			widths[i] = max(widths[i], ansi.StringWidth(display.Printable(cell)))
		}
	}
	for _, r := range rows {
		var line strings.Builder
		for i, cell := range r.cells {
			cell = display.Printable(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
		}
		p.line(r.style, indent, strings.TrimRight(line.String(), " "))
		for _, text := range r.below {
			p.line(p.faint, indent+4, text)
		}
	}
}
