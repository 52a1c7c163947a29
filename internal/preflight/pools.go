package preflight

import (
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// makesNodes reports whether the pool's change has GKE make nodes of the target shape.
func makesNodes(pool *plan.Pool) bool {
	return !pool.Strategy.UpdatesInPlace() || pool.Disruption(plan.Forward).Replaces
}

// checkShape looks for what would make GKE refuse the pool's new nodes.
func (c *checker) checkShape(pool *plan.Pool) {
	if !makesNodes(pool) {
		return
	}
	c.checkMachineType(pool)
	c.checkBootDisk(pool)
	c.checkVersion(pool)
	c.checkReservation(pool)
	c.checkFamilySettings(pool)
	if !pool.Strategy.UpdatesInPlace() {
		c.checkRollbackVersion(pool)
		c.checkAutoUpgrade(pool)
		c.checkBetaSettings(pool)
		c.checkPodRange(pool)
	}
}

func (c *checker) checkMachineType(pool *plan.Pool) {
	name := machine.TypeOf(pool.Target.GetConfig())
	zones := c.State.Zones(pool.Target.NodePool)
	var missing, offering []string
	for _, zone := range zones {
		if described, asked := c.State.Facts.Machines[cluster.Zonal{Zone: zone, Name: name}]; asked && described == nil {
			missing = append(missing, zone)
		} else {
			offering = append(offering, zone)
		}
	}
	if _, sized := machine.Lookup(c.State.Facts, zones[0], name); len(missing) == 0 && !sized {
		c.notChecked("room/"+pool.Name, "Room on the new nodes of pool "+pool.Name,
			"the size of "+name+" is not known, so the rehearsal takes it for the present size", "To have it checked, get compute.machineTypes.get.")
	}
	if len(missing) == 0 {
		return
	}
	fix := fmt.Sprintf("Choose another machine type, or keep the pool to the other zones with %s.", display.ShellCommand("--set", "locations=["+strings.Join(offering, ",")+"]"))
	if len(offering) == 0 {
		fix = "Check the spelling, or choose one that `" + display.ShellCommand("gcloud", "compute", "machine-types", "list", "--zones", strings.Join(zones, ",")) + "` shows."
		known := display.Each(machine.Catalog(), func(m cluster.Machine) string { return m.Name })
		if nearest := display.Nearest(name, known); nearest != "" && nearest != name {
			fix = "Did you mean " + nearest + "? " + fix
		}
	}
	c.add(finding.MachineType.New(pool.Name,
		fmt.Sprintf("Machine type %s, which pool %s would have, is not offered in %s.", name, pool.Name, strings.Join(missing, ", ")), fix).NeedingFix(googleDecides))
}

// OfferedNowhere reports whether none of a pool's zones has the machine type that it is to get.
func OfferedNowhere(state *cluster.State, pool *plan.Pool) bool {
	return !slices.ContainsFunc(state.Zones(pool.Target.NodePool), func(zone string) bool {
		described, asked := state.Facts.Machines[cluster.Zonal{Zone: zone, Name: machine.TypeOf(pool.Target.GetConfig())}]
		return !asked || described != nil
	})
}

func (c *checker) checkBootDisk(pool *plan.Pool) {
	name := machine.TypeOf(pool.Target.GetConfig())
	diskType, _ := machine.BootDisk(pool.Target.GetConfig())
	presentType, _ := machine.BootDisk(pool.Original.GetConfig())
	switch machine.Boots(name, diskType) {
	case machine.No:
		c.add(finding.BootDisk.New(pool.Name,
			fmt.Sprintf("Pool %s would boot %s machines from %s disks, which they cannot use.", pool.Name, name, diskType),
			"Add --disk-type "+machine.BootDiskTypes(name)[0]+".").NeedingFix(googleDecides))
	case machine.Unknown:
		if changesFamily(pool) || diskType != presentType {
			c.notChecked("boot-disk/"+pool.Name, fmt.Sprintf("Whether %s boots from %s", name, diskType),
				"this build does not know the pair", "If it does not, the create fails before any pod has moved.")
		}
	case machine.Yes:
	}
}

func changesFamily(pool *plan.Pool) bool {
	return machine.Family(machine.TypeOf(pool.Original.GetConfig())) != machine.Family(machine.TypeOf(pool.Target.GetConfig()))
}

func (c *checker) checkReservation(pool *plan.Pool) {
	name, wanted := machine.Reservation(pool.Target.NodePool), machine.TypeOf(pool.Target.GetConfig())
	for _, zone := range c.State.Zones(pool.Target.NodePool) {
		var cause string
		switch reservation, asked := c.State.Facts.Reservations[cluster.Zonal{Zone: zone, Name: name}]; {
		case !asked:
			continue
		case reservation == nil:
			cause = "does not exist in " + zone
		case reservation.MachineType != "" && reservation.MachineType != wanted:
			cause = fmt.Sprintf("holds %s machines in %s, not %s", reservation.MachineType, zone, wanted)
		default:
			continue
		}
		c.add(finding.Reservation.New(pool.Name, fmt.Sprintf("Pool %s must use reservation %s, which %s.", pool.Name, name, cause),
			"Reserve the new machines and name that reservation, or add --set config.reservationAffinity=null.").NeedingFix(googleDecides))
	}
}

// checkFamilySettings points out settings that are carried over to a family that may not have them.
func (c *checker) checkFamilySettings(pool *plan.Pool) {
	if !changesFamily(pool) {
		return
	}
	if settings := machine.FamilySettings(c.State.Cluster, pool.Target.NodePool); len(settings) > 0 {
		c.notChecked("family/"+pool.Name,
			fmt.Sprintf("Whether %s supports what pool %s sets (%s)", machine.TypeOf(pool.Target.GetConfig()), pool.Name, strings.Join(settings, ", ")),
			"that depends on the machine family", "Change them with --set if need be. If GKE refuses them, it does so before any pod has moved.")
	}
}

func (c *checker) checkBetaSettings(pool *plan.Pool) {
	if settings := c.State.Facts.BetaSettings[pool.Name]; len(settings) > 0 {
		c.aboutPool(finding.BetaSetting, pool,
			fmt.Sprintf("Pool %s sets %s. Only GKE's v1beta1 API has that, so the new pool would lack it, and so would a rollback.", pool.Name, strings.Join(settings, ", ")),
			"Use --strategy in-place, or create the new pool with `gcloud beta`. Or accept the loss.")
	}
}

// checkPodRange warns of a range that GKE may have made for the pool alone, and may delete with it.
func (c *checker) checkPodRange(pool *plan.Pool) {
	name, policy := pool.Original.GetNetworkConfig().GetPodRange(), c.State.Cluster.GetIpAllocationPolicy()
	ofCluster := append([]string{"", policy.GetClusterSecondaryRangeName()}, policy.GetAdditionalPodRangesConfig().GetPodRangeNames()...)
	for _, subnet := range policy.GetAdditionalIpRangesConfigs() {
		ofCluster = append(ofCluster, subnet.GetPodIpv4RangeNames()...)
	}
	if !slices.Contains(ofCluster, name) && name == pool.Target.GetNetworkConfig().GetPodRange() {
		c.aboutPool(finding.PodRange, pool,
			fmt.Sprintf("Pool %s uses pod range %s, which is not one of the cluster's own. If GKE created it for the pool, it may go with the pool, "+
				"and either the deletion or the next create would fail.", pool.Name, name),
			"If you added the range to the subnet yourself, there is nothing to do. Otherwise move to such a range with --set networkConfig.podRange=NAME.")
	}
}

func (c *checker) checkComputeClasses(pool *plan.Pool) {
	classes := c.State.Facts.ComputeClasses[pool.Name]
	if len(classes) > 0 && !pool.Strategy.UpdatesInPlace() {
		c.aboutPool(finding.ComputeClass, pool,
			fmt.Sprintf("ComputeClass %s lists pool %s by name, and not %s. GKE will not scale that pool up for pods of the class.", strings.Join(classes, ", "), pool.Name, pool.OtherName()),
			fmt.Sprintf("Add %s to the class's nodepools before the run.", pool.OtherName()))
	}
}
