// Package noquery keeps Bubble Tea from asking the terminal for its background colour when the program starts. It asks
// in an init function, so in every command, and waits five seconds for a terminal that does not answer. The screen's
// colours suit either background, so the answer is of no use.
//
// A dumb terminal is not asked, so TERM says that it is one until Bubble Tea has been initialized. Go initializes the
// packages that are ready in the order of their paths, and Bubble Tea depends on text/template, which sorts after this
// one. That holds only while this package imports nothing but os. A test of the built program checks it.
package noquery

import "os"

var term, termWasSet = os.LookupEnv("TERM")

// Setting a variable fails only if its name is not valid.
func init() { _ = os.Setenv("TERM", "dumb") }

// Restore puts TERM back. It must be called from the init function of a package that imports Bubble Tea.
func Restore() {
	if termWasSet {
		_ = os.Setenv("TERM", term)
	} else {
		_ = os.Unsetenv("TERM")
	}
}
