package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

// VersionMatches reports whether a version is the one asked for, which may be as short as 1.33.
func VersionMatches(asked, version string) bool {
	return version == asked || strings.HasPrefix(version, asked+".") || strings.HasPrefix(version, asked+"-")
}

// VersionRefusal is why GKE would not create a pool of this spec with this version, as a clause that follows "which".
// It is empty if nothing is known to speak against it.
func VersionRefusal(state *cluster.State, spec *containerpb.NodePool, version string) string {
	listed := slices.ContainsFunc(state.Facts.Versions, func(offered string) bool { return VersionMatches(version, offered) })
	if why := SkewRefusal(state, spec, version); why != "" || listed || version == "" || len(state.Facts.Versions) == 0 {
		return why
	}
	return "GKE does not offer"
}

// SkewRefusal is the part of VersionRefusal that compares the version with the control plane's.
func SkewRefusal(state *cluster.State, spec *containerpb.NodePool, version string) string {
	controlPlane := state.Cluster.GetCurrentMasterVersion()
	numbers, limit := cluster.VersionNumbers(version), cluster.VersionNumbers(controlPlane)
	allowedSkew, when := 2, ""
	if spec.GetManagement() == nil || spec.GetManagement().GetAutoUpgrade() {
		allowedSkew, when = 1, " for a pool with auto-upgrade"
	}
	switch {
	case len(numbers) < 2 || len(limit) < 2:
	case slices.Compare(numbers, limit) > 0:
		return "is newer than the control plane's " + controlPlane
	case limit[1]-numbers[1] > allowedSkew:
		return fmt.Sprintf("is %s behind the control plane's %s, and GKE allows %d%s",
			display.Count(limit[1]-numbers[1], "minor version"), controlPlane, allowedSkew, when)
	}
	return ""
}

// CreatableVersions are those that GKE would create a pool of this spec with, newest first.
func CreatableVersions(state *cluster.State, spec *containerpb.NodePool) []string {
	return slices.DeleteFunc(slices.Clone(state.Facts.Versions), func(version string) bool { return VersionRefusal(state, spec, version) != "" })
}

// ExactVersion resolves GKE's aliases once, so that the plan shows the version and every pool of the run gets the same.
// A short version means its newest patch that is not above the control plane, from the cluster's channel if that has one.
func ExactVersion(state *cluster.State, asked, live string) string {
	controlPlane := state.Cluster.GetCurrentMasterVersion()
	switch {
	case VersionMatches(asked, live):
		return live
	case controlPlane != "" && (asked == "" || asked == "-" || asked == "latest" || VersionMatches(asked, controlPlane)):
		return controlPlane
	}
	for _, version := range slices.Concat(state.Facts.ChannelVersions, state.Facts.Versions) {
		if VersionMatches(asked, version) && cluster.CompareVersions(version, cmp.Or(controlPlane, version)) <= 0 {
			return version
		}
	}
	return asked
}
