package plan

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// SurgeWidth is how many of each Deployment's replacements start first: a number, a percentage or WidthOfRollout. It is
// empty if only those start first that could not move otherwise.
type SurgeWidth string

// WidthOfRollout is each Deployment's own maxSurge. FullWidth is all of its replicas.
const (
	WidthOfRollout SurgeWidth = "rollout"
	FullWidth      SurgeWidth = "100%"
)

var widthPattern = regexp.MustCompile(`^([1-9][0-9]{0,5}|([1-9][0-9]?|100)%|rollout)$`)

// ParseSurgeWidth checks a width as the operator typed it.
func ParseSurgeWidth(text string) (SurgeWidth, error) {
	if !widthPattern.MatchString(text) {
		return "", fmt.Errorf("%q is not a width: give a number of pods from 1, a percentage from 1%% to 100%%, or rollout", text)
	}
	return SurgeWidth(text), nil
}

// Pods rounds a percentage up, as the Deployment controller does for maxSurge.
func (w SurgeWidth) Pods(replicas int, maxSurge intstr.IntOrString) int {
	switch w {
	case "":
		return 0
	case WidthOfRollout:
	default:
		maxSurge = intstr.Parse(string(w))
	}
	pods, _ := intstr.GetScaledValueFromIntOrPercent(&maxSurge, replicas, true) // Both have been validated.
	return pods
}
