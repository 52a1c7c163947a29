package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

const computeClassDefinition = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "computeclasses.cloud.google.com"},
	"spec": {"group": "cloud.google.com", "scope": "Cluster", "names": {"kind": "ComputeClass", "plural": "computeclasses"},
		"versions": [{"name": "v1", "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`

func TestAPlanFindsWhatACloneWouldLoseOrAClassWouldMiss(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1), harness.Pool("other", 1))
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	api := c.Client.CoreV1().RESTClient()
	create := func(path, object string) bool {
		return api.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(t.Context()).Error() == nil
	}
	c.Eventually("the definition", func() bool { return create(definitions, computeClassDefinition) })
	c.Eventually("the class", func() bool {
		return create("/apis/cloud.google.com/v1/computeclasses", `{"apiVersion": "cloud.google.com/v1", "kind": "ComputeClass",
			"metadata": {"name": "front"}, "spec": {"priorities": [{"machineFamily": "n4"}, {"nodepools": ["web"]}]}}`)
	})
	c.Cloud(func(gke *cloud.Cloud) {
		gke.SetBetaSettings("web", `{"config": {"ephemeralStorageConfig": {"localSsdCount": 1}, "hostMaintenancePolicy": {"maintenanceInterval": "PERIODIC"}},
			"networkConfig": {"networkPerformanceConfig": {"externalIpEgressBandwidthTier": "TIER_1"}, "additionalNodeNetworkConfigs": [{"stackType": "IPV4_IPV6"}]}}`)
	})

	web := c.Run("plan", "--pool", "web", "--spot").Expect(3, "refused")
	beta, class := web.Finding("beta-setting:web"), web.Finding("compute-class:web")
	const settings = "config.ephemeralStorageConfig, config.hostMaintenancePolicy, networkConfig.additionalNodeNetworkConfigs.stackType, " +
		"networkConfig.networkPerformanceConfig.externalIpEgressBandwidthTier."
	if beta == nil || !strings.Contains(beta.Message, settings) || class == nil || !strings.Contains(class.Message, "front") {
		t.Errorf("the findings are %+v", web.Findings)
	}
	if other := c.Run("plan", "--pool", "other", "--spot").Expect(0, "planned"); len(other.Findings) > 0 {
		t.Errorf("the findings are %+v", other.Findings)
	}
	c.Server.Hide("v1beta1")
	if unread := c.Run("plan", "--pool", "web", "--spot").Expect(0, "planned"); unread.Finding("not-checked:beta-settings") == nil {
		t.Errorf("the findings are %+v", unread.Findings)
	}
}

func TestAPodWithAResourceClaimIsNotMovedWithoutConsent(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.Deployment("cart", 2))
	r.migrate("--until", "check").Wait().Expect(4, "stopped")
	// A claim for no device needs no driver.
	r.Apply(&resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "gpu", Namespace: harness.Namespace}},
		harness.Deployment("train", 2, func(pod *corev1.PodTemplateSpec) {
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
		}))
	r.Settle()
	r.resume("--stall-timeout", "3s").Wait().Expect(4, "stopped").Says("resource-claim:shop/deployment/train")
	if moves := r.Moves("train"); moves > 0 {
		t.Errorf("%d of its pods were moved", moves)
	}
	r.expectDone(r.resume("--accept", "resource-claim:shop/deployment/train"))
}
