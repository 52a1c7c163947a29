package gcloud

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// commands write the files that gcloud reads some settings from, create the pool, and name what they leave out.
func (c *creation) commands(ref cluster.Ref, role plan.Role, name string, spec *containerpb.NodePool, perZone int) []string {
	initial := int(spec.GetInitialNodeCount())
	if role == plan.Temporary {
		initial = 0
	}
	c.name, c.unsaid, c.flags = name, plan.Clone(spec), []string{"--num-nodes=" + strconv.Itoa(initial)}
	c.unsaid.Config = cmp.Or(c.unsaid.Config, &containerpb.NodeConfig{})
	c.sayAll()
	commands := slices.Concat(c.files, []string{gcloudPools(ref, "create", name, c.flags...)}, c.omissions())
	if initial != perZone {
		commands = append(commands, gcloudResize(ref, name, initial, perZone))
	}
	return commands
}

// creation is a create command in the making. Each setting is taken out of unsaid as it gets its flag, so what is left at
// the end is what the command lacks, even if that is a field which this code has never heard of.
type creation struct {
	showsMetadata bool

	name   string
	unsaid *containerpb.NodePool
	flags  []string
	// files are the commands that write files.
	files []string
	// defaulted are settings that GKE fills in, and that not every gcloud takes.
	defaulted []string
}

func (c *creation) sayAll() {
	config := c.unsaid.Config
	if config.ServiceAccount == "default" {
		config.ServiceAccount = ""
	}
	if disk := config.BootDisk; disk != nil {
		config.DiskType, config.DiskSizeGb = cmp.Or(config.DiskType, disk.DiskType), cmp.Or(config.DiskSizeGb, int32(disk.SizeGb))
		disk.DiskType, disk.SizeGb = "", 0
	}
	if kubelet := config.KubeletConfig; kubelet.GetMaxParallelImagePulls() == 2 || kubelet.GetMaxParallelImagePulls() == 3 {
		c.defaulted = append(c.defaulted, fmt.Sprint("config.kubeletConfig.maxParallelImagePulls=", kubelet.MaxParallelImagePulls))
		kubelet.MaxParallelImagePulls = 0
	}
	if network := c.unsaid.NetworkConfig; network.GetSubnetwork() != "" {
		c.defaulted, network.Subnetwork = append(c.defaulted, "networkConfig.subnetwork="+network.Subnetwork), ""
	}
	c.sayMetadata()
	c.sayTaints()
	c.sayReservation()
	for _, flag := range createFlags() {
		c.flags = append(c.flags, flag.take(c.unsaid.ProtoReflect())...)
	}
	c.flags, c.unsaid.Autoscaling = append(c.flags, autoscalingFlags(c.unsaid.Autoscaling)...), nil
	c.sayFiles()
}

func (c *creation) sayTaints() {
	if items, rest := taintItems(c.unsaid.Config.Taints); items != nil && printable(gcloudList(items)) {
		c.flags, c.unsaid.Config.Taints = append(c.flags, "--node-taints="+gcloudList(items)), rest
	}
}

// sayReservation is for a named reservation. The other affinities need only their word.
func (c *creation) sayReservation() {
	affinity := c.unsaid.Config.ReservationAffinity
	if affinity.GetConsumeReservationType() == containerpb.ReservationAffinity_SPECIFIC_RESERVATION &&
		affinity.Key == "compute.googleapis.com/reservation-name" && len(affinity.Values) == 1 && printable(affinity.Values[0]) {
		c.flags, c.unsaid.Config.ReservationAffinity = append(c.flags, "--reservation-affinity=specific", "--reservation="+affinity.Values[0]), nil
	}
}

// write adds the command that makes a file, and returns the file's name.
func (c *creation) write(suffix, content string) string {
	name := c.name + "-" + suffix
	c.files = append(c.files, writeCommand(name, content))
	return name
}

func writeCommand(file, content string) string {
	var escaped strings.Builder
	for _, r := range content {
		switch {
		case r == '\\':
			escaped.WriteString(`\\`)
		case r == '\n':
			escaped.WriteString(`\n`)
		case printable(string(r)):
			escaped.WriteRune(r)
		default:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&escaped, `\0%03o`, b)
			}
		}
	}
	return display.ShellCommand("printf", "%b", escaped.String()) + " > " + display.ShellCommand(file)
}

// printable reports whether text would be shown as it is, and so can be copied.
func printable(text string) bool { return display.Printable(text) == text }

func (c *creation) omissions() []string {
	var lines []string
	for _, change := range plan.Diff(c.name, &containerpb.NodePool{}, c.unsaid) {
		lines = append(lines, comment("Not set by this command: "+change.Field+"="+change.To))
	}
	for _, field := range unknownFields(c.unsaid.ProtoReflect(), "") {
		lines = append(lines, comment("Not set by this command: "+field+", which is newer than this poolmigrate"))
	}
	if c.defaulted != nil {
		lines = append(lines, comment("Left for GKE to fill in: "+strings.Join(c.defaulted, ", ")))
	}
	return lines
}

func unknownFields(message protoreflect.Message, path string) []string {
	var fields []string
	for raw := message.GetUnknown(); len(raw) > 0; {
		number, _, length := protowire.ConsumeField(raw)
		if length < 0 {
			break
		}
		fields, raw = append(fields, fmt.Sprintf("field %d of %s", number, cmp.Or(strings.TrimPrefix(path, "."), "the pool"))), raw[length:]
	}
	for field, value := range setFields(message) {
		switch inner := path + "." + field.JSONName(); {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				fields = append(fields, unknownFields(value.List().Get(i).Message(), inner)...)
			}
		default:
			fields = append(fields, unknownFields(value.Message(), inner)...)
		}
	}
	return slices.Compact(fields)
}
