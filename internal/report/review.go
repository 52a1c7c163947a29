package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
)

// Review ends with the blockers, since the end is what stays on a terminal.
func (p *textPrinter) Review(review *rehearse.Review, commands bool) {
	if p.begun {
		p.blank()
	}
	p.begun, p.flowing = true, false
	title := "Plan"
	if review.Rollback {
		title = "Rollback plan"
	}
	p.line(p.strong, 0, title+" for cluster "+review.Plan.Cluster.String())
	if review.Plan.ClusterID != "" {
		p.line(p.faint, 0, "Cluster ID "+review.Plan.ClusterID)
	}
	if review.Identity != "" {
		p.paragraph(p.plain, 0, "Google identity: "+review.Identity)
	}
	p.changes(review)
	p.cost(review.Cost)
	if len(review.Forecast.Lanes) > 0 {
		p.steps(review, commands)
		p.forecast(review)
	}
	for _, severity := range []finding.Severity{finding.Note, finding.Warning, finding.Blocker} {
		p.findings(review.Findings, severity)
	}
}

func (p *page) changes(review *rehearse.Review) {
	p.heading("Changes")
	for _, subject := range Subjects(review.Plan, review.Rollback) {
		p.paragraph(p.plain, 2, subject.Title+": "+subject.Approach)
		p.diff(subject.Changes)
	}
	if unchanged := review.Plan.Unchanged; len(unchanged) > 0 {
		p.paragraph(p.plain, 2, "Already as asked: "+strings.Join(unchanged, ", "))
	} else if review.Plan.Empty() {
		p.line(p.plain, 2, "None")
	}
	if others := review.Plan.Origin.LeftAloneText(); others != "" {
		p.paragraph(p.plain, 2, "Left alone: "+others)
	}
}

// Subject is a pool or a node group of a plan, with how it is changed.
type Subject struct {
	Title, Approach string
	Changes         []plan.Change
}

// Subjects lists the pools and then the node groups, with their changes reversed for a rollback.
func Subjects(p *plan.Plan, rollback bool) []Subject {
	var subjects []Subject
	for _, pool := range p.Pools {
		subjects = append(subjects, Subject{"Pool " + pool.Name, poolApproach(pool, rollback), plan.Directed(pool.Changes, rollback)})
	}
	for _, group := range p.Groups {
		subjects = append(subjects, Subject{"Node group " + group.Name.String(), groupApproach(group, rollback), plan.Directed(group.Changes, rollback)})
	}
	return subjects
}

func poolApproach(pool *plan.Pool, rollback bool) string {
	approach := strategyText(pool, rollback)
	if pool.InBatches() {
		approach += ", in batches with " + display.Count(*pool.SpareNodes, "spare node")
	}
	if fallbacks := display.Each(pool.Fallbacks, func(f plan.Fallback) string { return fmt.Sprintf("%s (%d per zone)", f.MachineType, f.Size.PerZone) }); len(fallbacks) > 0 && !rollback {
		approach += "; if out of stock, " + strings.Join(fallbacks, ", then ")
	}
	return approach
}

func strategyText(pool *plan.Pool, rollback bool) string {
	size := display.Count(pool.Size.PerZone, "node") + " per zone"
	if pool.Size.PerZone != pool.OriginalSize.PerZone {
		size += fmt.Sprintf(" (now %d)", pool.OriginalSize.PerZone)
	}
	switch {
	case rollback:
		return "return to what it was before the run"
	case pool.Strategy.UpdatesInPlace():
		return "update in place, " + size
	case pool.Strategy.Renames():
		return "replace with pool " + pool.FinalName + ", " + size
	case pool.HasTemporaryNodes():
		return fmt.Sprintf("recreate with %s, by way of temporary pool %s (%d per zone)", size, pool.TemporaryName, pool.TemporarySize.PerZone)
	}
	return "recreate with " + size + ", once the empty pool " + pool.TemporaryName + " has shown that GKE accepts the settings"
}

