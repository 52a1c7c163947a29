package demo

import (
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/price"
)

// Prices are made up. They are round numbers in about the order of Google's, so that the demo's advice is plausible.
func Prices(ref cluster.Ref) *price.List {
	regions := []string{cluster.Region(ref.Location)}
	var catalogue []price.SKU
	for family, core := range map[string]float64{
		"E2": 0.024, "N2D": 0.030, "T2D": 0.031, "N4D": 0.032, "N4": 0.033, "N1": 0.034, "N2": 0.035,
		"C3D": 0.036, "C2D": 0.037, "C3": 0.038, "C4": 0.039, "C4D": 0.040, "C2": 0.041, "T2A": 0.027, "N4A": 0.029, "C4A": 0.032,
	} {
		const gibPerCore, spotShare = 7.5, 0.3
		for usage, share := range map[string]float64{"OnDemand": 1, "Preemptible": spotShare} {
			catalogue = append(catalogue,
				price.SKU{Description: family + " Instance Core running in the demo", UsageType: usage, Regions: regions, Price: share * core},
				price.SKU{Description: family + " Instance Ram running in the demo", UsageType: usage, Regions: regions, Price: share * core / gibPerCore})
		}
	}
	for description, amount := range map[string]float64{
		"Storage PD Capacity": 0.04, "Balanced PD Capacity": 0.1, "SSD backed PD Capacity": 0.17,
		"Hyperdisk Balanced Capacity": 0.08, "Hyperdisk Balanced IOPS": 0.005, "Hyperdisk Balanced Throughput": 0.04,
	} {
		catalogue = append(catalogue, price.SKU{Description: description, UsageType: "OnDemand", Regions: regions, Price: amount})
	}
	list := price.NewList(regions[0], catalogue)
	list.Example = true
	return list
}
