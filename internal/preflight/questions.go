package preflight

import (
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
)

// question is an action that changes nothing, with what to make of its result.
type question struct {
	action cluster.Action
	judge  func(cluster.Result)
}

func (c *checker) ask(action cluster.Action, judge func(cluster.Result)) {
	c.questions = append(c.questions, question{action, judge})
}

// askAll puts all the questions at once, so that they share one time limit.
func (c *checker) askAll() {
	if c.Ask == nil || len(c.questions) == 0 {
		return
	}
	actions := make([]cluster.Action, len(c.questions))
	for i, q := range c.questions {
		actions[i] = q.action
	}
	for i, result := range c.Ask(actions) {
		c.questions[i].judge(result)
	}
	for _, report := range c.afterAnswers {
		report()
	}
}

// unanswered has what could not be checked, by the reason.
type unanswered map[string][]string

// gatherUnanswered returns a collection that becomes one note, if anything is added to it.
func (c *checker) gatherUnanswered(subject, what, fix string) unanswered {
	const reasonsGiven, namesGiven = 4, 3
	gathered := unanswered{}
	c.afterAnswers = append(c.afterAnswers, func() {
		var clauses []string
		for _, reason := range slices.Sorted(maps.Keys(gathered)) {
			names := slices.Compact(slices.Sorted(slices.Values(gathered[reason])))
			clauses = append(clauses, "for "+display.Some(names, namesGiven)+" ("+strings.TrimSuffix(display.Shorten(reason), ".")+")")
		}
		if len(clauses) > reasonsGiven {
			clauses = append(clauses[:reasonsGiven], "and for "+display.Count(len(clauses)-reasonsGiven, "more reason"))
		}
		if clauses != nil {
			c.add(finding.NotChecked.New(subject, what+": not checked "+strings.Join(clauses, "; ")+".", fix).As(finding.Note))
		}
	})
	return gathered
}

func (u unanswered) add(name, reason string) { u[reason] = append(u[reason], name) }
