package gkefault

import (
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"poolmigrate/internal/cluster"
)

// Operation converts a GKE operation. Its Done is GKE's own: the world still has to hold it back until it has read the
// pools again.
func Operation(op *containerpb.Operation) cluster.Operation {
	// An operation that is still pending has no start time.
	started, _ := time.Parse(time.RFC3339Nano, op.GetStartTime())
	converted := cluster.Operation{
		ID: op.GetName(), Type: op.GetOperationType(), Pool: cluster.NameIn(op.GetTargetLink(), "nodePools"),
		Started: started, Done: op.GetStatus() == containerpb.Operation_DONE, Detail: op.GetDetail(),
	}
	if converted.Done {
		converted.Error = failure(op)
	}
	for _, metric := range op.GetProgress().GetMetrics() {
		switch metric.GetName() {
		case "NODES_TOTAL":
			converted.NodesTotal = int(metric.GetIntValue())
		case "NODES_DONE", "NODES_COMPLETE":
			converted.NodesDone = max(converted.NodesDone, int(metric.GetIntValue()))
		}
	}
	return converted
}

// Concerns reports whether an operation listed for a location is one of this cluster's. Its link names the project by
// number, so only the cluster's name can be compared.
func Concerns(op *containerpb.Operation, clusterName string) bool {
	return cluster.NameIn(op.GetTargetLink(), "clusters") == clusterName
}

// failure gathers every account of a failure. The error often has only the last sentence, while the deprecated fields
// have the cause's tag and the count of nodes.
func failure(op *containerpb.Operation) string {
	//nolint:staticcheck // GKE still fills these fields, at times with the only account of a failure.
	accounts, conditions := []string{op.GetStatusMessage(), op.GetError().GetMessage()}, slices.Concat(op.GetClusterConditions(), op.GetNodepoolConditions())
	code := codes.Code(op.GetError().GetCode())
	if accounts[0] == "" && accounts[1] == "" && code == codes.OK {
		return ""
	}
	for _, condition := range conditions {
		accounts = append(accounts, condition.GetMessage())
	}
	slices.SortStableFunc(accounts, func(a, b string) int { return len(b) - len(a) })
	var kept []string
	for _, account := range accounts {
		if account != "" && !slices.ContainsFunc(kept, func(longer string) bool { return strings.Contains(longer, account) }) {
			kept = append(kept, account)
		}
	}
	if len(kept) == 0 {
		return "the operation failed with code " + code.String()
	}
	return strings.Join(kept, "; ")
}
