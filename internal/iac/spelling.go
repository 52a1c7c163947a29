package iac

import (
	"cmp"
	"slices"
	"strings"

	"poolmigrate/internal/plan"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// spelling is an attribute that the provider does not name as GKE does.
type spelling struct {
	message   protoreflect.Name
	attribute string
	// field is a path from the message.
	field string
}

var spellings = []spelling{
	{"NodePool", "node_config", "config"},
	{"NodePool", "node_locations", "locations"},
	{"NodePool", "max_pods_per_node", "max_pods_constraint.max_pods_per_node"},
	{"NodeConfig", "taint", "taints"},
	{"NodeConfig", "guest_accelerator", "accelerators"},
	{"NodeConfig", "logging_variant", "logging_config.variant_config.variant"},
	{"NodeConfig", "resource_manager_tags", "resource_manager_tags.tags"},
	{"AcceleratorConfig", "count", "accelerator_count"},
	{"AcceleratorConfig", "type", "accelerator_type"},
	{"LinuxNodeConfig", "hugepages_config", "hugepages"},
	{"HugepagesConfig", "hugepage_size_1g", "hugepage_size1g"},
	{"HugepagesConfig", "hugepage_size_2m", "hugepage_size2m"},
	{"WindowsNodeConfig", "osversion", "os_version"},
	{"SandboxConfig", "type", "type"},
	{"SandboxConfig", "sandbox_type", "type"},
	{"SoleTenantConfig", "node_affinity", "node_affinities"},
	{"PodCIDROverprovisionConfig", "disabled", "disable"},
	{"AdditionalPodNetworkConfig", "max_pods_per_node", "max_pods_per_node.max_pods_per_node"},
}

// names is a set of attributes that holds each in every spelling.
type names map[string]bool

func namesOf(attributes string) names {
	set := names{}
	for attribute := range strings.FieldsSeq(attributes) {
		set[fold(attribute)] = true
	}
	return set
}

// has allows for the plural that Pulumi makes of a list's name.
func (n names) has(attribute string) bool {
	return n[fold(attribute)] || n[strings.TrimSuffix(fold(attribute), "s")]
}

var (
	// outputs are never configured.
	outputs = namesOf("id instance_group_urls managed_instance_group_urls operation effective_taints self_link creation_timestamp")
	// stateOnly are settings of the provider, which GKE never sees.
	stateOnly = namesOf("timeouts deletion_policy ignore_node_count_changes")
	// notFields say where a pool is, what it is called and how large it is.
	notFields = namesOf("project location zone cluster name name_prefix node_count")
	// computed are the attributes that keep their value when they leave the configuration.
	computed = namesOf(`initial_node_count max_pods_per_node name name_prefix node_count node_locations project location zone version
		location_policy management network_config enable_private_nodes pod_ipv4_cidr_block pod_range subnetwork node_drain_config
		upgrade_settings max_surge max_unavailable blue_green_settings node_pool_soak_duration
		node_config disk_size_gb disk_type boot_disk size_gb provisioned_iops provisioned_throughput image_type labels local_ssd_count
		logging_variant machine_type metadata min_cpu_platform oauth_scopes service_account confidential_nodes containerd_config
		gcfs_config guest_accelerator gpu_driver_installation_config kubelet_config cpu_cfs_quota max_parallel_image_pulls
		insecure_kubelet_readonly_port_enabled linux_node_config cgroup_mode transparent_hugepage_enabled shielded_instance_config
		windows_node_config workload_metadata_config node_pool autoscaling_policy share_settings
		node_image_config image image_project gpudirect_strategy additional_node_network_configs network pod_cidr_overprovision_config
		batch_node_count batch_percentage batch_soak_duration shutdown_grace_period_seconds shutdown_grace_period_critical_pods_seconds
		gcs_generation`)
)

func isComputed(path string) bool { return computed.has(path[strings.LastIndex(path, ".")+1:]) }

// fieldPath finds the field that an attribute of a block stands for. It is empty if GKE's API has none.
func fieldPath(message protoreflect.MessageDescriptor, attribute string) []protoreflect.FieldDescriptor {
	for _, name := range []string{fold(attribute), strings.TrimSuffix(fold(attribute), "s")} {
		for _, s := range spellings {
			if s.message == message.Name() && fold(s.attribute) == name {
				return s.path(message)
			}
		}
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); fold(string(field.Name())) == name {
				return []protoreflect.FieldDescriptor{field}
			}
		}
	}
	return nil
}

func (s spelling) path(message protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	var path []protoreflect.FieldDescriptor
	for name := range strings.SplitSeq(s.field, ".") {
		field := message.Fields().ByName(protoreflect.Name(name))
		path, message = append(path, field), field.Message()
	}
	return path
}

// attributeOf is the reverse of fieldPath: Terraform's name for a field, and the path to the value that it has.
func attributeOf(field protoreflect.FieldDescriptor) (string, []protoreflect.FieldDescriptor) {
	message := field.ContainingMessage()
	i := slices.IndexFunc(spellings, func(s spelling) bool { return s.message == message.Name() && s.path(message)[0] == field })
	if i < 0 {
		return string(field.Name()), []protoreflect.FieldDescriptor{field}
	}
	return spellings[i].attribute, spellings[i].path(message)
}

// isBlock reports whether the provider writes a field as a nested block. Durations and wrapped booleans are scalars.
func isBlock(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsMap() && !plan.WellKnown(field.Message())
}

const scopePrefix = "https://www.googleapis.com/auth/"

// scopeAliases are the short names that the provider takes for OAuth scopes, where they are not the URL's last part.
var scopeAliases = map[string]string{
	"cloud-source-repos": "source.full_control", "cloud-source-repos-ro": "source.read_only",
	"compute-ro": "compute.readonly", "compute-rw": "compute", "logging-write": "logging.write",
	"monitoring-read": "monitoring.read", "monitoring-write": "monitoring.write",
	"service-control": "servicecontrol", "service-management": "service.management.readonly",
	"sql": "sqlservice", "sql-admin": "sqlservice.admin", "storage-full": "devstorage.full_control",
	"storage-ro": "devstorage.read_only", "storage-rw": "devstorage.read_write", "trace": "trace.append",
	"useraccounts-ro": "cloud.useraccounts.readonly", "useraccounts-rw": "cloud.useraccounts", "userinfo-email": "userinfo.email",
}

func scopeURL(scope string) string {
	if strings.Contains(scope, "/") {
		return scope
	}
	return scopePrefix + cmp.Or(scopeAliases[scope], scope)
}
