package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
)

// googleLogin gets tokens from Application Default Credentials or else from gcloud. It keeps to the one that worked
// first, so that a run does not change identity half-way, and reads it anew each time, so that a new login is found.
type googleLogin struct {
	chosen func(context.Context) (*oauth2.Token, error)
}

func (l *googleLogin) token(ctx context.Context) (*oauth2.Token, error) {
	if l.chosen != nil {
		return l.chosen(ctx)
	}
	token, defaultErr := defaultToken(ctx)
	if defaultErr == nil {
		l.chosen = defaultToken
		return token, nil
	}
	// Someone who names a key file means that identity and no other.
	if os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != "" {
		return nil, defaultErr
	}
	token, err := gcloudToken(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; %w", defaultErr, err)
	}
	l.chosen = gcloudToken
	return token, nil
}

func defaultToken(ctx context.Context) (*oauth2.Token, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: loginLimit})
	var token *oauth2.Token
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err == nil {
		token, err = source.Token()
	}
	if err != nil {
		return nil, fmt.Errorf("no token from Application Default Credentials (run gcloud auth application-default login): %w", err)
	}
	return token, nil
}

func gcloudToken(ctx context.Context) (*oauth2.Token, error) {
	var answer struct {
		Credential struct {
			AccessToken string    `json:"access_token"`
			Expiry      time.Time `json:"token_expiry"`
		} `json:"credential"`
	}
	output, err := runQuietly(ctx, loginLimit, nil, "gcloud", "config", "config-helper", "--format=json", "--min-expiry=10m", "--quiet")
	if err == nil && (json.Unmarshal(output, &answer) != nil || answer.Credential.AccessToken == "") {
		err = errors.New("it printed no token")
	}
	if err != nil {
		return nil, fmt.Errorf("no token from gcloud (run gcloud auth login): %w", err)
	}
	return &oauth2.Token{AccessToken: answer.Credential.AccessToken, Expiry: answer.Credential.Expiry}, nil
}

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
