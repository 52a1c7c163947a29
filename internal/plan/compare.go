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
	return withHiddenMetadata(ChangesOf(pool, slices.DeleteFunc(Compare(from, to), Difference.unasked)))
}

// Unmet is Diff from want to got, except that a field which want leaves unset and GKE filled in is no difference.
func Unmet(pool string, want, got *containerpb.NodePool) []Change {
	unmet := slices.DeleteFunc(Compare(want, got), func(d Difference) bool { return d.unasked() || d.met() })
	return withHiddenMetadata(ChangesOf(pool, unmet))
}

// Difference is one field or map entry. A side on which it is not set has an invalid Value.
type Difference struct {
	Path     FieldPath
	From, To protoreflect.Value
	// fromParent is set if the message that holds the field is there on the first side.
	fromParent bool
}

// unasked reports whether GKE is known to rewrite the field by itself.
func (d Difference) unasked() bool {
	return Under(d.Path.String(), "initialNodeCount",
		"config.kubeletConfig.maxParallelImagePulls", "config.kubeletConfig.insecureKubeletReadonlyPortEnabled")
}

// Refilled reports whether GKE gives a field this value when a request leaves it out.
func Refilled(path FieldPath, value protoreflect.Value) bool {
	return slices.Contains([]string{
		"config.serviceAccount=default", "config.diskSizeGb=100", "config.imageType=COS_CONTAINERD",
		"config.metadata.disable-legacy-endpoints=true", "config.kubeletConfig.insecureKubeletReadonlyPortEnabled=false",
		"config.kubeletConfig.maxParallelImagePulls=2", "config.kubeletConfig.maxParallelImagePulls=3",
	}, path.String()+"="+describe(path, value))
}

// met reports whether GKE may return the second side when it is asked for the first.
func (d Difference) met() bool {
	path, field := d.Path.String(), d.Path.Last()
	switch {
	case path == "autoscaling.locationPolicy":
		return !d.From.IsValid()
	case Under(path, "config.labels", "config.taints", "config.tags", "config.nodeGroup", "autoscaling"):
		return false
	case !d.From.IsValid() && field.Kind() == protoreflect.BoolKind && !field.HasPresence():
		// GKE cannot tell false from unset, so it has a default only for the message as a whole.
		return !d.fromParent
	case !d.From.IsValid():
		return !field.IsList() || field.Message() == nil
	case !d.To.IsValid():
		return IsZero(field, d.From)
	case path == "version":
		return VersionMatches(d.From.String(), d.To.String())
	case field.IsList() && field.Message() != nil:
		return elementsMet(d.Path, d.From.List(), d.To.List())
	}
	return false
}

func elementsMet(path FieldPath, want, got protoreflect.List) bool {
	if want.Len() != got.Len() {
		return false
	}
	for i := range want.Len() {
		for _, d := range Differences(path, want.Get(i).Message(), got.Get(i).Message()) {
			if !d.met() {
				return false
			}
		}
	}
	return true
}

// IsZero reports whether an optional scalar is set to what leaving it out would read as.
func IsZero(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	return field.Message() == nil && !field.IsList() && value.Equal(field.Default())
}

// Compare lists all differences between two pools, except their names and what Clone leaves out.
func Compare(from, to *containerpb.NodePool) []Difference {
	return Differences(FieldPath{}, canonical(from).ProtoReflect(), canonical(to).ProtoReflect())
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

// Differences compares two messages of the type that the path leads to.
func Differences(path FieldPath, from, to protoreflect.Message) []Difference {
	var found []Difference
	for field := range Settable(from.Descriptor()) {
		if !from.Has(field) && !to.Has(field) {
			continue
		}
		here := Difference{path.Child(field), valueIfSet(from, field), valueIfSet(to, field), from.IsValid()}
		switch {
		case field.IsMap():
			found = append(found, entryDifferences(here.Path, from.Get(field).Map(), to.Get(field).Map())...)
		case Nested(field):
			inner := Differences(here.Path, from.Get(field).Message(), to.Get(field).Message())
			if len(inner) == 0 && IsChoice(field) && from.Has(field) != to.Has(field) {
				inner = append(inner, here)
			}
			found = append(found, inner...)
		case !here.From.Equal(here.To) && !here.onlyReordered():
			found = append(found, here)
		}
	}
	return found
}

// onlyReordered is for the lists whose order means nothing to GKE. They are not sorted, since it matters to Terraform.
func (d Difference) onlyReordered() bool {
	if !d.From.IsValid() || !d.To.IsValid() || !Under(d.Path.String(), "locations", "config.oauthScopes", "config.tags", "config.taints") {
		return false
	}
	from, to := describeEach(d.Path, d.From.List()), describeEach(d.Path, d.To.List())
	slices.Sort(from)
	slices.Sort(to)
	return slices.Equal(from, to)
}

func entryDifferences(path FieldPath, from, to protoreflect.Map) []Difference {
	keys := map[string]protoreflect.MapKey{}
	collect := func(key protoreflect.MapKey, _ protoreflect.Value) bool {
		keys[key.String()] = key
		return true
	}
	from.Range(collect)
	to.Range(collect)
	var found []Difference
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if before, after := from.Get(keys[name]), to.Get(keys[name]); !before.Equal(after) {
			found = append(found, Difference{Path: path.Entry(name), From: before, To: after})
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

// ChangesOf writes differences as text, with metadata values shown.
func ChangesOf(pool string, found []Difference) []Change {
	var changes []Change
	for _, d := range found {
		changes = append(changes, Change{Pool: pool, Field: d.Path.String(), From: describe(d.Path, d.From), To: describe(d.Path, d.To)})
	}
	return changes
}

// Changed reports whether any change is of one of these fields, or inside one.
func Changed(changes []Change, fields ...string) bool {
	return slices.ContainsFunc(changes, func(change Change) bool { return Under(change.Field, fields...) })
}
