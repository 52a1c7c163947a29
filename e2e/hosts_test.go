package e2e

import (
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

const hostGrowth = "host-growth:" + harness.Zone + "/hosts"

var (
	hostsGroup = cluster.Zonal{Zone: harness.Zone, Name: "hosts"}
	onNewDisks = []string{"--pool", "licensed", "--disk-type", "pd-ssd", "--yes"}
)

// licensedOn has a pool that takes 64 of the 80 CPUs of the first host of a group.
func licensedOn(t *testing.T, group cluster.GroupSpec) *harness.Cluster {
	t.Helper()
	c, spec := harness.New(t), harness.Pool("licensed", 2)
	group.Template = "n2-hosts"
	c.Cloud(func(gke *cloud.Cloud) {
		gke.AddTemplate("n2-hosts", "n2-node-80-640", nil)
		gke.AddTemplate("n1-hosts", "n1-node-96-624", nil)
		if err := gke.AddGroup(hostsGroup, group); err != nil {
			t.Error(err)
		}
	})
	spec.Config.MachineType, spec.Config.NodeGroup = "n2-standard-32", hostsGroup.Name
	c.AddPool(spec)
	c.Apply(harness.Deployment("db", 2))
	c.Settle()
	return c
}

func nodeGroup(c *harness.Cluster, name string) (group *cluster.Group) {
	c.Cloud(func(gke *cloud.Cloud) { group = gke.Group(cluster.Zonal{Zone: harness.Zone, Name: name}) })
	return group
}

// expectHostsAs checks the group's settings and size, and that it has not lost a host that it had.
func expectHostsAs(t *testing.T, c *harness.Cluster, before *cluster.Group) {
	t.Helper()
	after := nodeGroup(c, hostsGroup.Name)
	if after == nil {
		t.Fatal("the group is gone")
	}
	if diff := cmp.Diff(before.GroupSpec, after.GroupSpec); diff != "" || after.Hosts[0].Name != before.Hosts[0].Name {
		t.Errorf("the group has the hosts %+v (-want +got):\n%s", after.Hosts, diff)
	}
	if fewest := c.FewestReady("db"); fewest < 1 {
		t.Error("db lost its last ready pod")
	}
}

func TestAFullHostGetsAnotherForTheLengthOfTheRun(t *testing.T) {
	t.Parallel()
	c := licensedOn(t, cluster.GroupSpec{Size: 1})
	before := nodeGroup(c, "hosts")
	c.Run("run", onNewDisks...).Expect(3, "refused").Says(hostGrowth)
	c.Run("run", append(onNewDisks, "--accept", hostGrowth, "--dry-run")...).Expect(0, "rehearsed")
	c.ExpectNoChange()

	c.Run("run", append(onNewDisks, "--accept", hostGrowth)...).Expect(0, "done")

	expectRequests(t, c, "add-hosts hosts", "create-pool licensed-tmp", "create-instances licensed-tmp", "delete-pool licensed", "create-pool licensed",
		"delete-pool licensed-tmp", "remove-hosts hosts")
	expectHostsAs(t, c, before)
	if config := c.Pool("licensed").GetConfig(); config.GetDiskType() != "pd-ssd" || config.GetNodeGroup() != "hosts" {
		t.Errorf("the final pool has %v", config)
	}
}

func TestAnAutoscaledGroupGrowsThroughItsMinimumWhichIsRestored(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := licensedOn(t, cluster.GroupSpec{Size: 1, Autoscaling: cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOnlyScaleOut, MinNodes: 1, MaxNodes: 1}})
	before := nodeGroup(c, "hosts")

	c.Run("run", append(onNewDisks, "--accept", hostGrowth)...).Expect(0, "done")

	expectHostsAs(t, c, before)
	if first := c.Mutations()[0]; first.Verb != cluster.VerbSetGroupAutoscaling {
		t.Errorf("the group was grown by %s", first.Verb)
	}
}

func TestNoHostIsAddedTwiceOrLeftBehindAfterACrash(t *testing.T) {
	t.Parallel()
	for _, verb := range []cluster.Verb{cluster.VerbAddHosts, cluster.VerbDeletePool, cluster.VerbRemoveHosts} {
		for command, outcome := range map[string]string{"resume": "done", "rollback": "rolled-back"} {
			t.Run(command+" after "+string(verb), func(t *testing.T) {
				t.Parallel()
				harness.Long(t)
				c := licensedOn(t, cluster.GroupSpec{Size: 1})
				before := nodeGroup(c, "hosts")
				// The process dies with its request accepted and no reply.
				started := make(chan *harness.Process, 1)
				kill := sync.OnceFunc(func() { (<-started).Kill() })
				c.OnMutation(func(m cloud.Mutation) {
					if m.Verb == verb {
						kill()
					}
				})
				run := c.Start("run", append(onNewDisks, "--accept", hostGrowth)...)
				started <- run
				run.Wait().Expect(-1, "")

				c.Run(command, "--yes").Expect(0, outcome)

				expectHostsAs(t, c, before)
				adds := len(slices.DeleteFunc(c.Mutations(), func(m cloud.Mutation) bool { return m.Verb != cluster.VerbAddHosts }))
				// Rolling a finished pool back is a migration of its own, which needs the host again.
				if again := command == "rollback" && verb == cluster.VerbRemoveHosts; adds != 1 && (!again || adds != 2) {
					t.Errorf("hosts were added %d times", adds)
				}
				if disk := c.Pool("licensed").GetConfig().GetDiskType(); (disk == "pd-ssd") != (command == "resume") {
					t.Errorf("after %s the pool has %s", command, disk)
				}
			})
		}
	}
}

