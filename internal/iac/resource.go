package iac

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"poolmigrate/internal/cluster"
)

type resourceKind int

const (
	otherResource resourceKind = iota
	poolResource
	clusterResource
	groupResource
)

type action int

const (
	keep action = iota
	create
	update
	replace
	remove
)

// resource is what a plan would do to one resource, in terms that both tools share.
type resource struct {
	address string
	kind    resourceKind
	action  action
	// id is the provider's ID of the object that exists.
	id            string
	before, after *value
	// code is what the configuration sets.
	code code
	// createsFirst is set for create_before_destroy.
	createsFirst bool
	// forcedBy are the top-level attributes that force a replace.
	forcedBy []string
}

// code is a block of the configuration, as far as the plan shows it.
type code struct {
	// expressions is nil where the plan does not show them, as for a dynamic block.
	expressions *value
	// othersUnknown is set when something else in the plan could pass an unknown value to this resource.
	othersUnknown bool
}

// block is the code of the nth block of a name.
func (c code) block(name string, n int) code {
	c.expressions = c.expressions.attr(name).element(n)
	return c
}

// setting is whether the configuration gives an attribute a value.
type setting int

const (
	notSet setting = iota
	// perhapsSet is an attribute that is passed a variable, which may be null, or that is in a dynamic block.
	perhapsSet
	isSet
)

func (c code) sets(name string) setting {
	expression := c.expressions.attr(name)
	switch {
	case c.expressions == nil:
		return perhapsSet
	case expression == nil:
		return notSet
	case expression.kind == list:
		return isSet
	}
	if constant := expression.attr("constant_value"); constant != nil && constant.absent() {
		return notSet
	}
	references := expression.attr("references").elements()
	for _, reference := range references {
		root, _, _ := strings.Cut(reference.text, ".")
		if root != "var" && root != "local" && root != "each" && root != "count" {
			return isSet
		}
	}
	if len(references) == 0 {
		return isSet
	}
	return perhapsSet
}

// resourcePath matches the ID of a cluster, a pool or a node group, alone or at the end of a link.
var resourcePath = regexp.MustCompile(`(?:^|/)projects/([^/]+)/(?:locations|zones)/([^/]+)/(?:clusters|nodeGroups)/([^/]+)(?:/nodePools/([^/]+))?$`)

// locate names the cluster or node group that an existing resource is or belongs to, and its pool if it is one.
func (r *resource) locate() (ref cluster.Ref, pool string) {
	if m := resourcePath.FindStringSubmatch(r.id); m != nil {
		return cluster.Ref{Project: m[1], Location: m[2], Name: m[3]}, m[4]
	}
	return r.place(r.before)
}

// place is where one side of the change says that the resource is. Parts that it leaves to the provider are empty.
func (r *resource) place(side *value) (ref cluster.Ref, pool string) {
	name := side.attr("name").String()
	ref = cluster.Ref{
		Project:  side.attr("project").String(),
		Location: cmp.Or(side.attr("location").String(), lastSegment(side.attr("zone").String())),
		Name:     name,
	}
	if r.kind != poolResource {
		return ref, ""
	}
	ref.Name = side.attr("cluster").String()
	if m := resourcePath.FindStringSubmatch(ref.Name); m != nil {
		ref = cluster.Ref{Project: m[1], Location: m[2], Name: m[3]}
	}
	return ref, name
}

// agree reports whether two references are the same wherever both say something.
func agree(a, b cluster.Ref) bool { return a.Or(b) == b.Or(a) }

func lastSegment(path string) string { return path[strings.LastIndex(path, "/")+1:] }

// checkSides keeps a plan that was cut down, or is of a form that is new, from reading as "nothing changes".
func (r *resource) checkSides() error {
	if (r.action == update || r.action == replace) && (r.before.block() == nil || r.after.block() == nil) {
		return errors.New("the file lacks its attributes from before or after the change")
	}
	return nil
}
