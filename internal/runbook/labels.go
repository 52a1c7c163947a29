package runbook

import (
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/apimachinery/pkg/util/validation"

	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

const (
	taintEffectChoices = "NoSchedule, PreferNoSchedule or NoExecute"
	labelTextRule      = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
)

// ParseTaint reads key=value:Effect or key:Effect.
func ParseTaint(text string) (*containerpb.NodeTaint, error) {
	taint, err := parseTaintPattern(text)
	if err != nil {
		return nil, err
	}
	return taint, checkTaint(taint)
}

// parseTaintPattern reads a taint whose value and effect may be left out.
func parseTaintPattern(text string) (*containerpb.NodeTaint, error) {
	pair, effectName, hasEffect := strings.Cut(strings.TrimSpace(text), ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := &containerpb.NodeTaint{Key: key, Value: value}
	for effect, name := range machine.TaintEffects {
		if display.Fold(string(name)) == display.Fold(effectName) {
			taint.Effect = effect
		}
	}
	if hasEffect && taint.GetEffect() == containerpb.NodeTaint_EFFECT_UNSPECIFIED {
		return nil, fmt.Errorf("taint %q has the unknown effect %q: use %s", text, effectName, taintEffectChoices)
	}
	return taint, checkPair("taint", key, value)
}

func checkTaint(taint *containerpb.NodeTaint) error {
	if _, known := machine.TaintEffects[taint.GetEffect()]; !known {
		return fmt.Errorf("taint %q has no effect: write it as key=value:Effect, with %s", plan.FormatTaint(taint), taintEffectChoices)
	}
	return checkPair("taint", taint.GetKey(), taint.GetValue())
}

// checkPair applies Kubernetes' rules, which are the same for a label and a taint.
func checkPair(kind, key, value string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%s key %q is not valid: use %s, after an optional prefix such as example.com/", kind, key, labelTextRule)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Errorf("the value %q of %s %s is not valid: use %s", value, kind, key, labelTextRule)
	}
	return nil
}

// taintMatches reports whether a taint has the pattern's key, and its value and effect where it gives them.
func taintMatches(pattern, taint *containerpb.NodeTaint) bool {
	return pattern.GetKey() == taint.GetKey() &&
		slices.Contains([]string{"", taint.GetValue()}, pattern.GetValue()) &&
		slices.Contains([]containerpb.NodeTaint_Effect{containerpb.NodeTaint_EFFECT_UNSPECIFIED, taint.GetEffect()}, pattern.GetEffect())
}

// withTaint adds a taint, in the place of one with the same key and effect if there is one.
func withTaint(taints []*containerpb.NodeTaint, taint *containerpb.NodeTaint) []*containerpb.NodeTaint {
	if i := slices.IndexFunc(taints, func(t *containerpb.NodeTaint) bool { return plan.SameKeyAndEffect(t, taint) }); i >= 0 {
		taints[i] = taint
		return taints
	}
	return append(taints, taint)
}
