package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	module = "poolmigrate/"
	basics = " display cluster machine finding"
)

// mayImport lists what each package may import from this module, besides the basics and its own subpackages. A package's
// subpackages are held to its row unless they have their own.
var mayImport = map[string]string{
	"journal":    "",
	"display":    "",
	"cluster":    "",
	"machine":    "",
	"finding":    "",
	"gkefault":   "",
	"plan":       "",
	"fit":        "",
	"runbook":    "plan",
	"gcloud":     "plan",
	"waiting":    "fit",
	"workload":   "fit",
	"drain":      "fit waiting workload",
	"preflight":  "plan fit waiting workload drain",
	"history":    "journal plan workload",
	"steps":      "plan waiting workload drain preflight history",
	"progress":   "journal plan gcloud waiting workload drain history",
	"engine":     "journal plan waiting workload drain history steps progress",
	"live":       "journal gkefault",
	"twin":       "fit gkefault", // A twin that shared the drain's or the steps' code could not show them wrong.
	"twin/cloud": "gkefault",
	"rehearse":   "journal plan fit waiting workload preflight history progress engine twin", // Never live: a rehearsal must not write.
	"iac":        "plan runbook",
	"runs":       "journal history progress",
	"demo":       "plan runbook progress engine twin",
	"app":        "journal plan runbook iac waiting history progress engine live rehearse runs demo", // Never a front end.
	"report":     "plan gcloud history progress rehearse",
	"tui":        "plan runbook waiting progress engine rehearse report app",
	"simulation": "",
}

// clients are the libraries that reach a cluster or the cloud.
var clients = []string{"net/http", "os/exec", "k8s.io/client-go/", "google.golang.org/api/", "golang.org/x/oauth2"}

// productImports calls visit for each import of each file that is neither a test nor free to import anything.
func productImports(t *testing.T, visit func(file, row, imported string)) {
	t.Helper()
	root := os.DirFS("../..")
	seen := 0
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"cmd", "e2e", "dist", ".git", "internal/deps"}, file), entry.Name() == "testdata":
			return fs.SkipDir
		case path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../../"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			visit(file, rowOf(path.Dir(file)), imported)
			seen++
		}
		return nil
	})
	if err != nil || seen == 0 {
		t.Fatalf("saw %d imports: %v", seen, err)
	}
}

func rowOf(directory string) string {
	row := strings.TrimPrefix(directory, "internal/")
	for strings.Contains(row, "/") {
		if _, listed := mayImport[row]; listed {
			break
		}
		row = path.Dir(row)
	}
	return row
}

func TestPackagesImportOnlyWhatTheirLayerMay(t *testing.T) {
	productImports(t, func(file, row, imported string) {
		allowed, listed := mayImport[row]
		if !listed {
			t.Fatalf("%s: add its package to mayImport", file)
		}
		directory, ours := strings.CutPrefix(imported, module)
		if !ours {
			return
		}
		if row != "journal" {
			allowed += basics
		}
		if top, _, _ := strings.Cut(rowOf(directory), "/"); top != row && !slices.Contains(strings.Fields(allowed), top) {
			t.Errorf("%s imports %s; it may import only: %s", file, imported, allowed)
		}
	})
}

func TestOnlyLiveHasAClient(t *testing.T) {
	productImports(t, func(file, row, imported string) {
		isClient := imported == "cloud.google.com/go/container/apiv1" ||
			slices.ContainsFunc(clients, func(client string) bool { return strings.HasPrefix(imported, client) })
		statusCodesOnly := row == "gkefault" && imported == "net/http"
		if isClient && row != "live" && !statusCodesOnly {
			t.Errorf("%s imports %s", file, imported)
		}
	})
}
