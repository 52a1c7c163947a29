package main

import (
	"fmt"
	"html"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
)

const (
	cellWidth, cellHeight, baseline, margin = 9, 19, 14, 16
	paper, ink                              = "#16181d", "#d8dce3"
)

func svg(e *vt.Emulator) string {
	var out strings.Builder
	w, h := e.Width()*cellWidth+2*margin, e.Height()*cellHeight+2*margin
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="15">`+"\n", w, h)
	fmt.Fprintf(&out, "<title>poolmigrate demo, draining the original pool</title>\n"+`<rect width="%d" height="%d" rx="8" fill="%s"/>`+"\n", w, h, paper)
	for y := range e.Height() {
		for x := 0; x < e.Width(); {
			style, text, end := word(e, x, y)
			draw(&out, style, text, x, end, y)
			x = end
		}
	}
	return out.String() + "</svg>\n"
}

// word is the run of cells from x that have one style, and are either all blank or all not.
func word(e *vt.Emulator, x, y int) (style uv.Style, text string, end int) {
	first := e.CellAt(x, y)
	for end = x; end < e.Width(); end++ {
		cell := e.CellAt(end, y)
		if !cell.Style.Equal(&first.Style) || (cell.Content == " ") != (first.Content == " ") {
			break
		}
		text += cell.Content
	}
	return first.Style, text, end
}

// draw gives each word its place and its length, so that columns line up in whatever font the viewer has.
func draw(out *strings.Builder, style uv.Style, text string, from, to, row int) {
	x, y, length := margin+from*cellWidth, margin+row*cellHeight, (to-from)*cellWidth
	fill, weight := hex(style.Fg), ""
	if style.Attrs&uv.AttrReverse != 0 {
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s" shape-rendering="crispEdges"/>`+"\n", x, y, length, cellHeight, fill)
		fill = paper
	}
	if style.Attrs&uv.AttrBold != 0 {
		weight = ` font-weight="bold"`
	}
	if strings.TrimSpace(text) != "" {
		fmt.Fprintf(out, `<text x="%d" y="%d" textLength="%d" fill="%s"%s>%s</text>`+"\n", x, y+baseline, length, fill, weight, html.EscapeString(text))
	}
}

func hex(c color.Color) string {
	if c == nil {
		return ink
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}