func groupApproach(group *plan.Group, rollback bool) string {
	before, peak, after := group.Before, group.Peak, group.After
	if rollback {
		before, peak, after = after, max(peak, group.RollbackPeak), before
	}
	size := func(spec *cluster.GroupSpec) string {
		if spec == nil {
			return "absent"
		}
		return display.Count(spec.Size, "host")
	}
	return fmt.Sprintf("%s before the change, %d at the peak, %s after it", size(before), peak, size(after))
}

func (p *page) diff(changes []plan.Change) {
	rows := make([]row, len(changes))
	for i, change := range changes {
		switch {
		case change.From == "":
			rows[i] = styled(p.good, "+ "+change.Field, change.To)
		case change.To == "":
			rows[i] = styled(p.bad, "- "+change.Field, change.From)
		default:
			rows[i] = styled(p.caution, "~ "+change.Field, change.From+" -> "+change.To)
		}
	}
	p.table(4, rows)
}

func (p *page) steps(review *rehearse.Review, commands bool) {
	p.heading("Steps")
	lanes := lanesOf(review, commands)
	if len(review.Plan.Pools) > 1 {
		p.paragraph(p.plain, 2, Order(review.Plan))
	}
	for _, lane := range lanes {
		if len(lanes) > 1 {
			p.blank()
			p.paragraph(p.plain, 2, LaneTitle(lane))
		}
		rows := make([]row, len(lane.Steps))
		for i, step := range lane.Steps {
			rows[i] = styled(p.plain, fmt.Sprintf("%2d. %s", i+1, step.ID), StepTime(step), step.Title)
			if step.Past || step.Skipped {
				rows[i].style = p.faint
			} else if commands {
				rows[i].below = step.Commands
			}
		}
		p.table(2, rows)
	}
}

// StepTime is how long a step will take, or why it will not be run.
func StepTime(step rehearse.StepForecast) string {
	switch {
	case step.Past:
		return "done"
	case step.Skipped:
		return "not needed"
	}
	return Span(step.Takes)
}

// Order says in which order the pools go.
func Order(p *plan.Plan) string {
	names := strings.Join(poolNames(p), ", ")
	switch p.MaxConcurrent {
	case 0:
		return "All pools at once, as far as quota and IP space allow: " + names + "."
	case 1:
		return "One pool after another: " + names + "."
	}
	return fmt.Sprintf("At most %d pools at once, in this order: %s.", p.MaxConcurrent, names)
}

func poolNames(p *plan.Plan) []string {
	return display.Each(p.Pools, func(pool *plan.Pool) string { return pool.Name })
}

// LaneName names the lane of a pool, or of the node groups.
func LaneName(pool string) string {
	if pool == history.HostsLane {
		return "Node groups"
	}
	return "Pool " + pool
}

// LaneTitle names a lane, and says why it is queued if it is.
func LaneTitle(lane rehearse.LaneForecast) string {
	if lane.QueuedBecause == "" {
		return LaneName(lane.Pool)
	}
	return fmt.Sprintf("%s, after about %s: %s", LaneName(lane.Pool), display.Duration(lane.StartsAfter), lane.QueuedBecause)
}

func (p *page) forecast(review *rehearse.Review) {
	forecast := review.Forecast
	p.heading("Forecast")
	if forecast.Incomplete != "" {
		p.paragraph(p.caution, 2, "The times cover only part of the run. "+forecast.Incomplete)
	}
	var rows []row
	for _, figure := range ForecastFigures(review) {
		rows = append(rows, styled(p.plain, figure.Label, figure.Value))
	}
	p.table(2, rows)
	if !review.Rollback {
		p.limits(Limits(review.Plan))
	}
	if len(forecast.Workloads) > 0 {
		p.blank()
		p.workloads(forecast.Workloads, plannedRows, true)
	}
	if len(forecast.Assumptions) > 0 {
		p.paragraph(p.faint, 2, strings.Join(forecast.Assumptions, " "))
	}
}

