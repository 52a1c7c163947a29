package e2e

import (
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func (m mishap) plan(flags ...string) *harness.Result {
	m.t.Helper()
	return m.Run("plan", append([]string{"--pool", "web", "--machine-type", biggerMachine}, flags...)...)
}

// expectFinding fails the test unless the result has a finding of this severity and ID that says all of the phrases.
func expectFinding(t *testing.T, result *harness.Result, severity, id string, phrases ...string) {
	t.Helper()
	found := result.Finding(id)
	if found == nil || found.Severity != severity {
		t.Fatalf("there is no %s %s among %+v", severity, id, result.Findings)
	}
	for _, phrase := range phrases {
		if !strings.Contains(found.Message+" "+found.Fix, phrase) {
			t.Errorf("%q is not in %+v", phrase, found)
		}
	}
}

// awaitRefusal waits until an administrator's pod with these labels is refused, or else admitted.
func (m mishap) awaitRefusal(namespace, app string, refused bool) {
	m.t.Helper()
	m.Eventually("admission to change", func() bool {
		pod := harness.BarePod(app, harness.In(namespace))
		_, err := m.Client.CoreV1().Pods(namespace).Create(m.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil == refused
	})
}

func (m mishap) enforce(namespace, level string) {
	m.t.Helper()
	m.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": level}}})
	m.awaitRefusal(namespace, "probe", level == "restricted")
}

func (m mishap) addPolicy(name, expression string) {
	m.t.Helper()
	rule := registration.RuleWithOperations{
		Operations: []registration.OperationType{registration.Create},
		Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	m.Apply(&registration.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: &registration.MatchResources{ResourceRules: []registration.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		Validations:      []registration.Validation{{Expression: expression, Message: "not here"}},
	}}, &registration.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: registration.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name, ValidationActions: []registration.ValidationAction{registration.Deny},
	}})
}

func TestANamespaceThatHasBecomeStricterBlocksThePlan(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	m := newMishap(t)
	m.ApplyFile("testdata/cases/pod-security.yaml")
	m.Settle()
	m.enforce("gitops", "restricted")

	result := m.migrate("--accept", "downtime:*").Wait().Expect(3, "refused")
	expectFinding(t, result, "blocker", "admission:gitops/statefulset/sync", `violates PodSecurity "restricted`)
	expectFinding(t, result, "blocker", "admission:gitops/deployment/portal", "allowPrivilegeEscalation")
	if pulls := result.Finding("not-checked:image-pulls"); pulls != nil || result.Finding("admission:shop") != nil {
		t.Errorf("a pull pod must pass the restricted level, and other namespaces are as they were: %+v", result.Findings)
	}
	m.ExpectNoChange()
}

func TestAdmissionIsAskedAgainBeforeALastPodGoes(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.AddDisk("data-db-0", harness.Zone, "pd-balanced")
	m.Apply(harness.WithDisks(harness.StatefulSet("db", 1)))
	m.Settle()
	m.migrate("--accept", "downtime:*", "--until", "create-temporary").Wait().Expect(4, "stopped")
	m.addPolicy("no-db", `!has(object.spec.volumes) || !object.spec.volumes.exists(v, v.persistentVolumeClaim.claimName == 'data-db-0') && object.metadata.labels.app != 'probe'`)
	m.addPolicy("probe", `!has(object.metadata.labels.app) || object.metadata.labels.app != 'probe'`)
	m.awaitRefusal(harness.Namespace, "probe", true)

	m.Run("resume", "--yes", "--stall-timeout", "4s").Expect(4, "stopped").Says("admission:shop/statefulset/db", "no-db", "not here")
	if m.Moves("db") > 0 || m.Moves("cart") != 3 {
		t.Errorf("db moved %d times and cart %d", m.Moves("db"), m.Moves("cart"))
	}
	run := m.Start("resume", "--yes", "--stall-timeout", "2m")
	run.AwaitLine("the refusal", func(l harness.Line) bool { return strings.Contains(l.Message, "no-db") })
	if err := m.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "no-db", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	run.Wait().Expect(0, "done")
}

func TestAPolicyThatRefusesTheOperatorIsNoBlocker(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.Deployment("single", 1))
	m.Settle()
	m.addPolicy("no-people", `request.userInfo.username != '`+harness.ProductUser+`' && object.metadata.name != 'probe'`)
	m.awaitRefusal(harness.Namespace, "probe", true)

	result := m.migrate("--accept", "downtime:*").Wait().Expect(0, "done")
	expectFinding(t, result, "note", "not-checked:admission", "no-people")
	expectFinding(t, result, "note", "not-checked:image-pulls", "shop/deployment/single")
}

func TestOnlyAnExtraCopyNeedsQuota(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.Deployment("a", 1, harness.In("tight")), harness.Deployment("b", 2, harness.In("tight")))
	m.Settle()
	limit := func(pods string) {
		m.Apply(&corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: "tight", Name: "pods"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods)}},
		})
		m.Eventually("the quota's status", func() bool {
			quota, err := m.Client.CoreV1().ResourceQuotas("tight").Get(t.Context(), "pods", metav1.GetOptions{})
			return err == nil && quota.Status.Hard.Pods().String() == pods && quota.Status.Used.Pods().Value() == 3
		})
	}
	limit("2")
	expectFinding(t, m.plan().Expect(3, "refused"), "blocker", "admission:tight/deployment/b", "exceeded quota")
	limit("3")
	expectFinding(t, m.plan("--surge").Expect(3, "refused"), "blocker", "surge-quota:tight/deployment/a", "exceeded quota")

	result := m.migrate("--surge", "--accept", "downtime:tight/deployment/a").Wait().Expect(0, "done")
	expectFinding(t, result, "blocker", "downtime:tight/deployment/a", "never run twice")
	expectFinding(t, result, "note", "not-checked:image-pulls", "exceeded quota")
}
