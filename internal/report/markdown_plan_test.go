package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
)

func markdownOf(review *rehearse.Review, verdict string) *bytes.Buffer {
	var out bytes.Buffer
	printer := MarkdownPlan(&out, io.Discard)
	printer.Review(review, false)
	printer.Result(Forecast(review, progress.Refused, verdict))
	return &out
}

func TestThePlanForATicket(t *testing.T) {
	golden(t, "plan.md", markdownOf(shopReview(""), "Nothing was changed, because of 2 blockers."))
}

func TestThePlanForATicketMentionsNobodyAndLinksNothing(t *testing.T) {
	page := markdownOf(shopReview(" @everyone [a](https://example.com) <b>"), "").String()
	for _, live := range []string{"@everyone", "[a]", "https://", "<b>"} {
		if strings.Contains(page, live) {
			t.Errorf("%s is in:\n%s", live, page)
		}
	}
}

func TestThePlanForATicketFitsACommentAtAnySize(t *testing.T) {
	for _, taint := range []string{"", strings.Repeat("|<", 300), strings.Repeat("*", 100_000)} {
		review := shopReview(taint)
		for i := range 2000 {
			name := fmt.Sprint("shop/deployment/app-", i)
			review.Findings = append(review.Findings, finding.Downtime.New(name, taint, taint), finding.DataLoss.New(name, taint, name))
			review.Forecast.Workloads = append(review.Forecast.Workloads, progress.WorkloadRecord{Name: name + taint[:len(taint)/500], DowntimeSeconds: 1})
			review.Plan.Pools[0].Changes = append(review.Plan.Pools[0].Changes, plan.Change{Field: name, To: taint})
			review.Cost.Pools = append(review.Cost.Pools, review.Cost.Pools[0])
			review.Forecast.Lanes = append(review.Forecast.Lanes, review.Forecast.Lanes[1])
		}
		if page := markdownOf(review, taint).String(); len(page) >= 65_000 || strings.Count(page, "Left out for size") < 5 {
			t.Errorf("%d bytes, with %d counts of what was left out", len(page), strings.Count(page, "Left out for size"))
		}
	}
}
