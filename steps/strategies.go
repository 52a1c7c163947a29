package steps

import (
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// ForPool lists the steps that take a pool to its target or, going back, to what it was.
//
// Going back is a migration like any other, from the final pool to the saved spec. Its list is the same however far the
// run had come: a step whose pool does not exist skips itself, and one whose pool exists already only reopens it.
func ForPool(p *plan.Pool, back bool) []Step {
	m := migration{Pool: p, back: back}
	from, to := m.role(history.Original), m.role(history.Final)
	arrive := "create-final"
	if back {
		from, to, arrive = to, from, "restore-original"
	}
	temporary := m.role(history.Temporary)

	list := []Step{check{m, from}}
	if p.Strategy == plan.InPlace {
		return append(list, update{m}, verify{m, m.role(history.Original)})
	}
	if p.Retarget {
		list = append(list, widen{m})
	}
	source := from
	if p.Strategy == plan.Recreate {
		list = append(list, provide{m, "create-temporary", temporary, from})
		list = append(list, vacate(m, from, temporary)...)
		source = temporary
	}
	list = append(list, provide{m, arrive, to, source})
	if p.Retarget {
		list = append(list, narrow{m})
	}
	list = append(list, vacate(m, source, to)...)
	return append(list, verify{m, to})
}

func vacate(m migration, source, target member) []Step {
	t := transfer{m, source, target}
	return []Step{cordon{t}, empty{t}, remove{t}}
}

// ForHosts returns the step that readies a plan's node groups before any pool starts, and the one that tidies them after
// the last has finished.
func ForHosts(p *plan.Plan, back bool) []Step {
	return []Step{growHosts{hosts{p, back}}, shrinkHosts{hosts{p, back}}}
}
