package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/machine"
)

const (
	defaultImage = "COS_CONTAINERD"
	// ownLabelPrefix starts the resource labels that GKE adds.
	ownLabelPrefix = "goog-gke-"
)

var imageTypes = []string{defaultImage, "UBUNTU_CONTAINERD", "WINDOWS_LTSC_CONTAINERD", "CUSTOM_CONTAINERD"}

// newPool adds a pool that has no VMs yet. Cloning keeps the fields that this build's protobuf does not know.
func (c *Cloud) newPool(request *containerpb.NodePool) *pool {
	spec := c.withDefaults(request)
	spec.Status, spec.Etag = containerpb.NodePool_PROVISIONING, c.hex(16)
	spec.SelfLink = c.link(c.known.Ref.Project, "clusters/"+c.known.Ref.Name+"/nodePools/"+spec.GetName())
	if network := spec.GetNetworkConfig(); network.GetCreatePodRange() {
		network.CreatePodRange, network.PodRange = false, cmp.Or(request.GetNetworkConfig().GetPodRange(), "gke-"+spec.GetName()+"-pods")
		c.SetPodRange(network.PodRange, network.GetPodIpv4CidrBlock())
	}
	withoutGPUs := func(other *pool) bool { return len(other.spec.GetConfig().GetAccelerators()) == 0 }
	tainted := slices.ContainsFunc(spec.Config.Taints, func(t *containerpb.NodeTaint) bool { return t.GetKey() == string(machine.GPUResource) })
	if len(spec.Config.Accelerators) > 0 && !tainted && slices.ContainsFunc(c.pools, withoutGPUs) {
		spec.Config.Taints = append(spec.Config.Taints, machine.GPUTaint())
	}
	c.alignInstanceGroups(spec)
	p := &pool{spec: spec}
	c.pools = append(c.pools, p)
	return p
}

// alignInstanceGroups gives the pool one instance group in each of its zones, and keeps those that it has.
func (c *Cloud) alignInstanceGroups(spec *containerpb.NodePool) {
	short := func(name string, most int) string { return strings.TrimRight(name[:min(len(name), most)], "-") }
	var urls []string
	for _, zone := range spec.GetLocations() {
		url := instanceGroupIn(spec, zone)
		if url == "" {
			url = fmt.Sprintf("https://www.googleapis.com/compute/v1/projects/%s/zones/%s/instanceGroupManagers/gke-%s-%s-%s-grp",
				c.known.Ref.Project, zone, short(c.known.Ref.Name, 16), short(spec.GetName(), 16), c.hex(8))
		}
		urls = append(urls, url)
	}
	spec.InstanceGroupUrls = urls
}

func instanceGroupIn(spec *containerpb.NodePool, zone string) string {
	for _, url := range spec.GetInstanceGroupUrls() {
		if strings.Contains(url, "/zones/"+zone+"/") {
			return url
		}
	}
	return ""
}

// withDefaults is a request as GKE would store it.
func (c *Cloud) withDefaults(request *containerpb.NodePool) *containerpb.NodePool {
	spec, owner := proto.CloneOf(request), c.known.Cluster
	spec.Version = cmp.Or(spec.GetVersion(), owner.GetCurrentMasterVersion())
	if len(spec.Locations) == 0 {
		spec.Locations = slices.Clone(c.Zones())
	}
	spec.Management = cmp.Or(spec.Management, &containerpb.NodeManagement{AutoRepair: true, AutoUpgrade: true})
	spec.UpgradeSettings = cmp.Or(spec.UpgradeSettings, &containerpb.NodePool_UpgradeSettings{MaxSurge: 1})
	spec.UpgradeSettings.Strategy = cmp.Or(spec.UpgradeSettings.Strategy, containerpb.NodePoolUpdateStrategy_SURGE.Enum())
	spec.MaxPodsConstraint = cmp.Or(spec.MaxPodsConstraint, proto.CloneOf(owner.GetDefaultMaxPodsConstraint()))
	spec.PodIpv4CidrSize = int32(machine.PodBlockPrefix(spec))
	fillAutoscaling(spec)

	_, pods := c.rangesOf(spec)
	network := cmp.Or(spec.NetworkConfig, &containerpb.NodeNetworkConfig{})
	network.Subnetwork, network.PodRange = pods.Subnetwork, pods.Name
	network.PodIpv4CidrBlock = cmp.Or(network.PodIpv4CidrBlock, c.known.Facts.Ranges[pods].CIDR)
	spec.NetworkConfig = network

	spec.Config = cmp.Or(spec.Config, &containerpb.NodeConfig{})
	fillConfig(spec.Config)
	derive(spec)
	return spec
}

