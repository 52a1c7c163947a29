package rehearse_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

// oddities each add one kind of workload that a drain has to think about.
var oddities = []func(*twin.Builder, twin.App){
	func(b *twin.Builder, app twin.App) { b.Deployment(app) },
	func(b *twin.Builder, app twin.App) { b.StatefulSet(app) },
	func(b *twin.Builder, app twin.App) { b.Custom("Thing", app) },
	func(b *twin.Builder, app twin.App) { b.BarePod(app) },
	func(b *twin.Builder, app twin.App) { b.Job(app) },
	func(b *twin.Builder, app twin.App) { b.CronJob(app) },
	func(b *twin.Builder, app twin.App) { b.Webhook(b.Deployment(app)) },
	func(b *twin.Builder, app twin.App) { b.Autoscaler(b.Deployment(app), 1, 5) },
	func(b *twin.Builder, app twin.App) {
		app.Disk = "pd-ssd"
		b.StatefulSet(app)
	},
	func(b *twin.Builder, app twin.App) {
		app.Broken = 1
		b.Deployment(app)
	},
}

var quirks = []func(*twin.App){
	func(*twin.App) {},
	func(app *twin.App) { app.MaxUnavailable = "1" },
	func(app *twin.App) { app.MinAvailable = "1" },
	func(app *twin.App) { app.MinAvailable = "100%" },
	func(app *twin.App) { app.Selector = map[string]string{cluster.PoolLabel: "web"} },
	func(app *twin.App) { app.Spec = apart(app.Name) },
	func(app *twin.App) { app.Spec = spread(app.Name, corev1.NodeInclusionPolicyIgnore) },
	func(app *twin.App) {
		app.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	},
}

var changes = []string{
	newMachines, "surge: true\n" + newMachines, "surge: true\nretarget: true\n" + newMachines, "temporaryNodes: 0\n" + newMachines,
	"pools: [{name: web, strategy: replace, newName: web2, numNodes: 1, set: {config: {machineType: n2-standard-2}}}]",
}

// consents are the kinds whose acceptance lets a run through.
var consents = []string{"downtime", "bare-pod", "not-safe-to-evict", "budget-at-minimum"}

func TestWhatAReviewLetsThroughGetsThrough(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", PerZone: 3, Zones: oneZone})
			for i := range 1 + random.IntN(3) {
				app := twin.App{Name: fmt.Sprint("app", i), Replicas: 1 + random.IntN(3), Start: time.Duration(1+random.IntN(30)) * time.Second}
				quirks[random.IntN(len(quirks))](&app)
				oddities[random.IntN(len(oddities))](b, app)
			}
			request := requestFor(t, b.State(), changes[random.IntN(len(changes))])
			for _, kind := range consents {
				request.Accept = append(request.Accept, kind+":*")
			}
			review := reviewOf(t, request)
			unsure := slices.ContainsFunc(review.Findings, func(f finding.Finding) bool { return f.Kind() == "close-fit" })
			// A template with no pod holds no drain up.
			inTheWay := slices.DeleteFunc(review.Blockers(), func(f finding.Finding) bool { return strings.Contains(f.ID, "/cronjob/") })
			if _, result := runOn(t, request, review, ""); !unsure && (result.Outcome == progress.Done) != (len(inTheWay) == 0) {
				t.Errorf("the blockers are %+v, and the run ends: %s", inTheWay, result.Message)
			}
		})
	}
}
