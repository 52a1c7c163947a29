package main

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestMistypedHealthCheckIsRefusedAtOnceAndNotRepeated(t *testing.T) {
	isolate(t)
	cluster, calls := tripwire(t)
	expect := func(want string, args ...string) {
		t.Helper()
		got := poolmigrate(t, slices.Concat(args, cluster)...)
		if got.code != exitBadInput || !strings.Contains(got.stderr, want) || strings.Contains(got.String(), "hunter2") {
			t.Errorf("%q: want %q, got %v", args, want, got)
		}
	}
	const noScheme, invalid = "does not start with http:// or https://", "not a valid URL"
	for check, want := range map[string]string{
		"shop.example.com/healthz?a=1&token=hunter2": noScheme, "hunter2.example.com": noScheme, "localhost/hunter2": noScheme,
		"127.0.0.1:8080/hunter2": noScheme, "[::1]:8080/hunter2": noScheme, "ops:hunter2@shop/healthz": noScheme,
		"shop/healthz?token=hunter2": noScheme, "htp://shop/hunter2": noScheme, "http:/shop/hunter2": noScheme,
		`"http://shop/hunter2"`: noScheme, "http://shop:hunter2/": invalid, "http:///hunter2": invalid,
	} {
		expect(want, "plan", "--pool", "web", "--spot", "--health-check", check)
		expect(want, "resume", "--yes", "--health-check", check)
		write(t, "web.yaml", "apiVersion: poolmigrate/v1\nkind: Runbook\npools: [{name: web, numNodes: 2}]\nhealthCheck: '"+check+"'\n")
		expect(want, "plan", "-f", "web.yaml")
	}
	expect("in quotes", "plan", "--pool", "web", "--spot", "--health-check", "curl", "http://shop/hunter2")
	expect("in quotes", "resume", "--yes", "--health-check", "curl", "http://shop/hunter2")
	if calls.Load() > 0 {
		t.Errorf("%d calls were made", calls.Load())
	}
}

func TestCommandsAreNotTakenForMistypedURLs(t *testing.T) {
	isolate(t)
	if err := os.Mkdir("ops.scripts", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("ops.scripts/check", nil, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, check := range []string{
		"check.sh", "./check.shop.sh", "checks.d/web", "ops.scripts/check web", "curl -f shop.example.com/healthz", "URL=http://shop:80 check",
	} {
		if got := poolmigrate(t, "resume", "--yes", "--health-check", check); strings.Contains(got.stderr, "--health-check") {
			t.Errorf("%s: %v", check, got)
		}
	}
}
