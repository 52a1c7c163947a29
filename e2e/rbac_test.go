package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	authv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// The blocks of YAML in docs/permissions.md.
const (
	rolesOfARun = iota
	rolesToEdit
	rolesToCreatePods
)

var ownLockNamespace = []string{"--lock-namespace", "poolmigrate"}

// grantDocumented gives RestrictedUser what a block of the page grants, and makes it the user of later commands.
func (m mishap) grantDocumented(block int, edit func(*rbacv1.ClusterRole)) {
	m.t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "permissions.md"))
	if err != nil {
		m.t.Fatal(err)
	}
	manifests := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1)[block][1]
	var probes []authv1.ResourceAttributes
	for manifest := range strings.SplitSeq(strings.ReplaceAll(manifests, "sre@example.com", harness.RestrictedUser), "---\n") {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(manifest), nil, nil)
		if err != nil {
			m.t.Fatal(err)
		}
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			edit(role)
			probes = append(probes, accessOf("", role.Rules[0]))
		case *rbacv1.Role:
			probes = append(probes, accessOf(role.Namespace, role.Rules[0]))
		}
		m.Apply(object)
	}
	for _, probe := range probes {
		m.Eventually("the roles to take effect", func() bool {
			review, err := m.Client.AuthorizationV1().SubjectAccessReviews().Create(m.t.Context(),
				&authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{User: harness.RestrictedUser, ResourceAttributes: &probe}}, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed
		})
	}
	m.Kubeconfig = m.KubeconfigOf(harness.RestrictedUser)
}

func accessOf(namespace string, rule rbacv1.PolicyRule) authv1.ResourceAttributes {
	return authv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
}

func asPrinted(*rbacv1.ClusterRole) {}

func (m mishap) expectNothingForbidden(result *harness.Result, unchecked ...string) {
	m.t.Helper()
	for _, call := range m.Calls() {
		if call.Code == http.StatusForbidden || call.User != harness.RestrictedUser {
			m.t.Errorf("%+v", call)
		}
	}
	// Only loopback registries are asked here.
	unchecked = append(unchecked, "not-checked:images")
	for _, found := range result.Findings {
		if kind, _, _ := strings.Cut(found.ID, ":"); (kind == "not-checked" || kind == "permissions") && !slices.Contains(unchecked, found.ID) {
			m.t.Errorf("%+v", found)
		}
	}
}

func TestDocumentedRolesAreEnoughForARun(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	m.grantDocumented(rolesOfARun, asPrinted)
	m.migrate(append(ownLockNamespace, "--until", "drain-original")...).Wait().Expect(4, "stopped")
	m.expectNothingForbidden(m.Run("resume", slices.Concat(ownLockNamespace, m.elsewhere(), []string{"--take-over"})...).Expect(0, "done"), "not-checked:admission")
	m.expectMigrated(2)
}

func TestDocumentedRolesAreEnoughToSurgeAndRetarget(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.Deployment("single", 1), harness.Deployment("pinned", 2, harness.Selects(cluster.PoolLabel, "web")))
	m.Settle()
	flags := append([]string{"--surge", "--retarget"}, ownLockNamespace...)
	m.grantDocumented(rolesOfARun, asPrinted)
	refusal := m.migrate(flags...).Wait().Expect(3, "refused").Finding("permissions")
	if refusal == nil || !strings.Contains(refusal.Message, "patch pods") || !strings.Contains(refusal.Message, "patch deployments") {
		t.Errorf("without the second role, the finding is %+v", refusal)
	}
	m.ExpectNoChange()

	m.grantDocumented(rolesToEdit, asPrinted)
	m.expectNothingForbidden(m.migrate(flags...).Wait().Expect(0, "done"), "not-checked:admission")
	m.expectMigrated(2)
}

func TestTheRightToCreatePodsIsOptional(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.Deployment("single", 1))
	m.Settle()
	flags := append([]string{"--accept", "downtime:*"}, ownLockNamespace...)
	m.grantDocumented(rolesOfARun, func(role *rbacv1.ClusterRole) {
		released := []string{"", "apps", "batch", "policy", "storage.k8s.io", "autoscaling", "admissionregistration.k8s.io"}
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return !slices.Contains(released, rule.APIGroups[0]) })
	})
	result := m.migrate(flags...).Wait().Expect(0, "done")
	expectFinding(t, result, "note", "not-checked:admission", "may not create pods")
	expectFinding(t, result, "note", "not-checked:image-pulls", "shop/deployment/single")

	m.grantDocumented(rolesOfARun, asPrinted)
	m.grantDocumented(rolesToCreatePods, asPrinted)
	m.ForgetCalls()
	m.expectNothingForbidden(m.migrate(append(flags, "--machine-type", harness.MachineType)...).Wait().Expect(0, "done"))
	if !slices.ContainsFunc(m.Writes(), func(call harness.Call) bool { return call.Kind() == "create pods" }) || len(m.pullPods()) > 0 {
		t.Errorf("no image was pulled ahead, or %d pull pods are left", len(m.pullPods()))
	}
}

func TestViewerCanPlanAndIsToldWhatWasNotChecked(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.grantDocumented(rolesOfARun, func(role *rbacv1.ClusterRole) {
		role.Rules = role.Rules[:4]
		for i := range role.Rules {
			role.Rules[i].Verbs = []string{"list"}
		}
	})
	result := m.Run("plan", "--pool", "web", "--machine-type", biggerMachine).Expect(0, "planned")
	for _, id := range []string{"not-checked:volumes", "not-checked:webhooks", "not-checked:services", "not-checked:autoscalers"} {
		if result.Finding(id) == nil {
			t.Errorf("%s is not among %+v", id, result.Findings)
		}
	}
	if denied := result.Finding("permissions"); denied == nil || denied.Severity != "warning" || !strings.Contains(denied.Message, "create pods/eviction") {
		t.Errorf("the finding is %+v", denied)
	}
	m.migrate().Wait().Expect(3, "refused")
	m.ExpectNoChange()
}
