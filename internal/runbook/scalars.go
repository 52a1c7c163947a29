package runbook

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"poolmigrate/internal/display"
)

// Values are read from the text that was typed, by the type of the field that they are for. YAML's own guesses would
// turn the label 1.10 into 1.1, and 010 nodes into 8.

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

var wholeNumber = regexp.MustCompile(`^\+?(0|[1-9][0-9]*)(\.0)?$`)

// parseWhole reads a number that is not negative, as no number of a pool or a runbook can be.
func parseWhole(text string, bits int) (int64, error) {
	parts := wholeNumber.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not a whole number of 0 or more: write digits only, with no unit or leading zero", text)
	}
	number, err := strconv.ParseInt(parts[1], 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%s is too large", text)
	}
	return number, nil
}

func parseCount(text string) (int, error) {
	count, err := parseWhole(text, 32)
	return int(count), err
}

// ParseDuration reads a length of time that is not negative.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a length of time: write it with a unit, such as 90s, 15m or 2h", text)
	}
	return duration, nil
}

// formatDuration writes 15m where Go would write 15m0s.
func formatDuration(duration time.Duration) string {
	text := duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// parseChoice returns the choice that a text names, in any case and with or without its underscores or hyphens.
func parseChoice(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if display.Fold(choice) == display.Fold(text) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%q is not known. %s", text, display.Suggest(text, choices))
}

// parseDeadline reads a moment, a time of day (the next one, in now's time zone) or a length of time from now.
func parseDeadline(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if !at.After(now) {
				at = at.AddDate(0, 0, 1)
			}
			return at, nil
		}
	}
	if duration, err := ParseDuration(text); err == nil {
		return now.Add(duration), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write 05:30 (local time), 2027-01-31T05:30:00Z or a length such as 2h", text)
}
