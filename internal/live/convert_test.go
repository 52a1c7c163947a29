package live

import (
	"encoding/json"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", "")), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func replica(t *testing.T, suffix string) *corev1.Pod {
	return decode[corev1.Pod](t, strings.ReplaceAll(`{
		metadata: {name: db-X, annotations: {kubectl.kubernetes.io/last-applied-configuration: SECRET, karpenter.sh/do-not-disrupt: "true"}},
		spec: {
			nodeName: node-X, hostname: db-X,
			volumes: [{name: kube-api-access-X, projected: {}}, {name: scratch, emptyDir: {}}],
			containers: [{
				name: db, env: [{name: PASSWORD, value: SECRET}], args: [SECRET], resources: {requests: {cpu: 250m}},
				readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: SECRET}]}},
				volumeMounts: [{name: kube-api-access-X, mountPath: /token}, {name: scratch, mountPath: /data}]}]}}`, "X", suffix))
}

func TestSiblingsShareASpecThatHoldsNoSecret(t *testing.T) {
	specs := newSpecTable()
	a, b := specs.pod(replica(t, "a")), specs.pod(replica(t, "b"))
	if a.Spec != b.Spec {
		t.Errorf("the specs are not shared:\n%v\n%v", a.Spec, b.Spec)
	}
	if a.Node != "node-a" || a.Requests.MilliCPU != 250 || len(a.Spec.Volumes) != 1 || a.Annotations["karpenter.sh/do-not-disrupt"] != "true" {
		t.Errorf("something that matters was lost: %+v", a)
	}
	if all, err := json.Marshal(a); err != nil || strings.Contains(string(all), "SECRET") {
		t.Errorf("got %s, %v", all, err)
	}
}

func TestMerelyStartingIsNoProblem(t *testing.T) {
	for status, want := range map[string]string{
		`{containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}`:                                         "",
		`{initContainerStatuses: [{state: {terminated: {exitCode: 0}}}]}`:                                                "",
		`{containerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: no such tag}}}]}`:                    "ImagePullBackOff: no such tag",
		`{initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`:              "OOMKilled: container setup exited with code 137",
		`{conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: 0/3 nodes are available}]}`: "Unschedulable: 0/3 nodes are available",
		`{phase: Failed, reason: OutOfcpu}`:                                                                              "OutOfcpu",
	} {
		if got := problemOf(decode[corev1.Pod](t, "status: "+status)).String(); got != want {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}

func TestOwnerThatBorrowsAKindsNameIsCustom(t *testing.T) {
	for version, custom := range map[string]bool{"apps/v1": false, "apps.kruise.io/v1beta1": true} {
		pod := decode[corev1.Pod](t, `metadata: {ownerReferences: [{apiVersion: `+version+`, kind: StatefulSet, name: db, uid: u, controller: true}]}`)
		if got := controllerOf(pod); got != (cluster.OwnerRef{UID: "u", Kind: "StatefulSet", Name: "db", Custom: custom}) {
			t.Errorf("%s: got %+v", version, got)
		}
	}
}

func TestOnlyAControllerThatIsReplacingPodsIsRolling(t *testing.T) {
	specs := newSpecTable()
	for text, want := range map[string]bool{
		`{metadata: {generation: 2}, status: {observedGeneration: 1}}`:      true,
		`{status: {replicas: 4, updatedReplicas: 1}}`:                       true,
		`{spec: {paused: true}, status: {replicas: 4, updatedReplicas: 1}}`: false,
		`{spec: {replicas: 4}, status: {replicas: 3, updatedReplicas: 3}}`:  false,
	} {
		if got := specs.deployment(decode[appsv1.Deployment](t, text)).Rolling; got != want {
			t.Errorf("Deployment %s: got %t", text, got)
		}
	}
	const twoRevisions = `status: {updatedReplicas: 1, currentRevision: a, updateRevision: b}}`
	for text, want := range map[string]bool{
		`{spec: {replicas: 3}, ` + twoRevisions:                                                  true,
		`{spec: {replicas: 3, updateStrategy: {type: OnDelete}}, ` + twoRevisions:                false,
		`{spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, ` + twoRevisions: false,
		`{spec: {replicas: 3}, status: {updatedReplicas: 2}}`:                                    false,
	} {
		if got := specs.statefulSet(decode[appsv1.StatefulSet](t, text)).Rolling; got != want {
			t.Errorf("StatefulSet %s: got %t", text, got)
		}
	}
}

func TestEmptyPDBSelectorMatchesAllAndAMissingOneNothing(t *testing.T) {
	for spec, want := range map[string]bool{`{selector: {}}`: true, `{}`: false} {
		if got := pdbOf(decode[policyv1.PodDisruptionBudget](t, "spec: "+spec)).Selector.Matches(labels.Set{"app": "a"}); got != want {
			t.Errorf("%s: got %t", spec, got)
		}
	}
}

func TestInTreeDiskGetsTheHandleOfItsCSITwin(t *testing.T) {
	for zones, want := range map[string]string{"us-east1-b": "zones/us-east1-b", "us-east1-b__us-east1-c": "regions/us-east1"} {
		volume := volumeOf(decode[corev1.PersistentVolume](t, `{metadata: {labels: {topology.kubernetes.io/zone: `+zones+`}}, spec: {gcePersistentDisk: {pdName: d}}}`))
		if volume.Driver != machine.DiskDriver || !strings.HasSuffix(volume.Handle, "/"+want+"/disks/d") {
			t.Errorf("%s: got %+v", zones, volume)
		}
	}
}

func TestOnlyWebhooksThatCanStopAPodBeingCreatedAreKept(t *testing.T) {
	const service, pods = `clientConfig: {service: {namespace: policy, name: gate}}`, `rules: [{operations: [CREATE], apiGroups: [""], resources: [pods]}]`
	guards := podGuardsOf(*decode[[]admissionv1.ValidatingWebhook](t, `[
		{name: closed, `+service+`, `+pods+`},
		{name: open, failurePolicy: Ignore, `+service+`, `+pods+`},
		{name: outside, clientConfig: {url: "https://gate.example"}, `+pods+`},
		{name: evictions, `+service+`, rules: [{operations: [CREATE], apiGroups: [""], resources: [pods/eviction]}]},
		{name: everything, `+service+`, rules: [{operations: ["*"], apiGroups: ["*"], resources: ["*"]}]}]`))
	if len(guards) != 2 || guards[0].Name != "closed" || guards[1].Name != "everything" || !guards[0].ObjectSelector.Empty() {
		t.Errorf("got %+v", guards)
	}
}
