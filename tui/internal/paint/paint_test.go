package paint

import (
	"flag"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"
	"pgregory.net/rapid"
)

// TestMain makes the property tests repeatable. The flag -rapid.seed still picks another seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestTextTakesExactlyItsCellsAndWrappingLosesNone(t *testing.T) {
	pieces := []string{"a", "pod-", " ", "注文", "e\u0301", "👩‍👩‍👧", "\x1b[31m", "\t"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 40).Draw(t, "text"), "")
		width := rapid.IntRange(2, 50).Draw(t, "width")
		line := Join(Good.Text(text), Bad.Text(text))
		for _, fitted := range []Line{line.Fit(width), Plain.Name(text, width), Plain.Tail(text, width), Spread(line, line, width), Rule(Muted, line, line, width)} {
			if got := ansi.StringWidth(fitted.String()); got != width {
				t.Fatalf("%q takes %d cells, want %d", fitted, got, width)
			}
		}
		var wrapped strings.Builder
		for _, row := range Plain.Wrap(text, width) {
			if row.Width() > width {
				t.Fatalf("%q is wider than %d", row, width)
			}
			wrapped.WriteString(row.String())
		}
		if got, want := strings.ReplaceAll(wrapped.String(), " ", ""), strings.ReplaceAll(Plain.Text(text).String(), " ", ""); got != want {
			t.Fatalf("wrapping gave %q, want %q", got, want)
		}
	})
}

func TestABarIsEmptyOrFullOnlyIfItsShareIs(t *testing.T) {
	for share, want := range map[float64]string{0: "····", 0.01: "■···", 0.5: "■■··", 0.99: "■■■·", 1: "■■■■", 1.5: "■■■■"} {
		if got := Good.Bar(share, 4).String(); got != want {
			t.Errorf("a share of %v is %s, want %s", share, got, want)
		}
	}
}

// 3:1 is the least contrast that WCAG allows for the parts of an interface.
func TestEveryColourReadsOnLightAndDarkTerminals(t *testing.T) {
	luminance := func(c termenv.Color) float64 {
		_, y, _ := termenv.ConvertToRGB(c).Xyz()
		return y + 0.05
	}
	for _, colour := range []lipgloss.CompleteColor{grey, blue, green, amber, red} {
		for _, ink := range []string{colour.TrueColor, colour.ANSI256} {
			for _, ground := range []string{"#ffffff", "#000000", "#1e1e1e"} {
				a, b := luminance(termenv.TrueColor.Color(ink)), luminance(termenv.RGBColor(ground))
				if contrast := math.Max(a, b) / math.Min(a, b); contrast < 3 {
					t.Errorf("%s on %s has a contrast of %.1f", ink, ground, contrast)
				}
			}
		}
	}
}

func TestColourAddsNothingButColour(t *testing.T) {
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.ANSI256)
	frame := NewPalette(renderer).Render([]Line{Join(Good.Text("✓ \x1b[2J"), Space(2), WarnBadge.Text(" DEMO "))}, 40)
	if want := "✓ \ufffd[2J   DEMO "; frame == want || ansi.Strip(frame) != want {
		t.Errorf("got %q, want %q in colour", frame, want)
	}
}
