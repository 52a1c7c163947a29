//go:build unix

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"poolmigrate/e2e/harness"
)

// loginPlugin makes the kubeconfig get its token from a chatty plugin, which fails while the returned file is missing.
func (m mishap) loginPlugin() (session string) {
	m.t.Helper()
	config, err := clientcmd.LoadFromFile(m.Kubeconfig)
	if err != nil {
		m.t.Fatal(err)
	}
	session = filepath.Join(m.t.TempDir(), "session")
	for _, user := range config.AuthInfos {
		err = os.WriteFile(session, []byte(`{"status": {"token": "`+user.Token+`"}}`), 0o600)
		user.Token, user.Exec = "", &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1", InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode, Command: "sh",
			Args: []string{"-c", `cat "$0" 2>/dev/null && echo An update is available >&2 || { echo Reauthentication failed >&2; exit 1; }`, session},
		}
	}
	if err == nil {
		err = clientcmd.WriteToFile(*config, m.Kubeconfig)
	}
	if err != nil {
		m.t.Fatal(err)
	}
	return session
}

func TestRunGoesOnAfterANewLoginAndThePluginStaysOffTheScreen(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	var expired atomic.Bool
	// The watches that are open stay open, as they do when a token expires.
	m.Proxy().Intercept(func(reply http.ResponseWriter, _ *http.Request) bool {
		rejected := expired.Load()
		if rejected {
			harness.WriteStatus(reply, metav1.Status{Code: http.StatusUnauthorized, Reason: metav1.StatusReasonUnauthorized})
		}
		return rejected
	})
	session := m.loginPlugin()
	move := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	process, release := m.stuckInDrain()

	move(session, session+".expired")
	expired.Store(true)
	release()
	awaitSaying(process, "outage", "Reauthentication failed")
	move(session+".expired", session)
	expired.Store(false)

	result := process.Wait().Expect(0, "done")
	if strings.Contains(result.Stdout+result.Stderr, "An update") || strings.Contains(result.Stderr, "Reauthentication") {
		t.Errorf("the plugin wrote to the screen:\n%s", result.Stderr)
	}
	m.expectMigrated(2)
}
