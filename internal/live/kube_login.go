package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"

	"golang.org/x/oauth2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
)

// takeOverPlugin makes this package run the kubeconfig's exec plugin. client-go would give the plugin our standard
// error and terminal and no deadline, and would leave its complaint out of the error.
func takeOverPlugin(kube *rest.Config) *tokenCache {
	plugin := kube.ExecProvider
	if plugin == nil {
		return nil
	}
	request := clientauth.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: plugin.APIVersion, Kind: "ExecCredential"}}
	if plugin.ProvideClusterInfo {
		request.Spec.Cluster = &clientauth.Cluster{Server: kube.Host, TLSServerName: kube.ServerName, CertificateAuthorityData: kube.CAData}
	}
	env := []string{"KUBERNETES_EXEC_INFO=" + string(encode(request))}
	for _, variable := range plugin.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	tokens := newTokenCache(func(ctx context.Context) (*oauth2.Token, error) {
		output, err := runQuietly(ctx, loginLimit, env, plugin.Command, plugin.Args...)
		switch {
		case errors.Is(err, exec.ErrNotFound):
			return nil, fmt.Errorf("the kubeconfig's credential plugin %s is not installed. %s", plugin.Command, lastLines([]byte(plugin.InstallHint)))
		case err != nil:
			return nil, fmt.Errorf("the kubeconfig's credential plugin %s failed: %w", plugin.Command, err)
		}
		var answer clientauth.ExecCredential
		if json.Unmarshal(output, &answer) != nil || answer.Status == nil || answer.Status.Token == "" {
			return nil, fmt.Errorf("the kubeconfig's credential plugin %s printed no bearer token", plugin.Command)
		}
		token := &oauth2.Token{AccessToken: answer.Status.Token}
		if expiry := answer.Status.ExpirationTimestamp; expiry != nil {
			token.Expiry = expiry.Time
		}
		return token, nil
	})
	kube.ExecProvider = nil
	kube.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearer{tokens, next} })
	return tokens
}
