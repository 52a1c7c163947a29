package live

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/oauth2"
)

const (
	// tokenMargin is how long before its expiry a token is replaced.
	tokenMargin = time.Minute
	// fetchPause keeps concurrent calls from each starting a login program that has just run.
	fetchPause = 2 * time.Second
	loginLimit = 30 * time.Second
)

// loginError is a failure to get a token. The request that needed it was not sent.
type loginError struct{ error }

func isLoginError(err error) bool { return errors.As(err, new(loginError)) }

// tokenCache holds a bearer token until it expires or is rejected. A nil cache stands for no credentials at all.
type tokenCache struct {
	fetch func(context.Context) (*oauth2.Token, error)
	// turn is a mutex that a caller can give up waiting for.
	turn    chan struct{}
	token   *oauth2.Token
	failure error
	fetched time.Time
}

func newTokenCache(fetch func(context.Context) (*oauth2.Token, error)) *tokenCache {
	return &tokenCache{fetch: fetch, turn: make(chan struct{}, 1)}
}

func (c *tokenCache) get(ctx context.Context) (string, error) {
	if c == nil {
		return "", nil
	}
	type answer struct {
		token string
		err   error
	}
	answered := make(chan answer, 1)
	select {
	case c.turn <- struct{}{}:
		// A login may take longer than the call that needs it is allowed. It goes on, for the next call to use.
		go func() {
			token, err := c.current(context.WithoutCancel(ctx))
			<-c.turn
			answered <- answer{token, err}
		}()
	case <-ctx.Done():
	}
	select {
	case a := <-answered:
		return a.token, a.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (c *tokenCache) current(ctx context.Context) (string, error) {
	if !c.validFor(tokenMargin) && time.Since(c.fetched) > fetchPause {
		token, err := c.fetch(ctx)
		c.failure, c.fetched = err, time.Now()
		if err == nil {
			c.token = token
		}
	}
	if c.failure != nil && !c.validFor(0) {
		return "", loginError{c.failure}
	}
	return c.token.AccessToken, nil
}

// validFor goes by the wall clock, which unlike the monotonic one runs while a laptop sleeps.
func (c *tokenCache) validFor(margin time.Duration) bool {
	return c.token != nil && (c.token.Expiry.IsZero() || time.Until(c.token.Expiry.Round(0)) > margin)
}

// rejected makes a later call fetch a new token, unless this one has been replaced already.
func (c *tokenCache) rejected(token string) {
	select {
	case c.turn <- struct{}{}:
		if c.token != nil && c.token.AccessToken == token {
			c.token.Expiry = time.Unix(1, 0)
		}
		<-c.turn
	default: // The token is being fetched or handed out; if it is still bad, the next call is rejected too.
	}
}

// bearer adds the cache's token to HTTP requests.
type bearer struct {
	tokens *tokenCache
	next   http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := b.tokens.get(request.Context())
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := b.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		b.tokens.rejected(token)
	}
	return response, err
}
