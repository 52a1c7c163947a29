package price_test

import (
	"math"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/machine"
	"poolmigrate/internal/price"
)

const region = "us-central1"

func sku(description string, amount float64) price.SKU {
	usage := "OnDemand"
	if strings.Contains(description, "Preemptible") {
		usage = "Preemptible"
	}
	return price.SKU{Description: description, UsageType: usage, Regions: []string{"us-east1", region}, Price: amount}
}

func family(label string, core, ram float64) []price.SKU {
	return []price.SKU{sku(label+" Core running in Americas", core), sku(label+" Ram running in Americas", ram)}
}

func nodeOf(catalogue []price.SKU, config *containerpb.NodeConfig) (price.Node, error) {
	m, _ := machine.FromName(config.GetMachineType())
	catalogue = append(catalogue, sku("Balanced PD Capacity", 0.1), sku("Hyperdisk Balanced Capacity in Iowa", 0.08))
	return price.NewList(region, catalogue).Node(nil, &containerpb.NodePool{Config: config}, m)
}

func TestEachWayOfNamingAFamilyPricesItsOwnTypesAndNoOther(t *testing.T) {
	labels := map[string]string{
		"E2 Instance": "e2-standard-8", "N1 Predefined Instance": "n1-standard-8", "N2 Instance": "n2-standard-8", "N2D AMD Instance": "n2d-standard-8",
		"Compute optimized": "c2-standard-8", "C2D AMD Instance": "c2d-standard-8", "C4A Arm Instance": "c4a-standard-8", "Tau T2A Arm Instance": "t2a-standard-8",
		"Custom Instance": "custom-8-32768", "N2 Custom Instance": "n2-custom-8-32768", "N2D AMD Custom Instance": "n2d-custom-8-32768",
	}
	for label, own := range labels {
		for _, spot := range []bool{false, true} {
			catalogue := family(map[bool]string{true: "Spot Preemptible "}[spot]+label, 0.03, 0.004)
			for _, name := range labels {
				for _, asSpot := range []bool{false, true} {
					if _, err := nodeOf(catalogue, &containerpb.NodeConfig{MachineType: name, Spot: asSpot}); (err == nil) != (name == own && asSpot == spot) {
						t.Errorf("%s, with Spot %t, by %q: %v", name, asSpot, catalogue[0].Description, err)
					}
				}
			}
		}
	}
}

// The hourly prices are those that Google published for 8 standard vCPUs in us-central1 in August 2026.
func TestAnHourCostsWhatGooglePublishes(t *testing.T) {
	for name, c := range map[string]struct {
		catalogue []price.SKU
		hourly    float64
	}{
		"e2-standard-8":  {family("E2 Instance", 0.021811, 0.002923), 0.268},
		"n2d-standard-8": {family("N2D AMD Instance", 0.027502, 0.003686), 0.338},
		"n1-standard-8":  {family("N1 Predefined Instance", 0.031611, 0.004237), 0.380},
		"n2-standard-8":  {family("N2 Instance", 0.031611, 0.004237), 0.388},
	} {
		node, err := nodeOf(c.catalogue, &containerpb.NodeConfig{MachineType: name})
		if hourly := (node.Monthly - 100*0.1) / price.HoursPerMonth; err != nil || math.Abs(hourly-c.hourly) > 0.0005 {
			t.Errorf("%s costs %.4f, %v", name, hourly, err)
		}
	}
}

