package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Diff lists the settings in which two pools differ. It leaves out their names, what Clone leaves out, and what GKE
// changes unasked. Nobody asked for these differences, so metadata values are hidden.
func Diff(pool string, from, to *containerpb.NodePool) []Change {
	return withHiddenMetadata(changesOf(pool, slices.DeleteFunc(compare(from, to), difference.unasked)))
}

// Unmet is Diff from want to got, except that a field which want leaves unset and GKE filled in is no difference.
func Unmet(pool string, want, got *containerpb.NodePool) []Change {
	unmet := slices.DeleteFunc(compare(want, got), func(d difference) bool { return d.unasked() || d.met() })
	return withHiddenMetadata(changesOf(pool, unmet))
}

// difference is one field or map entry. A side on which it is not set has an invalid Value.
type difference struct {
	path     fieldPath
	from, to protoreflect.Value
	// fromParent is set if the message that holds the field is there on the first side.
	fromParent bool
}

// unasked reports whether GKE is known to rewrite the field by itself.
func (d difference) unasked() bool {
	return under(d.path.String(), "initialNodeCount",
		"config.kubeletConfig.maxParallelImagePulls", "config.kubeletConfig.insecureKubeletReadonlyPortEnabled")
}

// refilled reports whether GKE gives a field this value when a request leaves it out.
func refilled(path fieldPath, value protoreflect.Value) bool {
	return slices.Contains([]string{
		"config.serviceAccount=default", "config.diskSizeGb=100", "config.imageType=COS_CONTAINERD",
		"config.metadata.disable-legacy-endpoints=true", "config.kubeletConfig.insecureKubeletReadonlyPortEnabled=false",
		"config.kubeletConfig.maxParallelImagePulls=2", "config.kubeletConfig.maxParallelImagePulls=3",
	}, path.String()+"="+describe(path, value))
}

// met reports whether the second side is a fair answer to a request for the first.
func (d difference) met() bool {
	path, field := d.path.String(), d.path.last()
	switch {
	case path == "autoscaling.locationPolicy":
		return !d.from.IsValid()
	case under(path, "config.labels", "config.taints", "config.tags", "config.nodeGroup", "autoscaling"):
		return false
	case !d.from.IsValid() && field.Kind() == protoreflect.BoolKind && !field.HasPresence():
		// GKE cannot tell false from unset, so it has a default only for the message as a whole.
		return !d.fromParent
	case !d.from.IsValid():
		return !field.IsList() || field.Message() == nil
	case !d.to.IsValid():
		return isZero(field, d.from)
	case path == "version":
		return versionMatches(d.from.String(), d.to.String())
	case field.IsList() && field.Message() != nil:
		return elementsMet(d.path, d.from.List(), d.to.List())
	}
	return false
}

func elementsMet(path fieldPath, want, got protoreflect.List) bool {
	if want.Len() != got.Len() {
		return false
	}
	for i := range want.Len() {
		for _, d := range differences(path, want.Get(i).Message(), got.Get(i).Message()) {
			if !d.met() {
				return false
			}
		}
	}
	return true
}

// isZero reports whether an optional scalar is set to what leaving it out would read as.
func isZero(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	return field.Message() == nil && !field.IsList() && value.Equal(field.Default())
}

// versionMatches reports whether a version is the one asked for, which may be as short as 1.33.
func versionMatches(asked, version string) bool {
	return version == asked || strings.HasPrefix(version, asked+".") || strings.HasPrefix(version, asked+"-")
}

func compare(from, to *containerpb.NodePool) []difference {
	return differences(fieldPath{}, canonical(from).ProtoReflect(), canonical(to).ProtoReflect())
}

// canonical is a Clone in which two ways of saying the same thing have become one.
func canonical(live *containerpb.NodePool) *containerpb.NodePool {
	pool := Clone(live)
	pool.Name = ""
	if !pool.GetAutoscaling().GetEnabled() {
		pool.Autoscaling = nil
	}
	config := pool.GetConfig()
	if config == nil {
		return pool
	}
	config.ImageType = strings.ToUpper(config.GetImageType())
	if disk := config.GetBootDisk(); disk != nil {
		config.DiskType = cmp.Or(config.GetDiskType(), disk.GetDiskType())
		config.DiskSizeGb = cmp.Or(config.GetDiskSizeGb(), int32(disk.GetSizeGb()))
		disk.DiskType, disk.SizeGb = "", 0
	}
	return pool
}

func differences(path fieldPath, from, to protoreflect.Message) []difference {
	var found []difference
	for field := range settable(from.Descriptor()) {
		if !from.Has(field) && !to.Has(field) {
			continue
		}
		here := difference{path.child(field), valueIfSet(from, field), valueIfSet(to, field), from.IsValid()}
		switch {
		case field.IsMap():
			found = append(found, entryDifferences(here.path, from.Get(field).Map(), to.Get(field).Map())...)
		case nested(field):
			inner := differences(here.path, from.Get(field).Message(), to.Get(field).Message())
			if len(inner) == 0 && isChoice(field) && from.Has(field) != to.Has(field) {
				inner = append(inner, here)
			}
			found = append(found, inner...)
		case !here.from.Equal(here.to) && !here.onlyReordered():
			found = append(found, here)
		}
	}
	return found
}

// onlyReordered is for the lists whose order means nothing to GKE. They are not sorted, since it matters to Terraform.
func (d difference) onlyReordered() bool {
	if !d.from.IsValid() || !d.to.IsValid() || !under(d.path.String(), "locations", "config.oauthScopes", "config.tags", "config.taints") {
		return false
	}
	from, to := describeEach(d.path, d.from.List()), describeEach(d.path, d.to.List())
	slices.Sort(from)
	slices.Sort(to)
	return slices.Equal(from, to)
}

func entryDifferences(path fieldPath, from, to protoreflect.Map) []difference {
	keys := map[string]protoreflect.MapKey{}
	collect := func(key protoreflect.MapKey, _ protoreflect.Value) bool {
		keys[key.String()] = key
		return true
	}
	from.Range(collect)
	to.Range(collect)
	var found []difference
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if before, after := from.Get(keys[name]), to.Get(keys[name]); !before.Equal(after) {
			found = append(found, difference{path: path.entry(name), from: before, to: after})
		}
	}
	return found
}

func valueIfSet(message protoreflect.Message, field protoreflect.FieldDescriptor) protoreflect.Value {
	if !message.Has(field) {
		return protoreflect.Value{}
	}
	return message.Get(field)
}

func changesOf(pool string, found []difference) []Change {
	var changes []Change
	for _, d := range found {
		changes = append(changes, Change{Pool: pool, Field: d.path.String(), From: describe(d.path, d.from), To: describe(d.path, d.to)})
	}
	return changes
}
