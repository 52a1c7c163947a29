// Package e2e tests the built poolmigrate against a real Kubernetes control plane. See package harness.
package e2e

import (
	"os"
	"testing"

	"poolmigrate/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
