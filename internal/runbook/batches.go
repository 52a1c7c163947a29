package runbook

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// ParseSpareNodes reads a number of nodes, or auto.
func ParseSpareNodes(text string) (int, error) {
	if strings.EqualFold(text, "auto") {
		return plan.SpareAuto, nil
	}
	count, err := parseCount(text)
	if err != nil {
		return 0, fmt.Errorf("%q is neither auto nor a whole number of 0 or more", text)
	}
	return count, nil
}

var spareCounts = scalar[int]{ParseSpareNodes, formatSpareNodes, shape{kind: countOrAutoValue}}

func formatSpareNodes(count int) *yaml.Node {
	if count == plan.SpareAuto {
		return textNode("auto")
	}
	return plainNode(strconv.Itoa(count))
}

// Each fallback costs the plan a rehearsal.
const mostFallbacks = 8

func checkFallbacks(machineTypes []string) error {
	if len(machineTypes) > mostFallbacks {
		return fmt.Errorf("there are %d fallback machine types, and the limit is %d: keep those that you prefer", len(machineTypes), mostFallbacks)
	}
	for i, machineType := range machineTypes {
		switch {
		case machineType == "" || strings.ContainsAny(machineType, ", "):
			return fmt.Errorf("the fallback machine type %q is not one name: repeat --fallback-machine-type for each, or list them under fallbackMachineTypes", machineType)
		case slices.Contains(machineTypes[:i], machineType):
			return fmt.Errorf("the fallback machine type %s is given twice: keep one", machineType)
		}
	}
	return nil
}

// setBatches leaves a pool with no nodes to go as a whole, since it has none to spare.
func setBatches(p *plan.Pool, state *cluster.State, options PoolOptions) error {
	switch {
	case options.SpareNodes == nil || len(p.Changes) == 0:
		return nil
	case p.Strategy.UpdatesInPlace():
		return errors.New("--spare-nodes (spareNodes) is for the recreate and replace strategies: in place, set upgradeSettings.maxSurge instead")
	case options.TemporaryNodes != nil:
		return errors.New("--spare-nodes (spareNodes) and --temporary-nodes (temporaryNodes) exclude each other, since batches size the temporary pool: keep one")
	case p.OriginalSize.PerZone == 0:
		return nil
	}
	if why := whyResizedAsAWhole(p, state.Pools[p.Name]); why != "" {
		return display.Refuse("pool %q cannot move in batches: %s, so its nodes come and go only all at once. Leave out --spare-nodes", p.Name, why)
	}
	p.SpareNodes = new(*options.SpareNodes)
	return nil
}

// whyResizedAsAWhole leaves out TPU slices, which no strategy moves.
func whyResizedAsAWhole(p *plan.Pool, live *cluster.Pool) string {
	for _, spec := range []plan.Spec{p.Original, p.Target} {
		if spec.GetPlacementPolicy().GetPolicyName() != "" && strings.HasPrefix(spec.GetConfig().GetMachineType(), "a4x-") {
			return "it is a GPU slice"
		}
	}
	if slices.ContainsFunc(live.Groups, func(group cluster.InstanceGroup) bool { return group.Bulk }) {
		return "its instance groups are provisioned in bulk"
	}
	return ""
}

// setFallbacks gives each the planned sizes. Those that it needs are worked out once its machine is known.
func setFallbacks(p *plan.Pool, machineTypes []string) error {
	config := p.Target.GetConfig()
	for _, machineType := range machineTypes {
		fallback := p.AsFallback()
		switch fallback.MachineType = machineType; {
		case len(p.Changes) == 0:
			return nil
		case p.Strategy.UpdatesInPlace():
			return errors.New("--fallback-machine-type (fallbackMachineTypes) is for the recreate and replace strategies, since GKE's own update cannot be turned to another type")
		case config.GetNodeGroup() != "" || len(config.GetSoleTenantConfig().GetNodeAffinities()) > 0:
			return errors.New("its VMs run on sole-tenant hosts, which are sized for one machine type: leave out --fallback-machine-type")
		case machineType == config.GetMachineType():
			return fmt.Errorf("the fallback machine type %s is the first choice already: name another", machineType)
		case len(p.With(fallback).Changes) == 0:
			return fmt.Errorf("the fallback machine type %s is the one that it has, which would change nothing: name another", machineType)
		}
		p.Fallbacks = append(p.Fallbacks, fallback)
	}
	return nil
}
