package main

import (
	"go/ast"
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
	"price":      "",
	"pack":       "fit",
	"runbook":    "plan",
	"gcloud":     "plan",
	"waiting":    "fit",
	"workload":   "plan fit",
	"drain":      "plan fit waiting workload",
	"preflight":  "plan fit waiting workload drain",
	"history":    "journal plan workload",
	"steps":      "plan waiting workload drain preflight history",
	"progress":   "journal plan gcloud waiting workload drain history",
	"engine":     "journal plan waiting workload drain history steps progress",
	"live":       "journal gkefault price",
	"twin":       "fit gkefault", // A twin that shared the drain's or the steps' code could not show them wrong.
	"twin/cloud": "gkefault",
	"rehearse":   "journal plan fit price pack waiting workload drain preflight history progress engine twin", // Never live: a rehearsal must not write.
	"advise":     "plan price pack runbook preflight rehearse",
	"selftest":   "plan",
	"iac":        "plan runbook",
	"notify":     "progress",
	"runs":       "journal history progress",
	"demo":       "plan price runbook progress engine twin",
	"app":        "journal plan price runbook iac waiting history progress engine live notify rehearse advise runs demo selftest", // Never a front end.
	"report":     "plan price pack gcloud history progress rehearse advise selftest",
	"tui":        "plan price pack runbook waiting progress engine rehearse advise report app",
	"simulation": "",
}

// clients are the libraries that reach a cluster or the cloud.
var clients = []string{"net/http", "os/exec", "k8s.io/client-go/", "google.golang.org/api/", "golang.org/x/oauth2"}

// productFiles calls visit for each Go file of the product, with its path from the module's root.
func productFiles(t *testing.T, visit func(name string, positions *token.FileSet, file *ast.File)) {
	t.Helper()
	positions, seen := token.NewFileSet(), 0
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"e2e", "dist", ".git", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(positions, "../../"+name, nil, parser.SkipObjectResolution)
		if seen++; err == nil {
			visit(name, positions, file)
		}
		return err
	})
	if err != nil || seen == 0 {
		t.Fatalf("saw %d files: %v", seen, err)
	}
}

// productImports calls visit for each import outside cmd, which is free to import anything.
func productImports(t *testing.T, visit func(file, row, imported string)) {
	t.Helper()
	productFiles(t, func(name string, _ *token.FileSet, file *ast.File) {
		for _, spec := range file.Imports {
			if !strings.HasPrefix(name, "cmd/") {
				visit(name, rowOf(path.Dir(name)), must(strconv.Unquote(spec.Path.Value)))
			}
		}
	})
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

func TestOnlyLiveAndNotifyHaveAClient(t *testing.T) {
	productImports(t, func(file, row, imported string) {
		isClient := imported == "cloud.google.com/go/container/apiv1" ||
			slices.ContainsFunc(clients, func(client string) bool { return strings.HasPrefix(imported, client) })
		statusCodesOnly := row == "gkefault" && imported == "net/http"
		if isClient && row != "live" && row != "notify" && !statusCodesOnly {
			t.Errorf("%s imports %s", file, imported)
		}
	})
}