func TestWhatANodeIsChargedFor(t *testing.T) {
	e2, n4 := family("E2 Instance", 0.02, 0.003), family("N4 Instance", 0.03, 0.004)
	decimal := family("E2 Instance", 0.02, 0.003)
	decimal[1].Unit = "GBy.h"
	for name, c := range map[string]struct {
		catalogue   []price.SKU
		machineType string
		monthly     float64
		caveat      string
	}{
		"a shared core, by its share": {e2, "e2-small", 730*(0.5*0.02+2*0.003) + 10, ""},
		"Hyperdisk, above its baseline": {
			append([]price.SKU{sku("Hyperdisk Balanced IOPS in Iowa", 0.005), sku("Hyperdisk Balanced Throughput in Iowa", 0.04)}, n4...),
			"n4-standard-2", 730*(2*0.03+8*0.004) + 8 + 600*0.005 + 150*0.04, "",
		},
		"Hyperdisk, with no price for that": {n4, "n4-standard-2", 730*(2*0.03+8*0.004) + 8, "no price for hyperdisk-balanced IOPS"},
		"an entry that is there twice":      {append(family("E2 Instance", 0.02, 0.003), e2...), "e2-standard-2", 730*(2*0.02+8*0.003) + 10, ""},
		"two prices, the lower first":       {append(family("E2 Instance", 0.01, 0.003), e2...), "e2-standard-2", 730*(2*0.02+8*0.003) + 10, "several prices for e2 cores"},
		"two prices, the higher first":      {append(family("E2 Instance", 0.05, 0.003), e2...), "e2-standard-2", 730*(2*0.05+8*0.003) + 10, "several prices for e2 cores"},
		"memory by the decimal gigabyte":    {decimal, "e2-standard-2", 730*(2*0.02+8.589934592*0.003) + 10, ""},
	} {
		node, err := nodeOf(c.catalogue, &containerpb.NodeConfig{MachineType: c.machineType})
		caveats := strings.Join(node.Caveats, " ")
		if err != nil || math.Abs(node.Monthly-c.monthly) > 1e-6 || !strings.Contains(caveats, c.caveat) || c.caveat == "" && caveats != "" {
			t.Errorf("%s: got %+v, %v; want %.4f", name, node, err, c.monthly)
		}
	}
}

func TestANodeWithAPartThatIsNotPricedGetsNoPrice(t *testing.T) {
	var catalogue []price.SKU
	for _, label := range []string{"N2 Instance", "N2 Custom Instance", "G2 Instance", "A2 Instance", "C3 Instance", "M2 Instance"} {
		catalogue = append(catalogue, family(label, 0.03, 0.004)...)
	}
	catalogue = append(catalogue, family("E2 Instance", 0.02, 0.003)[0])
	const n2 = "n2-standard-8"
	for _, c := range []struct {
		config *containerpb.NodeConfig
		says   string
	}{
		{&containerpb.NodeConfig{MachineType: n2, Accelerators: []*containerpb.AcceleratorConfig{{AcceleratorCount: 1}}}, "GPUs"},
		{&containerpb.NodeConfig{MachineType: "g2-standard-8"}, "GPUs"},
		{&containerpb.NodeConfig{MachineType: "a2-highgpu-1g"}, "GPUs"},
		{&containerpb.NodeConfig{MachineType: "ct5lp-hightpu-4t"}, "TPUs"},
		{&containerpb.NodeConfig{MachineType: n2, LocalSsdCount: 1}, "local SSDs"},
		{&containerpb.NodeConfig{MachineType: "c3-standard-8-lssd"}, "local SSDs"},
		{&containerpb.NodeConfig{MachineType: n2, NodeGroup: "hosts"}, "sole-tenant hosts"},
		{&containerpb.NodeConfig{MachineType: n2, ImageType: "WINDOWS_LTSC_CONTAINERD"}, "Windows"},
		{&containerpb.NodeConfig{MachineType: n2, ConfidentialNodes: &containerpb.ConfidentialNodes{Enabled: true}}, "Confidential"},
		{&containerpb.NodeConfig{MachineType: "n2-custom-2-65536-ext"}, "extended memory"},
		{&containerpb.NodeConfig{MachineType: n2, DiskType: "pd-ssd"}, "no price for pd-ssd disks in " + region},
		{&containerpb.NodeConfig{MachineType: "e2-standard-8"}, "no price for e2 memory"},
	} {
		if node, err := nodeOf(catalogue, c.config); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%v: got %+v, %v; want an error about %s", c.config, node, err, c.says)
		}
	}
}

func TestAmountsAreWrittenWithCentsAndCommas(t *testing.T) {
	for amount, want := range map[float64]string{0: "$0.00", 0.614: "$0.61", 999.996: "$1,000.00", 462.5: "$462.50", 1234567.891: "$1,234,567.89"} {
		if got := price.Format(amount); got != want {
			t.Errorf("%v is %s, want %s", amount, got, want)
		}
	}
}
