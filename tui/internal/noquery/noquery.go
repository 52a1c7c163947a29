// Package noquery keeps Bubble Tea from asking the terminal for its background colour when the program starts. It asks
// in an init function, so in every command, and waits five seconds for a terminal that does not answer. The screen's
// colours suit either background, so the answer is of no use.
//
// Go initializes ready packages in the order of their paths, and Bubble Tea waits for packages of the standard library
// that sort after this one. This package must therefore import nothing but Lip Gloss. A test holds the order.
package noquery

import "github.com/charmbracelet/lipgloss"

func init() { lipgloss.SetHasDarkBackground(true) }
