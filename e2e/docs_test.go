package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/twin/cloud"
)

var (
	docsFence   = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	docsProgram = regexp.MustCompile(`(^|\| *)(poolmigrate|go run \./cmd/poolmigrate)( |$)`)
	docsExit    = regexp.MustCompile(`# exits (\d)`)
	docsLink    = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
	docsHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	docsMake    = regexp.MustCompile("(?m)(?:^|`)make ([a-z0-9-]+)")
)

// docsPages maps the path of every page of the manual, from the repository's top, to its text.
func docsPages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(harness.Root(), "docs", "*.md"))
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(harness.Root(), "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		relative, _ := filepath.Rel(harness.Root(), path)
		pages[relative] = string(text)
	}
	return pages
}

// docsExample is a command that runs poolmigrate, with the runbook that it reads and a part of its output if the page
// shows them.
type docsExample struct {
	command, runbook, excerpt string
	code                      int
}

// docsExamples finds a page's commands and runbooks, in order. A command that is not meant to exit 0 says so in a
// comment, such as "# exits 4".
func docsExamples(page string) (examples []docsExample) {
	for _, block := range docsFence.FindAllStringSubmatch(page, -1) {
		language, text := block[1], block[2]
		if language == "yaml" && strings.Contains(text, "kind: Runbook") {
			examples = append(examples, docsExample{command: "poolmigrate run -f runbook.yaml --dry-run --accept '*'", runbook: text})
		}
		if language == "output" {
			examples[len(examples)-1].excerpt = text
		}
		for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
			if line = strings.TrimSpace(line); language == "sh" && docsProgram.MatchString(line) {
				example := docsExample{command: docsProgram.ReplaceAllString(line, "${1}poolmigrate ")}
				if said := docsExit.FindStringSubmatch(line); said != nil {
					example.code, _ = strconv.Atoi(said[1])
				}
				examples = append(examples, example)
			}
		}
	}
	return examples
}

// docsCluster is the cluster that a page speaks of.
func docsCluster(t *testing.T, path string) *harness.Cluster {
	start := harness.New
	if path == "docs/runbook.md" {
		start = harness.NewRegional
	}
	c := start(t)
	web, batch, licensed := harness.Pool("web", 2), harness.Pool("batch", 1), harness.Pool("licensed", 1)
	web.Config.Labels = map[string]string{"role": "web", "legacy": "true"}
	licensed.Config.MachineType, licensed.Config.NodeGroup, licensed.Locations = "n2-standard-8", "hosts", []string{harness.Zone}
	var err error
	c.Cloud(func(gce *cloud.Cloud) {
		gce.AddTemplate("n2-hosts", "n2-node-80-640", nil)
		err = gce.AddGroup(cluster.Zonal{Zone: harness.Zone, Name: "hosts"}, cluster.GroupSpec{Template: "n2-hosts", Size: 1})
	})
	if err != nil {
		t.Fatal(err)
	}
	c.AddPool(web, batch, licensed)
	onWeb := harness.Selects("role", "web")
	c.Apply(harness.Deployment("cart", 3, onWeb, harness.Tolerates("dedicated")), harness.MaxUnavailable("cart", 1))
	if path == "docs/first-migration.md" {
		c.Apply(harness.Deployment("mailer", 1, onWeb))
	}
	c.Settle()
	return c
}

// docsDesk is a working directory with the files that the manual has other tools write.
func docsDesk(t *testing.T) string {
	desk := t.TempDir()
	ours := strings.NewReplacer("us-central1-a", harness.Zone, `"demo"`, strconv.Quote(harness.Project), "/demo/", "/"+harness.Project+"/")
	for name, sample := range map[string]string{"plan.json": "terraform/pool-machine-type.json", "preview.json": "pulumi/replace.json"} {
		text, err := os.ReadFile(filepath.Join(harness.Root(), "internal/iac/testdata", sample))
		if err == nil {
			err = os.WriteFile(filepath.Join(desk, name), []byte(ours.Replace(string(text))), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return desk
}

// docsShell defines poolmigrate as the binary with the stand-in's flags, and with --yes in place of a reader at the keys.
func docsShell(t *testing.T, c *harness.Cluster) string {
	return fmt.Sprintf(`set -o pipefail
poolmigrate() {
	case $1 in
	demo | completion | -*) %[1]s "$@" ;;
	run | resume | rollback | selftest) %[1]s "$1" %[2]s --yes "${@:2}" ;;
	*) %[1]s "$1" %[2]s "${@:2}" ;;
	esac
}
`, display.ShellCommand(harness.Binary(t)), display.ShellCommand(c.Flags()...))
}

func TestTheManualsCommandsAndRunbooksWork(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	for path, page := range docsPages(t) {
		examples := docsExamples(page)
		if len(examples) == 0 {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			c, desk := docsCluster(t, path), docsDesk(t)
			for _, example := range examples {
				if example.runbook != "" {
					if err := os.WriteFile(filepath.Join(desk, "runbook.yaml"), []byte(example.runbook), 0o600); err != nil {
						t.Fatal(err)
					}
				}
				shell := exec.Command("bash", "-c", docsShell(t, c)+example.command)
				shell.Env, shell.Dir = harness.Environment(t), desk
				got := harness.Start(t, shell).Wait()
				if got.Code != example.code {
					t.Fatalf("%s\n%sexits %d, want %d", example.command, example.runbook, got.Code, example.code)
				}
				if !docsShows(got.Stdout, example.excerpt) {
					t.Errorf("%s does not print what the page shows, but:\n%s", example.command, got.Stdout)
				}
			}
			if fewest := c.FewestReady("cart"); fewest < 2 {
				t.Errorf("cart fell to %d ready pods", fewest)
			}
		})
	}
}

func TestTheManualsLinksAndMakeTargetsExist(t *testing.T) {
	t.Parallel()
	pages := docsPages(t)
	makefile, err := os.ReadFile(filepath.Join(harness.Root(), "Makefile"))
	if err != nil {
		t.Fatal(err)
	}
	for path, page := range pages {
		if path != "README.md" && !strings.Contains(pages["README.md"], "("+path+")") {
			t.Errorf("the README does not list %s", path)
		}
		for _, link := range docsLink.FindAllStringSubmatch(docsFence.ReplaceAllString(page, ""), -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			if _, err := os.Stat(filepath.Join(harness.Root(), target)); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if link[2] != "" && !slices.Contains(docsAnchors(pages[target]), link[2]) {
				t.Errorf("%s: %s has no heading %s", path, target, link[2])
			}
		}
		for _, said := range docsMake.FindAllStringSubmatch(page, -1) {
			if !regexp.MustCompile(`(?m)^([a-z-]+ )*` + said[1] + `( [a-z-]+)*:`).Match(makefile) {
				t.Errorf("%s: the Makefile has no target %s", path, said[1])
			}
		}
	}
}

func docsAnchors(page string) (anchors []string) {
	dropped := regexp.MustCompile(`[^a-z0-9_ -]`)
	for _, heading := range docsHeading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, "#"+strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

// docsShows reports whether output has the excerpt, however its lines are broken. Three dots stand for any text.
func docsShows(output, excerpt string) bool {
	unwrapped := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(unwrapped(excerpt)), `\.\.\.`, ".*")).MatchString(unwrapped(output))
}
