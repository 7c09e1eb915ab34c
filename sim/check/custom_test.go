package check

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestACustomCheckReportsItsFirstErrorOrPanic(t *testing.T) {
	atResults := func(do func() error) func(*trace.Setup) func(trace.Entry) error {
		return func(*trace.Setup) func(trace.Entry) error {
			return func(entry trace.Entry) error {
				if _, ok := entry.Event.(*trace.Result); ok {
					return do()
				}
				return nil
			}
		}
	}
	details := &Violation{Check: DMA, Blame: BlameDriver, Request: 7, Message: "no", Entries: []int{1 << 20, 3, -1}}
	custom := []Custom{
		{"passes", atResults(func() error { return nil })},
		{"plain", atResults(func() error { return errors.New("no") })},
		{"detailed", atResults(func() error { return fmt.Errorf("so: %w", details) })},
		{"panics", atResults(func() error { panic("oops") })},
		{"new-panics", func(*trace.Setup) func(trace.Entry) error { panic("oops") }},
	}
	require.NoError(t, ValidateCustom(custom))
	s := newScript()
	s.finish(s.send(s.write()))
	result := len(s.Entries) - 1
	s.finish(s.send(s.write())).Done--
	var c Checker
	violations := recordAll(&c, &s.Trace, Options{}, custom...).Report().Violations
	require.Equal(t, Results, violations[0].Check)
	require.Equal(t, []Violation{
		{"plain", BlameMediator, 0, "no", []int{result}},
		{"detailed", BlameDriver, 7, "so: no", []int{3, result}},
		{"panics", BlameMediator, 0, "the check panicked: oops", []int{result}},
		{"new-panics", BlameMediator, 0, "the check's New function panicked: oops", []int{0}},
	}, violations[1:])
	require.False(t, recordAll(&c, &cleanScript().Trace, Options{}, custom[0]).Failed())
	require.True(t, recordAll(&c, &cleanScript().Trace, Options{}, custom[1]).Failed())
}

func TestValidateCustom(t *testing.T) {
	start := func(*trace.Setup) func(trace.Entry) error { return nil }
	for words, checks := range map[string][]Custom{
		`"": a name is`:    {{"", start}},
		`"A b": a name is`: {{"A b", start}},
		"a built-in check": {{Order, start}},
		"another custom":   {{"a", start}, {"a", start}},
		"New is nil":       {{"a", nil}},
	} {
		require.ErrorContains(t, ValidateCustom(checks), words)
	}
}
