package steps

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

func gcloudPools(ref cluster.Ref, verb, pool string, flags ...string) string {
	words := []string{"gcloud", "container", "node-pools", verb, pool}
	return cluster.ShellCommand(slices.Concat(words, flags, []string{"--cluster", ref.Name, "--location", ref.Location, "--project", ref.Project})...)
}

func gcloudResize(ref cluster.Ref, pool string, perZone int) string {
	return cluster.ShellCommand("gcloud", "container", "clusters", "resize", ref.Name, "--node-pool", pool,
		"--num-nodes", strconv.Itoa(perZone), "--location", ref.Location, "--project", ref.Project)
}

func gcloudGroups(ref cluster.Ref, verb string, group cluster.Zonal, flags ...string) string {
	words := []string{"gcloud", "compute", "sole-tenancy", "node-groups", verb, group.Name}
	return cluster.ShellCommand(slices.Concat(words, flags, []string{"--zone", group.Zone, "--project", ref.Project})...)
}

func kubectlNodes(verb, pool string, flags ...string) string {
	return cluster.ShellCommand(append([]string{"kubectl", verb, "-l", cluster.PoolLabel + "=" + pool}, flags...)...)
}

// createCommands spell out the common settings. No set of flags is sure to cover a pool, so the rest is pointed to.
func createCommands(ref cluster.Ref, who member, spec *containerpb.NodePool, perZone int) []string {
	if who.role == history.Temporary && perZone == 0 {
		return nil
	}
	initial := int(spec.GetInitialNodeCount())
	if who.role == history.Temporary {
		initial = perZone
	}
	flags := []string{"--num-nodes", strconv.Itoa(initial)}
	for _, setting := range settingsOf(spec) {
		if setting.value != "" {
			flags = append(flags, setting.flag, setting.value)
		}
	}
	if spec.GetConfig().GetSpot() {
		flags = append(flags, "--spot")
	}
	commands := []string{
		gcloudPools(ref, "create", who.name, append(flags, autoscalingFlags(spec.GetAutoscaling())...)...) + "  # and any other setting in the journal's first record",
	}
	if initial != perZone {
		commands = append(commands, gcloudResize(ref, who.name, perZone))
	}
	return commands
}

// updateCommands give one command for each changed setting, since gcloud takes one kind of change at a time.
func updateCommands(ref cluster.Ref, pool string, spec *containerpb.NodePool, changes []plan.Change, perZone int) []string {
	changed := func(field string) bool {
		return slices.ContainsFunc(changes, func(c plan.Change) bool { return strings.HasPrefix(c.Field, field) })
	}
	var commands []string
	for _, setting := range settingsOf(spec) {
		if setting.updatable && changed(setting.field) {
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
		commands = append(commands, gcloudResize(ref, pool, perZone))
	}
	if commands == nil {
		return []string{"gcloud container node-pools update --help  # for the flag of " + cluster.Printable(changes[0].Field)}
	}
	return commands
}

type setting struct {
	field, flag, value string
	updatable          bool
}

func settingsOf(spec *containerpb.NodePool) []setting {
	config := spec.GetConfig()
	var taints []string
	for _, taint := range config.GetTaints() {
		taints = append(taints, plan.FormatTaint(taint))
	}
	account := config.GetServiceAccount()
	if account == "default" {
		account = ""
	}
	number := func(n int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	return []setting{
		{"config.machineType", "--machine-type", config.GetMachineType(), true},
		{"config.diskType", "--disk-type", config.GetDiskType(), true},
		{"config.diskSizeGb", "--disk-size", number(int64(config.GetDiskSizeGb())), true},
		{"config.labels", "--node-labels", pairs(config.GetLabels()), true},
		{"config.taints", "--node-taints", strings.Join(taints, ","), true},
		{"config.tags", "--tags", strings.Join(config.GetTags(), ","), true},
		{"config.resourceLabels", "--labels", pairs(config.GetResourceLabels()), true},
		{"locations", "--node-locations", strings.Join(spec.GetLocations(), ","), true},
		{"config.imageType", "--image-type", config.GetImageType(), false},
		{"version", "--node-version", spec.GetVersion(), false},
		{"config.serviceAccount", "--service-account", account, false},
		{"config.oauthScopes", "--scopes", strings.Join(config.GetOauthScopes(), ","), false},
		{"config.nodeGroup", "--node-group", config.GetNodeGroup(), false},
		{"maxPodsConstraint", "--max-pods-per-node", number(spec.GetMaxPodsConstraint().GetMaxPodsPerNode()), false},
	}
}

func pairs(labels map[string]string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		list = append(list, key+"="+labels[key])
	}
	return strings.Join(list, ",")
}

func autoscalingFlags(limits *containerpb.NodePoolAutoscaling) []string {
	count := func(n int32) string { return strconv.Itoa(int(n)) }
	switch {
	case !limits.GetEnabled():
		return nil
	case limits.TotalMaxNodeCount > 0:
		return []string{"--enable-autoscaling", "--total-min-nodes", count(limits.TotalMinNodeCount), "--total-max-nodes", count(limits.TotalMaxNodeCount)}
	}
	return []string{"--enable-autoscaling", "--min-nodes", count(limits.MinNodeCount), "--max-nodes", count(limits.MaxNodeCount)}
}