func fillAutoscaling(spec *containerpb.NodePool) {
	if a := spec.GetAutoscaling(); a.GetEnabled() {
		a.LocationPolicy = cmp.Or(a.LocationPolicy, containerpb.NodePoolAutoscaling_BALANCED)
	}
}

func fillConfig(config *containerpb.NodeConfig) {
	config.MachineType = machine.TypeOf(config)
	config.ImageType = strings.ToUpper(cmp.Or(config.ImageType, defaultImage))
	config.ServiceAccount = cmp.Or(config.ServiceAccount, "default")
	if len(config.OauthScopes) == 0 {
		for _, scope := range []string{"devstorage.read_only", "logging.write", "monitoring", "service.management.readonly", "servicecontrol", "trace.append"} {
			config.OauthScopes = append(config.OauthScopes, "https://www.googleapis.com/auth/"+scope)
		}
	}
	if config.Metadata["disable-legacy-endpoints"] == "" {
		config.Metadata = copyMap(config.Metadata)
		config.Metadata["disable-legacy-endpoints"] = "true"
	}
	config.ShieldedInstanceConfig = cmp.Or(config.ShieldedInstanceConfig, &containerpb.ShieldedInstanceConfig{EnableIntegrityMonitoring: true})
	config.WindowsNodeConfig = cmp.Or(config.WindowsNodeConfig, &containerpb.WindowsNodeConfig{})
	config.KubeletConfig = cmp.Or(config.KubeletConfig, &containerpb.NodeKubeletConfig{})
	config.KubeletConfig.MaxParallelImagePulls = cmp.Or(config.KubeletConfig.MaxParallelImagePulls, 2)
	config.KubeletConfig.InsecureKubeletReadonlyPortEnabled = cmp.Or(config.KubeletConfig.InsecureKubeletReadonlyPortEnabled, new(false))
}

// derive sets what GKE works out from the rest of a spec, after a create and after every update.
func derive(spec *containerpb.NodePool) {
	config := spec.GetConfig()
	diskType, diskGB := machine.BootDisk(config)
	config.DiskType, config.DiskSizeGb = diskType, int32(diskGB)
	config.BootDisk = cmp.Or(config.BootDisk, &containerpb.BootDisk{})
	config.BootDisk.DiskType, config.BootDisk.SizeGb = diskType, int64(diskGB)

	config.EffectiveCgroupMode = containerpb.NodeConfig_EFFECTIVE_CGROUP_MODE_V2
	if config.GetLinuxNodeConfig().GetCgroupMode() == containerpb.LinuxNodeConfig_CGROUP_MODE_V1 {
		config.EffectiveCgroupMode = containerpb.NodeConfig_EFFECTIVE_CGROUP_MODE_V1
	}
	if !customImage(config) {
		image := "gke-" + strings.NewReplacer(".", "", "-", "").Replace(spec.GetVersion()) + "-" + strings.ToLower(config.GetImageType())
		config.NodeImageConfig = &containerpb.CustomImageConfig{Image: image, ImageProject: "gke-node-images"}
	}

	config.ResourceLabels = copyMap(config.ResourceLabels)
	maps.DeleteFunc(config.ResourceLabels, func(key, _ string) bool { return strings.HasPrefix(key, ownLabelPrefix) })
	config.ResourceLabels[ownLabelPrefix+"node-pool-provisioning-model"] = "on-demand"
	if config.GetSpot() {
		config.ResourceLabels[ownLabelPrefix+"node-pool-provisioning-model"] = "spot"
	}
	for _, accelerator := range config.GetAccelerators() {
		config.ResourceLabels[ownLabelPrefix+"accelerator-type"] = accelerator.GetAcceleratorType()
	}
	if machine.Sandboxed(config) {
		config.Labels = copyMap(config.Labels)
		config.Labels[machine.SandboxKey] = "gvisor"
	}
	for _, own := range ownTaints(config) {
		if !slices.ContainsFunc(config.Taints, func(t *containerpb.NodeTaint) bool { return t.GetKey() == own.GetKey() }) {
			config.Taints = append(config.Taints, own)
		}
	}
}

func customImage(config *containerpb.NodeConfig) bool {
	return strings.HasPrefix(strings.ToUpper(config.GetImageType()), "CUSTOM")
}

// ownTaints are those that GKE adds to a pool's record.
func ownTaints(config *containerpb.NodeConfig) []*containerpb.NodeTaint {
	var taints []*containerpb.NodeTaint
	if machine.Sandboxed(config) {
		taints = append(taints, &containerpb.NodeTaint{Key: machine.SandboxKey, Value: "gvisor", Effect: containerpb.NodeTaint_NO_SCHEDULE})
	}
	return taints
}
