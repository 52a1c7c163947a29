package preflight

import (
	"fmt"
	"regexp"

	"poolmigrate/internal/drain"
)

var guessedGap = regexp.MustCompile(`a gap of about [0-9hms]+(, up to twice)?`)

// RestateGap puts a rehearsed gap into the workload's downtime finding. The check knows only how fast its pods start,
// and not how long they take to stop, or a volume to move.
func RestateGap(findings []Finding, workload, gap string, moves int) {
	if moves > 1 {
		gap += fmt.Sprintf(" in all, over %d moves", moves)
	}
	for i, finding := range findings {
		if finding.ID == id(string(drain.Downtime), workload) {
			findings[i].Message = guessedGap.ReplaceAllLiteralString(finding.Message, "a gap of about "+gap)
		}
	}
}
