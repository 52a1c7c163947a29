package tui

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func (p *reviewPage) heading() (cluster.Ref, string, paint.Line) {
	title := "Review"
	if p.review.Rollback {
		title = "Roll back " + p.task.Run
	} else if p.task.Run != "" {
		title = "Resume " + p.task.Run
	}
	if p.task.Start == nil {
		return p.task.Cluster, title, badge(paint.WarnBadge, "DRY RUN")
	}
	return p.task.Cluster, title, nil
}

func (p *reviewPage) field() *field { return p.checklist.filter.field() }

func (p *reviewPage) tabNames() []string {
	return []string{"Plan", fmt.Sprintf("Findings (%d)", len(p.review.Findings)), "Forecast", "Commands"}
}

func (p *reviewPage) bindings() []binding {
	if p.checklist.filter.editing {
		return p.checklist.filter.bindings()
	}
	blockers := p.review.Blockers()
	noun, verb := p.taskName()
	start := bind("r", verb, p.askToStart).explained("start the " + noun + ", after a question")
	surge := when(p.choices.Surge || !p.review.Settings.Surge, bind("s", "surge "+onOff(!p.choices.Surge), p.toggleSurge).
		explained("turn surge "+onOff(!p.choices.Surge)+": a replacement starts before its pod stops"))
	if surge != nil && !slices.ContainsFunc(blockers, func(f finding.Finding) bool { return f.SurgeAvoids }) {
		surge[0] = surge[0].quiet()
	}
	retargetHelps := slices.ContainsFunc(blockers, func(f finding.Finding) bool { return f.RetargetAvoids })
	retarget := when(p.choices.Retarget || retargetHelps && p.task.Run == "", bind("t", "retarget "+onOff(!p.choices.Retarget), p.toggleRetarget).
		explained("turn retarget "+onOff(!p.choices.Retarget)+": selectors that name the pool are edited for the run"))
	faster := when(p.choices.FullWidth, bind("f", "faster off", p.toggleFullWidth).explained("turn --surge-width off"))
	if saving := p.review.Forecast.SurgeSaving; saving != nil && p.review.Settings.SurgeWidth == "" {
		faster = []binding{bind("f", "faster: "+display.Duration(saving.With), p.toggleFullWidth).
			explained("turn --surge-width " + string(saving.Width) + " on: each Deployment's replacements all start first")}
	}
	batches := when(p.choices.SpareNodes != nil, bind("b", "batches off", p.toggleBatches).explained("move the pool as a whole"))
	if spare := p.review.SpareNodesThatFit(); batches == nil && spare != nil && p.task.Run == "" {
		batches = []binding{bind("b", "batches", p.toggleBatches).explained("move in batches, with " + display.Count(*spare, "spare node"))}
	}
	inPlace := p.task.Run == "" && slices.ContainsFunc(p.review.Plan.Pools, func(pool *plan.Pool) bool { return pool.InPlaceByDefault })
	strategy := bind("i", "recreate", p.toggleRecreate).explained("recreate the pool instead, which moves its pods")
	if p.choices.Recreate {
		strategy = bind("i", "in-place", p.toggleRecreate).explained("update the pool in place, which moves no pod")
	}
	onChecklist := p.tabs.at == findingsTab
	var own, rest []binding
	switch {
	case onChecklist:
		own, rest = p.checklist.bindings()
	case len(blockers) > 0:
		own = []binding{bind("enter", "go through the blockers", p.showBlockers)}
	default:
		rest = []binding{bind("enter", "the same as r", p.askToStart).quiet()}
	}
	return slices.Concat(
		when(len(blockers) == 0, start), own, batches, surge, retarget, faster, when(p.choices.Recreate || inPlace, strategy),
		p.tabs.bindings(p.tabNames()), []binding{start.quiet()},
		when(p.task.Rehearse != nil && p.task.Start != nil && !p.review.Plan.Empty(),
			bind("d", "rehearse", func() { p.launch(true, p.root.fail) }).explained("show the rehearsal, which changes nothing")),
		when(p.task.Save != nil, bind("w", "save", p.save).explained("write the change as a runbook")),
		[]binding{bind("u", "read the cluster and review again", p.refresh).quiet()},
		rest, p.root.leaveKeys(), when(!onChecklist, withLetters(p.scrolls[p.tabs.at].textKeys())...),
	)
}

func (p *reviewPage) view(width, height int) []paint.Line {
	head := []paint.Line{
		paint.Join(paint.Space(1), p.verdict()),
		paint.Spread(p.tabs.view(p.tabNames()), p.checklist.filter.view(width/3), width),
	}
	height -= len(head)
	switch {
	case width >= wide && p.tabs.at <= findingsTab:
		left := width / 2
		return append(head, paint.Beside(p.text(planTab, left, height), left+1, p.checklist.view(width-left-1, height, p.tabs.at == findingsTab))...)
	case p.tabs.at == findingsTab:
		return append(head, p.checklist.view(width, height, true)...)
	}
	return append(head, p.text(p.tabs.at, width, height)...)
}

func (p *reviewPage) text(tab, width, height int) []paint.Line {
	if p.texts == nil || p.textWidth != width {
		p.texts, p.textWidth = map[int][]paint.Line{}, width
	}
	if p.texts[tab] == nil {
		layOut := map[int]func(int) []paint.Line{planTab: p.planText, forecastTab: p.forecastText, commandsTab: p.commandsText}[tab]
		p.texts[tab] = paint.Indent(layOut(width-2), 1)
	}
	body := p.scrolls[tab].text(p.texts[tab], height-1)
	return paint.Panel(p.tabNames()[tab], p.scrolls[tab].position(), body, width, height)
}

func (p *reviewPage) verdict() paint.Line {
	counts, accepted := map[finding.Severity]int{}, 0
	for _, finding := range p.review.Findings {
		if finding.Accepted {
			accepted++
		} else {
			counts[finding.Severity]++
		}
	}
	_, verb := p.taskName()
	line, stall := paint.Good.Text("✓ Ready to "+verb), p.review.Stall()
	if blockers := counts[finding.Blocker]; blockers > 0 {
		line = paint.Bad.Textf("✗ %s to accept or fix", display.Count(blockers, "blocker"))
	} else if p.review.Plan.Empty() {
		return paint.Good.Text("✓ Nothing to change")
	} else if stall != "" {
		return paint.Bad.Text("! " + stall)
	}
	if accepted > 0 {
		line = paint.Join(line, dot, paint.Plain.Textf("%d accepted", accepted))
	}
	if warnings := counts[finding.Warning]; warnings > 0 {
		line = paint.Join(line, dot, paint.Warn.Text(display.Count(warnings, "warning")))
	}
	if stall != "" {
		return line
	}
	return paint.Join(line, dot, paint.Plain.Text("takes "+report.Span(p.review.Forecast.Total)))
}

var dot = paint.Muted.Text(" · ")
