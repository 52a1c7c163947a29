package gcloud

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

func gcloudPools(ref cluster.Ref, verb, pool string, flags ...string) string {
	words := []string{"gcloud", "container", "node-pools", verb, pool}
	return display.ShellCommand(slices.Concat(words, flags, []string{"--cluster", ref.Name, "--location", ref.Location, "--project", ref.Project})...)
}

// gcloudResize grows a pool through its instance groups, as a run does. Only GKE's own resize drains what it removes.
func gcloudResize(ref cluster.Ref, pool string, from, perZone int) string {
	if perZone > from {
		return display.ShellCommand("gcloud", "compute", "instance-groups", "managed", "resize", "GROUP-URL", "--size", strconv.Itoa(perZone)) +
			"  " + comment("for each of the instanceGroupUrls of pool "+pool)
	}
	return display.ShellCommand("gcloud", "container", "clusters", "resize", ref.Name, "--node-pool", pool,
		"--num-nodes", strconv.Itoa(perZone), "--location", ref.Location, "--project", ref.Project) + "  " + comment("rewrites initialNodeCount")
}

func gcloudGroups(ref cluster.Ref, verb string, group cluster.Zonal, flags ...string) string {
	words := []string{"gcloud", "compute", "sole-tenancy", "node-groups", verb, group.Name}
	return display.ShellCommand(slices.Concat(words, flags, []string{"--zone", group.Zone, "--project", ref.Project})...)
}

func kubectlNodes(verb, pool string, flags ...string) string {
	return display.ShellCommand(append([]string{"kubectl", verb, "-l", cluster.PoolLabel + "=" + pool}, flags...)...)
}

// updateCommands give one command for each changed setting, since gcloud takes one kind of change at a time.
func updateCommands(ref cluster.Ref, pool string, spec *containerpb.NodePool, changes []plan.Change, from, perZone int) []string {
	unsaid := slices.Clone(changes)
	changed := func(field string) bool {
		before := len(unsaid)
		unsaid = slices.DeleteFunc(unsaid, func(c plan.Change) bool { return strings.HasPrefix(c.Field, field) })
		return len(unsaid) < before
	}
	config := spec.GetConfig()
	taints, _ := taintItems(config.GetTaints())
	var commands []string
	for _, setting := range []struct{ field, flag, value string }{
		{"config.machineType", "--machine-type", config.GetMachineType()},
		{"config.diskType", "--disk-type", config.GetDiskType()},
		{"config.diskSizeGb", "--disk-size", strconv.Itoa(int(config.GetDiskSizeGb()))},
		{"config.labels", "--node-labels", gcloudList(pairs(config.GetLabels()))},
		{"config.taints", "--node-taints", gcloudList(taints)},
		{"config.tags", "--tags", gcloudList(config.GetTags())},
		{"config.resourceLabels", "--labels", gcloudList(pairs(config.GetResourceLabels()))},
		{"locations", "--node-locations", gcloudList(spec.GetLocations())},
	} {
		if changed(setting.field) {
			commands = append(commands, gcloudPools(ref, "update", pool, setting.flag+"="+setting.value))
		}
	}
	if changed("autoscaling") {
		flags := autoscalingFlags(spec.GetAutoscaling())
		if flags == nil {
			flags = []string{"--no-enable-autoscaling"}
		}
		commands = append(commands, gcloudPools(ref, "update", pool, flags...))
	}
	if changed(plan.FieldNodeCount) {
		commands = append(commands, gcloudResize(ref, pool, from, perZone))
	}
	for _, change := range unsaid {
		commands = append(commands, "gcloud container node-pools update --help  "+comment("for the flag of "+change.Field))
	}
	return commands
}

// comment keeps text on its one line, where the shell reads none of it.
func comment(text string) string { return "# " + display.Printable(text) }

func pairs(entries map[string]string) []string {
	return display.Each(slices.Sorted(maps.Keys(entries)), func(key string) string { return key + "=" + entries[key] })
}

// gcloudList joins items with commas or, if one has a comma in it, as `gcloud topic escaping` says.
func gcloudList(items []string) string {
	all := strings.Join(items, "")
	if !strings.Contains(all, ",") && !strings.HasPrefix(all, "^") {
		return strings.Join(items, ",")
	}
	separator := ";"
	for n := 0; strings.Contains(all, separator); n++ {
		separator = "<" + strconv.Itoa(n) + ">"
	}
	return "^" + separator + "^" + strings.Join(items, separator)
}

// taintItems also returns the taints that gcloud cannot take: it keeps one for each key.
func taintItems(taints []*containerpb.NodeTaint) (items []string, rest []*containerpb.NodeTaint) {
	seen := map[string]bool{}
	for _, taint := range taints {
		if seen[taint.GetKey()] {
			rest = append(rest, taint)
			continue
		}
		seen[taint.GetKey()] = true
		// gcloud needs the equals sign even where there is no value.
		items = append(items, taint.GetKey()+"="+taint.GetValue()+plan.FormatTaint(&containerpb.NodeTaint{Effect: taint.GetEffect()}))
	}
	return items, rest
}

func autoscalingFlags(limits *containerpb.NodePoolAutoscaling) []string {
	if !limits.GetEnabled() {
		return nil
	}
	count := func(n int32) string { return strconv.Itoa(int(n)) }
	flags := []string{"--enable-autoscaling", "--min-nodes=" + count(limits.MinNodeCount), "--max-nodes=" + count(limits.MaxNodeCount)}
	if limits.TotalMaxNodeCount > 0 {
		flags = []string{"--enable-autoscaling", "--total-min-nodes=" + count(limits.TotalMinNodeCount), "--total-max-nodes=" + count(limits.TotalMaxNodeCount)}
	}
	if limits.LocationPolicy != containerpb.NodePoolAutoscaling_LOCATION_POLICY_UNSPECIFIED {
		flags = append(flags, "--location-policy="+limits.LocationPolicy.String())
	}
	return flags
}