// Figure is a labelled value.
type Figure struct{ Label, Value string }

// ForecastFigures sums up a review's forecast and settings.
func ForecastFigures(review *rehearse.Review) []Figure {
	forecast := review.Forecast
	figures := []Figure{{"In all", Span(forecast.Total)}}
	if stall := review.Stall(); stall != "" {
		figures[0].Value = "unknown. " + stall + "."
	} else if forecast.Drains() {
		figures = append(figures, Figure{"Draining", Span(forecast.Drain)})
	}
	figures = append(figures, Figure{"At the peak", Peak(forecast.PeakNodes, forecast.PeakCPUs)})
	if saving := forecast.SurgeSaving; saving != nil {
		figures = append(figures, Figure{"Surge", fmt.Sprintf("%s with --surge-width %s, %s without", display.Duration(saving.With), saving.Width, display.Duration(saving.Without))})
	}
	if forecast.Pacesetter != "" {
		figures = append(figures, Figure{"Slowest", forecast.Pacesetter})
	}
	if review.Rollback && len(review.Plan.Pools) > 1 && len(review.Plan.Groups) == 0 {
		figures = append(figures, Figure{"One pool", "poolmigrate rollback --pool NAME takes back only that one"})
	}
	return append(figures, Figure{"Settings", settingsText(review.Settings)})
}

// Peak leaves the CPUs out if they are not known.
func Peak(nodes, cpus int) string {
	if cpus == 0 {
		return display.Count(nodes, "node")
	}
	return display.Count(nodes, "node") + ", " + display.Count(cpus, "CPU")
}

func settingsText(s plan.Settings) string {
	parts := []string{"no surge", "stall timeout " + display.Duration(s.StallTimeout)}
	if s.Surge {
		parts[0] = strings.TrimSpace("surge " + string(s.SurgeWidth))
	}
	parts = append(parts, "settle "+display.Duration(s.SettleTime()))
	if s.SkipImages {
		parts = append(parts, "images not checked")
	}
	if s.MaxMoving > 0 {
		parts = append(parts, "at most "+display.Count(s.MaxMoving, "pod")+" moving")
	}
	if s.Soak > 0 {
		parts = append(parts, "soak "+display.Duration(s.Soak))
	}
	return strings.Join(parts, ", ")
}

// Limit sets what the pools take at their peaks against a quota or an IP range.
type Limit struct {
	Name, Free, Needed string
	// ample is set if ten times as much is free.
	ample bool
}

// Limits are those that the plan takes any of.
func Limits(p *plan.Plan) (limits []Limit) {
	amount := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	for _, resource := range slices.Sorted(maps.Keys(p.Headroom)) {
		var needs []string
		var total float64
		for _, pool := range p.Pools {
			if peak := pool.Peak(plan.Forward, resource); peak > 0 {
				needs, total = append(needs, amount(peak)+" for "+pool.Name), total+peak
			}
		}
		if free := p.Headroom[resource]; len(needs) > 0 {
			limits = append(limits, Limit{resource, amount(free), strings.Join(needs, ", "), free >= 10*total})
		}
	}
	return limits
}

// limits gives a row only to those that could matter, to keep the plan short.
func (p *page) limits(limits []Limit) {
	rows := []row{styled(p.faint, "LIMIT", "FREE", "NEEDED AT THE PEAK")}
	var ample []string
	for _, limit := range limits {
		if limit.ample {
			ample = append(ample, limit.Name)
		} else {
			rows = append(rows, styled(p.plain, limit.Name, limit.Free, limit.Needed))
		}
	}
	if len(rows) > 1 {
		p.blank()
		p.table(2, rows)
	}
	if ample != nil {
		p.paragraph(p.faint, 2, "These have at least ten times the room needed: "+strings.Join(ample, ", ")+".")
	}
}
