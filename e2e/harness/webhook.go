package harness

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// Webhook is an admission webhook that fails closed on creations.
type Webhook struct {
	// Name is that of its configuration. The API server's messages call it NAME.example.com.
	Name string
	// Resource is pods or pods/eviction.
	Resource string
	// Backend, if set, is an app in Namespace. The webhook is then reached through a Service that selects the app, is
	// down while the app has no ready pod, and is not called for the app's own pods.
	Backend string
	// Review answers a request, and may patch the object. If it is nil or returns nil, the request is allowed.
	Review func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse
}

// Deny is the answer of a webhook that refuses.
func Deny(code int, message string) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: int32(code), Message: message}}
}

const probeLabel = "standin/probe"

// AddWebhook serves a webhook and returns once the API server calls it. setDown makes it unreachable, or reachable again.
func (c *Cluster) AddWebhook(hook Webhook) (setDown func(bool)) {
	c.t.Helper()
	var down, probed atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		switch {
		case review.Request.Resource.Resource == "configmaps":
			probed.Store(true)
		case down.Load() || hook.Backend != "" && c.watch.readyNow(hook.Backend) == 0:
			panic(http.ErrAbortHandler)
		case hook.Review != nil:
			review.Response = hook.Review(review.Request)
		}
		if review.Response == nil {
			review.Response = &admissionv1.AdmissionResponse{Allowed: true}
		}
		review.Response.UID, review.Request = review.Request.UID, nil
		_ = json.NewEncoder(w).Encode(review) // The API server reports a bad reply itself.
	}))
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{hook.Name + "." + Namespace + ".svc"})
	must(c.t, err)
	identity, err := tls.X509KeyPair(certificate, key)
	must(c.t, err)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{identity}}, quiet
	server.StartTLS()
	c.t.Cleanup(server.Close)

	c.registerWebhook(hook, server, certificate)
	c.Eventually("the API server to call the webhook", func() bool {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{probeLabel: hook.Name}}}
		_, err := c.Client.CoreV1().ConfigMaps(Namespace).Create(c.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && probed.Load()
	})
	return down.Store
}

func (c *Cluster) registerWebhook(hook Webhook, server *httptest.Server, ca []byte) {
	c.t.Helper()
	client := registration.WebhookClientConfig{CABundle: ca, URL: &server.URL}
	var objects *metav1.LabelSelector
	if hook.Backend != "" {
		// Nothing routes a cluster IP here, but the API server follows an external name.
		port := int32(server.Listener.Addr().(*net.TCPAddr).Port)
		c.Apply(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: hook.Name},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1", Selector: selecting(hook.Backend).MatchLabels},
		})
		client.URL, client.Service = nil, &registration.ServiceReference{Namespace: Namespace, Name: hook.Name, Port: &port}
		objects = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: AppLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{hook.Backend}},
		}}
	}
	entry := func(name, resource string, objects *metav1.LabelSelector) registration.MutatingWebhook {
		return registration.MutatingWebhook{
			Name: name + ".example.com", ClientConfig: client, ObjectSelector: objects, AdmissionReviewVersions: []string{"v1"},
			FailurePolicy: new(registration.Fail), SideEffects: new(registration.SideEffectClassNone),
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.Create},
				Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
		}
	}
	c.Apply(&registration.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: hook.Name},
		Webhooks: []registration.MutatingWebhook{
			entry(hook.Name, hook.Resource, objects),
			entry("probe."+hook.Name, "configmaps", &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: hook.Name}}),
		},
	})
}
