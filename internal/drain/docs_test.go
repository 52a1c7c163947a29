package drain

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// These are the first cells of the rows of docs/drain.md.
const (
	rowFailed       = "failed pods"
	rowCanary       = "the canary"
	rowKeepsServing = "no downtime"
	rowDisruptive   = "disruptive"
	rowOutages      = "outages"

	rowUnderPDB   = "any other under a PDB"
	rowRunbook    = "with `maxUnavailable` in the runbook"
	rowMembers    = "a StatefulSet, or an operator's database"
	rowDeployment = "a Deployment with no PDB, or with a PDB that would let every pod go"
	rowOthers     = "anything else with no PDB, or only partly under one"
	rowCritical   = "cluster DNS, and backends of fail-closed pod webhooks"
	rowLastPod    = "any of these"
	rowOneReplica = "one replica, or a PDB that never allows an eviction"
	rowAddOn      = "one replica that GKE manages"
	rowJob        = "a Job, or a workflow's pod that is not restarted"

	rowRollingOut     = "It is rolling out, or has more pods than it wants"
	rowEarlierOrdinal = "It is an ordered StatefulSet, and an earlier pod is not Ready"
	rowSettling       = "A member has not settled, or it has one old pod left and no new one has"
	rowPeer           = "A workload that it takes turns with has a pod down"
	rowHealth         = "Its operator or its health check does not say that it is healthy"
	rowTurnsUnready   = "A pod turns unready during the run (for up to 2 minutes)"

	rowOwnsSets        = "ReplicaSets or StatefulSets, as an Argo Rollout does"
	rowOwnsDeployments = "Deployments"
	rowOwnsPods        = "Pods directly"

	rowSurgeUnderHPA    = "under an HPA"
	rowSurgeUnderGitOps = "under GitOps"
	rowSurgeUnderPDB    = "under a PDB that allows no eviction"
	rowSurgeAfterStop   = "after a stop"
	rowSurgeAfterKill   = "after `kill -9`"

	rowAccepted   = "accepted"
	rowUncertain  = "404, 409, or no reply"
	rowPDBRefuses = "429 from a PDB"
	rowThrottled  = "429 from the server's throttling, or a webhook that cannot be reached"
	rowDenied     = "a webhook's denial"
	rowNamespace  = "403 for a namespace that is being deleted"
	rowOverlap    = "500 for two PDBs on one pod"
	rowForbidden  = "any other 403"
)

func TestEveryRowOfTheManualHasACase(t *testing.T) {
	manual, err := os.ReadFile("../../docs/drain.md")
	if err != nil {
		t.Fatal(err)
	}
	documented, tested := map[string]bool{}, map[string]bool{}
	for _, table := range regexp.MustCompile(`(?m)^\|---.*\n((?:\|.*\n)+)`).FindAllStringSubmatch(string(manual), -1) {
		for row := range strings.Lines(table[1]) {
			documented[strings.TrimSpace(strings.Split(row, "|")[1])] = true
		}
	}
	for _, c := range policyCases {
		tested[c.row] = true
	}
	for _, c := range drainCases {
		tested[c.row] = true
	}
	for _, c := range replyCases {
		tested[c.row] = true
	}
	delete(tested, "")
	if diff := cmp.Diff(documented, tested); diff != "" {
		t.Errorf("the rows of docs/drain.md (-) and of the cases (+) differ:\n%s", diff)
	}
}
