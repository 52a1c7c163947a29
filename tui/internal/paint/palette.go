package paint

import (
	"strings"

	"github.com/charmbracelet/lipgloss"
)

// Tone is what a piece of text means. No meaning may rest on a tone alone: without colour they all look the same.
type Tone int

// The tones. A badge is a word on a coloured ground.
const (
	Plain Tone = iota
	Strong
	Muted
	Accent
	Selected
	Good
	Warn
	Bad
	AccentBadge
	WarnBadge
	BadBadge
	tones
)

// Each colour is a mid-tone that reads on white and on black, so the terminal's background need not be known.
var (
	grey  = lipgloss.CompleteColor{TrueColor: "#808890", ANSI256: "244"}
	blue  = lipgloss.CompleteColor{TrueColor: "#3b8eea", ANSI256: "32", ANSI: "6"}
	green = lipgloss.CompleteColor{TrueColor: "#22a05a", ANSI256: "29", ANSI: "2"}
	amber = lipgloss.CompleteColor{TrueColor: "#c7800e", ANSI256: "136", ANSI: "3"}
	red   = lipgloss.CompleteColor{TrueColor: "#e5484d", ANSI256: "167", ANSI: "1"}
)

// Palette turns lines into what a terminal is sent.
type Palette [tones]lipgloss.Style

// NewPalette returns the palette for the terminal behind a renderer, which heeds NO_COLOR.
func NewPalette(r *lipgloss.Renderer) *Palette {
	in := func(colour lipgloss.CompleteColor) lipgloss.Style { return r.NewStyle().Foreground(colour) }
	badge := func(colour lipgloss.CompleteColor) lipgloss.Style { return in(colour).Reverse(true).Bold(true) }
	return &Palette{
		Plain: r.NewStyle(), Strong: r.NewStyle().Bold(true), Muted: in(grey),
		Accent: in(blue), Selected: in(blue).Bold(true), Good: in(green), Warn: in(amber), Bad: in(red),
		AccentBadge: badge(blue), WarnBadge: badge(amber), BadBadge: badge(red),
	}
}

// Render writes a frame, in which no line is wider than width.
func (p *Palette) Render(lines []Line, width int) string {
	var frame strings.Builder
	for i, line := range lines {
		if i > 0 {
			frame.WriteByte('\n')
		}
		line = line.Cut(width)
		for len(line) > 0 {
			n := 1
			for n < len(line) && line[n].tone == line[0].tone {
				n++
			}
			if text := line[:n].String(); line[0].tone == Plain || text == "" {
				frame.WriteString(text)
			} else {
				frame.WriteString(p[line[0].tone].Render(text))
			}
			line = line[n:]
		}
	}
	return frame.String()
}
