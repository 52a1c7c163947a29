package runbook

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// GKE's own limits.
const (
	maxNodesInUpgrade = 100
	maxLabelText      = 1024
	leastDiskGB       = 12
	leastPodsPerNode  = 8
	mostPodsPerNode   = 512
)

var (
	reservedMetadata = []string{
		"cluster-location", "cluster-name", "cluster-uid", "common-psm1", "configure-sh", "containerd-configure-sh",
		"disable-address-manager", "enable-os-login", "gci-ensure-gke-docker", "gci-metrics-enabled", "gci-update-strategy",
		"install-ssh-psm1", "instance-template", "k8s-node-setup-psm1", "kube-env", "startup-script", "user-data",
		"user-profile-psm1", "windows-startup-script-ps1",
	}
	resourceLabelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$`)
	resourceLabelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)
)

// checkEntry checks a new entry of one of a pool's maps.
func checkEntry(field, key, value string) error {
	switch {
	case field == "config.labels" && (key == cluster.PoolLabel || key == machine.SandboxKey):
		return fmt.Errorf("GKE sets the label %s itself and refuses it from anyone else: leave it out", key)
	case field == "config.labels":
		return checkPair("label", key, value)
	case field == plan.FieldMetadata && slices.Contains(reservedMetadata, key):
		return fmt.Errorf("GKE reserves the metadata key %s: leave it out", key)
	case field != "config.resourceLabels":
		return nil
	case key == cluster.RunLabel || strings.HasPrefix(key, plan.GKEResourceLabelPrefix):
		return fmt.Errorf("the resource label %s is reserved: leave it out", key)
	case !resourceLabelKey.MatchString(key) || !resourceLabelValue.MatchString(value):
		return fmt.Errorf("resource label %s is not valid: use at most 63 lowercase letters, digits, '-' and '_', and start the key with a letter", display.Excerpt(key+"="+value))
	}
	return nil
}

// checkText checks the fields that hold the name of something in Compute.
func checkText(field, text string) error {
	isName := slices.Contains([]string{"config.machineType", "config.diskType", "config.bootDisk.diskType", "config.tags", "config.nodeGroup", "locations"}, field)
	if isName && text != "" && !namePattern.MatchString(text) {
		return fmt.Errorf("%q is not a name in Compute Engine, which has only %s", text, nameRule)
	}
	return nil
}

func checkNodeCount(name string, count *int) error {
	if n := valueOr(count, 0); n < 0 || n > plan.MaxNodesPerZone {
		return fmt.Errorf("%s is %d, but a pool has from 0 to %d nodes in each zone", name, n, plan.MaxNodesPerZone)
	}
	return nil
}

func checkDiskSize(gb int64) error {
	if gb < leastDiskGB {
		return fmt.Errorf("a boot disk of %d GB is too small: the least is %d", gb, leastDiskGB)
	}
	return nil
}

// checkBootDiskSize allows for newer versions, which need more.
func checkBootDiskSize(target *containerpb.NodePool) error {
	const since, least = "1.36.3-gke.1480000", 15
	_, gb := machine.BootDisk(target.GetConfig())
	if gb < least && cluster.CompareVersions(target.GetVersion(), since) >= 0 {
		return fmt.Errorf("a boot disk of %d GB is too small: from version %s the least is %d", gb, since, least)
	}
	return checkDiskSize(int64(gb))
}

// checkTarget applies GKE's rules to what has changed, so that they fail now and not at a create. What has not changed
// is GKE's own work and needs no check.
func checkTarget(state *cluster.State, target *containerpb.NodePool, changes []plan.Change) error {
	config := target.GetConfig()
	for _, rule := range []struct {
		fields []string
		err    error
	}{
		{[]string{"autoscaling"}, checkAutoscaling(target.GetAutoscaling())},
		{[]string{"upgradeSettings"}, checkUpgradeSettings(target.GetUpgradeSettings())},
		{[]string{"maxPodsConstraint"}, checkMaxPods(state.Cluster, target.GetMaxPodsConstraint())},
		{[]string{"locations"}, checkLocations(state.Ref, target.GetLocations())},
		{[]string{"initialNodeCount"}, checkNodeCount("initialNodeCount", new(int(target.GetInitialNodeCount())))},
		{[]string{"config.labels"}, checkLabelText(config.GetLabels())},
		{[]string{"config.taints"}, checkTaintsDiffer(config.GetTaints())},
		{[]string{"config.diskSizeGb", "version"}, checkBootDiskSize(target)},
		{[]string{"config.machineType"}, failIf(config.GetMachineType() == "", "it needs a machine type: give one, or leave config.machineType out to keep it")},
		{[]string{"config.spot", "config.preemptible"}, failIf(config.GetSpot() && config.GetPreemptible(),
			"config.spot and config.preemptible exclude each other: set one of them to false")},
		{[]string{"config.nodeGroup", "config.soleTenantConfig"}, failIf(config.GetNodeGroup() != "" && len(config.GetSoleTenantConfig().GetNodeAffinities()) > 0,
			"config.nodeGroup and config.soleTenantConfig.nodeAffinities exclude each other: set one of them to null")},
	} {
		if rule.err != nil && plan.Changed(changes, rule.fields...) {
			return rule.err
		}
	}
	return nil
}

func checkAutoscaling(limits *containerpb.NodePoolAutoscaling) error {
	perZone := limits.GetMinNodeCount() > 0 || limits.GetMaxNodeCount() > 0
	total := limits.GetTotalMinNodeCount() > 0 || limits.GetTotalMaxNodeCount() > 0
	least, most := limits.GetMinNodeCount()+limits.GetTotalMinNodeCount(), limits.GetMaxNodeCount()+limits.GetTotalMaxNodeCount()
	switch {
	case !limits.GetEnabled():
		return nil
	case perZone && total:
		return errors.New("the autoscaler's per-zone limits (minNodeCount, maxNodeCount) and total limits (totalMinNodeCount, totalMaxNodeCount) exclude each other: set one pair to null")
	case most == 0:
		return errors.New("the autoscaler needs a maximum: set autoscaling.maxNodeCount or autoscaling.totalMaxNodeCount")
	case least > most:
		return fmt.Errorf("the autoscaler's minimum, %d, is above its maximum, %d", least, most)
	}
	return failIf(limits.GetAutoprovisioned(), "autoscaling.autoprovisioned would let GKE delete the pool at any time: leave it out")
}

func checkUpgradeSettings(settings *containerpb.NodePool_UpgradeSettings) error {
	if sum := int(settings.GetMaxSurge()) + int(settings.GetMaxUnavailable()); sum > maxNodesInUpgrade {
		return fmt.Errorf("upgradeSettings.maxSurge (%d) plus maxUnavailable (%d) is %d, and GKE allows at most %d: lower one",
			settings.GetMaxSurge(), settings.GetMaxUnavailable(), sum, maxNodesInUpgrade)
	}
	surges := settings != nil && settings.GetStrategy() == containerpb.NodePoolUpdateStrategy_SURGE
	return failIf(surges && settings.GetMaxSurge()+settings.GetMaxUnavailable() == 0,
		"upgradeSettings.maxSurge and maxUnavailable are both 0, so no node could ever be upgraded: raise one")
}

func checkMaxPods(gke *containerpb.Cluster, constraint *containerpb.MaxPodsConstraint) error {
	switch pods := constraint.GetMaxPodsPerNode(); {
	case pods == 0:
		return nil
	case !gke.GetIpAllocationPolicy().GetUseIpAliases():
		return errors.New("maxPodsConstraint.maxPodsPerNode needs a VPC-native cluster, and this one is routes-based: leave it out")
	case pods < leastPodsPerNode || pods > mostPodsPerNode:
		return fmt.Errorf("maxPodsConstraint.maxPodsPerNode is %d, but GKE allows from %d to %d", pods, leastPodsPerNode, mostPodsPerNode)
	}
	return nil
}

func checkLocations(ref cluster.Ref, zones []string) error {
	for i, zone := range zones {
		if err := checkZone(ref, zone); err != nil {
			return fmt.Errorf("locations: %w", err)
		}
		if slices.Contains(zones[:i], zone) {
			return fmt.Errorf("locations has %s twice: keep one", zone)
		}
	}
	return nil
}

func checkZone(ref cluster.Ref, zone string) error {
	if region := cluster.Region(ref.Location); !strings.HasPrefix(zone, region+"-") {
		return fmt.Errorf("%q is not a zone of the cluster's region: use one such as %s-b", zone, region)
	}
	return nil
}

func checkLabelText(labels map[string]string) error {
	length := 0
	for key, value := range labels {
		length += len(key) + len(value)
	}
	if length > maxLabelText {
		return fmt.Errorf("its labels come to %d characters, and GKE allows %d: remove or shorten some", length, maxLabelText)
	}
	return nil
}

func checkTaintsDiffer(taints []*containerpb.NodeTaint) error {
	for i, taint := range taints {
		if slices.ContainsFunc(taints[:i], func(earlier *containerpb.NodeTaint) bool { return plan.SameKeyAndEffect(earlier, taint) }) {
			return fmt.Errorf("it has two taints with the key %s and the effect %s: keep one", taint.GetKey(), machine.TaintEffects[taint.GetEffect()])
		}
	}
	return nil
}
