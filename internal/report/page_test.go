package report

import (
	"io"
	"strings"
	"testing"
	"time"
)

// BenchmarkTenfoldParagraph reports how much longer a paragraph of ten times as many words takes. Linear is 10.
func BenchmarkTenfoldParagraph(b *testing.B) {
	printer := Text(io.Discard, io.Discard, 0)
	var took [2]time.Duration
	for b.Loop() {
		for i, words := range []int{6_000, 60_000} {
			text := strings.Repeat("google_dns_record_set.a, ", words)
			began := time.Now()
			printer.Narrate(text)
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
}
