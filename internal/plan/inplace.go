package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/cluster"
)

// update is one request that changes a live pool. GKE takes one kind of change at a time.
type update struct {
	fields []string
	// rolls is set if GKE recreates the nodes. It is the safe guess wherever GKE does not say otherwise.
	rolls bool
}

// updates are in the order in which they are sent: the settings that govern a roll, then what moves no pod, then the
// rolls, and the zones last so that new nodes have the final shape.
var updates = []update{
	{fields: []string{"upgradeSettings"}},
	{fields: []string{"nodeDrainConfig"}},
	{fields: []string{"maintenancePolicy"}},
	{fields: []string{"config.labels"}},
	{fields: []string{"config.taints"}},
	{fields: []string{"config.tags"}},
	{fields: []string{"config.resourceManagerTags"}},
	{fields: []string{"management"}},
	{fields: []string{"autoscaling"}},
	{fields: []string{"version"}, rolls: true},
	{fields: []string{"config.imageType", "config.nodeImageConfig"}, rolls: true},
	{fields: []string{"config.machineType", "config.diskType", "config.diskSizeGb", "config.bootDisk", "config.storagePools"}, rolls: true},
	{fields: []string{"networkConfig.enablePrivateNodes"}, rolls: true},
	{fields: []string{"networkConfig.networkPerformanceConfig"}, rolls: true},
	{fields: []string{"config.accelerators"}, rolls: true},
	{fields: []string{"config.confidentialNodes"}, rolls: true},
	{fields: []string{"config.consolidationDelay"}, rolls: true},
	{fields: []string{"config.containerdConfig"}, rolls: true},
	{fields: []string{"config.fastSocket"}, rolls: true},
	{fields: []string{"config.flexStart"}, rolls: true},
	{fields: []string{"config.gcfsConfig"}, rolls: true},
	{fields: []string{"config.gvnic"}, rolls: true},
	{fields: []string{"config.kubeletConfig"}, rolls: true},
	{fields: []string{"config.linuxNodeConfig"}, rolls: true},
	{fields: []string{"config.loggingConfig"}, rolls: true},
	{fields: []string{"config.maxRunDuration"}, rolls: true},
	{fields: []string{"config.resourceLabels"}, rolls: true},
	{fields: []string{"config.taintConfig"}, rolls: true},
	{fields: []string{"config.windowsNodeConfig"}, rolls: true},
	{fields: []string{"config.workloadMetadataConfig"}, rolls: true},
	{fields: []string{"queuedProvisioning"}, rolls: true},
	{fields: []string{"locations"}},
}

func updateOf(field string) int {
	return slices.IndexFunc(updates, func(u update) bool { return Under(field, u.fields...) })
}

// ClassifyInPlace returns the fields for which GKE's own update would drain nodes, and those that it cannot update.
func ClassifyInPlace(changes []Change) (rolls, immutable []string) {
	for _, change := range changes {
		switch i := updateOf(change.Field); {
		case i < 0 && change.Field != FieldNodeCount, change.To == "" && !clearable(change.Field):
			immutable = append(immutable, change.Field)
		case removesNodes(change), i >= 0 && updates[i].rolls:
			rolls = append(rolls, change.Field)
		}
	}
	return rolls, immutable
}

// clearable reports whether a request can say "none" of a field. To GKE, a plain field that is left empty means "as it is".
func clearable(field string) bool {
	return !Under(field, "version", "locations", "config.imageType", "config.machineType", "config.diskType",
		"config.diskSizeGb", "config.storagePools", "config.accelerators")
}

func removesNodes(change Change) bool {
	from, to := strings.Split(change.From, ", "), strings.Split(change.To, ", ")
	switch change.Field {
	case "locations":
		return slices.ContainsFunc(from, func(zone string) bool { return !slices.Contains(to, zone) })
	case FieldNodeCount:
		return highest(from) > highest(to)
	}
	return false
}

func highest(counts []string) (most int) {
	for _, count := range counts {
		n, _ := strconv.Atoi(count)
		most = max(most, n)
	}
	return most
}

// InPlaceTarget is the live pool with this plan's changes made or, for a rollback, unmade. Whatever else has changed
// since the plan was made stays as it is, so that an update never takes back an auto-upgrade or someone's label.
func (p *Pool) InPlaceTarget(live *containerpb.NodePool, d Direction) *containerpb.NodePool {
	from, to := p.Original.NodePool, p.Target.NodePool
	if d == Back {
		from, to = to, from
	}
	target := canonical(live)
	target.Name = live.GetName()
	for _, d := range Compare(from, to) {
		Assign(target.ProtoReflect(), d.Path, d.To)
	}
	if target.GetConfig() != nil {
		target.Config.Taints = mergeTaints(canonical(live), canonical(from), canonical(to))
	}
	return proto.CloneOf(target)
}

// mergeTaints applies to the live pool's taints the additions and removals between two other pools.
func mergeTaints(live, from, to *containerpb.NodePool) []*containerpb.NodeTaint {
	// The taints of to come first and in its order, which is the order of the code that manages the pool.
	taints := slices.DeleteFunc(slices.Clone(to.GetConfig().GetTaints()), func(t *containerpb.NodeTaint) bool { return HasTaint(from, t) && !HasTaint(live, t) })
	for _, taint := range live.GetConfig().GetTaints() {
		if !HasTaint(from, taint) && !slices.ContainsFunc(taints, func(t *containerpb.NodeTaint) bool { return SameKeyAndEffect(t, taint) }) {
			taints = append(taints, taint)
		}
	}
	return taints
}

