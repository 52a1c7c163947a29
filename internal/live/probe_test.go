package live

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"poolmigrate/internal/cluster"
)

func TestFailedHealthCheckNamesTheCauseButNothingOfItsText(t *testing.T) {
	// This server repeats the request's query in each way that a client would quote.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer connection.Close()
		fmt.Fprintf(connection, map[string]string{
			"/status":   "HTTP/1.1 503 %s\r\n\r\n",
			"/redirect": "HTTP/1.1 302 Found\r\nLocation: /%%zz?%s\r\n\r\n",
			"/garbage":  "%s\r\n\r\n",
		}[r.URL.Path], r.URL.RawQuery)
	}))
	defer echo.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	script := filepath.Join(t.TempDir(), "check")
	if err := os.WriteFile(script, []byte("#!/bin/sh\nset -x\n: hunter2\necho 3 errors a second $1\nexit 2\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for check, want := range map[string]string{
		script:                                  "exit status 2: 3 errors a second",
		script + " hunter2":                     "exit status 2",
		"./absent?token=hunter2":                "exit status 127 (command not found)",
		"set -x; test hunter2 = other":          "exit status 1",
		"echo hunter2; exit 3":                  "exit status 3",
		echo.URL + "/status?hunter2":            "it answered 503 Service Unavailable",
		echo.URL + "/redirect?hunter2":          "no valid HTTP answer",
		echo.URL + "/garbage?hunter2":           "no valid HTTP answer",
		untrusted.URL + "/?hunter2":             "certificate",
		closed.URL + "/?hunter2":                "connection refused",
		"http://127.0.0.1:hunter2/":             "not valid",
		"https" + echo.URL[len("http"):] + "/x": "plain HTTP",
	} {
		got := Probe(t.Context(), check)
		if got.Fault != cluster.Invalid || !strings.Contains(got.Message, want) || strings.Contains(got.Message, "hunter2") {
			t.Errorf("%s: got %+v, want %q", check, got, want)
		}
	}
}
