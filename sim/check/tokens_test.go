package check

import (
	"cmp"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

// Each way for a token to stand is tried against every verdict about tokens.
func TestTokenStanding(t *testing.T) {
	between := func(meanwhile func(*script, *scriptRequest, *trace.Propose)) func(*script) *trace.Propose {
		return func(s *script) *trace.Propose {
			s.hostile()
			r := s.long()
			p := s.piece(r, 0, 8)
			meanwhile(s, r, p)
			return p
		}
	}
	other := func(op trace.Op, lba trace.LBA, slot byte) func(*script) *trace.Propose {
		return between(func(s *script, _ *scriptRequest, _ *trace.Propose) { s.accept(s.piece(s.ask(op, lba, 1), slot, 1)) })
	}
	type (
		reasons = []trace.Reason
		request = *scriptRequest
		planned = *trace.Propose
	)
	fresh, stale, forged := reasons{trace.Accepted}, reasons{trace.Stale}, reasons{trace.Forged}
	replayed, superseded := reasons{trace.Replayed}, reasons{trace.Superseded}
	observeAgain := func(times int) func(*script) *trace.Propose {
		return between(func(s *script, r request, _ planned) {
			for range times {
				s.observe(r)
			}
		})
	}
	var cases []scriptCase
	for _, c := range []struct {
		name    string
		truths  reasons
		prepare func(*script) *trace.Propose
	}{
		{"flipped", forged, between(func(_ *script, _ request, p planned) { p.Token[9] ^= 1 })},
		{"stolen", forged, between(func(_ *script, _ request, p planned) { p.Driver = 2 })},
		{"tried by a thief", fresh, between(func(s *script, _ request, p planned) {
			stolen := *p
			stolen.Driver = 2
			s.reject(&stolen, trace.Forged)
		})},
		{"from before a crash", forged, between(func(s *script, _ request, _ planned) { s.add(&trace.Crash{}); s.boot() })},
		{"accepted once", replayed, between(func(s *script, _ request, p planned) { s.carry(p) })},
		{"rejected once", replayed, between(func(s *script, _ request, p planned) {
			s.reject(&trace.Propose{Driver: 1, Token: p.Token}, trace.Mismatch)
		})},
		{"observed again", superseded, observeAgain(1)},
		{"the oldest that must be remembered", superseded, observeAgain(64)},
		{"old enough to be forgotten", reasons{trace.Superseded, trace.Forged}, observeAgain(65)},
		{"superseded and tried", append(reasons{trace.Replayed}, superseded...), between(func(s *script, r request, p planned) {
			s.observe(r)
			s.reject(p, trace.Superseded)
		})},
		{"observed in vain", fresh, between(func(s *script, _ request, _ planned) {
			s.add(&trace.Observe{Driver: 2, Request: 1, Reason: trace.NotPermitted})
		})},
		{"handed over", superseded, between(func(s *script, r request, _ planned) { s.wait(scriptDeadline); s.handTo(r, 2) })},
		{"ended", superseded, between(func(s *script, r request, _ planned) { s.wait(scriptDeadline); s.end(r, trace.NotStarted) })},
		{"nearly expired", fresh, between(func(s *script, _ request, _ planned) { s.wait(scriptLifetime - 1) })},
		{"expired and stale", reasons{trace.Expired}, between(func(s *script, _ request, _ planned) { s.send(s.write()); s.wait(scriptLifetime) })},
		{"slot taken", stale, other(trace.Write, 0, 0)},
		{"slot taken and freed", stale, between(func(s *script, _ request, _ planned) { s.finish(s.send(s.write())) })},
		{"remaining range written", stale, other(trace.Write, 1099, 1)},
		{"unrelated commit", fresh, other(trace.Write, 1100, 1)},
		{"own command ended", stale, func(s *script) planned {
			r := s.long()
			s.accept(s.piece(r, 1, 8))
			p := s.piece(r, 0, 8)
			s.complete(r, 0)
			return p
		}},
		{"conflict dropped", stale, func(s *script) planned {
			blocker := s.send(s.write())
			s.wait(scriptTimeout)
			p := s.piece(s.write(), 1, 8)
			lastOf[*trace.Observe](s).Busy = true
			s.resetDropping(blocker)
			s.end(blocker, trace.Failed)
			return p
		}},
		{"finished range written", fresh, func(s *script) planned {
			r := s.long()
			s.carry(s.piece(r, 0, 8))
			p := s.piece(r, 0, 8)
			s.accept(s.piece(s.ask(trace.Write, 1000, 8), 1, 8))
			return p
		}},
	} {
		for reason := trace.Accepted; reason <= trace.Stale; reason++ {
			words := "token was"
			if slices.Contains(c.truths, reason) {
				words = ""
			}
			cases = append(cases, scriptCase{c.name + ", " + reason.String(), words, func(s *script) {
				if p := c.prepare(s); reason == trace.Accepted {
					s.accept(p)
				} else {
					s.reject(p, reason)
				}
			}})
		}
	}
	runScripts(t, Tokens, BlameMediator, cases)
}

func TestTokens(t *testing.T) {
	refused := func(e trace.Observe) func(*script) {
		return func(s *script) { s.hostile(); s.write(); s.add(&e) }
	}
	wrong := func(spoil func(*trace.Propose), verdict trace.Verdict) func(*script) {
		return func(s *script) {
			s.hostile()
			s.Setup.OutcomesComplete, verdict.Reason = true, cmp.Or(verdict.Reason, trace.Mismatch)
			p := s.whole(s.write())
			spoil(p)
			s.add(p, &verdict)
		}
	}
	spend := func(s *script) { s.hostile(); s.reject(&trace.Propose{Driver: 1}, trace.OverBudget) }
	runScripts(t, Tokens, BlameMediator, []scriptCase{
		{"same bits after a restart", "issued before", func(s *script) {
			token := s.observe(s.write()).Token
			s.add(&trace.Crash{})
			s.boot()
			s.observe(s.write()).Token = token
		}},
		{"to a stranger", "does not own", func(s *script) { s.observe(s.write()).Driver = 2 }},
		{"to a detached driver", "does not own", func(s *script) { r := s.write(); s.add(&trace.Detach{Driver: 1}); s.observe(r) }},
		{"void after a detach", "superseded", func(s *script) { p := s.whole(s.write()); s.add(&trace.Detach{Driver: 1}); s.accept(p) }},
		{"for an ended request", "had ended", func(s *script) { r := s.send(s.write()); s.finish(r); s.observe(r) }},
		{"after a stop", "after a fail-stop", func(s *script) { r := s.write(); s.add(&trace.Stop{}); s.observe(r) }},
		{"rung under a true verdict", "accepted whose token was expired", func(s *script) {
			p := s.whole(s.write())
			s.wait(scriptLifetime)
			s.accept(p)
			lastOf[*trace.Verdict](s).Reason = trace.Expired
		}},

		{"expiry", "the expiry", func(s *script) { s.observe(s.write()).Expires++ }},
		{"free slots", "as 0b1111, but the trace shows 0b1110", func(s *script) { s.observe(s.send(s.write())).FreeSlots = 0b1111 }},
		{"done", "blocks done", func(s *script) { s.observe(s.write()).Done = 1 }},
		{"all FUA", "all-FUA", func(s *script) { r := s.long(); s.carry(s.piece(r, 0, 1)); s.observe(r).AllFUA = true }},
		{"in flight", "in-flight", func(s *script) { s.observe(s.send(s.write())).InFlight = false }},
		{"busy with itself", "busy as true", func(s *script) { s.observe(s.send(s.write())).Busy = true }},
		{"busy unsaid", "busy as false", func(s *script) { s.send(s.write()); s.observe(s.write()) }},

		{"owner refused", "owns that request", refused(trace.Observe{Driver: 1, Request: 1, Reason: trace.NotPermitted})},
		{"refused as busy", "not a valid reason", refused(trace.Observe{Driver: 1, Request: 1, Reason: trace.Busy})},
		{"refused as stopped", "had not stopped", refused(trace.Observe{Driver: 1, Request: 1, Reason: trace.Stopped})},
		{"refusal that leaks", "carried an answer", refused(trace.Observe{Driver: 2, Request: 1, Reason: trace.NotPermitted, FreeSlots: 1})},
		{"refused as over budget", "", refused(trace.Observe{Driver: 1, Request: 1, Reason: trace.OverBudget})},

		{"true figures", "", wrong(commandByte(44, 1), trace.Verdict{Field: "lba", Want: 100, Got: 1<<32 + 100})},
		{"proposed figure cut short", "the proposed lba as 0x64", wrong(commandByte(44, 1), trace.Verdict{Field: "lba", Want: 100, Got: 100})},
		{"required figure", "the required lba as 0x65", wrong(commandByte(44, 1), trace.Verdict{Field: "lba", Want: 101, Got: 1<<32 + 100})},
		{"true addresses", "", wrong(commandByte(29, 1), trace.Verdict{Field: "dma", Want: 1 << 32, Got: 1<<40 + 1<<32})},
		{"proposed address", "nowhere in the proposal", wrong(commandByte(29, 1), trace.Verdict{Field: "dma", Want: 1 << 32, Got: 1 << 40})},
		{"too few side bytes", "side bytes as 0x1", wrong(func(p *trace.Propose) { p.Side = make([]byte, 2) }, trace.Verdict{Reason: trace.Malformed, Field: "dma", Got: 1})},
		{"required address cut short", "the required dma as 0x0", wrong(commandByte(29, 1), trace.Verdict{Field: "dma", Got: 1<<40 + 1<<32})},

		{"verdict of a stop", "had not stopped", func(s *script) { s.reject(&trace.Propose{}, trace.Stopped) }},
		{"stop unsaid", "had stopped", func(s *script) { s.add(&trace.Stop{}); s.reject(&trace.Propose{}, trace.Forged) }},
		{"in flight as busy", "the true reason is not-permitted", func(s *script) { s.reject(s.whole(s.send(s.write())), trace.Busy) }},
		{"observed past the budget", "got a token after it had spent", func(s *script) { spend(s); s.observe(s.write()) }},
		{"accepted past the budget", "accepted after it had spent", func(s *script) { p := s.whole(s.write()); spend(s); s.accept(p) }},
		{"one request's budget", "", func(s *script) { s.hostile(); s.reject(s.whole(s.write()), trace.OverBudget); s.send(s.write()) }},
	})
}
