package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

// windowsOf cuts a trace before each request that finds none pending. It gives none for a trace that is no Stream's.
func windowsOf(t *trace.Trace) (windows []*trace.Trace) {
	window, pending, starts := &trace.Trace{Setup: t.Setup}, 0, 0
	for i, entry := range t.Entries {
		switch entry.Event.(type) {
		case *trace.Crash, *trace.PowerCut, *trace.LogStored, *trace.StartFailed, nil:
			return nil
		case *trace.Start:
			starts++
		case *trace.Result, *trace.Refusal:
			pending--
		case *trace.Submit:
			if pending++; pending == 1 && i > 0 {
				window.Add(t.Entries[i-1].At, &trace.End{})
				windows, window = append(windows, window), &trace.Trace{Setup: t.Setup}
			}
		}
		window.Entries = append(window.Entries, entry)
	}
	if starts != 1 {
		return nil
	}
	return append(windows, window)
}

// requireStreamAgrees takes a scripted case, and what the check of the whole trace made of it.
func requireStreamAgrees(t *testing.T, whole *trace.Trace, want Report) {
	windows := windowsOf(whole)
	if len(windows) == 0 {
		return
	}
	var stream Stream
	wanted, got := map[Name]string{}, map[Name]string{}
	for _, v := range want.Violations {
		if v.Check != Order && v.Check != Linearizability {
			wanted[v.Check] = v.Message
		}
	}
	for _, window := range windows {
		for _, v := range stream.Check(window).Violations {
			require.Less(t, slices.Max(v.Entries), len(window.Entries))
			if got[v.Check] == "" {
				got[v.Check] = v.Message
			}
		}
	}
	require.Equal(t, wanted, got, "a stream judges as the whole is judged")
}

// turn ends the script's window, and has the stream judge it.
func (s *script) turn(stream *Stream) Report {
	s.add(&trace.End{})
	defer func() { s.Entries = nil }()
	return stream.Check(&s.Trace)
}

func TestStreamFindsEachViolationInALaterWindow(t *testing.T) {
	for name, spoil := range map[Name]func(s *script, earlier *trace.Propose){
		Refinement: func(s *script, _ *trace.Propose) {
			r := s.write()
			p := s.whole(r)
			p.Command[40]++
			s.hostile()
			s.accept(p)
			s.finish(r)
		},
		Silence: func(s *script, _ *trace.Propose) { s.add(&trace.MemoryChanged{}) },
		Tokens: func(s *script, earlier *trace.Propose) {
			r := s.write()
			s.observe(r).Token = earlier.Token
			s.finish(s.send(r))
		},
		DMA:     func(s *script, _ *trace.Propose) { s.finish(s.send(s.write())).Damage = "a canary" },
		Results: func(s *script, _ *trace.Propose) { s.finish(s.send(s.write())).Done-- },
		Log: func(s *script, _ *trace.Propose) {
			s.records = append(s.records, trace.Record{})
			s.finish(s.send(s.write()))
		},
		Durability: func(s *script, _ *trace.Propose) { s.finish(s.send(s.durableWrite())) },
		Progress:   func(s *script, _ *trace.Propose) { s.write() },
		Panic:      func(s *script, _ *trace.Propose) { s.add(&trace.Panic{}) },
		Livelock:   func(s *script, _ *trace.Propose) { s.add(&trace.Livelock{}) },
	} {
		s, stream := newScript(), new(Stream)
		s.finish(s.send(s.write()))
		earlier := lastOf[*trace.Propose](s)
		require.Zero(t, s.turn(stream))
		s.finish(s.send(s.write()))
		require.Zero(t, s.turn(stream))
		spoil(s, earlier)
		violations := s.turn(stream).Violations
		if assert.Len(t, violations, 1, name) {
			assert.Equal(t, name, violations[0].Check)
		}
	}
}

func TestStreamRemembersTheLatestTokensOfEachDriver(t *testing.T) {
	s, stream := newScript(), new(Stream)
	s.add(&trace.Attach{Driver: 2})
	s.hostile()
	s.finish(s.send(s.write()))
	rare := lastOf[*trace.Propose](s)
	require.Zero(t, s.turn(stream))

	var oldest, recent *trace.Propose
	for i := range 8 * rememberedTokens {
		s.requests = nil
		r := s.write()
		dropLast[*trace.Dispatch](s)
		s.handTo(r, 2)
		if s.finish(s.send(r)); i == 1 {
			oldest = lastOf[*trace.Propose](s)
		} else if i == 7*rememberedTokens {
			recent = lastOf[*trace.Propose](s)
		}
		require.Zero(t, s.turn(stream))
	}
	assert.Less(t, len(stream.checker.ledger.tokens), 4*rememberedTokens)

	s.add(&trace.Strike{Driver: 2, Move: "test"})
	s.reject(rare, trace.Replayed)
	s.reject(recent, trace.Replayed)
	s.reject(oldest, trace.Forged)
	require.Zero(t, s.turn(stream))
	s.reject(oldest, trace.Replayed)
	assert.Equal(t, Tokens, s.turn(stream).Violations[0].Check)
}

func TestAWindowWithoutAnEndIsInconclusive(t *testing.T) {
	s, stream := newScript(), new(Stream)
	require.Zero(t, s.turn(stream))
	s.finish(s.send(s.write()))
	assert.Len(t, stream.Check(&s.Trace).Inconclusive, 1)
}
