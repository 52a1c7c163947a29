package plan

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
)

// FieldMachineType is the Field of a change of the machine type.
const FieldMachineType = "config.machineType"

// Fallback is how a pool's plan differs with another machine type, which is taken if those before it are out of stock.
type Fallback struct {
	MachineType   string    `json:"machineType"`
	Size          Size      `json:"size"`
	TemporarySize Size      `json:"temporarySize"`
	SpareNodes    *int      `json:"spareNodes,omitempty"`
	Footprint     Footprint `json:"footprint,omitzero"`
}

// AsFallback is what the plan has at present of all that a Fallback replaces.
func (p *Pool) AsFallback() Fallback {
	return Fallback{p.Target.GetConfig().GetMachineType(), p.Size, p.TemporarySize, p.SpareNodes, p.Footprint}
}

// With returns the plan as it is with a fallback's machine type. It has no fallbacks of its own.
func (p *Pool) With(f Fallback) *Pool {
	other := *p
	other.Size, other.TemporarySize, other.SpareNodes, other.Footprint, other.Fallbacks = f.Size, f.TemporarySize, f.SpareNodes, f.Footprint, nil
	other.Target.NodePool = proto.CloneOf(p.Target.NodePool)
	other.Target.Config.MachineType = f.MachineType
	other.Changes = withChange(p.Changes, Change{p.Name, FieldMachineType, p.Original.GetConfig().GetMachineType(), f.MachineType})
	if f.Size != p.Size {
		other.Changes = withChange(other.Changes, Change{p.Name, FieldNodeCount, strconv.Itoa(p.OriginalSize.PerZone), strconv.Itoa(f.Size.PerZone)})
	}
	return &other
}

// withChange returns a copy that has the change in place of any other to its field, unless it changes nothing.
func withChange(changes []Change, change Change) []Change {
	changes = slices.Clone(changes)
	switch i := slices.IndexFunc(changes, func(c Change) bool { return c.Field == change.Field }); {
	case i < 0:
		changes = append(changes, change)
	default:
		changes[i].To = change.To
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Field == change.Field && c.From == c.To })
}

// FallBack makes the first of the Fallbacks the plan.
func (p *Pool) FallBack() {
	next := p.With(p.Fallbacks[0])
	next.Fallbacks, next.OutOfStock = p.Fallbacks[1:], append(slices.Clone(p.OutOfStock), p.AsFallback())
	*p = *next
}

// AgainstFirstChoice returns the plan of a pool that has fallen back, with how it differs from what was asked for as its Changes.
func (p *Pool) AgainstFirstChoice() *Pool {
	first, other := p.OutOfStock[0], *p
	other.Changes = withChange(nil, Change{p.Name, FieldMachineType, first.MachineType, p.Target.GetConfig().GetMachineType()})
	other.Changes = withChange(other.Changes, Change{p.Name, FieldNodeCount, strconv.Itoa(first.Size.PerZone), strconv.Itoa(p.Size.PerZone)})
	return &other
}
