package tui

import "poolmigrate/internal/rehearse"

// watch shows a run that another process works on, with no key that could change it.
func (a *root) watch(run *Watch) {
	a.watched = a.start(run.Engine, false)
	p := newRunPage(&reviewPage{root: a, task: &Task{Cluster: run.Plan.Cluster}, review: &rehearse.Review{Plan: run.Plan}}, a.watched)
	p.watching, a.pages = true, nil
	a.push(p)
}
