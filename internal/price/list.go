// Package price turns the SKUs of Cloud Billing into the list price of a node. It does no I/O, and where it lacks a part
// of a price it gives none.
package price

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Currency is the one that prices are asked for in.
const Currency = "USD"

// HoursPerMonth is how Google counts a month.
const HoursPerMonth = 730

// SKU is what is kept of an entry of Compute Engine's catalogue.
type SKU struct {
	Description string   `json:"description"`
	UsageType   string   `json:"usageType"`
	Regions     []string `json:"regions"`
	// Price is for one Unit, such as an hour of a core or a month of a GiB of disk.
	Price float64 `json:"price"`
	Unit  string  `json:"unit"`
}

// item is something that has a price for each unit.
type item struct {
	// of is a machine family or a disk type.
	of           string
	part         string
	spot, custom bool
}

// The parts, as descriptions name them.
const (
	core       = "core"
	ram        = "ram"
	capacity   = "capacity"
	iops       = "iops"
	throughput = "throughput"
)

// The catalogue has no field for the family or the disk type, so they are read from the description. Both patterns are
// anchored: regional disks, sole-tenant hosts, extended memory and commitments differ only by some more words.
var (
	machineSKU = regexp.MustCompile(`^(?:spot )?(?:preemptible )?(?:tau )?` +
		`(?:([a-z]\d[a-z]?) (?:amd |arm |predefined |memory-optimized )?|(compute optimized |memory-optimized ))?(custom )?(?:instance )?(core|ram) running in `)
	diskSKU = regexp.MustCompile(`^(storage pd|balanced pd|ssd backed pd|hyperdisk balanced) (capacity|iops|throughput)(?: in |$)`)
)

// The first families have no letters in their descriptions.
var unlettered = map[string]string{"compute optimized ": "c2", "memory-optimized ": "m1", "custom ": "n1"}

var diskTypes = map[string]string{
	"storage pd": "pd-standard", "balanced pd": "pd-balanced", "ssd backed pd": "pd-ssd", "hyperdisk balanced": "hyperdisk-balanced",
}

func (s SKU) item() (item, bool) {
	spot, description := s.UsageType == "Preemptible", strings.ToLower(s.Description)
	if !spot && s.UsageType != "OnDemand" {
		return item{}, false
	}
	if words := diskSKU.FindStringSubmatch(description); words != nil {
		return item{of: diskTypes[words[1]], part: words[2]}, !spot
	}
	words := machineSKU.FindStringSubmatch(description)
	if words == nil {
		return item{}, false
	}
	family := cmp.Or(words[1], unlettered[cmp.Or(words[2], words[3])])
	return item{of: family, part: words[4], spot: spot || strings.Contains(words[0], "preemptible"), custom: words[3] != ""}, family != ""
}

// Relevant reports whether the SKU can be part of a node's price.
func (s SKU) Relevant() bool {
	_, known := s.item()
	return known
}

// List has the prices of one region.
type List struct {
	// Example is set for the demo's prices, which are made up.
	Example bool

	region string
	rates  map[item]rate
}

// rate is the price of a core or a GiB. Some regions have two SKUs for one item: it is then the higher, and disputed.
type rate struct {
	price    float64
	disputed bool
}

// NewList picks a region's prices from the catalogue.
func NewList(region string, catalogue []SKU) *List {
	l := &List{region: region, rates: map[item]rate{}}
	for _, sku := range catalogue {
		if !slices.Contains(sku.Regions, region) {
			continue
		}
		it, known := sku.item()
		if strings.HasPrefix(sku.Unit, "GBy.") {
			sku.Price *= float64(1<<30) / 1e9
		}
		if other, repeated := l.rates[it]; repeated {
			l.rates[it] = rate{max(other.price, sku.Price), other.disputed || other.price != sku.Price}
		} else if known {
			l.rates[it] = rate{price: sku.Price}
		}
	}
	return l
}

// Empty reports whether the catalogue had nothing for the region.
func (l *List) Empty() bool { return len(l.rates) == 0 }
