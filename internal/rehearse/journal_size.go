package rehearse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
	"poolmigrate/journal"
)

// These are the compressed bytes that are kept free for the records of a run and of its rollback.
const (
	// roomForRun is for what no plan can foresee: resumes, consents, and calls that are tried again.
	roomForRun = 64 << 10
	// roomForLane is for the steps and calls of one pool or node group.
	roomForLane = 12 << 10
	// roomForMove is for naming a workload before it is moved, and again in a rollback. Each time takes about 5.1 bytes.
	roomForMove = 12
	// roomForBaseline is for a workload that is not healthy, or whose number of replicas has to be recorded.
	roomForBaseline = 96
	// roomForEdit is for a workload whose node selector is edited.
	roomForEdit = 384
	// roomForBatchNode is for the calls that add one VM and delete another.
	roomForBatchNode = 260
)

// checkJournalFits refuses a fresh plan whose journal could outgrow its copy in the cluster. No action starts before the
// copy is stored, so such a run could neither finish nor roll back. That is why this is no finding, which could be accepted.
func checkJournalFits(request Request, review *Review) error {
	begun, err := scratchJournal(request, review.FirstRecord(rehearser, rehearser, "", nil))
	if err != nil {
		return err
	}
	room := roomForRecords(request.State, review.Plan)
	size := journal.PackedSize(begun.Bytes()) + room
	if size <= journal.MaxPacked {
		return nil
	}
	parts, err := journalParts(review, room)
	if err != nil {
		return err
	}
	largest := slices.MaxFunc(parts, func(a, b journalPart) int { return cmp.Compare(a.size, b.size) })
	return display.Refuse(
		"Nothing was changed: the journal of this run would be too large for its ConfigMap in the cluster. "+
			"With room for the run and a rollback it needs %s, and the limit is %s. The largest part is %s (%s). %s",
		journal.KiB(size), journal.KiB(journal.MaxPacked), largest.name, journal.KiB(largest.size), largest.fix)
}

// roomForRecords is the most that the records after the plan are expected to take in the copy.
func roomForRecords(state *cluster.State, p *plan.Plan) int {
	room := roomForRun + roomForLane*(len(p.Pools)+len(p.Groups)) + roomForBaseline*len(workload.TakeBaselines(state))
	poolOfNode := map[string]*plan.Pool{}
	for _, pool := range p.Pools {
		for _, node := range state.NodesOf(pool.Name) {
			poolOfNode[node.Name] = pool
		}
		if pool.InBatches() {
			drains := len(slices.DeleteFunc(slices.Concat(plan.Stages(pool, plan.Forward), plan.Stages(pool, plan.Back)), func(s plan.Stage) bool { return s.Kind != plan.Drain }))
			room += roomForBatchNode * drains * (pool.NodeLimit() - *pool.SpareNodes)
		}
	}
	for _, w := range state.Workloads() {
		counted := map[*plan.Pool]bool{}
		for _, pod := range w.Pods {
			pool := poolOfNode[pod.Node]
			if pool == nil || counted[pool] {
				continue
			}
			counted[pool] = true
			room += roomForMove
			if w.Owner == nil {
				room += roomForBaseline
			}
			if pool.Retarget && cluster.SelectsPoolByName(pod.Spec) {
				room += roomForEdit
			}
		}
	}
	return room
}

// journalPart is something that takes room in the copy, and the way to make it smaller.
type journalPart struct {
	name, fix string
	size      int
}

func journalParts(review *Review, room int) ([]journalPart, error) {
	const fewerPools = "Change fewer pools in one run, or first move some workloads to another pool."
	findings, err := json.Marshal(review.Findings)
	if err != nil {
		return nil, err
	}
	origin, err := json.Marshal(review.Plan.Origin)
	if err != nil {
		return nil, err
	}
	parts := []journalPart{
		{"the records of the steps and of the workloads that move", fewerPools, room},
		{"the list of " + display.Count(len(review.Findings), "finding"), fewerPools, journal.PackedSize(findings)},
		{"the list of other changes in the Terraform or Pulumi plan", "Make that plan for the node pools alone, with its target option.", journal.PackedSize(origin)},
	}
	for _, pool := range review.Plan.Pools {
		stored, err := json.Marshal(pool)
		if err != nil {
			return nil, err
		}
		part := journalPart{"the settings of pool " + pool.Name, fewerPools, journal.PackedSize(stored)}
		// Without its metadata, a pool takes a few KiB.
		if key, size := largestMetadata(pool); size > roomForLane {
			key = display.Printable(display.Excerpt(key))
			part.name = fmt.Sprintf("the metadata of pool %s, above all the key %s", pool.Name, key)
			part.fix = fmt.Sprintf("Change this pool in a run of its own, or remove the value with --set config.metadata.%s=null.", key)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func largestMetadata(pool *plan.Pool) (key string, size int) {
	for _, spec := range []plan.Spec{pool.Original, pool.Target} {
		for name, value := range spec.GetConfig().GetMetadata() {
			if len(value) > size || len(value) == size && name < key {
				key, size = name, len(value)
			}
		}
	}
	return key, size
}
