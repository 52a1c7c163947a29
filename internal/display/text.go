// Package display writes numbers, lists, commands, errors and untrusted text for people to read.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Count writes a number with its noun, which must take a plain s in the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Some joins the first few names and counts the rest.
func Some(names []string, few int) string {
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

// Printable makes text from the cluster or the user safe for one line of a terminal: nothing in it can move the
// cursor, start an escape sequence or reverse the direction of writing.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// ShellCommand joins words into a POSIX shell command in which each stays one literal word.
func ShellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.ContainsFunc(word, specialToShell) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func specialToShell(r rune) bool {
	plain := r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./:=,@%+", r))
	return !plain
}

// Duration writes a length of time to the precision that people care about: 0.4s, 45s, 4m10s, 21m, 3h05m.
func Duration(d time.Duration) string {
	if d > 0 && d < time.Second {
		return fmt.Sprintf("%.1fs", max(d.Seconds(), 0.1))
	}
	if d = d.Round(time.Second); d < time.Minute {
		return d.String()
	}
	if d < 10*time.Minute {
		return strings.TrimSuffix(fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second), "00s")
	}
	if d = d.Round(time.Minute); d < time.Hour {
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
}

// Seconds is Duration for a number of seconds.
func Seconds(s float64) string { return Duration(time.Duration(s * float64(time.Second))) }

// Advice is something for the operator to do next.
type Advice struct {
	Text    string `json:"text"`
	Warning bool   `json:"warning,omitempty"`
	// Lines are commands or code, to be copied as they are.
	Lines []string `json:"lines,omitempty"`
}

// Capitalize turns one of our own clauses, which start in ASCII, into the start of a sentence.
func Capitalize(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] }

// Sentence ends a clause with one full stop. A clause may end in a message from the cluster, which may have its own.
func Sentence(clause string) string { return Clause(clause) + "." }

// Clause takes the full stop off a sentence.
func Clause(sentence string) string { return strings.TrimRight(sentence, ". ") }

// Clock writes a time of day in UTC.
func Clock(t time.Time) string { return t.UTC().Format("15:04:05 MST") }

// AreOrIs joins some names and the verb that agrees with them.
func AreOrIs(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return Some(names, 3) + " are"
}

// Each is the text of each item, such as its name.
func Each[T any](items []T, text func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

// Alike groups the items that would be written the same, in order, so that a list has each text once.
func Alike[T any](items []T, text func(T) string) (groups [][]T) {
	at := map[string]int{}
	for _, item := range items {
		i, seen := at[text(item)]
		if !seen {
			i, at[text(item)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// CamelCase is a snake_case name as Pulumi spells it.
func CamelCase(snake string) string {
	words := strings.Split(snake, "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
