package gcloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/plan"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The fields that gcloud reads from each section of its files. It refuses a file with any other.
const (
	kubeletFields = `cpuManagerPolicy cpuCfsQuota cpuCfsQuotaPeriod podPidsLimit allowedUnsafeSysctls containerLogMaxSize containerLogMaxFiles
		imageGcLowThresholdPercent imageGcHighThresholdPercent imageMinimumGcAge imageMaximumGcAge topologyManager memoryManager
		singleProcessOomKill maxParallelImagePulls evictionSoft evictionSoftGracePeriod evictionMinimumReclaim evictionMaxPodGracePeriodSeconds`
	linuxFields      = "sysctls cgroupMode hugepages transparentHugepageEnabled transparentHugepageDefrag swapConfig"
	initScriptFields = "gcsUri gcsGeneration args"
	containerdFields = "privateRegistryAccessConfig writableCgroups registryHosts"
)

// fileKey is gcloud's name for a field in its files.
func fileKey(field protoreflect.FieldDescriptor) string {
	return cmp.Or(map[string]string{
		"cpuCfsQuota": "cpuCFSQuota", "cpuCfsQuotaPeriod": "cpuCFSQuotaPeriod", "sysctls": "sysctl", "secretUri": "secretURI",
		"hugepages": "hugepageConfig", "hugepageSize2m": "hugepage_size2m", "hugepageSize1g": "hugepage_size1g",
	}[field.JSONName()], field.JSONName())
}

// sayFiles covers the settings that gcloud takes only from a file.
func (c *creation) sayFiles() {
	config := c.unsaid.Config
	script := takeEntries(config.LinuxNodeConfig.GetCustomNodeInit().GetInitScript().ProtoReflect(), initScriptFields)
	linux := slices.Concat(takeEntries(config.LinuxNodeConfig.ProtoReflect(), linuxFields), section("customNodeInit", section("initScript", script)))
	system := slices.Concat(section("kubeletConfig", takeEntries(config.KubeletConfig.ProtoReflect(), kubeletFields)), section("linuxConfig", linux))
	if system != nil {
		c.flags = append(c.flags, "--system-config-from-file="+c.write("system-config.json", jsonObject(system)))
	}
	if containerd := takeEntries(config.ContainerdConfig.ProtoReflect(), containerdFields); containerd != nil {
		c.flags = append(c.flags, "--containerd-config-from-file="+c.write("containerd-config.json", jsonObject(containerd)))
	}
	if tenancy := config.SoleTenantConfig.ProtoReflect(); len(config.SoleTenantConfig.GetNodeAffinities()) > 0 {
		field := tenancy.Descriptor().Fields().ByJSONName("nodeAffinities")
		if list, said := jsonField(field, tenancy.Get(field)); said {
			c.flags = append(c.flags, "--sole-tenant-node-affinity-file="+c.write("node-affinities.json", list))
			tenancy.Clear(field)
		}
	}
}

// sayMetadata has gcloud read from a file each value that is hidden, or that has several lines. The file of a hidden
// value is left for the operator to write, so that gcloud fails rather than create a pool without the value.
func (c *creation) sayMetadata() {
	metadata := c.unsaid.Config.Metadata
	var items []string
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		file := fmt.Sprintf("%s-metadata-%d.txt", c.name, len(items)+1)
		switch {
		case !printable(key):
			continue
		case !c.showsMetadata && plan.MayBeSecret(key):
			c.files = append(c.files, comment(fmt.Sprintf("First write the value of metadata %s to %s. It is shown only with --commands.", key, file)))
		case !printable(metadata[key]):
			c.files = append(c.files, "(umask 077; "+writeCommand(file, metadata[key])+")")
		default:
			continue
		}
		items = append(items, key+"="+file)
		delete(metadata, key)
	}
	if items != nil {
		c.flags = append(c.flags, "--metadata-from-file="+gcloudList(items))
	}
}

// takeEntries returns the named fields as the entries of a JSON object, and clears them.
func takeEntries(message protoreflect.Message, names string) []string {
	var entries []string
	for field, value := range setFields(message) {
		if !slices.Contains(strings.Fields(names), field.JSONName()) {
			continue
		}
		if text, said := jsonField(field, value); said {
			entries = append(entries, jsonEntry(fileKey(field), text))
			message.Clear(field)
		}
	}
	return entries
}

// section is one entry that holds others, and no entry if there are none.
func section(key string, entries []string) []string {
	if entries == nil {
		return nil
	}
	return []string{jsonEntry(key, jsonObject(entries))}
}

// jsonField is written by hand because protojson quotes a 64-bit number, which gcloud refuses. It fails for a value with
// anything in it that is newer than this build.
func jsonField(field protoreflect.FieldDescriptor, value protoreflect.Value) (string, bool) {
	var items []string
	switch {
	case field.IsMap():
		for key, text := range textMap(value.Map()) {
			items = append(items, jsonEntry(key, jsonString(text)))
		}
		slices.Sort(items)
		return jsonObject(items), true
	case field.IsList():
		for i := range value.List().Len() {
			item, said := jsonValue(field, value.List().Get(i))
			if !said {
				return "", false
			}
			items = append(items, item)
		}
		return "[" + strings.Join(items, ", ") + "]", true
	}
	return jsonValue(field, value)
}

func jsonValue(field protoreflect.FieldDescriptor, value protoreflect.Value) (string, bool) {
	text, said := scalarText(field, value)
	switch kind := field.Kind(); {
	case kind == protoreflect.StringKind, kind == protoreflect.EnumKind, kind == protoreflect.MessageKind && said:
		return jsonString(text), said
	case kind != protoreflect.MessageKind:
		return text, said
	}
	if wrapped, is := value.Message().Interface().(*wrapperspb.BoolValue); is {
		return protoreflect.ValueOfBool(wrapped.GetValue()).String(), true
	}
	var entries []string
	for inner, value := range setFields(value.Message()) {
		if text, said = jsonField(inner, value); !said {
			return "", false
		}
		entries = append(entries, jsonEntry(fileKey(inner), text))
	}
	return jsonObject(entries), len(value.Message().GetUnknown()) == 0
}

func jsonObject(entries []string) string { return "{" + strings.Join(entries, ", ") + "}" }

func jsonEntry(key, value string) string { return jsonString(key) + ": " + value }

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string always has an encoding.
	return string(quoted)
}
