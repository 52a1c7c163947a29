package selftest

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

type rig struct {
	*twin.Twin
	t *testing.T
}

func newRig(t *testing.T) rig {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Min: 1, Max: 3})
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	b.Deployment(twin.App{Name: "cart", Replicas: 3})
	return rig{b.Twin(twin.Options{}), t}
}

// run returns the verdicts that are not Confirmed.
func (r rig) run(ctx context.Context, onCheck func(Check)) (map[string]Verdict, error) {
	r.t.Helper()
	test, err := Prepare(r.Snapshot(), "web")
	if err != nil {
		r.t.Fatal(err)
	}
	checks, err := test.Run(ctx, Config{World: r.Connect(), Timeout: 10 * time.Minute, OnCheck: onCheck, Notice: func(string) {}})
	verdicts := map[string]Verdict{}
	for _, check := range checks {
		if strings.Contains(check.Detail, r.State().Ref.Project) {
			r.t.Errorf("the project is named: %s", check.Detail)
		}
		if check.Verdict != Confirmed {
			verdicts[check.ID] = check.Verdict
		}
	}
	if len(checks) != len(allChecks) {
		r.t.Errorf("%d of %d assumptions have a verdict", len(checks), len(allChecks))
	}
	return verdicts, err
}

func (r rig) expectNothingLeft(err error) {
	r.t.Helper()
	r.Advance(time.Hour)
	if names := r.Cloud().PoolNames(); err != nil || len(names) != 1 || len(r.State().Nodes()) != 3 || r.Violations() != nil {
		r.t.Errorf("it left the pools %v, %d nodes and the violations %q: %v", names, len(r.State().Nodes()), r.Violations(), err)
	}
	for _, mutation := range r.Cloud().Mutations() {
		if !strings.HasPrefix(mutation.Pool, namePrefix) {
			r.t.Errorf("it sent %s to pool %s", mutation.Verb, mutation.Pool)
		}
	}
}

func TestEachAssumptionGetsItsVerdictAndNothingIsLeft(t *testing.T) {
	inject := func(fault cloud.Fault) func(rig) { return func(r rig) { r.Cloud().Inject(fault) } }
	allBut := func(first Check, verdict Verdict) map[string]Verdict {
		verdicts := map[string]Verdict{}
		for _, check := range allChecks {
			verdicts[check.ID] = NotTried
		}
		verdicts[first.ID] = verdict
		return verdicts
	}
	for name, c := range map[string]struct {
		prepare func(rig)
		want    map[string]Verdict
	}{
		"all is as assumed":    {func(rig) {}, map[string]Verdict{}},
		"the cluster is busy":  {inject(cloud.Fault{Kind: cloud.Busy, Times: 3}), map[string]Verdict{}},
		"the clone is refused": {inject(cloud.Fault{Kind: cloud.Forbidden}), allBut(cloneAccepted, Refuted)},
		"a reply is lost":      {inject(cloud.Fault{Kind: cloud.LostReply, Times: 3}), map[string]Verdict{"operation": NotTried}},
		"a stockout": {inject(cloud.Fault{Kind: cloud.Stockout, Times: cloud.Always}),
			map[string]Verdict{"node-joins": NotTried, "allocatable": NotTried, "count-kept": NotTried, "count-rewritten": NotTried}},
		"the groups are read-only": {func(r rig) { r.Cloud().GroupsReadOnly = true }, map[string]Verdict{
			"probe-group": Refuted, "create-instances": Refuted, "request-id": NotTried, "count-kept": NotTried, "delete-instances": NotTried,
		}},
		"GKE changes the clone, and counts the group's growth": {func(r rig) {
			r.Intercept(func(action cluster.Action, carryOut func() cluster.Result) (cluster.Result, bool) {
				result := carryOut()
				switch action := action.(type) {
				case *cluster.CreatePool:
					r.Cloud().EditPool(action.Spec.GetName(), func(spec *containerpb.NodePool) { spec.Config.ServiceAccount = "other" })
				case *cluster.ChangeInstances:
					r.Cloud().EditPool(action.Pool, func(spec *containerpb.NodePool) { spec.InitialNodeCount = 7 })
				}
				return result, true
			})
		}, map[string]Verdict{"clone-equal": Refuted, "count-kept": Refuted}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c.prepare(r)
			got, err := r.run(t.Context(), func(Check) {})
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("verdicts (-want +got):\n%s", diff)
			}
			r.expectNothingLeft(err)
		})
	}
}

func TestAnInterruptedOrKilledSelftestIsClearedUp(t *testing.T) {
	for _, after := range allChecks[:len(allChecks)-1] {
		t.Run("interrupted after "+after.ID, func(t *testing.T) {
			r := newRig(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			_, err := r.run(ctx, func(check Check) {
				if check.ID == after.ID {
					interrupt()
				}
			})
			r.expectNothingLeft(err)
		})
		t.Run("killed after "+after.ID, func(t *testing.T) {
			r := newRig(t)
			var first sync.WaitGroup
			first.Go(func() {
				_, _ = r.run(t.Context(), func(check Check) {
					if check.ID == after.ID {
						runtime.Goexit()
					}
				})
			})
			if first.Wait(); len(r.Cloud().PoolNames()) != 2 {
				t.Fatal("there is nothing to clear up")
			}
			_, err := r.run(t.Context(), func(Check) {})
			r.expectNothingLeft(err)
		})
	}
}

func TestOnlyAPoolWithBothTheNameAndTheLabelIsALeftover(t *testing.T) {
	b := twin.NewBuilder()
	labelled := func(spec *containerpb.NodePool) { spec.Config.ResourceLabels = map[string]string{Label: "x"} }
	b.Pool(twin.Pool{Name: "web", Edit: labelled})
	b.Pool(twin.Pool{Name: "selftest-mine"})
	b.Pool(twin.Pool{Name: "selftest-x", Edit: labelled})
	if test, err := Prepare(b.State(), "web"); err != nil || !slices.Equal(test.Leftovers, []string{"selftest-x"}) {
		t.Errorf("got %+v, %v", test, err)
	}
}

func TestNamesAreTakenOutOfGooglesAnswers(t *testing.T) {
	r := newRedactor(cluster.Ref{Project: "acme-prod", Location: "europe-west1", Name: "payments"})
	for text, want := range map[string]string{
		`Required "container.clusters.update" permission(s) for "projects/acme-prod/locations/europe-west1/clusters/payments".`: `Required "container.clusters.update" permission(s) for "projects/PROJECT/locations/europe-west1/clusters/NAME".`,
		`No access to service account "nodes@acme-host.iam.gserviceaccount.com" (as sre@example.com, from gcloud)`:              `No access to service account "ACCOUNT" (as ACCOUNT, from gcloud)`,
		"IP space of 'projects/acme-host/regions/europe-west1/subnetworks/acme' is exhausted.":                                  "IP space of 'projects/PROJECT/regions/europe-west1/subnetworks/NAME' is exhausted.",
		"Instance 'gke-payment-selftest-ab12-test' of version 1.34.1-gke.2037000 failed in project 418203957126":                "Instance 'NAME' of version 1.34.1-gke.2037000 failed in project NUMBER",
		"The project has no such key in project acme-keys":                                                                      "The project has no such key in project PROJECT",
		"acme-prod has no cluster payments": "PROJECT has no cluster CLUSTER",
	} {
		if got := r.redact(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
