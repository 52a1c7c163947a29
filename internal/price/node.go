package price

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// Node is the list price of one node and its boot disk.
type Node struct {
	Monthly float64
	// Caveats are sentences on what the catalogue left open.
	Caveats []string
}

// Times is the monthly price of so many such nodes, to the cent.
func (n Node) Times(nodes int) float64 { return Cents(n.Monthly * float64(nodes)) }

// Node prices a node of a pool whose machine type is m. Its error is a clause that says what has no price.
func (l *List) Node(gke *containerpb.Cluster, spec *containerpb.NodePool, m cluster.Machine) (Node, error) {
	if what := notPriced(gke, spec, m); what != "" {
		return Node{}, errors.New("poolmigrate does not price " + what)
	}
	config := spec.GetConfig()
	of := item{of: machine.Family(m.Name), spot: cluster.IsSpot(spec), custom: strings.Contains(m.Name, "custom-")}
	cores, memory := of, of
	cores.part, memory.part = core, ram
	diskType, diskGB := machine.BootDisk(config)
	extraIOPS, extraMiBps := machine.ExtraPerformance(config)
	var node Node
	for _, charge := range []struct {
		item
		units    float64
		optional bool
	}{
		{cores, machine.SustainedCPUs(m) * HoursPerMonth, false},
		{memory, float64(m.MemoryMiB) / 1024 * HoursPerMonth, false},
		{item{of: diskType, part: capacity}, float64(diskGB), false},
		{item{of: diskType, part: iops}, float64(extraIOPS), true},
		{item{of: diskType, part: throughput}, float64(extraMiBps), true},
	} {
		rate, listed := l.rates[charge.item]
		switch node.Monthly += rate.price * charge.units; {
		case charge.units == 0:
		case !listed && !charge.optional:
			return Node{}, fmt.Errorf("the catalogue of Cloud Billing has no price for %s in %s", charge.item, l.region)
		case !listed:
			node.Caveats = append(node.Caveats, fmt.Sprintf("Cloud Billing lists no price for %s, so none is counted.", charge.item))
		case rate.disputed:
			node.Caveats = append(node.Caveats, fmt.Sprintf("Cloud Billing lists several prices for %s in %s, and the highest is counted.", charge.item, l.region))
		}
	}
	return node, nil
}

func (it item) String() string {
	text := it.of + " " + map[string]string{core: "cores", ram: "memory", capacity: "disks", iops: "IOPS", throughput: "throughput"}[it.part]
	if it.custom {
		text = "custom " + text
	}
	if it.spot {
		text = "Spot " + text
	}
	return text
}

// notPriced names what a node costs beyond its cores, its memory and its boot disk, if anything.
func notPriced(gke *containerpb.Cluster, spec *containerpb.NodePool, m cluster.Machine) string {
	config, family := spec.GetConfig(), machine.Family(m.Name)
	switch {
	case machine.OnHosts(spec):
		return "sole-tenant hosts"
	case machine.BuiltIn(m.Name) != "":
		return machine.BuiltIn(m.Name)
	case len(config.GetAccelerators()) > 0:
		return "GPUs"
	case machine.LocalSSDs(config) > 0:
		return "local SSDs"
	case strings.HasPrefix(strings.ToUpper(config.GetImageType()), "WINDOWS"):
		return "Windows licences"
	case machine.Confidential(gke, spec):
		return "Confidential VMs"
	case machine.Tier1(spec):
		return "Tier 1 networking"
	case cluster.IsFlexStart(spec):
		return "flex-start VMs"
	case strings.HasSuffix(m.Name, "-ext"):
		return "extended memory"
	case machine.SustainedCPUs(m) == 0, family == "m2", m.Name == "m4-ultramem-224":
		return "the machine type " + m.Name
	}
	return ""
}

// Cents rounds an amount to the cent.
func Cents(amount float64) float64 { return math.Round(amount*100) / 100 }

// Format writes an amount of the Currency, as in $1,279.82.
func Format(amount float64) string {
	text := strconv.FormatFloat(Cents(amount), 'f', 2, 64)
	for at := len(text) - len("000.00"); at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return "$" + text
}

// WhatIsCounted is a sentence for whoever shows prices.
func WhatIsCounted(example bool) string {
	if example {
		return "The demo's prices are examples, and not Google's."
	}
	return "Prices are list prices for machines and boot disks, with no discount: leaving a family that has a commitment can raise the bill."
}
