package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// CredentialSources are the values of --credentials.
var CredentialSources = []string{"auto", fromADC, fromGcloud}

const fromADC, fromGcloud = "adc", "gcloud"

// googleLogin gets tokens from gcloud or from Application Default Credentials. It keeps to the one that worked first, so
// that a run does not change identity half-way, and reads it anew each time, so that a new login is found.
type googleLogin struct {
	// source is used by one fetch at a time.
	source string
	who    atomic.Pointer[string]
}

// identity says whose the latest token is, and where it came from. It is empty before the first.
func (l *googleLogin) identity() string { return *cmp.Or(l.who.Load(), new("")) }

func (l *googleLogin) token(ctx context.Context) (*oauth2.Token, error) {
	// gcloud comes first, as it does for kubectl's plugin, so that one person changes both the pools and the pods.
	sources := []string{fromGcloud, fromADC}
	switch {
	case slices.Contains(sources, l.source):
		sources = []string{l.source}
	case os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != "":
		// Someone who names a key file means that identity and no other.
		sources = []string{fromADC}
	}
	var failure error
	for _, source := range sources {
		fetch := gcloudToken
		if source == fromADC {
			fetch = defaultToken
		}
		token, who, err := fetch(ctx)
		if err == nil {
			l.source = source
			l.who.Store(&who)
			return token, nil
		}
		if failure != nil {
			err = fmt.Errorf("%w; %w", failure, err)
		}
		failure = err
	}
	return nil, failure
}

func defaultToken(ctx context.Context) (token *oauth2.Token, who string, err error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: loginLimit})
	credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err == nil {
		token, err = credentials.TokenSource.Token()
	}
	if err != nil {
		return nil, "", fmt.Errorf("no token from Application Default Credentials (run gcloud auth application-default login): %w", err)
	}
	if credentials.JSON == nil {
		email, _ := metadata.EmailWithContext(ctx, "default") // The source is named without it too.
		return token, cmp.Or(email, "the service account") + ", from this VM's metadata server", nil
	}
	var file struct {
		Email        string `json:"client_email"`
		Account      string `json:"account"`
		Impersonates string `json:"service_account_impersonation_url"`
	}
	_ = json.Unmarshal(credentials.JSON, &file) // The library has read it.
	_, impersonated, _ := strings.Cut(strings.TrimSuffix(file.Impersonates, ":generateAccessToken"), "/serviceAccounts/")
	return token, cmp.Or(impersonated, file.Email, file.Account, "an account that the file does not name") + ", from Application Default Credentials", nil
}

func gcloudToken(ctx context.Context) (token *oauth2.Token, who string, err error) {
	var answer struct {
		Configuration struct {
			Properties struct {
				Core struct {
					Account string `json:"account"`
				} `json:"core"`
				Auth struct {
					Impersonates string `json:"impersonate_service_account"`
				} `json:"auth"`
			} `json:"properties"`
		} `json:"configuration"`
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
		return nil, "", fmt.Errorf("no token from gcloud (run gcloud auth login): %w", err)
	}
	properties := answer.Configuration.Properties
	who = cmp.Or(properties.Auth.Impersonates, properties.Core.Account, "the active account") + ", from gcloud"
	return &oauth2.Token{AccessToken: answer.Credential.AccessToken, Expiry: answer.Credential.Expiry}, who, nil
}
