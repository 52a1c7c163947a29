// Package iac reads the plan of an infrastructure-as-code tool, Terraform or Pulumi, as a runbook, and says what to do
// after a run so that the tool finds nothing left to apply. A changed attribute of a pool is either carried out or named
// in an error; it is never dropped. The package runs neither tool and touches no state file.
package iac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

// Source is a Terraform plan or a Pulumi preview that has been read but not yet laid over a cluster.
type Source struct {
	name       string
	tool       plan.Tool
	binary     string
	resources  []*resource
	ownChanges int
}

// Cluster completes what the operator gave with the cluster that the file is about. If the file names none, as one that
// changes only node groups does not, it returns what was given.
func (s *Source) Cluster(given cluster.Ref) (cluster.Ref, error) {
	changing := s.clusters(func(r *resource) bool { return r.action == replace || r.action == update && r.touchesPools() })
	candidates := changing
	if len(changing) == 0 {
		candidates = s.clusters(func(r *resource) bool { return r.action != create })
	}
	matching := slices.DeleteFunc(slices.Clone(candidates), func(ref cluster.Ref) bool { return !agree(ref, given) })
	switch {
	case len(matching) == 1:
		return matching[0].Or(given), nil
	case len(changing) == 0:
		return given, nil
	case len(matching) == 0:
		return cluster.Ref{}, inputError("%s changes pools of %s, not of the cluster that was asked for (%s). Correct --project, --location and --cluster, or leave them out",
			s.name, listRefs(changing), given)
	}
	return cluster.Ref{}, inputError("%s changes pools of several clusters: %s. A run serves one, so choose it with --cluster, --location and --project",
		s.name, listRefs(matching))
}

func (s *Source) clusters(wanted func(*resource) bool) []cluster.Ref {
	var refs []cluster.Ref
	seen := map[cluster.Ref]bool{}
	for _, res := range s.resources {
		if res.kind != poolResource && res.kind != clusterResource || !wanted(res) {
			continue
		}
		if ref, _ := res.locate(); !seen[ref] {
			refs, seen[ref] = append(refs, ref), true
		}
	}
	return refs
}

func listRefs(refs []cluster.Ref) string {
	listed := display.Each(refs, func(ref cluster.Ref) string { return display.Excerpt(ref.String()) })
	return display.Some(listed, 5)
}

// Runbook lays the file's differences over the live pools. It has no pools and no groups if there is nothing to do.
func (s *Source) Runbook(state *cluster.State) (*runbook.Runbook, error) {
	b := &builder{state: state, runbook: &runbook.Runbook{Cluster: state.Ref, Origin: plan.Origin{
		Tool: s.tool, Binary: s.binary, Addresses: map[string]string{}, Blocks: map[string]string{},
	}}}
	var others []string
	for _, res := range s.resources {
		switch {
		case res.action == keep:
		case res.kind == otherResource:
			others = append(others, res.address)
		case res.kind == groupResource:
			b.group(res)
		case res.action == create || !res.belongsTo(state.Ref):
			b.leaveAlone(res.address)
		case res.action == remove:
			b.leaveAlone(res.address)
			b.warnOfRemoval(res)
		case res.kind == poolResource:
			b.standalonePool(res)
		default:
			b.inlinePools(res)
		}
	}
	// These come last, so that what is left of a pool or a cluster is named and not only counted.
	for _, address := range others {
		b.leaveAlone(address)
	}
	if len(b.problems) > 0 {
		const mostProblems = 10
		more := ""
		if extra := len(b.problems) - mostProblems; extra > 0 {
			b.problems, more = b.problems[:mostProblems], fmt.Sprintf(". There are %d more", extra)
		}
		return nil, &runbook.InputError{File: s.name, Message: strings.Join(b.problems, ". ") + more}
	}
	return b.runbook, nil
}

func (r *resource) belongsTo(ref cluster.Ref) bool {
	own, _ := r.locate()
	return agree(own, ref)
}

// builder gathers a runbook and everything that stands in its way.
type builder struct {
	state    *cluster.State
	runbook  *runbook.Runbook
	problems []string
}

func (b *builder) leaveAlone(address string, attributes ...string) {
	origin := &b.runbook.Origin
	if len(origin.LeftAlone) == plan.MostLeftAlone {
		origin.MoreLeftAlone++
		return
	}
	if len(attributes) > 0 {
		address += " (" + strings.Join(attributes, ", ") + ")"
	}
	origin.LeftAlone = append(origin.LeftAlone, display.Excerpt(address))
}

func (b *builder) concern(c plan.Concern) {
	c.Message, c.Fix = display.Shorten(c.Message), display.Shorten(c.Fix)
	b.runbook.Origin.Concerns = append(b.runbook.Origin.Concerns, c)
}

func (b *builder) refuse(res *resource, format string, args ...any) {
	b.problems = append(b.problems, display.Excerpt(res.address)+": "+fmt.Sprintf(format, args...))
}

// take passes on what an overlay could not carry out, and reports whether it met no problem.
func (b *builder) take(res *resource, o *overlay) bool {
	for _, problem := range o.problems {
		b.refuse(res, "%s", problem)
	}
	if len(o.stateOnly) > 0 {
		b.leaveAlone(res.address, o.stateOnly...)
	}
	return len(o.problems) == 0
}

func (b *builder) warnOfRemoval(res *resource) {
	ref, pool := res.locate()
	b.concern(plan.Concern{
		ID:      finding.CodeDeletes.ID(cmp.Or(pool, ref.Name)),
		Message: fmt.Sprintf("The plan deletes %s. poolmigrate leaves that to the next apply, which will not wait for its pods to run elsewhere.", res.address),
		Fix:     "If this is a rename, keep the resource's address, or add a moved block or an alias, and change only its name.",
	})
}
