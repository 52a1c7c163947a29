package live

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

const (
	urlCheckLimit     = 10 * time.Second
	commandCheckLimit = 30 * time.Second
)

// urlShapes match a word that is much more likely to be an address than the name of a program.
var urlShapes = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`[a-z]{2,}:/|https?//`,                       // another scheme, or a mistyped one
	`[\w.%-]+(:[^@]*)?@[\w.-]+`,                  // user:password@host
	`([\w.-]+|\[[\da-f:]+\]):\d+([/?]|$)`,        // host:port
	`(localhost|\d+(\.\d+){3})([/?]|$)`,          // 10.0.0.1
	`([\w-]+\.)+[a-z]{2,}[/?]`,                   // example.com/path
	`([\w-]+\.){2,}[a-z]{2,}$|[\w./-]+\?[\w-]+=`, // shop.example.com, or anything with a query
}, "|") + `)`)

// ValidateHealthCheck returns an *display.InputError for a check that was meant as a URL and cannot work as one. A shell would
// take it for a command, which even succeeds if the query has an & in it. The error never repeats the check.
func ValidateHealthCheck(check string) error {
	if check = strings.TrimSpace(check); IsURL(check) {
		if address, err := url.Parse(check); err != nil || address.Hostname() == "" {
			return display.BadInput("--health-check (healthCheck) is not a valid URL. Check its host and port, and percent-encode spaces and special characters.")
		}
		return nil
	}
	first, _, _ := strings.Cut(check, " ")
	if first = strings.Trim(first, `"'`); !urlShapes.MatchString(first) || isProgram(first) {
		return nil
	}
	return display.BadInput("--health-check (healthCheck) looks like a URL, but does not start with http:// or https://. " +
		"Start it with one of them. If it is a program, start its path with ./ or /.")
}

// IsURL tells a health check that is a URL from one that is a command.
func IsURL(check string) bool {
	lower := strings.ToLower(strings.TrimSpace(check))
	return strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "https://")
}

// Probe makes a health check once. It says why the check failed in words of its own. The message goes into the report and the logs, and whatever a shell,
// a program or a server says may repeat a secret of the check, also in an encoding that no filter would recognise.
func Probe(ctx context.Context, check string) cluster.Result {
	run := probeCommand
	if check = strings.TrimSpace(check); IsURL(check) {
		run = probeURL
	}
	if failure := run(ctx, check); failure != "" {
		return cluster.Result{Fault: cluster.Invalid, Message: failure}
	}
	return cluster.Result{}
}

func probeURL(ctx context.Context, address string) (failure string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "the URL is not valid"
	}
	// A kept connection would go on testing the one pod behind it.
	request.Close = true
	request.Header.Set("User-Agent", userAgent)
	response, err := (&http.Client{Timeout: urlCheckLimit}).Do(request)
	if err != nil {
		return requestFailure(err)
	}
	defer response.Body.Close()
	if code := response.StatusCode; code/100 != 2 {
		return strings.TrimSpace(fmt.Sprintf("it answered %d %s", code, http.StatusText(code)))
	}
	return ""
}

func requestFailure(err error) string {
	var network net.Error
	var errno syscall.Errno
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "the DNS lookup of its host failed"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the server's TLS certificate is not trusted, has expired or is for another host"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "the URL starts with https://, but the server answered in plain HTTP"
	case errors.As(err, &network) && network.Timeout():
		return fmt.Sprintf("no answer within %s", urlCheckLimit)
	case errors.As(err, &errno):
		return errno.Error()
	}
	return "there was no valid HTTP answer (try the URL with curl to see why)"
}

func probeCommand(ctx context.Context, command string) (failure string) {
	// The shell exits with these for a program that it could not start.
	const notExecutable, notFound = 126, 127
	output, err := runQuietly(ctx, commandCheckLimit, nil, shell[0], shell[1], command)
	exit, exited := errors.AsType[*exec.ExitError](err)
	late, timedOut := errors.AsType[noAnswerError](err)
	switch {
	case err == nil:
		return ""
	case timedOut:
		return late.Error()
	case !exited:
		return "the shell " + shell[0] + " could not be started"
	case exit.ExitCode() == notFound:
		return exit.Error() + " (command not found)"
	case exit.ExitCode() == notExecutable:
		return exit.Error() + " (the command is not executable)"
	case !isProgram(command):
		return exit.Error() + " (its output may repeat a secret, so run it yourself to see it)"
	}
	// A program with no arguments was given no secret to repeat. Traces and clients' errors go to standard error, which is left out.
	return strings.TrimSuffix(exit.Error()+": "+lastLines(output), ": ")
}

func isProgram(word string) bool {
	_, err := exec.LookPath(word)
	return err == nil
}
