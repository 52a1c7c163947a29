package preflight

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

const hostZone = "europe-west1-b"

// onHosts is a cluster with the group "hosts" of 80-CPU hosts. Each host has a pool of its own, named a, b and so on,
// with this many nodes of 16 CPUs.
func onHosts(nodesByHost ...int) *cluster.State {
	state := cluster.NewState(cluster.Ref{Project: "shop", Location: hostZone, Name: "prod"}, time.Time{})
	state.Facts.Templates["n2"] = &cluster.HostTemplate{NodeType: "n2-node-80-640", CPUs: 80, MemoryMiB: 640 << 10, AffinityLabels: map[string]string{"licence": "db"}}
	state.Facts.Quotas["N2_CPUS"] = cluster.Quota{Limit: 20000, Usage: 80}
	group := &cluster.Group{GroupSpec: cluster.GroupSpec{Template: "n2", Size: len(nodesByHost)}}
	for i, nodes := range nodesByHost {
		pool := string(rune('a' + i))
		state.Pools[pool] = &cluster.Pool{
			Spec:  &containerpb.NodePool{Name: pool, Config: &containerpb.NodeConfig{MachineType: "n2-standard-16", NodeGroup: "hosts"}},
			Sizes: map[string]int{hostZone: nodes},
		}
		host := cluster.Host{Name: "host-" + pool, CPUs: 80, MemoryMiB: 640 << 10, UsedCPUs: 16 * nodes, UsedMemoryMiB: nodes * 64 << 10}
		for n := range nodes {
			host.VMs = append(host.VMs, fmt.Sprint(pool, n))
			state.SetNode(cluster.Node{Name: fmt.Sprint(pool, n), Labels: map[string]string{cluster.PoolLabel: pool}})
		}
		group.Hosts = append(group.Hosts, host)
	}
	state.Groups[cluster.Zonal{Zone: hostZone, Name: "hosts"}] = group
	return state
}

