package gkefault

import (
	"context"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
)

func TestRefusalsThatShareACodeAreToldApart(t *testing.T) {
	for _, c := range []struct {
		code codes.Code
		text string
		want cluster.Fault
	}{
		{codes.FailedPrecondition, "Cluster is running incompatible operation operation-1.", cluster.Busy},
		{codes.FailedPrecondition, "Operation operation-1 is currently upgrading cluster prod. Please wait and try again once it is done.", cluster.Busy},
		{codes.FailedPrecondition, "Billing is disabled.", cluster.Invalid},
		{codes.ResourceExhausted, `Too many operations: cluster "prod" hits the concurrent operations quota 5, please try again later.`, cluster.Busy},
		{codes.ResourceExhausted, "Quota 'CPUS' exceeded.  Limit: 24.0 in region us-central1", cluster.NoQuota},
		{codes.ResourceExhausted, "Quota exceeded for quota metric 'Write requests' and limit 'Write requests per minute'", cluster.Throttled},
		{codes.PermissionDenied, `(1) insufficient regional quota to satisfy request: resource "CPUS"`, cluster.NoQuota},
		{codes.PermissionDenied, `Required "container.clusters.update" permission(s) for "projects/quota-team".`, cluster.Forbidden},
		{codes.AlreadyExists, "Already exists", cluster.Exists},
		{codes.NotFound, `Not found: node pool "web" not found.`, cluster.Gone},
		{codes.Aborted, "etag mismatch", cluster.Conflict},
		{codes.Unauthenticated, "expired", cluster.Unauthenticated},
		{codes.InvalidArgument, "Node_pool.name must be less than 40 characters.", cluster.Invalid},
		{codes.Unimplemented, "unknown method", cluster.Invalid},
	} {
		if fault, message := Of(status.Error(c.code, c.text)); fault != c.want || message != c.text {
			t.Errorf("%s %q: got %s %q, want %s", c.code, c.text, fault, message, c.want)
		}
	}
}

func TestBusyIsRecognizedByItsReasonWhateverTheWording(t *testing.T) {
	reply, err := status.New(codes.FailedPrecondition, "Reworded.").WithDetails(&errdetails.ErrorInfo{Reason: "CLUSTER_ALREADY_HAS_OPERATION"})
	if err != nil {
		t.Fatal(err)
	}
	if fault, _ := Of(reply.Err()); fault != cluster.Busy {
		t.Errorf("got %s", fault)
	}
}

func TestNoErrorThatLeavesRoomForAnEffectIsARefusal(t *testing.T) {
	errs := []error{context.DeadlineExceeded, errors.New("connection reset")}
	for _, code := range []codes.Code{codes.Canceled, codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss} {
		errs = append(errs, status.Error(code, "Too many operations: insufficient quota, try again"))
	}
	for _, err := range errs {
		if fault, _ := Of(err); fault != cluster.Unknown {
			t.Errorf("%v: got %s", err, fault)
		}
	}
}

func TestComputeReasonsOutrankTheirStatus(t *testing.T) {
	for _, c := range []struct {
		code   int
		reason string
		want   cluster.Fault
	}{
		{403, "rateLimitExceeded", cluster.Throttled}, {403, "quotaExceeded", cluster.NoQuota}, {403, "forbidden", cluster.Forbidden},
		{400, "resourceNotReady", cluster.Busy}, {400, "invalid", cluster.Invalid}, {409, "alreadyExists", cluster.Exists},
		{404, "", cluster.Gone}, {501, "", cluster.Invalid}, {503, "backendError", cluster.Unknown},
	} {
		if got := OfCompute(c.code, c.reason); got != c.want {
			t.Errorf("%d %s: got %s, want %s", c.code, c.reason, got, c.want)
		}
	}
}

func TestOperationKeepsEveryAccountOfAFailureOnce(t *testing.T) {
	const sentence = "Instance 'vm' creation failed: no room"
	const framed = "Not all instances running in IGM. Current errors: [GCE_STOCKOUT]: " + sentence
	done := containerpb.Operation_DONE
	for name, c := range map[string]struct {
		op   *containerpb.Operation
		want string
	}{
		"success":      {&containerpb.Operation{Status: done}, ""},
		"not over":     {&containerpb.Operation{Status: containerpb.Operation_ABORTING, StatusMessage: framed}, ""},
		"old field":    {&containerpb.Operation{Status: done, StatusMessage: framed}, framed},
		"a bare code":  {&containerpb.Operation{Status: done, Error: &rpcstatus.Status{Code: 8}}, "the operation failed with code ResourceExhausted"},
		"a mere note":  {&containerpb.Operation{Status: done, ClusterConditions: []*containerpb.StatusCondition{{Message: "note"}}}, ""},
		"all together": {&containerpb.Operation{Status: done, StatusMessage: framed, Error: &rpcstatus.Status{Message: sentence}, ClusterConditions: []*containerpb.StatusCondition{{Message: framed}, {Message: "more"}}}, framed + "; more"},
	} {
		if got := Operation(c.op).Error; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOperationIsPlacedByItsLink(t *testing.T) {
	metric := func(name string, n int64) *containerpb.OperationProgress_Metric {
		return &containerpb.OperationProgress_Metric{Name: name, Value: &containerpb.OperationProgress_Metric_IntValue{IntValue: n}}
	}
	op := &containerpb.Operation{
		Name: "operation-1", OperationType: containerpb.Operation_AUTO_REPAIR_NODES, StartTime: "2026-01-02T03:04:05.5Z",
		TargetLink: "https://container.googleapis.com/v1/projects/123/zones/z/clusters/clusters/nodePools/web/node/n1",
		Progress:   &containerpb.OperationProgress{Metrics: []*containerpb.OperationProgress_Metric{metric("NODES_TOTAL", 4), metric("NODES_DONE", 3)}},
	}
	want := cluster.Operation{
		ID: "operation-1", Type: op.OperationType, Pool: "web", Started: time.Date(2026, 1, 2, 3, 4, 5, 5e8, time.UTC), NodesDone: 3, NodesTotal: 4,
	}
	if diff := cmp.Diff(want, Operation(op)); diff != "" {
		t.Error(diff)
	}
	if !Concerns(op, "clusters") || Concerns(op, "cluster") || Concerns(op, "web") {
		t.Error("the operation is not taken for its own cluster's alone")
	}
}
