package advise

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/price"
	"poolmigrate/internal/runbook"
)

// candidate is a machine type, and how far the search has come with it.
type candidate struct {
	*pack.Shape
	spec   *containerpb.NodePool
	change runbook.ChangeFlags
	// price is nil if it has none.
	price *price.Node

	// perZone is the count that is next to be tried, and because says why no fewer will do.
	perZone int
	because string
	tries   int
	// rejected is a clause. If neither it nor accepted is set, the candidate is open.
	rejected   string
	accepted   bool
	unchanged  bool
	spareNodes *int
	// blockers is nil unless it was rehearsed.
	blockers []string
}

var errNoPrices = errors.New("there are no prices")

func (s *search) price(spec *containerpb.NodePool, m cluster.Machine) (price.Node, error) {
	if s.prices == nil {
		return price.Node{}, errNoPrices
	}
	return s.prices.Node(spec, m)
}

// offered lists the types that any of the pool's zones has, and its own.
func (s *search) offered() []cluster.Machine {
	byName := map[string]cluster.Machine{}
	if s.listIsUnread() {
		for _, m := range machine.Catalog() {
			byName[m.Name] = m
		}
	}
	if m, sized := machine.Lookup(s.State.Facts, s.zones[0], machine.TypeOf(s.spec.GetConfig())); sized {
		byName[m.Name] = m
	}
	for at, m := range s.State.Facts.Machines {
		if m != nil && m.CPUs > 0 && m.MemoryMiB > 0 && slices.Contains(s.zones, at.Zone) {
			byName[m.Name] = *m
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b cluster.Machine) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *search) listIsUnread() bool {
	_, unread := s.State.Facts.Unread[cluster.TopicMachineList]
	return unread
}

// listCandidates sets all, and open to those that may be suggested.
func (s *search) listCandidates() {
	for _, m := range s.offered() {
		c := s.newCandidate(m)
		if s.all = append(s.all, c); s.mayOffer(m) {
			s.ranked, s.byPrice = append(s.ranked, c), s.byPrice || c.price != nil
		}
	}
	if s.byPrice {
		s.ranked = slices.DeleteFunc(s.ranked, func(c *candidate) bool { return c.price == nil })
	}
}

// mayOffer leaves out what the operator would have to ask for, and what GKE makes no nodes of.
func (s *search) mayOffer(m cluster.Machine) bool {
	present := machine.TypeOf(s.spec.GetConfig())
	switch {
	case m.Name == present:
		return true
	case m.Arm && !s.Arm && !machine.IsArm(present), machine.SustainedCPUs(m) == 0, strings.HasSuffix(m.Name, "-metal"):
		return false
	case machine.BuiltIn(present) != "":
		// Its accelerators or disks are part of the spec, and differ from one size to the next.
		return false
	}
	return machine.BuiltIn(m.Name) == ""
}

func (s *search) newCandidate(m cluster.Machine) *candidate {
	c := &candidate{spec: s.spec, change: runbook.ChangeFlags{Pool: s.Pool, MachineType: m.Name}}
	if config := s.spec.GetConfig(); s.Spot != nil && *s.Spot != (config.GetSpot() || config.GetPreemptible()) {
		c.change.Spot = s.Spot
		if config.GetPreemptible() {
			c.change.Set = []string{"config.preemptible=false"}
		}
	}
	if diskType, _ := machine.BootDisk(s.spec.GetConfig()); machine.Boots(m.Name, diskType) == machine.No {
		c.change.DiskType = machine.BootDiskTypes(m.Name)[0]
	}
	resolved, err := resolve(s.State, c.change, nil)
	if err == nil && !resolved.Empty() {
		c.spec = resolved.Pools[0].Target.NodePool
	}
	c.Shape = s.pods.On(c.spec, m, s.Headroom)
	if err != nil {
		c.rejected = display.Clause(err.Error())
	} else if node, err := s.price(c.spec, m); err == nil {
		c.price = &node
	}
	c.perZone, c.because, c.rejected = c.Fewest, c.Because, cmp.Or(c.rejected, s.whyNotForThisPool(m), c.Misfit)
	if present := s.State.FullestZone(s.Pool); err == nil && resolved.Empty() {
		c.perZone = min(c.Fewest, max(c.FewestInPlace, present))
	}
	if least, _ := plan.ZoneLimits(s.spec.GetAutoscaling(), len(s.zones)); least > c.perZone {
		c.perZone, c.because = least, "the autoscaler keeps that many"
	}
	return c
}

func (s *search) whyNotForThisPool(m cluster.Machine) string {
	present := machine.TypeOf(s.spec.GetConfig())
	missing := slices.DeleteFunc(slices.Clone(s.zones), func(zone string) bool { return s.State.Facts.Machines[cluster.Zonal{Zone: zone, Name: m.Name}] != nil })
	switch settings := machine.FamilySettings(s.spec); {
	case m.Name == present:
	case len(missing) > 0 && !s.listIsUnread():
		return "it is not offered in " + strings.Join(missing, ", ")
	case len(settings) > 0 && machine.Family(m.Name) != machine.Family(present):
		return fmt.Sprintf("the pool has %s, which another family than %s may lack", strings.Join(settings, " and "), machine.Family(present))
	case m.SharedCore && (len(settings) > 0 || machine.Sandboxed(s.spec.GetConfig())):
		return "a shared core does not support the pool's settings"
	}
	return ""
}

func (c *candidate) describe() Type {
	described := Type{Room: c.Room, Misfit: c.Misfit}
	if c.Misfit == "" {
		described.Fewest = c.Fewest
	}
	if c.price != nil {
		described.PerNode = &c.price.Monthly
	}
	return described
}

// monthly is nil if it has no price.
func (c *candidate) monthly(nodes int) *float64 {
	if c.price == nil {
		return nil
	}
	return new(price.Cents(c.price.Monthly * float64(nodes)))
}

func (c *candidate) flags() []string {
	flags := []string{"--pool", c.change.Pool, "--machine-type", c.change.MachineType, "--num-nodes", strconv.Itoa(c.perZone)}
	if c.change.DiskType != "" {
		flags = append(flags, "--disk-type", c.change.DiskType)
	}
	if spot := c.change.Spot; spot != nil {
		flags = append(flags, strings.TrimSuffix("--spot="+strconv.FormatBool(*spot), "=true"))
	}
	for _, assignment := range c.change.Set {
		flags = append(flags, "--set", assignment)
	}
	if c.spareNodes != nil {
		flags = append(flags, "--spare-nodes", strconv.Itoa(*c.spareNodes))
	}
	return flags
}
