package selftest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// Verdict is what became of an assumption. The values are those of the JSON output.
type Verdict string

// The verdicts.
const (
	Confirmed Verdict = "confirmed"
	Refuted   Verdict = "refuted"
	NotTried  Verdict = "not-tried"
)

// Check is one assumption and what was seen of it. It names no project, cluster or account.
type Check struct {
	ID         string  `json:"id"`
	Assumption string  `json:"assumption"`
	Verdict    Verdict `json:"verdict"`
	Detail     string  `json:"detail,omitempty"`
	// Seconds is how long the call took, with its operation. It is zero for what needed no call.
	Seconds float64 `json:"seconds,omitempty"`
}

var (
	cloneAccepted   = Check{ID: "create-clone", Assumption: "GKE accepts the pool's own settings for a new pool with no nodes"}
	cloneEqual      = Check{ID: "clone-equal", Assumption: "The new pool reads back as it was asked for"}
	operationNamed  = Check{ID: "operation", Assumption: "An operation names its pool, and its effect shows once it is done"}
	newGroup        = Check{ID: "instance-group", Assumption: "The new pool has an instance group of its own, which can be read"}
	probeHarmless   = Check{ID: "probe-group", Assumption: "The group accepts the deletion of a VM that it does not have"}
	vmCreated       = Check{ID: "create-instances", Assumption: "The group accepts a request for a named VM"}
	repeatHarmless  = Check{ID: "request-id", Assumption: "Repeating that request adds no second VM"}
	nodeJoins       = Check{ID: "node-joins", Assumption: "The VM becomes a Ready node with the pool's label and taints"}
	roomAsEstimated = Check{ID: "allocatable", Assumption: "The node offers at least 98% of the CPU and memory that a plan expects"}
	countKept       = Check{ID: "count-kept", Assumption: "Growing the group leaves initialNodeCount alone"}
	countRewritten  = Check{ID: "count-rewritten", Assumption: "GKE's own resize rewrites initialNodeCount"}
	vmDeleted       = Check{ID: "delete-instances", Assumption: "Deleting the VM by name lowers the group's size and removes the node"}
	poolDeleted     = Check{ID: "delete-pool", Assumption: "The pool is gone once its deletion is done"}

	allChecks = []Check{
		cloneAccepted, cloneEqual, operationNamed, newGroup, probeHarmless, vmCreated, repeatHarmless, nodeJoins, roomAsEstimated,
		countKept, countRewritten, vmDeleted, poolDeleted,
	}
)

// errNotTried marks a failure that says nothing of the assumption.
var errNotTried = errors.New("it could not be tried")

// try times an attempt and reports whether it has confirmed the assumption.
func (r *run) try(check Check, attempt func() error) bool {
	if r.interrupt.Err() != nil && check != poolDeleted {
		return false
	}
	began := r.state.Now
	err := attempt()
	check.Verdict, check.Seconds = Confirmed, r.state.Now.Sub(began).Round(100*time.Millisecond).Seconds()
	if err != nil {
		check.Verdict, check.Detail = Refuted, r.redactor.redact(err.Error())
	}
	if errors.Is(err, errNotTried) {
		check.Verdict = NotTried
	}
	r.checks = append(r.checks, check)
	r.OnCheck(check)
	return err == nil
}

// skipRest gives a verdict to the assumptions that an earlier one has kept from being tried.
func (r *run) skipRest() {
	for _, check := range allChecks {
		if !slices.ContainsFunc(r.checks, func(tried Check) bool { return tried.ID == check.ID }) {
			check.Verdict = NotTried
			r.checks = append(r.checks, check)
			r.OnCheck(check)
		}
	}
}

func (r *run) tryAll() {
	var creation cluster.Operation
	if !r.try(cloneAccepted, func() (err error) {
		r.mayExist = true
		creation, err = r.call(&cluster.CreatePool{Spec: r.Spec})
		return err
	}) {
		return
	}
	r.try(operationNamed, func() error { return r.checkOperation(creation) })
	if r.pool() == nil {
		return
	}
	r.try(cloneEqual, r.checkEqual)
	if cluster.IsFlexStart(r.Spec) {
		// Such a pool gets nodes only from GKE's queue, and a run asks for none.
		return
	}
	if !r.try(newGroup, r.checkGroup) || !r.tryGrowth() {
		// This is what a run falls back on.
		if r.try(countRewritten, r.resize) && r.try(nodeJoins, r.awaitNode) {
			r.try(roomAsEstimated, r.checkRoom)
		}
		return
	}
	if r.try(nodeJoins, r.awaitNode) {
		r.try(roomAsEstimated, r.checkRoom)
		r.try(countKept, func() error { return r.checkCount(0) })
		r.try(countRewritten, r.resize)
	}
	r.try(vmDeleted, r.deleteVM)
}

func (r *run) checkOperation(creation cluster.Operation) error {
	switch {
	case creation.ID == "":
		return fmt.Errorf("%w: the reply to the create was lost", errNotTried)
	case creation.Pool != r.Spec.GetName():
		return errors.New("the operation's targetLink does not name the pool")
	case r.pool() == nil:
		return errors.New("the operation is done, but GKE does not list the pool")
	case r.pool().Spec.GetStatus() != containerpb.NodePool_RUNNING:
		return errors.New("the operation is done, but the pool is " + r.pool().Spec.GetStatus().String())
	}
	return nil
}

