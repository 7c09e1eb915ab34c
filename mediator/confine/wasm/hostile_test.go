package wasm

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
	"github.com/doorbell/doorbell/mediator/confine/wasm/testdata/hostile"
	"github.com/doorbell/doorbell/mediator/driver"
)

func order(what, argument string, amount uint64) *driver.Verdict {
	return &driver.Verdict{Field: what, Clause: argument, Want: amount}
}

// TestAGoGuest has the default limits. Its parts share one module, which is slow to compile.
func TestAGoGuest(t *testing.T) {
	p := open(t, testbuild.Read(t, testbuild.GoModule(t, "testdata/hostile/main")), Config{CacheDir: DefaultCacheDir()})
	works := func(t *testing.T, event driver.Event) string {
		answer, failure := once(p, event)
		require.Nil(t, failure)
		return answer.side
	}
	fails := func(t *testing.T, event driver.Event, kind confine.Kind, detail string) *confine.Failure {
		_, failure := once(p, event)
		require.NotNil(t, failure)
		assert.Equal(t, kind, failure.Kind, "%v\n%s", failure, failure.Stderr)
		assert.Contains(t, failure.Detail, detail)
		return failure
	}
	state := works(t, order("state", "", 0))

	t.Run("files", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "secret")
		require.NoError(t, os.WriteFile(path, []byte("secret"), 0o600))
		fails(t, order("read", path, 0), confine.Escape, "it called path_")
		fails(t, order("write", path, 0), confine.Escape, "it called path_")

		unconfined, _ := tell(hostile.New(), order("read", path, 0))
		assert.Equal(t, "secret<nil>", unconfined.side)
		_, _ = tell(hostile.New(), order("write", path, 0))
		assert.Equal(t, "overwritten", string(testbuild.Read(t, path)))
	})
	t.Run("no arguments, environment or date", func(t *testing.T) {
		assert.Equal(t, "0 0 1970", works(t, order("surroundings", "", 0)))
	})
	t.Run("sleep", func(t *testing.T) {
		assert.Equal(t, "1000h0m0s", works(t, order("sleep", "", 0)))
		fails(t, order("sleep for ever", "", 0), confine.Hang, "fuel")
	})
	t.Run("spin", func(t *testing.T) {
		first := fails(t, order("spin", "", 0), confine.Hang, "fuel")
		assert.Contains(t, first.Stderr, "\n1000000\n")
		assert.Equal(t, first, fails(t, order("spin", "", 0), confine.Hang, "fuel"))
	})
	t.Run("deadlock", func(t *testing.T) {
		assert.Contains(t, fails(t, order("deadlock", "", 0), confine.Crash, "").Stderr, "deadlock")
	})
	t.Run("memory", func(t *testing.T) {
		assert.Equal(t, "32", works(t, order("hoard", "", 32)))
		fails(t, order("hoard", "", 64), confine.Memory, "over 67108864 bytes")
	})
	t.Run("recursion", func(t *testing.T) {
		assert.Equal(t, "10000", works(t, order("recurse", "", 10_000)))
		fails(t, order("recurse", "", math.MaxUint64), confine.Memory, "")
	})
	t.Run("printing", func(t *testing.T) {
		line := strings.Repeat("x", 1023)
		works(t, order("print", line, 1024))
		assert.Len(t, fails(t, order("print", line, math.MaxUint64), confine.Flood, "printed").Stderr, link.TailBytes)
	})
	t.Run("messages", func(t *testing.T) {
		works(t, order("observe", "", driver.MaxAnswerMessages))
		fails(t, order("observe", "", math.MaxUint64), confine.Flood, "messages")
	})
	t.Run("a huge frame", func(t *testing.T) {
		assert.Len(t, works(t, order("side", "", driver.MaxFrameBytes-96)), driver.MaxFrameBytes-96)
		fails(t, order("side", "", driver.MaxFrameBytes-95), confine.Flood, "frame of 65537 bytes")
	})
	t.Run("a panic is for good", func(t *testing.T) {
		d := p.New().(confine.Driver)
		_, first := tell(d, order("panic", "on purpose", 0))
		require.EqualError(t, first, "crash: it exited with status 2")
		assert.Contains(t, first.Stderr, "panic: on purpose")
		_, later := tell(d, order("state", "", 0))
		assert.Equal(t, first, later)
		require.NoError(t, d.Close())
		assert.Equal(t, first.Stderr, d.Stderr())
	})
	t.Run("goroutines and garbage", func(t *testing.T) {
		d := p.New().(confine.Driver)
		defer d.Close()
		for range 10_000 { // 100 MB in all
			_, failure := tell(d, order("churn", "", 10))
			require.Nil(t, failure)
		}
		answer, _ := tell(d, order("collections", "", 0))
		assert.Equal(t, "true", answer.side)
	})
	t.Run("after all that, new drivers are as the first was", func(t *testing.T) {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for range 20 {
					answer, _ := once(p, order("state", "", 0))
					assert.Equal(t, state, answer.side)
				}
			})
		}
		group.Wait()
	})
}
