package standin

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"

	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// BillingPage is how many SKUs a page has.
const BillingPage = 40

// BillingEndpoint is the value for --billing-endpoint.
func (s *Server) BillingEndpoint() string { return s.compute.URL }

func (s *Server) listSKUs(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if !s.count("skus") {
		writeComputeError(w, status.New(codes.PermissionDenied, "Cloud Billing API has not been used in project 42 before or it is disabled."))
		return
	}
	all, from := catalogue(), 0
	if token := r.URL.Query().Get("pageToken"); token != "" {
		var err error
		if from, err = strconv.Atoi(token); err != nil || from < 0 || from > len(all) {
			writeComputeError(w, status.New(codes.InvalidArgument, "Invalid page token."))
			return
		}
	}
	page := cloudbilling.ListSkusResponse{Skus: all[from:min(from+BillingPage, len(all))]}
	if from+BillingPage < len(all) {
		page.NextPageToken = strconv.Itoa(from + BillingPage)
	}
	_ = json.NewEncoder(w).Encode(page) // The client may have been killed.
}

// families have the prices of a core and of a GiB for an hour in europe-west1, about as Google had them in 2026.
var families = []struct {
	label     string
	core, ram float64
}{
	{"E2 Instance", 0.023993, 0.003216}, {"N1 Predefined Instance", 0.034773, 0.004661}, {"N2 Instance", 0.034773, 0.004661},
	{"N2D AMD Instance", 0.030252, 0.004055}, {"N4 Instance", 0.032318, 0.004389}, {"Compute optimized", 0.037385, 0.005009},
	{"C3 Instance", 0.038115, 0.004332}, {"T2D AMD Instance", 0.030252, 0.004055}, {"T2A Arm Instance", 0.0242, 0.003025},
	{"C4A Arm Instance", 0.033946, 0.003861}, {"G2 Instance", 0.027512, 0.003223},
}

// catalogue has look-alikes both before and after each price, some lower and some higher, so that neither the first,
// the last, the least nor the most is right.
func catalogue() (all []*cloudbilling.Sku) {
	here := []string{"europe-west1"}
	add := func(description, usage, unit string, regions []string, prices ...float64) {
		expression := &cloudbilling.PricingExpression{UsageUnit: unit}
		for i, amount := range prices {
			nanos := int64(math.Round(amount * 1e9))
			money := &cloudbilling.Money{CurrencyCode: "USD", Units: nanos / 1e9, Nanos: nanos % 1e9}
			expression.TieredRates = append(expression.TieredRates, &cloudbilling.TierRate{StartUsageAmount: float64(30 * i), UnitPrice: money})
		}
		all = append(all, &cloudbilling.Sku{
			Description: description, ServiceRegions: regions, Category: &cloudbilling.Category{UsageType: usage},
			PricingInfo: []*cloudbilling.PricingInfo{{PricingExpression: expression}},
		})
	}
	machine := func(label, place, usage string, regions []string, core, ram float64) {
		add(label+" Core running in "+place, usage, "h", regions, core)
		add(label+" Ram running in "+place, usage, "GiBy.h", regions, ram)
	}
	machine("N2 Custom Instance", "EMEA", "OnDemand", here, 0.036512, 0.004894)
	machine("Custom Instance", "EMEA", "OnDemand", here, 0.036489, 0.004892)
	machine("N2 Sole Tenancy Instance", "EMEA", "OnDemand", here, 0.04, 0.005)
	add("Regional Balanced PD Capacity", "OnDemand", "GiBy.mo", here, 0.2)
	for _, f := range families {
		machine(f.label, "Berlin", "OnDemand", []string{"europe-west10"}, 1.4*f.core, 1.4*f.ram)
		machine("Spot Preemptible "+f.label, "EMEA", "Preemptible", here, f.core/4, f.ram/4)
		machine(f.label, "EMEA", "OnDemand", []string{"europe-west4", "europe-west1"}, f.core, f.ram)
		machine("Commitment: "+f.label, "EMEA for 1 Year", "Commit1Yr", here, 0.6*f.core, 0.6*f.ram)
		machine("Reserved "+f.label, "EMEA", "OnDemand", here, 1.1*f.core, 1.1*f.ram)
		machine(f.label, "Americas", "OnDemand", []string{"us-central1", "us-east1"}, f.core/1.1, f.ram/1.1)
	}
	add("Storage PD Capacity", "OnDemand", "GiBy.mo", here, 0, 0.04)
	add("Balanced PD Capacity", "OnDemand", "GiBy.mo", here, 0.1)
	add("SSD backed PD Capacity", "OnDemand", "GiBy.mo", here, 0.17)
	add("Hyperdisk Balanced Capacity in Belgium", "OnDemand", "GiBy.mo", here, 0.088)
	add("Hyperdisk Balanced IOPS in Belgium", "OnDemand", "mo", here, 0.0055)
	add("Hyperdisk Balanced Throughput in Belgium", "OnDemand", "mo", here, 0.044)
	add("Balanced PD Capacity in Berlin", "OnDemand", "GiBy.mo", []string{"europe-west10"}, 0.154)
	add("Regional SSD backed PD Capacity", "OnDemand", "GiBy.mo", here, 0.34)
	add("Hyperdisk Balanced High Availability Capacity in Belgium", "OnDemand", "GiBy.mo", here, 0.176)
	add("Hyperdisk Balanced Storage Pools Standard Capacity in Belgium", "OnDemand", "GiBy.mo", here, 0.07)
	add("N2 Custom Extended Instance Ram running in EMEA", "OnDemand", "GiBy.h", here, 0.010506)
	add("Sole Tenancy Premium for N2 Sole Tenancy Instance Core running in EMEA", "OnDemand", "h", here, 1.003)
	add("Network Data Transfer", "OnDemand", "GiBy", []string{"global"})
	return all
}
