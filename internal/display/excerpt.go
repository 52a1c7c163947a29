package display

import (
	"regexp"
	"strings"
)

// Limits, in bytes, on what a message repeats of its input.
const (
	longestQuote = 120
	// longestWord leaves room for a path or a URN.
	longestWord = 240
	// longestMessage leaves room for ten problems, or for a list of choices.
	longestMessage = 3000
)

var quoteOrWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^\s"]+`)

// Excerpt is as much of a text from a file as fits on a line.
func Excerpt(text string) string { return cutMiddle(text, longestWord) }

// Shorten cuts the middle out of each long quote and word of a message, and of a message that is long even so. The start
// names the place and the end the fix.
func Shorten(message string) string {
	// The first cut keeps the search quick.
	message = quoteOrWord.ReplaceAllStringFunc(cutMiddle(message, 4*longestMessage), func(part string) string {
		if part[0] == '"' {
			return cutMiddle(part, longestQuote)
		}
		return Excerpt(part)
	})
	return cutMiddle(message, longestMessage)
}

func cutMiddle(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit*2/3-len(mark)], text[len(text)-limit/3:]
	// Half of an escape would join up with the mark, or leave a quotation mark that ends the quote early.
	head, tail = strings.TrimRight(head, `\`), strings.TrimLeft(tail, `\"`)
	return strings.ToValidUTF8(head, "") + mark + strings.ToValidUTF8(tail, "")
}
