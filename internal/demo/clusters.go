package demo

import (
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

const web = "web"

// addPlatform adds the shop's pools, and any others, with what GKE runs on them.
func addPlatform(b *twin.Builder, more ...twin.Pool) {
	b.Pool(twin.Pool{Name: "system", Machine: "e2-standard-2"})
	b.Pool(twin.Pool{Name: web, Machine: "e2-standard-4", PerZone: 2, Min: 1, Max: 4, Labels: map[string]string{"role": web}})
	for _, pool := range more {
		b.Pool(pool)
	}
	managed := func(o *cluster.Owner) { o.Labels = map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"} }
	b.MirrorPods(twin.App{Name: "kube-system/kube-proxy", Start: 2 * time.Second})
	b.DaemonSet(twin.App{Name: "kube-system/fluentbit-gke", MilliCPU: 105, MemoryMiB: 230, Start: 8 * time.Second, Owner: managed})
	b.DaemonSet(twin.App{Name: "kube-system/pdcsi-node", MilliCPU: 10, MemoryMiB: 20, Owner: managed})
	b.Deployment(twin.App{Name: "kube-system/kube-dns", Replicas: 2, On: "system", MilliCPU: 265, Owner: managed})
	b.Deployment(twin.App{Name: "kube-system/metrics-server", On: "system", Start: 20 * time.Second, Owner: managed})
}

// limitQuotas replaces a built cluster's boundless quotas with those of a project of some size.
func limitQuotas(b *twin.Builder) {
	for metric := range b.Cloud().Facts().Quotas {
		limit := 150.0
		switch {
		case strings.HasSuffix(metric, "_GB"):
			limit = 20480
		case strings.Contains(metric, "CPUS"):
			limit = 600
		}
		b.Cloud().SetQuota(metric, limit)
	}
}

// limitRanges gives a cluster that has no pool yet the address ranges that GKE gives by default.
func limitRanges(b *twin.Builder) {
	const pods = "10.64.0.0/14"
	b.Cloud().SetPodRange("", "10.0.0.0/20")
	b.Cloud().SetPodRange(cloud.DefaultPodRange, pods)
	b.Cloud().EditCluster(func(c *containerpb.Cluster) {
		c.ClusterIpv4Cidr, c.IpAllocationPolicy.ClusterIpv4CidrBlock = pods, pods
	})
}

// onWeb ties an app to the web nodes by a label that every pool of the migration has.
func onWeb(app twin.App) twin.App {
	app.Selector = map[string]string{"role": web}
	return app
}

func addShop(b *twin.Builder) {
	for _, app := range []twin.App{
		{Name: "shop/storefront", Replicas: 12, MilliCPU: 500, MemoryMiB: 768, Start: 14 * time.Second, PreStop: 5 * time.Second, MaxUnavailable: "25%"},
		{Name: "shop/cart", Replicas: 4, MilliCPU: 400, MemoryMiB: 512, Start: 18 * time.Second, MaxUnavailable: "1"},
		{Name: "shop/catalog", Replicas: 6, MilliCPU: 350, MemoryMiB: 1024, Start: 22 * time.Second, MinAvailable: "4"},
		{Name: "shop/checkout", Replicas: 3, MilliCPU: 500, MemoryMiB: 512, Start: 16 * time.Second, Labels: map[string]string{"service": "checkout"}},
		{Name: "shop/recommendations", Replicas: 2, MilliCPU: 750, MemoryMiB: 2048, Start: 35 * time.Second},
		{Name: "shop/mailer", MilliCPU: 100, MemoryMiB: 256, Start: 9 * time.Second},
		{Name: "ingress/nginx", Replicas: 3, MilliCPU: 250, MemoryMiB: 256, Start: 11 * time.Second, PreStop: 10 * time.Second, MinAvailable: "2"},
	} {
		b.Deployment(onWeb(app))
	}
	b.StatefulSet(onWeb(twin.App{
		Name: "data/redis", Replicas: 3, MilliCPU: 300, MemoryMiB: 2048, Start: 25 * time.Second, MaxUnavailable: "1", Disk: "pd-balanced",
	}))
}

// shopAnd builds the shop, and then whatever a scenario adds to it.
func shopAnd(add func(*twin.Builder), pools ...twin.Pool) func(*twin.Builder) error {
	return func(b *twin.Builder) error {
		addPlatform(b, pools...)
		addShop(b)
		if add != nil {
			add(b)
		}
		return nil
	}
}

// buildLicensed has a pool that fills most of its only host.
func buildLicensed(b *twin.Builder) error {
	hosts := cluster.Zonal{Zone: b.Cloud().Zones()[0], Name: "licensed-hosts"}
	b.Cloud().AddTemplate("n2-hosts", "n2-node-80-640", nil)
	if err := b.Cloud().AddGroup(hosts, cluster.GroupSpec{Template: "n2-hosts", Size: 1}); err != nil {
		return err
	}
	addPlatform(b, twin.Pool{
		Name: "licensed", Machine: "n2-standard-16", PerZone: 4, Zones: []string{hosts.Zone}, Labels: map[string]string{"role": "licensed"},
		Edit: func(pool *containerpb.NodePool) { pool.Config.NodeGroup = hosts.Name },
	})
	addShop(b)
	licensed := map[string]string{"role": "licensed"}
	b.Deployment(twin.App{
		Name: "erp/ledger", Replicas: 6, Selector: licensed, MilliCPU: 4000, MemoryMiB: 16384, Start: 30 * time.Second, MaxUnavailable: "2",
	})
	b.StatefulSet(twin.App{
		Name: "erp/database", Replicas: 3, Selector: licensed, MilliCPU: 6000, MemoryMiB: 24576, Start: 35 * time.Second,
		MaxUnavailable: "1", Disk: "pd-ssd",
	})
	return nil
}