// checkEqual names fields only, since their values may name a project.
func (r *run) checkEqual() error {
	unmet := plan.Unmet("", r.Spec, r.pool().Spec)
	if len(unmet) > 0 {
		return errors.New("it differs in " + strings.Join(display.Each(unmet, func(c plan.Change) string { return c.Field }), ", "))
	}
	return nil
}

func (r *run) checkGroup() error {
	switch identity := r.pool().Identity(); {
	case len(identity) != 1 || identity.Same(r.source.Identity()):
		return fmt.Errorf("it has %s, or one of the original's", display.Count(len(identity), "instance group"))
	case r.group() == nil:
		return errors.New("it cannot be read: " + cmp.Or(r.state.Facts.Unread[cluster.TopicSizes], "Compute does not know it"))
	}
	return nil
}

// tryGrowth reports whether the group has been asked for a VM.
func (r *run) tryGrowth() bool {
	pool, group := r.pool(), *r.group()
	r.try(probeHarmless, func() error {
		_, err := r.call(withRequestID(cluster.ProbeOf(pool, group)))
		return err
	})
	r.vm = group.BaseName + "-test"
	request := withRequestID(&cluster.ChangeInstances{
		Verb: cluster.VerbCreateInstances, Pool: r.Spec.GetName(), Identity: pool.Identity(), Group: group.Zonal, Names: []string{r.vm}, Size: 1,
	})
	create := func() error {
		if _, err := r.call(request); err != nil {
			return err
		}
		return r.checkSize(1)
	}
	if !r.try(vmCreated, create) {
		r.vm = ""
		return false
	}
	r.try(repeatHarmless, create)
	return true
}

func withRequestID(change *cluster.ChangeInstances) *cluster.ChangeInstances {
	change.RequestID = uuid.NewString()
	return change
}

func (r *run) checkSize(want int) error {
	if group := r.group(); group == nil || group.Size != want {
		return fmt.Errorf("the group's size is not %d", want)
	}
	return nil
}

func (r *run) checkCount(want int32) error {
	if r.pool() == nil {
		return fmt.Errorf("%w: someone has deleted the pool", errNotTried)
	}
	if got := r.pool().Spec.GetInitialNodeCount(); got != want {
		return fmt.Errorf("initialNodeCount is %d", got)
	}
	return nil
}

// resize adds no second node to a pool that has one already.
func (r *run) resize() error {
	if r.pool() != nil {
		if _, err := r.call(&cluster.ResizePool{Name: r.Spec.GetName(), Identity: r.pool().Identity(), PerZone: 1}); err != nil {
			return fmt.Errorf("%w: %w", errNotTried, err)
		}
	}
	return r.checkCount(1)
}

func (r *run) awaitNode() error {
	r.Notice("Waiting for the node to join.")
	ready := func(node *cluster.Node) bool { return node.Ready }
	lacksVM := func() bool { return r.pool() != nil && r.pool().Shortages() != nil }
	if err := r.await(func() bool { return slices.ContainsFunc(r.nodes(), ready) || lacksVM() }); err != nil {
		return err
	}
	if !slices.ContainsFunc(r.nodes(), ready) {
		return fmt.Errorf("%w: %s", errNotTried, r.pool().Shortages()[0])
	}
	node := r.nodes()[0]
	if r.vm != "" && node.VM() != r.vm {
		return errors.New("the node's providerID does not name the VM that was asked for")
	}
	for _, taint := range machine.Taints(r.Spec) {
		if !slices.ContainsFunc(node.Taints, func(has corev1.Taint) bool { return has.MatchTaint(&taint) }) {
			return errors.New("the node lacks one of the pool's taints, with the effect " + string(taint.Effect))
		}
	}
	return nil
}

func (r *run) checkRoom() error {
	described, known := machine.Lookup(r.state.Facts, r.Spec.GetLocations()[0], machine.TypeOf(r.Spec.GetConfig()))
	if !known || len(r.nodes()) == 0 {
		return fmt.Errorf("%w: the node is gone, or the size of its machine type is not known", errNotTried)
	}
	want, got := machine.Allocatable(described, r.Spec), r.nodes()[0].Allocatable
	if got.MilliCPU*100 < want.MilliCPU*98 || got.Memory*100 < want.Memory*98 {
		return fmt.Errorf("it offers %dm CPU and %d MiB, and the estimate is %dm and %d MiB", got.MilliCPU, got.Memory>>20, want.MilliCPU, want.Memory>>20)
	}
	return nil
}

func (r *run) deleteVM() error {
	if r.group() == nil {
		return fmt.Errorf("%w: the group is gone", errNotTried)
	}
	if _, err := r.call(withRequestID(&cluster.ChangeInstances{
		Verb: cluster.VerbDeleteInstances, Pool: r.Spec.GetName(), Identity: r.pool().Identity(), Group: r.group().Zonal, Names: []string{r.vm},
	})); err != nil {
		return err
	}
	if err := r.checkSize(0); err != nil {
		return err
	}
	return r.await(func() bool { return len(r.nodes()) == 0 })
}

// tryDeletion is made whatever came before it: even a failed create can leave a pool.
func (r *run) tryDeletion() (err error) {
	if r.mayExist && r.exists(r.Spec.GetName()) {
		r.Notice("Deleting pool " + r.Spec.GetName() + ".")
		r.try(poolDeleted, func() error {
			err = r.deletePool(r.Spec.GetName())
			return err
		})
	}
	return err
}
