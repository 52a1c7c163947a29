package runbook

import (
	"fmt"
	"strings"
	"testing"
)

const runbookHead = "apiVersion: poolmigrate/v1\nkind: Runbook\n"

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+",", i)
	}
	return text.String()
}

func TestRunbookWithTooManyEntriesForAPoolIsRefused(t *testing.T) {
	for _, pool := range []string{
		"addTaints: [" + numbered(2_001, "'k%d:NoSchedule'") + "]",
		"set: {config: {labels: {" + numbered(2_001, "k%d: v") + "}}}",
		"set: {config: {tags: [" + numbered(2_001, "t%d") + "]}}",
	} {
		_, err := Parse("big", []byte(runbookHead+"pools: [{name: web, "+pool+"}]"))
		if err == nil || !strings.Contains(err.Error(), "has 2001 entries, and the limit is 2000") {
			t.Errorf("%.30s: %v", pool, err)
		}
	}
}

func TestRunbookKeepsLongListsOfConsentsAndOtherChanges(t *testing.T) {
	list := "[" + numbered(5_000, "a%d") + "]"
	runbook, err := Parse("saved", []byte(runbookHead+"accept: "+list+"\norigin: {tool: terraform, leftAlone: "+list+"}"))
	if err != nil {
		t.Fatal(err)
	}
	if len(runbook.Accept) != 5_000 || len(runbook.Origin.LeftAlone) != 5_000 {
		t.Errorf("it has %d consents and %d other changes", len(runbook.Accept), len(runbook.Origin.LeftAlone))
	}
}

func TestErrorRepeatsAtMostALineOfARunbook(t *testing.T) {
	for _, long := range []string{strings.Repeat("x", 400_000), `'` + strings.Repeat(`some "words" é `, 25_000) + `'`} {
		for _, format := range []string{
			"? %s\n: 1", "strategy: %s", "soak: %s", "deadline: %s", "surge: %s", "maxMoving: %s", "pools: %s", "pools: *%s", "reason: !%s x",
			"pools: [{name: %[1]s}, {name: %[1]s}]", "pools: [{name: a, newName: %s}]", "pools: [{name: a, namePrefix: %s}]",
			"pools: [{name: a, addTaints: [%s]}]", "pools: [{name: a, removeTaints: [%s]}]", "nodeGroups: [{name: %s}]",
			"pools: [{name: a, set: {? %s : 1}}]", "pools: [{name: a, set: {config: {diskSizeGb: %s}}}]",
			"pools: [{name: a, set: {config: {labels: {a: %s}}}}]", "pools: [{name: a, set: {config: {labels: {? %s : a}}}}]",
			"pools: [{name: a, set: {config: {resourceLabels: {a: %s}}}}]", "pools: [{name: a, set: {config: {metadata: {? %s : []}}}}]",
			"pools: [{name: a, set: {config: {taints: [{key: %s}]}}}]",
		} {
			if _, err := Parse("long", []byte(runbookHead+fmt.Sprintf(format, long))); err == nil || len(err.Error()) > 700 {
				t.Errorf("%s: the error is missing or long: %.300v", format, err)
			}
		}
	}
}
