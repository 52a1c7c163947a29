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
	"poolmigrate/internal/rehearse"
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
	// rejected is a clause. A candidate is open until it is rejected or accepted.
	rejected string
	// mayStay is set for the pool's own type if the pool has the headroom, and unchanged once no smaller count will do.
	mayStay, unchanged bool
	spareNodes         *int
	// blockers is nil unless it was rehearsed.
	blockers []string
}

var errNoPrices = errors.New("there are no prices")

func (s *search) price(spec *containerpb.NodePool, m cluster.Machine) (price.Node, error) {
	if s.prices == nil {
		return price.Node{}, errNoPrices
	}
	return s.prices.Node(s.State.Cluster, spec, m)
}

// offered lists the types that any of the pool's zones has, and its own.
func (s *search) offered() []cluster.Machine {
	byName := map[string]cluster.Machine{}
	if s.listIsUnread() {
		for _, m := range machine.Catalog() {
			byName[m.Name] = m
		}
	}
	if m, sized := rehearse.MachineOf(s.State, s.spec); sized {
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

// listCandidates sets all, and ranked to those that may be suggested.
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
	c := &candidate{spec: s.spec, change: runbook.ChangeFlags{Pool: s.Pool, MachineType: m.Name, DiskType: s.DiskType, DiskSize: s.DiskSize}}
	if s.Spot != nil && *s.Spot != cluster.IsSpot(s.spec) {
		c.change.Spot = s.Spot
		if s.spec.GetConfig().GetPreemptible() {
			c.change.Set = []string{"config.preemptible=false"}
		}
	}
	if diskType, _ := machine.BootDisk(s.spec.GetConfig()); machine.Boots(m.Name, cmp.Or(s.DiskType, diskType)) == machine.No {
		c.change.DiskType = machine.BootDiskTypes(m.Name)[0]
	}
	resolved, err := resolve(s.State, c.change, nil)
	if err == nil && !resolved.Empty() {
		c.spec = resolved.Pools[0].Target.NodePool
	}
	c.Shape = s.pods.On(c.spec, m, s.Headroom)
	if c.Misfit = cmp.Or(s.whyNotForThisPool(m), c.Misfit); err != nil {
		c.Misfit = display.Clause(err.Error())
	} else if node, err := s.price(c.spec, m); err == nil {
		c.price = &node
	}
	c.perZone, c.because, c.rejected = c.Fewest, c.Because, c.Misfit
	if least, _ := plan.ZoneLimits(s.spec.GetAutoscaling(), len(s.zones)); least > c.perZone {
		c.perZone, c.because = least, "the autoscaler keeps that many"
	}
	c.mayStay = err == nil && resolved.Empty() && !s.lacksHeadroom
	s.keepUnlessSmaller(c)
	return c
}

// keepUnlessSmaller makes the candidate the pool as it is. That holds its pods wherever the scheduler would put them
// afresh, and its zones may differ in size.
func (s *search) keepUnlessSmaller(c *candidate) {
	if c.mayStay && (c.rejected != "" || c.perZone*len(s.zones) >= s.State.TotalSize(s.Pool)) {
		c.unchanged, c.rejected, c.spareNodes, c.perZone = true, "", nil, s.State.FullestZone(s.Pool)
		// A count would even out zones that differ.
		if c.change.NumNodes = nil; c.perZone*len(s.zones) == s.State.TotalSize(s.Pool) {
			c.change.NumNodes = new(c.perZone)
		}
	}
}

func (s *search) hasGPUs() bool { return len(s.spec.GetConfig().GetAccelerators()) > 0 }

func (s *search) whyNotForThisPool(m cluster.Machine) string {
	present := machine.TypeOf(s.spec.GetConfig())
	missing := slices.DeleteFunc(slices.Clone(s.zones), func(zone string) bool { return s.State.Facts.Machines[cluster.Zonal{Zone: zone, Name: m.Name}] != nil })
	switch settings := machine.FamilySettings(s.State.Cluster, s.spec); {
	case m.Name == present:
	case len(missing) > 0 && !s.listIsUnread():
		return "it is not offered in " + strings.Join(missing, ", ")
	case len(settings) > 0 && machine.Family(m.Name) != machine.Family(present):
		return fmt.Sprintf("the pool has %s, which another family than %s may lack", strings.Join(settings, " and "), machine.Family(present))
	case m.CPUs > s.presentCPUs && (s.hasGPUs() || machine.LocalSSDs(s.spec.GetConfig()) > 0):
		return "a larger VM may need more GPUs or local SSDs than the pool's nodes have"
	case m.CPUs < s.presentCPUs && machine.Tier1(s.spec):
		return "a smaller VM may lack the pool's Tier 1 networking"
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
	return new(c.price.Times(nodes))
}

func (c *candidate) flags() []string {
	flags := []string{"--pool", c.change.Pool, "--machine-type", c.change.MachineType}
	if count := c.change.NumNodes; count != nil {
		flags = append(flags, "--num-nodes", strconv.Itoa(*count))
	}
	if c.change.DiskType != "" {
		flags = append(flags, "--disk-type", c.change.DiskType)
	}
	if size := c.change.DiskSize; size != nil {
		flags = append(flags, "--disk-size", strconv.Itoa(*size))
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
