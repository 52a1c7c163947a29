package preflight

import (
	"fmt"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

func (c *checker) checkVersion(pool *plan.Pool) {
	version := pool.Target.GetVersion()
	why := plan.VersionRefusal(c.State, pool.Target.NodePool, version)
	if why == "" || pool.Strategy.UpdatesInPlace() && version == pool.Original.GetVersion() {
		return
	}
	message := fmt.Sprintf("Pool %s would have version %s, which %s.", pool.Name, version, why)
	suggested := c.State.Cluster.GetCurrentMasterVersion()
	if valid := plan.CreatableVersions(c.State, pool.Target.NodePool); len(valid) > 0 {
		message, suggested = message+" GKE can create "+display.Some(valid, 4)+".", valid[0]
	}
	c.add(finding.Version.New(pool.Name, message, "Choose another, as in --set version="+suggested+".").NeedingFix(googleDecides))
}

// checkRollbackVersion only warns, since changing the version is the very fix for a pool that is too far behind.
func (c *checker) checkRollbackVersion(pool *plan.Pool) {
	version := pool.Original.GetVersion()
	if why := plan.VersionRefusal(c.State, pool.Original.NodePool, version); why != "" && version != pool.Target.GetVersion() {
		c.add(finding.Version.New(pool.Name+"/rollback",
			fmt.Sprintf("Pool %s has version %s, which %s. Once the pool is deleted, a rollback gives it a newer version.", pool.Name, version, why),
			"To keep the old version within reach, hold the pool with --until drain-original or --soak.").As(finding.Warning))
	}
}

func (c *checker) checkAutoUpgrade(pool *plan.Pool) {
	version, controlPlane := pool.Target.GetVersion(), c.State.Cluster.GetCurrentMasterVersion()
	behind := version != "" && cluster.CompareVersions(version, controlPlane) < 0
	if behind && pool.Target.GetManagement().GetAutoUpgrade() && !c.has(finding.Version.ID(pool.Name)) {
		c.aboutPool(finding.AutoUpgrade, pool,
			fmt.Sprintf("Pool %s has auto-upgrade on, and version %s is behind the control plane's %s. If GKE upgrades it during the run, "+
				"the run waits and then takes the newer version.", pool.Name, version, controlPlane),
			"Add a maintenance exclusion for the length of the run, or upgrade now with --set version="+controlPlane+".")
	}
}
