package demo

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

const (
	newMachine = "n2-standard-4"
	// changeWeb is the runbook of most scenarios.
	changeWeb = `
surge: true
pools:
  - name: web
    set: {config: {machineType: ` + newMachine + `, labels: {tier: frontend}}}
`
)

func shop() *Scenario {
	return &Scenario{
		Name:    "shop",
		Summary: "a whole migration of a shop's web pool",
		Lesson: "The web pool gets a new machine type and keeps its name. Each workload moves at the pace of its own PDB, " +
			"and the one with a single replica starts its replacement first.",
		runbook: changeWeb,
		build:   shopAnd(nil),
	}
}

func stuckPDB() *Scenario {
	return &Scenario{
		Name:    "stuck-budget",
		Summary: "a crashing pod keeps a PDB from allowing evictions",
		Lesson: "As the drain begins, a pod on another pool starts to crash and uses up checkout's PDB. The run forces nothing: " +
			"it says what it waits for, and goes on by itself once the pod is fixed.",
		runbook: changeWeb,
		build: shopAnd(func(b *twin.Builder) {
			checkout := map[string]string{"service": "checkout"}
			b.Deployment(twin.App{Name: "shop/checkout-next", On: "system", Labels: checkout, Start: 16 * time.Second})
			b.PDB("shop/checkout", checkout, "3", "")
		}),
		script: func(s *Simulation) {
			const untilFixed = 3 * time.Minute
			crashed := false
			s.react = func(event progress.Event) {
				if event.Type == progress.EventStepStarted && event.Stage == plan.Cordon && !crashed {
					crashed = true
					w := s.Twin.Workload("shop/deployment/checkout-next")
					s.Twin.After(0, func() { s.Twin.Crash(w.Pods[0]) })
					s.Twin.After(untilFixed, func() { s.Twin.Fix(w) })
				}
			}
		},
	}
}

func pinnedPods() *Scenario {
	return &Scenario{
		Name:    "pinned-pods",
		Summary: "pods that select their pool by name",
		Lesson: "The payments pods select the pool by its name, so no other pool could run them, which is a blocker. " +
			"With retarget the run widens their selector, with no rollout, and puts it back at the end.",
		runbook: "retarget: true" + changeWeb,
		build: shopAnd(func(b *twin.Builder) {
			b.Deployment(twin.App{
				Name: "shop/payments", Replicas: 3, Selector: map[string]string{cluster.PoolLabel: web},
				MilliCPU: 300, MemoryMiB: 512, Start: 20 * time.Second, MaxUnavailable: "1",
			})
		}),
	}
}

func stockout() *Scenario {
	return &Scenario{
		Name:    "stockout",
		Summary: "the zone runs out of machines, and the run is rolled back",
		Lesson: "The zone runs out of the new machines at the worst moment, when the original pool is already gone. " +
			"The temporary pool carries the shop meanwhile: stop the run and roll it back to get the original again.",
		runbook: changeWeb,
		build:   shopAnd(nil),
		script: func(s *Simulation) {
			s.Twin.Cloud().Times.Stockout = 4 * time.Minute
			s.Twin.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
				if create, is := action.(*cluster.CreatePool); is && create.Spec.GetName() == web && create.Spec.GetConfig().GetMachineType() == newMachine {
					s.Twin.Cloud().Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreatePool, Pool: web})
				}
				return cluster.Result{}, false
			})
			s.followUp = &FollowUp{Rollback: true, Narration: "The machines are not coming back tonight, so the operator runs: poolmigrate rollback"}
		},
	}
}

func batches() *Scenario {
	return &Scenario{
		Name:    "batches",
		Summary: "a new service account, with quota for only three more nodes",
		Lesson: "The quota has no room for a second pool, so the nodes go in batches: new ones join, as many old ones are emptied " +
			"and deleted, and so on. Watch them leave one pool and join the other.",
		runbook: `
surge: true
spareNodes: auto
pools:
  - name: web
    strategy: replace
    newName: web-v2
    set: {config: {serviceAccount: web-nodes@shop.iam.gserviceaccount.com}}
`,
		build:  shopAnd(nil),
		script: func(s *Simulation) { s.Twin.Cloud().SetHeadroom("CPUS", 12) },
	}
}

func fallback() *Scenario {
	return &Scenario{
		Name:    "fallback",
		Summary: "the machine type is out of stock, and the run takes the next",
		Lesson: "The zones have none of the machines that were asked for. The plan has rehearsed a fallback, " +
			"so the run goes on with that before any pod has moved.",
		runbook: "fallbackMachineTypes: [n2d-standard-4]" + changeWeb,
		build:   shopAnd(nil),
		script:  func(s *Simulation) { s.Twin.Cloud().SetStock(newMachine, 0) },
	}
}

func severalPools() *Scenario {
	role := func(name string) map[string]string { return map[string]string{"role": name} }
	return &Scenario{
		Name:    "several-pools",
		Summary: "three pools from one runbook, two at a time",
		Lesson: "One runbook changes three pools, two at a time. The web pool is recreated under its name, the search pool is " +
			"replaced by one with a new name, and the workers only need a label, which GKE sets in place.",
		runbook: "nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 2}" + changeWeb + `
  - name: search
    strategy: replace
    newName: search-v2
    set: {config: {machineType: n2-highmem-4}}
  - name: workers
    strategy: in-place
    set: {config: {labels: {team: fulfilment}}}
`,
		build: shopAnd(func(b *twin.Builder) {
			b.StatefulSet(twin.App{
				Name: "data/search", Replicas: 3, Selector: role("search"), MilliCPU: 2000, MemoryMiB: 16384,
				Start: 40 * time.Second, MaxUnavailable: "1", Disk: "pd-ssd",
			})
			b.Deployment(twin.App{Name: "shop/order-worker", Replicas: 6, Selector: role("workers"), MilliCPU: 500, MemoryMiB: 512})
		},
			twin.Pool{Name: "search", Machine: "e2-highmem-4", Labels: role("search")},
			twin.Pool{Name: "workers", Machine: "e2-standard-2", Labels: role("workers")}),
	}
}

func crash() *Scenario {
	return &Scenario{
		Name:    "crash",
		Summary: "the process dies in the middle of a drain, and is resumed",
		Lesson: "The process is killed in the middle of the first drain. Resume it: the journal says what was meant, " +
			"the cluster says what is true, and the run goes on from there with nothing done twice.",
		runbook: changeWeb,
		build:   shopAnd(nil),
		script: func(s *Simulation) {
			const fatalEviction = 14
			evictions := 0
			s.react = func(event progress.Event) {
				if event.Type != progress.EventEvicted {
					return
				}
				if evictions++; evictions == fatalEviction {
					s.killed, s.followUp = true, &FollowUp{Narration: "The operator comes back and runs: poolmigrate resume"}
				}
			}
		},
	}
}

func soleTenant() *Scenario {
	return &Scenario{
		Name:    "sole-tenant",
		Summary: "a pool that fills its only sole-tenant host",
		Lesson: "The licensed pool fills most of its only host, so a second pool has no room. The run adds a host, " +
			"which this runbook accepts the cost of, and removes one again once it is empty.",
		runbook: `
accept: ["host-growth:europe-west1-b/licensed-hosts"]
pools:
  - name: licensed
    set: {config: {machineType: n2-highmem-16}}
`,
		build: buildLicensed,
	}
}
