package generate

import "github.com/doorbell/doorbell/internal/choice"

// DrawBatches draws whether the log is a folder, and whether drivers send batches. Most segments hold only a few records,
// and most caps a few segments, so that a short run rotates and trims its log again and again.
func (m *Mix) DrawBatches(s *choice.Source) {
	limits := &m.Mediator
	if limits.Log == "memory" || s.OneIn(2) {
		m.BatchOdds = choice.Pick(s, 0, 0, 0, 0, 0, 0, 1, 3)
		return
	}
	if m.BatchOdds = choice.Pick(s, 0, 1, 1, 1, 3); s.OneIn(4) {
		limits.Log = "writes"
	}
	limits.LogSegmentBytes = choice.Pick(s, 1, 300, 700, 700, 2000, 2000, 6000, 30_000)
	if m.Requests > 1000 {
		limits.LogSegmentBytes = choice.Pick(s, 6000, 30_000)
	}
	if limits.LogCapBytes = limits.LogSegmentBytes*s.Between(1, 6) + s.Between(0, 1000); s.OneIn(4) && m.Requests <= 160 {
		limits.LogCapBytes = 0
	}
	limits.LogUpgrade = m.Crashes && m.Requests <= 1000 && s.OneIn(8)
}
