package wasm

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/confine"
)

// Each body returns some state, and changes it.
func TestAUsedInstanceIsAsNew(t *testing.T) {
	const store = `(i32.load (local.get $n)) (i32.store (local.get $n) (i32.const -1))`
	for name, c := range map[string]struct {
		declarations, body string
		n                  int
		reused             bool
	}{
		"memory with data":    {`(data (i32.const 5000) "data")`, store, 5000, true},
		"across two pages":    {"", store, 8190, true},
		"the end of memory":   {"", store, 131_068, true},
		"memory grown before": {`(func $grow (drop (memory.grow (i32.const 1)))) (start $grow)`, store, 150_000, true},
		"a global":            {`(global $g (mut i32) (i32.const 5))`, `(global.get $g) (global.set $g (i32.const 6))`, 0, true},
		"the clock": {wasi("clock_time_get", "i32 i64 i32"),
			`(drop (call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 9000))) (i32.load (i32.const 9000))`, 0, true},
		"randomness": {wasi("random_get", "i32 i32"),
			`(i32.load (i32.const 9000)) (drop (call $random_get (i32.const 9000) (i32.const 4))) (i32.add (i32.load (i32.const 9000)))`, 0, true},
		"the size of memory": {"", `(memory.grow (i32.const 1))`, 0, false},
	} {
		module := assemble(t, guestText(c.declarations, c.body))
		for _, mapped := range []bool{true, false} {
			p := open(t, module, Config{})
			if !mapped {
				p.image.close()
				p.image = nil
			}
			d := p.New().(confine.Driver)
			first, failure := tell(d, tick(c.n))
			require.Nil(t, failure, name)
			second, _ := tell(d, tick(c.n))
			require.NotEqual(t, first, second, "%s: the body changes nothing", name)
			require.NoError(t, d.Close())
			require.Equal(t, c.reused, len(p.idle) == 1, name)
			for range 2 {
				again, _ := once(p, tick(c.n))
				assert.Equal(t, first, again, name)
			}
		}
	}
}

func TestDriversShareNothing(t *testing.T) {
	p := open(t, assemble(t, guestText("", `(i32.load (i32.const 5000)) (i32.store (i32.const 5000) (local.get $n))`)), Config{})
	a, b := p.New(), p.New()
	_, _ = tell(a, tick(1))
	fromB, _ := tell(b, tick(2))
	fromA, _ := tell(a, tick(3))
	assert.EqualValues(t, 0, fromB.observed[0])
	assert.EqualValues(t, 1, fromA.observed[0])
}

func TestStderrStartsWithWhatTheStartPrinted(t *testing.T) {
	p := open(t, assemble(t, guestText(wasi("fd_write", "i32 i32 i32 i32")+`
		(data (i32.const 1024) "\08\04\00\00\02\00\00\00ab") (start $print)
		(func $print (drop (call $fd_write (i32.const 1) (i32.const 1024) (i32.const 1) (i32.const 2048))))`,
		`(call $print) (i32.const 0)`)), Config{})
	for range 2 {
		d := p.New().(confine.Driver)
		assert.Equal(t, "ab", d.Stderr())
		_, _ = tell(d, tick(0))
		require.NoError(t, d.Close())
		assert.Equal(t, "abab", d.Stderr())
	}
}

func TestOnlyWrittenPagesAreRestored(t *testing.T) {
	p := open(t, []byte(smallest), Config{})
	if p.image == nil {
		t.Skipf("this %s kernel does not say which pages were written", runtime.GOOS)
	}
	_, _ = once(p, tick(0))
	memory, pages := &p.idle[0].memory, 0
	require.Zero(t, memory.bytes[100_000])
	require.True(t, memory.mapping.written(len(memory.bytes), func(_, _ int) { pages++ }))
	assert.Equal(t, 1, pages)
}

func TestClosing(t *testing.T) {
	p := open(t, []byte(smallest), Config{})
	closed, live := p.New().(confine.Driver), p.New().(confine.Driver)
	for _, d := range []confine.Driver{closed, live} {
		_, failure := tell(d, tick(0))
		require.Nil(t, failure)
	}
	require.NoError(t, closed.Close())
	require.NoError(t, closed.Close())
	assert.Len(t, p.idle, 1)
	_, failure := tell(closed, tick(0))
	assert.EqualError(t, failure, "crash: it is closed")

	require.NoError(t, p.Close())
	_, failure = tell(live, tick(0))
	assert.NotNil(t, failure)
	_, failure = once(p, tick(0))
	assert.EqualError(t, failure, "crash: it is closed")
}