// Assign sets the field or map entry at a path, or clears it if the value is invalid.
func Assign(message protoreflect.Message, path FieldPath, value protoreflect.Value) {
	for _, field := range path.Fields[:len(path.Fields)-1] {
		if !value.IsValid() && !message.Has(field) {
			return
		}
		message = message.Mutable(field).Message()
	}
	field, key := path.Last(), protoreflect.ValueOfString(path.Key).MapKey()
	switch {
	case path.Key != "" && value.IsValid():
		message.Mutable(field).Map().Set(key, value)
	case path.Key != "":
		message.Mutable(field).Map().Clear(key)
	case value.IsValid():
		message.Set(field, value)
	default:
		message.Clear(field)
	}
}

// InPlaceActions returns what is left to send, in order, to make a live pool the target. It is empty once they agree.
// A change of the node count is not among them.
func InPlaceActions(name string, live, target *containerpb.NodePool) ([]cluster.CloudAction, error) {
	pending := slices.DeleteFunc(Compare(target, live), Difference.needsNoUpdate)
	changes := ChangesOf(name, pending)
	fields := make([][]string, len(updates))
	for i, change := range changes {
		changes[i].From, changes[i].To = change.To, change.From
		if at := updateOf(change.Field); at >= 0 {
			fields[at] = append(fields[at], change.Field)
		}
	}
	if _, immutable := ClassifyInPlace(changes); len(immutable) > 0 {
		return nil, fmt.Errorf("GKE cannot update %s of pool %q in place", strings.Join(immutable, ", "), name)
	}
	var actions []cluster.CloudAction
	for i, u := range updates {
		if len(fields[i]) > 0 {
			actions = append(actions, u.action(name, canonical(target), fields[i]))
		}
	}
	return actions, nil
}

// needsNoUpdate is for a difference from the target to the live pool. GKE answers a request to unset a field with a
// default or an explicit zero, and asking again would never end.
func (d Difference) needsNoUpdate() bool {
	switch path := d.Path.String(); {
	case path == "initialNodeCount":
		return true
	case d.From.IsValid():
		return d.met()
	default:
		return IsZero(d.Path.Last(), d.To) || d.unasked() || Refilled(d.Path, d.To) || Under(path, "autoscaling.locationPolicy", "upgradeSettings.strategy",
			"upgradeSettings.blueGreenSettings", "config.bootDisk", "config.workloadMetadataConfig")
	}
}

func (u update) action(name string, target *containerpb.NodePool, changed []string) cluster.CloudAction {
	request, config, network := &containerpb.UpdateNodePoolRequest{}, target.GetConfig(), target.GetNetworkConfig()
	switch u.fields[0] {
	case "management":
		return &cluster.SetManagement{Name: name, Management: OrEmpty(target.GetManagement())}
	case "autoscaling":
		return &cluster.SetAutoscaling{Name: name, Autoscaling: OrEmpty(target.GetAutoscaling())}
	case "version":
		request.NodeVersion = target.GetVersion()
	case "config.imageType":
		request.ImageType = config.GetImageType()
		request.Image, request.ImageProject = config.GetNodeImageConfig().GetImage(), config.GetNodeImageConfig().GetImageProject()
	case "networkConfig.enablePrivateNodes":
		request.NodeNetworkConfig = &containerpb.NodeNetworkConfig{EnablePrivateNodes: new(network.GetEnablePrivateNodes())}
	case "networkConfig.networkPerformanceConfig":
		request.NodeNetworkConfig = &containerpb.NodeNetworkConfig{NetworkPerformanceConfig: OrEmpty(network.GetNetworkPerformanceConfig())}
	default:
		for _, path := range u.fields {
			if slices.ContainsFunc(changed, func(field string) bool { return Under(field, path) }) {
				copyToRequest(request.ProtoReflect(), target, path)
			}
		}
	}
	if disk := request.GetBootDisk(); disk != nil {
		disk.DiskType, disk.SizeGb = config.GetDiskType(), int64(config.GetDiskSizeGb())
	}
	return &cluster.UpdatePool{Name: name, Request: request, Fields: changed}
}

// copyToRequest copies a field of the pool or of its config to the request's field of the same name.
func copyToRequest(request protoreflect.Message, target *containerpb.NodePool, path string) {
	source := target.ProtoReflect()
	name, inConfig := strings.CutPrefix(path, "config.")
	if inConfig {
		source = target.GetConfig().ProtoReflect()
	}
	from, to := source.Descriptor().Fields().ByJSONName(name), request.Descriptor().Fields().ByJSONName(name)
	if Nested(to) && !Nested(from) {
		// Labels, taints and tags are wrapped, so that an empty list can be told from no change.
		request = request.Mutable(to).Message()
		to = request.Descriptor().Fields().Get(0)
	}
	switch {
	case from.Kind() == protoreflect.Int32Kind:
		request.Set(to, protoreflect.ValueOfInt64(source.Get(from).Int()))
	case source.Has(from) || from.Kind() == protoreflect.BoolKind:
		request.Set(to, source.Get(from))
	case to.Message() != nil:
		request.Mutable(to)
	}
}

// OrEmpty returns an empty message in place of nil.
func OrEmpty[T any](message *T) *T { return cmp.Or(message, new(T)) }

// ReplacesNodes reports whether GKE replaces every node to update these fields.
func ReplacesNodes(fields []string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return updateOf(field) >= 0 && updates[updateOf(field)].rolls })
}

// RollsBlueGreen reports whether an update in place doubles the pool. GKE surges for some fields whatever the pool's strategy.
func (p *Pool) RollsBlueGreen() bool {
	return p.Target.GetUpgradeSettings().GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN &&
		slices.ContainsFunc(p.Changes, func(change Change) bool {
			return ReplacesNodes([]string{change.Field}) &&
				!Under(change.Field, "config.resourceLabels", "config.kubeletConfig", "config.linuxNodeConfig", "config.gvnic", "config.gcfsConfig")
		})
}
