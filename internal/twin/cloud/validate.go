package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

const mostNodesPerZone = 1000

var (
	poolName           = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	resourceLabelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$`)
	resourceLabelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)

	reservedMetadata = strings.Fields(`cluster-location cluster-name cluster-uid configure-sh containerd-configure-sh
		enable-os-login gci-ensure-gke-docker gci-metrics-enabled gci-update-strategy instance-template kube-env startup-script
		user-data disable-address-manager windows-startup-script-ps1 common-psm1 k8s-node-setup-psm1 install-ssh-psm1 user-profile-psm1`)
)

func (c *Cloud) checkNewPool(request *containerpb.NodePool) error {
	switch name := request.GetName(); {
	case len(name) > 40 || len(name) == 40 && c.complete:
		return invalid("Node_pool.name must be less than 40 characters.")
	case !poolName.MatchString(name):
		return invalid("Node_pool.name %q must match %s.", name, poolName)
	case c.pool(name) != nil:
		return status.Errorf(codes.AlreadyExists, "Already exists: %s/clusters/%s/nodePools/%s.", c.place(c.known.Ref.Project), c.known.Ref.Name, name)
	case c.known.Cluster.GetAutopilot().GetEnabled():
		return invalid("Autopilot node pools cannot be accessed or modified.")
	}
	if field := outputOnlyField(request); field != "" {
		return invalid("Node_pool.%s is set by GKE and must not be specified.", field)
	}
	spec, config := c.withDefaults(request), request.GetConfig()
	return cmp.Or(
		c.checkLabels(config.GetLabels()), checkTaints(slices.Concat(config.GetTaints(), ownTaints(config))),
		checkDiskTwins(config), checkAutoscaling(spec.GetAutoscaling()), c.checkManagement(spec.GetManagement()),
		c.checkVersion(spec.GetVersion()), c.checkNetwork(spec), c.checkShape(spec), c.checkGroups(spec),
		c.checkSize(spec, nil, int(spec.GetInitialNodeCount())),
	)
}

// outputOnlyField names something in a request that only a reply should hold. Real GKE may ignore some of these.
func outputOnlyField(spec *containerpb.NodePool) string {
	config, network := spec.GetConfig(), spec.GetNetworkConfig()
	exclusion := spec.GetMaintenancePolicy().GetExclusionUntilEndOfSupport()
	present := map[string]bool{
		"self_link":           spec.GetSelfLink() != "",
		"instance_group_urls": len(spec.GetInstanceGroupUrls()) > 0,
		"status":              spec.GetStatus() != 0,
		"status_message":      spec.GetStatusMessage() != "", //nolint:staticcheck // a careless clone would carry it
		"conditions":          len(spec.GetConditions()) > 0,
		"pod_ipv4_cidr_size":  spec.GetPodIpv4CidrSize() != 0,
		"update_info":         spec.GetUpdateInfo() != nil,
		"etag":                spec.GetEtag() != "",
		"kubelet_cert_info":   spec.GetKubeletCertInfo() != nil,

		"config.effective_cgroup_mode":              config.GetEffectiveCgroupMode() != 0,
		"config.node_image_config":                  config.GetNodeImageConfig().GetImage() != "" && !customImage(config),
		"network_config.pod_ipv4_range_utilization": network.GetPodIpv4RangeUtilization() != 0,
		"network_config.network_tier_config":        network.GetNetworkTierConfig() != nil,
		"network_config.pod_ipv4_cidr_block":        network.GetPodIpv4CidrBlock() != "" && !network.GetCreatePodRange(),
		"management.upgrade_options":                spec.GetManagement().GetUpgradeOptions().GetAutoUpgradeStartTime() != "",

		"maintenance_policy.exclusion_until_end_of_support": exclusion.GetStartTime() != nil || exclusion.GetEndTime() != nil,
	}
	for key := range config.GetResourceLabels() {
		present["config.resource_labels."+key] = strings.HasPrefix(key, ownLabelPrefix)
	}
	for key := range config.GetMetadata() {
		present["config.metadata."+key] = slices.Contains(reservedMetadata, key)
	}
	for _, field := range slices.Sorted(maps.Keys(present)) {
		if present[field] {
			return field
		}
	}
	return ""
}

func (c *Cloud) checkLabels(labels map[string]string) error {
	derived := machine.Labels(c.known, &containerpb.NodePool{Config: &containerpb.NodeConfig{Spot: true}}, "", "")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		_, managed := derived[key]
		switch {
		case key == machine.SandboxKey:
			return invalid("Node label %q is reserved for gke sandbox.", key)
		case c.tolerated[key]:
		case managed:
			return invalid("Node labels with key %q are managed by GKE or Kubernetes and must not be manually specified.", key)
		case machine.SystemLabel(key) && strings.Contains(key, "kubernetes.io/") && !strings.Contains(key, "node.kubernetes.io/"):
			return invalid("Applying kubernetes label is not allowed: %s.", key)
		case len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(labels[key])) > 0:
			return invalid("Invalid label %s=%s.", key, labels[key])
		}
	}
	return nil
}

func checkTaints(taints []*containerpb.NodeTaint) error {
	for i, taint := range taints {
		if taint.GetEffect() == containerpb.NodeTaint_EFFECT_UNSPECIFIED || len(validation.IsQualifiedName(taint.GetKey())) > 0 {
			return invalid("Invalid taint with key %q and effect %s.", taint.GetKey(), taint.GetEffect())
		}
		if slices.ContainsFunc(taints[:i], func(t *containerpb.NodeTaint) bool {
			return t.GetKey() == taint.GetKey() && t.GetEffect() == taint.GetEffect()
		}) {
			return invalid("Found more than one taint with key %s and effect %s.", taint.GetKey(), taint.GetEffect())
		}
	}
	return nil
}

func checkDiskTwins(config *containerpb.NodeConfig) error {
	diskType, diskGB := machine.BootDisk(config)
	if boot := config.GetBootDisk(); cmp.Or(boot.GetDiskType(), diskType) != diskType || cmp.Or(int(boot.GetSizeGb()), diskGB) != diskGB {
		return invalid("Boot_disk must agree with disk_type and disk_size_gb.")
	}
	return nil
}

func checkAutoscaling(a *containerpb.NodePoolAutoscaling) error {
	perZone, total := a.GetMinNodeCount() != 0 || a.GetMaxNodeCount() != 0, a.GetTotalMinNodeCount() != 0 || a.GetTotalMaxNodeCount() != 0
	switch {
	case !a.GetEnabled():
	case perZone && total:
		return invalid("Node_pool_autoscaling cannot have both total and per zone limits.")
	case !perZone && !total:
		return invalid("Node_pool_autoscaling.max_node_count must be at least 1.")
	case a.GetMinNodeCount() > a.GetMaxNodeCount() || a.GetTotalMinNodeCount() > a.GetTotalMaxNodeCount():
		return invalid("Node_pool_autoscaling.max_node_count must be at least min_node_count.")
	}
	return nil
}

func (c *Cloud) checkManagement(management *containerpb.NodeManagement) error {
	channel := c.known.Cluster.GetReleaseChannel().GetChannel()
	// A snapshot's cluster may be of a kind that allows it, so only a cloud made from scratch is sure.
	if c.complete && channel != 0 && !management.GetAutoUpgrade() {
		return invalid("Auto_upgrade cannot be false when release_channel %s is set.", channel)
	}
	return nil
}

func (c *Cloud) checkVersion(version string) error {
	if valid := c.known.Facts.Versions; len(valid) > 0 && !slices.Contains(valid, version) {
		return invalid("Node version %q is unsupported.", version)
	}
	return nil
}

// checkSkew holds a new pool's minor version to the control plane's. Like the list of versions, it can be lifted.
func (c *Cloud) checkSkew(spec *containerpb.NodePool) error {
	var node, controlPlane int
	_, nodeErr := fmt.Sscanf(spec.GetVersion(), "1.%d", &node)
	_, controlPlaneErr := fmt.Sscanf(c.known.Cluster.GetCurrentMasterVersion(), "1.%d", &controlPlane)
	switch {
	case nodeErr != nil || controlPlaneErr != nil || len(c.known.Facts.Versions) == 0:
	case node > controlPlane:
		return invalid("Node version %q must not have a greater minor version than master version %q.", spec.GetVersion(), c.known.Cluster.GetCurrentMasterVersion())
	case controlPlane-node > 2, controlPlane-node > 1 && spec.GetManagement().GetAutoUpgrade():
		return invalid("Node version %q is too far behind master version %q.", spec.GetVersion(), c.known.Cluster.GetCurrentMasterVersion())
	}
	return nil
}

var errFlexStartAutoscaling = invalid("Flex start node pools require autoscaling enabled.")

func checkFlexStart(spec *containerpb.NodePool) error {
	switch limits := spec.GetAutoscaling(); {
	case !cluster.IsFlexStart(spec):
	case spec.GetInitialNodeCount() > 0:
		return invalid("Flex start node pools require an initial node count of 0.")
	case !limits.GetEnabled():
		return errFlexStartAutoscaling
	case spec.GetQueuedProvisioning().GetEnabled() && limits.GetMinNodeCount()+limits.GetTotalMinNodeCount() > 0:
		return invalid("Queued provisioning requires a minimum node count of 0.")
	}
	return nil
}

func checkResizable(spec *containerpb.NodePool) error {
	if cluster.IsFlexStart(spec) {
		return invalid("Flex start node pools get their nodes through resize requests.")
	}
	return nil
}

func (c *Cloud) checkNetwork(spec *containerpb.NodePool) error {
	network := spec.GetNetworkConfig()
	private := c.known.Cluster.GetPrivateClusterConfig().GetEnablePrivateNodes() //nolint:staticcheck // the refusal is about this field
	if c.complete && private && network.EnablePrivateNodes != nil && !network.GetEnablePrivateNodes() {
		return invalid("EnablePrivateNodes must be enabled for private clusters with valid masterIpv4Cidr.")
	}
	_, pods := c.rangesOf(spec)
	if _, exists := c.known.Facts.Ranges[pods]; c.complete && !exists && !network.GetCreatePodRange() {
		return invalid("Pod secondary range %q not found in subnetwork %q.", pods.Name, pods.Subnetwork)
	}
	return nil
}

// checkShape checks the machines of a spec that has its defaults.
func (c *Cloud) checkShape(spec *containerpb.NodePool) error {
	config := spec.GetConfig()
	for _, zone := range spec.GetLocations() {
		described, listed := c.known.Facts.Machines[cluster.Zonal{Zone: zone, Name: config.GetMachineType()}]
		if listed && described == nil || c.complete && c.Machine(zone, config.GetMachineType()) == nil {
			return invalid("Machine type with name '%s' does not exist in zone '%s'.", config.GetMachineType(), zone)
		}
	}
	boot := config.GetBootDisk()
	switch {
	case machine.Boots(config.GetMachineType(), config.GetDiskType()) == machine.No:
		return invalid("[%s, %s] features are not compatible for creating instance.", config.GetDiskType(), config.GetMachineType())
	case config.GetDiskSizeGb() < 12 && c.complete:
		return invalid("Node_config.disk_size_gb must be at least 12.")
	case config.GetDiskType() != machine.HyperdiskBalanced && boot.GetProvisionedIops()+boot.GetProvisionedThroughput() > 0:
		return invalid("Provisioned IOPS and throughput are only supported for %s boot disks.", machine.HyperdiskBalanced)
	case config.GetSpot() && config.GetPreemptible():
		return invalid("Node_config.spot and preemptible cannot both be set.")
	case c.complete && !slices.Contains(imageTypes, config.GetImageType()):
		return invalid("Image type %q is unsupported.", config.GetImageType())
	}
	for _, key := range slices.Sorted(maps.Keys(config.GetResourceLabels())) {
		if value := config.GetResourceLabels()[key]; !resourceLabelKey.MatchString(key) || !resourceLabelValue.MatchString(value) {
			return invalid("Invalid resource label %s=%s.", key, value)
		}
	}
	return nil
}

// checkSize checks that every zone of a pool can grow from its present size to perZone.
func (c *Cloud) checkSize(spec *containerpb.NodePool, present map[string]int, perZone int) error {
	if perZone < 0 || perZone > mostNodesPerZone {
		return invalid("Node count must be between 0 and %d.", mostNodesPerZone)
	}
	wanted := machine.Usage{}
	for _, zone := range spec.GetLocations() {
		wanted.Add(machine.Quota(c.known, spec, zone, max(perZone-present[zone], 0)), 1)
	}
	if metric := c.shortOf(wanted); metric != "" {
		return quotaRefusal(metric, wanted[metric], c.quota(metric))
	}
	return nil
}