func TestResizingAGroupMovesNoPodAndSparesHostsWithVMs(t *testing.T) {
	t.Parallel()
	c := licensedOn(t, cluster.GroupSpec{Size: 1})
	sized := func(size string, more ...string) *harness.Result {
		return c.Run("run", runbookWith(t, "nodeGroups: [{name: hosts, zone: "+harness.Zone+", size: "+size+"}]", more...)...)
	}

	sized("3").Expect(0, "done")
	sized("3").Expect(0, "unchanged")
	expectRequests(t, c, "add-hosts hosts")
	hosts := nodeGroup(c, "hosts").Hosts
	if len(hosts) != 3 {
		t.Fatalf("the group has %d hosts", len(hosts))
	}

	c.Cloud(func(gke *cloud.Cloud) { gke.AddStranger(hostsGroup, hosts[2].Name, "someones-vm", "n2-standard-8") })
	const inUse = "hosts-in-use:" + harness.Zone + "/hosts"
	sized("1").Expect(3, "refused").Says(inUse)
	sized("1", "--accept", inUse).Expect(0, "done")

	expectRequests(t, c, "add-hosts hosts", "remove-hosts hosts")
	if left := nodeGroup(c, "hosts").Hosts; len(left) != 2 || left[0].Name != hosts[0].Name || left[1].Name != hosts[2].Name {
		t.Errorf("the hosts left are %+v, want the two with VMs", left)
	}
	harness.Start(t, c.Command("report")).Wait().Expect(0, "").Says(hosts[2].Name)
	if moves := c.Moves("db"); moves != 0 {
		t.Errorf("%d pods moved", moves)
	}
}

func TestAPoolMovesToAnotherGroupOrOffSoleTenancy(t *testing.T) {
	t.Parallel()
	const leave = "  - {name: hosts, delete: true}\n"
	const toN1 = "pools: [{name: licensed, set: {config: {nodeGroup: older, machineType: n1-standard-16}}}]\nnodeGroups:\n" +
		"  - {name: older, nodeTemplate: n1-hosts, size: 1, description: For the licence, maintenancePolicy: RESTART_IN_PLACE}\n"
	t.Run("to a new group", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c := licensedOn(t, cluster.GroupSpec{Size: 1})
		c.Run("run", "--pool", "licensed", "--machine-type", "n1-standard-16", "--yes").Expect(3, "refused").Says("host-type:licensed")
		c.Run("run", "--pool", "licensed", "--set", "config.nodeGroup=older", "--yes").Expect(3, "refused").Says("host-group:licensed")

		c.Run("run", runbookWith(t, toN1+leave)...).Expect(0, "done")

		expectRequests(t, c, "create-group older", "create-pool licensed-tmp", "create-instances licensed-tmp", "delete-pool licensed", "create-pool licensed",
			"delete-pool licensed-tmp", "delete-group hosts")
		want := cluster.GroupSpec{
			Template: "n1-hosts", Description: "For the licence", MaintenancePolicy: "RESTART_IN_PLACE", Size: 1,
			Autoscaling: cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOff},
		}
		if got := nodeGroup(c, "older"); got.GroupSpec != want || len(got.Hosts[0].VMs) != 2 || c.FewestReady("db") != 1 {
			t.Errorf("the new group is %+v, and db fell to %d ready pods", got, c.FewestReady("db"))
		}
		c.Run("run", runbookWith(t, toN1+leave)...).Expect(0, "unchanged")
	})
	t.Run("and back", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c := licensedOn(t, cluster.GroupSpec{Size: 1})
		before := nodeGroup(c, "hosts")
		finished := c.Run("run", runbookWith(t, toN1+leave)...).Expect(0, "done")

		c.Run("rollback", finished.Run, "--yes", "--accept", hostGrowth).Expect(0, "rolled-back")

		expectMachines(t, c, "n2-standard-32", "licensed")
		if hosts, older := nodeGroup(c, "hosts"), nodeGroup(c, "older"); older != nil || hosts == nil || hosts.GroupSpec != before.GroupSpec {
			t.Errorf("the groups are %+v and %+v, want the first as it was and no second", hosts, older)
		}
	})
	t.Run("off, and the group stays unless asked", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c := licensedOn(t, cluster.GroupSpec{Size: 1})
		before := nodeGroup(c, "hosts")

		c.Run("run", "--pool", "licensed", "--set", "config.nodeGroup=null", "--yes").Expect(0, "done")

		expectHostsAs(t, c, before)
		if vms := nodeGroup(c, "hosts").Hosts[0].VMs; len(vms) > 0 {
			t.Errorf("the host still has %v", vms)
		}
	})
}
