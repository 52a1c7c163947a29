package tui

import (
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
)

// How well a word fits a machine type, the best first. Those of all words add up.
const (
	fitsExactly = iota
	fitsMemory
	// fitsStart is worse than the others together, so that n2d comes after every n2.
	fitsStart = 10
)

// machineRank is lower for a better match. Every word has to fit.
func machineRank(m cluster.Machine, note, query string) (rank int, matches bool) {
	query = strings.NewReplacer(" gb", "gb", " vcpu", "cpu", "vcpu", "cpu", " cpu", "cpu").Replace(strings.ToLower(query))
	for word := range strings.FieldsSeq(query) {
		fit, fits := machineFit(m, note, word)
		if !fits {
			return 0, false
		}
		rank += fit
	}
	return rank, true
}

func machineFit(m cluster.Machine, note, word string) (int, bool) {
	parts := append(strings.Split(m.Name, "-"), strings.Fields(strings.ToLower(note))...)
	cpus, gigabytes := strconv.Itoa(m.CPUs), strings.TrimSuffix(memory(m), " GB")
	switch _, err := strconv.ParseFloat(word, 64); {
	case slices.Contains(parts, word), word == m.Name, word == cpus, strings.TrimSuffix(word, "s") == cpus+"cpu", word == gigabytes+"gb", word == gigabytes+"g":
		return fitsExactly, true
	case word == gigabytes:
		return fitsMemory, true
	case err == nil:
		// A number is a figure, and 8 is not the start of 80.
		return 0, false
	case strings.Contains(m.Name+"-", word+"-") && strings.Contains("-"+m.Name, "-"+word):
		return fitsExactly, true
	}
	begins := func(part string) bool { return strings.HasPrefix(part, word) }
	return fitsStart, strings.Contains("-"+m.Name, "-"+word) || slices.ContainsFunc(parts, begins)
}