func planOnHosts(t *testing.T, state *cluster.State, body string) *plan.Plan {
	t.Helper()
	book, err := runbook.Parse("hosts.yaml", []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+body))
	if err != nil {
		t.Fatal(err)
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestHostsAreSizedForThePeakAndWhatCannotWorkIsBlocked(t *testing.T) {
	const (
		label  = "strategy: recreate, set: {config: {labels: {k: v}}}"
		hosts  = hostZone + "/hosts"
		growth = "blocker host-growth:" + hosts
		inUse  = "blocker hosts-in-use:" + hosts
		both   = "pools: [{name: a, " + label + "}, {name: b, " + label + "}]"
	)
	a := func(keys string) string { return "pools: [{name: a, " + keys + "}]\n" }
	config := func(fields string) string { return a("set: {config: {" + fields + "}}") }
	affinity := func(key, operator, value string) string {
		return config(fmt.Sprintf("nodeGroup: null, soleTenantConfig: {nodeAffinities: [{key: %s, operator: %s, values: [%s]}]}", key, operator, value))
	}
	edited := func(state *cluster.State, edit func(*cluster.State, *cluster.Host)) *cluster.State {
		edit(state, &state.Groups[cluster.Zonal{Zone: hostZone, Name: "hosts"}].Hosts[0])
		return state
	}
	for name, c := range map[string]struct {
		state *cluster.State
		body  string
		// want has the peak of each group in the plan, then the findings.
		want []string
	}{
		"room for both":             {onHosts(2), a(label), nil},
		"most of its only host":     {onHosts(4), a(label), []string{"hosts 2", growth}},
		"a small temporary pool":    {onHosts(4), a("temporaryNodes: 1, " + label), nil},
		"memory runs out first":     {onHosts(3), config("machineType: n2-custom-8-262144"), []string{"hosts 3", growth, "warning hosts-kept:" + hosts}},
		"CPU overcommit":            {onHosts(3), config("soleTenantConfig: {minNodeCpus: 8}"), []string{"hosts 1", "to roll back 2"}},
		"a limit on VMs":            {edited(onHosts(2), func(s *cluster.State, _ *cluster.Host) { s.Facts.Templates["n2"].MaxVMs = 3 }), a(label), []string{"hosts 2", growth}},
		"usage is not reported":     {edited(onHosts(4), func(_ *cluster.State, h *cluster.Host) { h.UsedCPUs = 0 }), a(label), []string{"hosts 2", growth}},
		"one pool after another":    {onHosts(3, 3), both, nil},
		"both pools at once":        {onHosts(3, 3), "nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}\n" + both, []string{"hosts 3", growth}},
		"a label in place":          {onHosts(5), a("set: {config: {labels: {k: v}}}"), nil},
		"a roll needs a surge node": {onHosts(5), a("strategy: in-place, set: {config: {diskType: pd-ssd}}"), []string{"hosts 2", growth}},
		"another family":            {onHosts(1), config("machineType: c3-standard-8"), []string{"blocker host-type:a/" + hostZone}},
		"larger than a host":        {onHosts(1), config("machineType: n2-standard-96"), []string{"blocker host-type:a/" + hostZone}},
		"a zone without the group":  {onHosts(1), a("set: {locations: [europe-west1-b, europe-west1-c]}"), []string{"blocker host-group:a/europe-west1-c"}},
		"by affinity":               {onHosts(4), affinity("licence", "IN", "db"), []string{"hosts 2", growth}},
		"no affinity matches":       {onHosts(4), affinity(groupNameAffinity, "NOT_IN", "hosts"), []string{"hosts 1", "to roll back 2", "blocker host-group:a/" + hostZone}},
		"another project's hosts":   {onHosts(4), affinity(projectAffinity, "IN", "other"), []string{"hosts 1", "to roll back 2", "warning not-checked:hosts/a"}},
		"resized":                   {onHosts(4), a(label) + "nodeGroups: [{name: hosts, size: 3}]", []string{"hosts 3", "warning host-cost:" + hosts}},
		"more than 100 hosts":       {onHosts(4), "nodeGroups: [{name: hosts, size: 101}]", []string{"hosts 101", "warning host-cost:" + hosts, "blocker host-limit:" + hosts}},
		"shrunk to its used hosts":  {onHosts(0, 1, 0), "nodeGroups: [{name: hosts, size: 1}]", []string{"hosts 3"}},
		"shrunk under a VM":         {onHosts(1, 1), "nodeGroups: [{name: hosts, size: 1}]", []string{"hosts 2", inUse}},
		"deleted under a VM":        {onHosts(1), "nodeGroups: [{name: hosts, delete: true}]", []string{"hosts 1", inUse}},
		"deleted under a pool":      {onHosts(0), "nodeGroups: [{name: hosts, delete: true}]", []string{"hosts 1", inUse}},
		"left and deleted":          {onHosts(5), config("nodeGroup: null") + "nodeGroups: [{name: hosts, delete: true}]", []string{"hosts 1", "to roll back 2"}},
		"a stranger's VM stays": {
			edited(onHosts(1), func(_ *cluster.State, h *cluster.Host) { h.VMs = append(h.VMs, "database") }),
			config("nodeGroup: null") + "nodeGroups: [{name: hosts, delete: true}]", []string{"hosts 1", inUse},
		},
		"quota for whole hosts": {
			edited(onHosts(3), func(s *cluster.State, _ *cluster.Host) {
				s.Facts.Quotas["N2_CPUS"] = cluster.Quota{Limit: 159, Usage: 80}
			}),
			a(label), []string{"hosts 2", growth, "blocker host-quota:N2_CPUS"},
		},
		"quota is not listed": {
			edited(onHosts(3), func(s *cluster.State, _ *cluster.Host) { clear(s.Facts.Quotas) }),
			a(label), []string{"hosts 2", growth, "warning not-checked:hosts/N2_CPUS"},
		},
		"replaced onto a new group": {
			onHosts(4), a("strategy: replace, newName: z, set: {config: {nodeGroup: fresh}}") + "nodeGroups: [{name: fresh, nodeTemplate: n2, size: 1}]",
			[]string{"fresh 1", "warning host-cost:" + hostZone + "/fresh"},
		},
		"recreated on a new group": {
			onHosts(5), config("nodeGroup: fresh") + "nodeGroups: [{name: fresh, nodeTemplate: n2, size: 1}]",
			[]string{"fresh 2", "hosts 1", "to roll back 2", "warning host-cost:" + hostZone + "/fresh", "blocker host-growth:" + hostZone + "/fresh"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOnHosts(t, c.state, c.body)
			sizeHosts(c.state, p)
			sizeHosts(c.state, p)
			var got []string
			for _, group := range p.Groups {
				got = append(got, fmt.Sprint(group.Name.Name, " ", group.Peak))
				if group.RollbackPeak > 0 {
					got = append(got, fmt.Sprint("to roll back ", group.RollbackPeak))
				}
			}
			for _, finding := range checkHosts(c.state, p) {
				got = append(got, fmt.Sprint(finding.Severity, " ", finding.ID))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAGroupThatOnlyMakesRoomEndsAsItBegan(t *testing.T) {
	state := onHosts(4)
	p := planOnHosts(t, state, "pools: [{name: a, set: {config: {diskType: pd-ssd}}}]")
	Size(state, p)
	spec := &cluster.GroupSpec{Template: "n2", Size: 1}
	want := []*plan.Group{{Name: cluster.Zonal{Zone: hostZone, Name: "hosts"}, Before: spec, After: spec, Hosts: []string{"host-a"}, Peak: 2}}
	if diff := cmp.Diff(want, p.Groups); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !slices.ContainsFunc(Check(Input{State: state, Plan: p}), func(f finding.Finding) bool { return f.Kind() == finding.HostGrowth && f.Blocks() }) {
		t.Error("the growth needs no consent")
	}
}
