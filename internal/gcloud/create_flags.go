package gcloud

import (
	"iter"
	"strconv"
	"strings"

	"poolmigrate/internal/plan"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// flag says how gcloud spells one field.
type flag struct {
	// field is a path in REST spelling. name is the flag's, or the key's within a flag's value.
	field, name string
	// words are gcloud's for the values. A value that has none cannot be said. Without words, a value is said as it is.
	words map[string]string
	// keys make a message into key=value pairs, and a list of messages into a flag for each.
	keys []flag
	// single is set where gcloud keeps only one of a list of messages.
	single bool
	// evenZero is set where gcloud's default, or the cluster's, may be something else.
	evenZero bool
	// seconds is set for a duration that gcloud takes with no unit.
	seconds bool
}

// createFlags are those of `gcloud container node-pools create` that stand for one field each.
func createFlags() []flag {
	type words = map[string]string
	return []flag{
		{field: "config.machineType", name: "machine-type"},
		{field: "config.diskType", name: "disk-type"},
		{field: "config.diskSizeGb", name: "disk-size"},
		{field: "config.bootDisk.provisionedIops", name: "boot-disk-provisioned-iops"},
		{field: "config.bootDisk.provisionedThroughput", name: "boot-disk-provisioned-throughput"},
		{field: "config.bootDiskKmsKey", name: "boot-disk-kms-key"},
		{field: "config.storagePools", name: "storage-pools"},
		{field: "config.enableConfidentialStorage", name: "enable-confidential-storage"},
		{field: "config.secondaryBootDisks", name: "secondary-boot-disk", keys: []flag{{field: "diskImage", name: "disk-image"}, {field: "mode", name: "mode"}}},
		{field: "config.localSsdCount", name: "local-ssd-count"},
		{field: "config.localNvmeSsdBlockConfig", name: "local-nvme-ssd-block", keys: []flag{{field: "localSsdCount", name: "count"}}},
		{field: "config.ephemeralStorageLocalSsdConfig", name: "ephemeral-storage-local-ssd", keys: []flag{{field: "localSsdCount", name: "count"}}},
		{field: "config.ephemeralStorageLocalSsdConfig.dataCacheCount", name: "data-cache-count"},
		{field: "config.imageType", name: "image-type"},
		{field: "config.nodeImageConfig.image", name: "image"},
		{field: "config.nodeImageConfig.imageProject", name: "image-project"},
		{field: "config.windowsNodeConfig.osVersion", name: "windows-os-version", words: words{"OS_VERSION_LTSC2019": "ltsc2019", "OS_VERSION_LTSC2022": "ltsc2022"}},
		{field: "config.gcfsConfig.enabled", name: "enable-image-streaming", evenZero: true},
		{field: "version", name: "node-version"},
		{field: "locations", name: "node-locations"},

		{field: "config.labels", name: "node-labels"},
		{field: "config.resourceLabels", name: "labels"},
		{field: "config.resourceManagerTags.tags", name: "resource-manager-tags"},
		{field: "config.tags", name: "tags"},
		{field: "config.metadata", name: "metadata"},
		{field: "config.loggingConfig.variantConfig.variant", name: "logging-variant"},

		{field: "config.spot", name: "spot"},
		{field: "config.preemptible", name: "preemptible"},
		{field: "config.flexStart", name: "flex-start"},
		{field: "config.maxRunDuration", name: "max-run-duration"},
		{field: "config.consolidationDelay", name: "consolidation-delay"},
		{field: "config.reservationAffinity.consumeReservationType", name: "reservation-affinity", words: words{"NO_RESERVATION": "none", "ANY_RESERVATION": "any"}},
		{field: "config.nodeGroup", name: "node-group"},
		{field: "config.soleTenantConfig.minNodeCpus", name: "sole-tenant-min-node-cpus"},
		{field: "placementPolicy.type", name: "placement-type"},
		{field: "placementPolicy.policyName", name: "placement-policy"},
		{field: "placementPolicy.tpuTopology", name: "tpu-topology"},
		{field: "queuedProvisioning.enabled", name: "enable-queued-provisioning"},
		{field: "bestEffortProvisioning.enabled", name: "enable-best-effort-provision"},
		{field: "bestEffortProvisioning.minProvisionNodes", name: "min-provision-nodes"},
		{field: "autoscaling.autoprovisioned", name: "enable-autoprovisioning"},

		{field: "config.minCpuPlatform", name: "min-cpu-platform"},
		{field: "config.advancedMachineFeatures.threadsPerCore", name: "threads-per-core"},
		{field: "config.advancedMachineFeatures.enableNestedVirtualization", name: "enable-nested-virtualization"},
		{field: "config.advancedMachineFeatures.performanceMonitoringUnit", name: "performance-monitoring-unit",
			words: words{"ARCHITECTURAL": "architectural", "STANDARD": "standard", "ENHANCED": "enhanced"}},
		{field: "config.taintConfig.architectureTaintBehavior", name: "node-architecture-taint-behavior", words: words{"NONE": "none", "ARM": "arm"}},
		{field: "config.accelerators", name: "accelerator", single: true, keys: []flag{
			{field: "acceleratorType", name: "type"}, {field: "acceleratorCount", name: "count"}, {field: "gpuPartitionSize", name: "gpu-partition-size"},
			{field: "gpuSharingConfig.gpuSharingStrategy", name: "gpu-sharing-strategy", words: words{"TIME_SHARING": "time-sharing", "MPS": "mps"}},
			{field: "gpuSharingConfig.maxSharedClientsPerGpu", name: "max-shared-clients-per-gpu"},
			{field: "gpuDriverInstallationConfig.gpuDriverVersion", name: "gpu-driver-version",
				words: words{"INSTALLATION_DISABLED": "disabled", "DEFAULT": "default", "LATEST": "latest"}},
		}},

		{field: "config.serviceAccount", name: "service-account"},
		{field: "config.oauthScopes", name: "scopes"},
		{field: "config.workloadMetadataConfig.mode", name: "workload-metadata"},
		{field: "config.sandboxConfig", name: "sandbox", keys: []flag{{field: "type", name: "type", words: words{"GVISOR": "gvisor"}}}},
		{field: "config.shieldedInstanceConfig.enableSecureBoot", name: "shielded-secure-boot", evenZero: true},
		{field: "config.shieldedInstanceConfig.enableIntegrityMonitoring", name: "shielded-integrity-monitoring", evenZero: true},
		{field: "config.confidentialNodes.enabled", name: "enable-confidential-nodes"},
		{field: "config.confidentialNodes.confidentialInstanceType", name: "confidential-node-type", words: words{"SEV": "sev", "SEV_SNP": "sev_snp", "TDX": "tdx"}},
		{field: "config.kubeletConfig.insecureKubeletReadonlyPortEnabled", name: "enable-insecure-kubelet-readonly-port"},
		{field: "config.linuxNodeConfig.nodeKernelModuleLoading.policy", words: words{
			"ENFORCE_SIGNED_MODULES": "enable-kernel-module-signature-enforcement", "DO_NOT_ENFORCE_SIGNED_MODULES": "no-enable-kernel-module-signature-enforcement",
		}},

		{field: "maxPodsConstraint.maxPodsPerNode", name: "max-pods-per-node"},
		{field: "config.gvnic.enabled", name: "enable-gvnic", evenZero: true},
		{field: "config.fastSocket.enabled", name: "enable-fast-socket"},
		{field: "networkConfig.podRange", name: "pod-ipv4-range"},
		{field: "networkConfig.enablePrivateNodes", name: "enable-private-nodes"},
		{field: "networkConfig.podCidrOverprovisionConfig.disable", name: "disable-pod-cidr-overprovision"},
		{field: "networkConfig.networkPerformanceConfig", name: "network-performance-configs",
			keys: []flag{{field: "totalEgressBandwidthTier", name: "total-egress-bandwidth-tier"}}},
		{field: "networkConfig.additionalNodeNetworkConfigs", name: "additional-node-network",
			keys: []flag{{field: "network", name: "network"}, {field: "subnetwork", name: "subnetwork"}}},
		{field: "networkConfig.additionalPodNetworkConfigs", name: "additional-pod-network", keys: []flag{
			{field: "subnetwork", name: "subnetwork"}, {field: "secondaryPodRange", name: "pod-ipv4-range"},
			{field: "maxPodsPerNode.maxPodsPerNode", name: "max-pods-per-node"},
		}},

		{field: "management.autoRepair", name: "enable-autorepair", evenZero: true},
		{field: "management.autoUpgrade", name: "enable-autoupgrade", evenZero: true},
		{field: "upgradeSettings.strategy", words: words{"SURGE": "enable-surge-upgrade", "BLUE_GREEN": "enable-blue-green-upgrade"}},
		{field: "upgradeSettings.maxSurge", name: "max-surge-upgrade", evenZero: true},
		{field: "upgradeSettings.maxUnavailable", name: "max-unavailable-upgrade", evenZero: true},
		{field: "upgradeSettings.blueGreenSettings.nodePoolSoakDuration", name: "node-pool-soak-duration"},
		{field: "upgradeSettings.blueGreenSettings.standardRolloutPolicy", name: "standard-rollout-policy", keys: []flag{
			{field: "batchNodeCount", name: "batch-node-count"}, {field: "batchPercentage", name: "batch-percent"},
			{field: "batchSoakDuration", name: "batch-soak-duration"},
		}},
		{field: "upgradeSettings.blueGreenSettings.autoscaledRolloutPolicy", name: "autoscaled-rollout-policy",
			keys: []flag{{field: "waitForDrainDuration", name: "wait-for-drain-duration"}}},
		{field: "nodeDrainConfig.graceTerminationDuration", name: "node-drain-grace-period-seconds", seconds: true},
		{field: "nodeDrainConfig.pdbTimeoutDuration", name: "node-drain-pdb-timeout-seconds", seconds: true},
		{field: "nodeDrainConfig.respectPdbDuringNodePoolDeletion", name: "respect-pdb-during-node-pool-deletion"},
	}
}

// locate returns the field and the message that holds it, which is nil if the pool lacks that message.
func (f flag) locate(message protoreflect.Message) (protoreflect.Message, protoreflect.FieldDescriptor) {
	names := strings.Split(f.field, ".")
	for _, name := range names[:len(names)-1] {
		parent := message.Descriptor().Fields().ByJSONName(name)
		if !message.Has(parent) {
			return nil, nil
		}
		message = message.Mutable(parent).Message()
	}
	return message, message.Descriptor().Fields().ByJSONName(names[len(names)-1])
}

// take returns the arguments that say the field, and clears as much of it as they say.
func (f flag) take(pool protoreflect.Message) []string {
	message, field := f.locate(pool)
	if message == nil || !message.Has(field) && !f.evenZero {
		return nil
	}
	if f.keys != nil {
		return f.takeMessages(message, field)
	}
	text, said := f.takeValue(message, field)
	switch {
	case !said:
		return nil
	case f.name == "":
		return []string{"--" + text}
	case field.Kind() != protoreflect.BoolKind:
		return []string{"--" + f.name + "=" + text}
	case text == "true":
		return []string{"--" + f.name}
	}
	return []string{"--no-" + f.name}
}

func (f flag) takeMessages(message protoreflect.Message, field protoreflect.FieldDescriptor) (arguments []string) {
	say := func(inner protoreflect.Message) (allSaid bool) {
		var items []string
		for _, key := range f.keys {
			if holder, field := key.locate(inner); holder != nil && holder.Has(field) {
				if text, said := key.takeValue(holder, field); said {
					items = append(items, key.name+"="+text)
				}
			}
		}
		// One of several alternatives says something even when it is empty.
		if items != nil || plan.IsChoice(field) {
			arguments = append(arguments, "--"+f.name+"="+gcloudList(items))
		}
		return isBlank(inner)
	}
	if !field.IsList() {
		if say(message.Mutable(field).Message()) {
			message.Clear(field)
		}
		return arguments
	}
	list, kept := message.Mutable(field).List(), 0
	for i := range list.Len() {
		if f.single && i > 0 || !say(list.Get(i).Message()) {
			list.Set(kept, list.Get(i))
			kept++
		}
	}
	list.Truncate(kept)
	return arguments
}

func (f flag) takeValue(message protoreflect.Message, field protoreflect.FieldDescriptor) (text string, said bool) {
	switch value := message.Get(field); {
	case field.IsMap():
		text = gcloudList(pairs(textMap(value.Map())))
	case field.IsList():
		items := make([]string, value.List().Len())
		for i := range items {
			items[i] = value.List().Get(i).String()
		}
		text = gcloudList(items)
	default:
		if text, said = scalarText(field, value); !said {
			return "", false
		}
	}
	if f.seconds {
		text = strings.TrimSuffix(text, "s")
	}
	if f.words != nil {
		text = f.words[text]
	}
	if text == "" || !printable(text) {
		return "", false
	}
	message.Clear(field)
	return text, true
}

// scalarText fails for an enum value that is newer than this build, and for any message but a duration.
func scalarText(field protoreflect.FieldDescriptor, value protoreflect.Value) (string, bool) {
	switch field.Kind() {
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name()), true
		}
		return "", false
	case protoreflect.MessageKind:
		duration, is := value.Message().Interface().(*durationpb.Duration)
		return strconv.FormatFloat(duration.AsDuration().Seconds(), 'f', -1, 64) + "s", is
	default:
		return value.String(), true
	}
}

func textMap(entries protoreflect.Map) map[string]string {
	texts := map[string]string{}
	for key, value := range entries.Range {
		texts[key.String()] = value.String()
	}
	return texts
}

// setFields goes in the order of the message's declaration, which Range does not promise.
func setFields(message protoreflect.Message) iter.Seq2[protoreflect.FieldDescriptor, protoreflect.Value] {
	return func(yield func(protoreflect.FieldDescriptor, protoreflect.Value) bool) {
		for i, fields := 0, message.Descriptor().Fields(); i < fields.Len(); i++ {
			if field := fields.Get(i); message.Has(field) && !yield(field, message.Get(field)) {
				return
			}
		}
	}
}

// isBlank reports whether a message holds nothing but blank messages.
func isBlank(message protoreflect.Message) bool {
	for field, value := range setFields(message) {
		if field.Message() == nil || field.IsList() || field.IsMap() || !isBlank(value.Message()) {
			return false
		}
	}
	return len(message.GetUnknown()) == 0
}
