package lockprobe

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

type plain struct {
	count int
	lock  sync.Mutex
}

type shared struct{ lock sync.RWMutex }

func TestAccessFollowsTheLocks(t *testing.T) {
	var p Probe
	Watch(&p, new(struct{ count int }))
	require.Equal(t, Free, p.Access(), "nothing keeps a caller out")

	subject := new(plain)
	Watch(&p, subject)
	require.Equal(t, Free, p.Access())
	subject.lock.Lock()
	require.Equal(t, None, p.Access())

	readers := new(shared)
	Watch(&p, readers)
	readers.lock.RLock()
	require.Equal(t, Shared, p.Access())
	readers.lock.RUnlock()
	readers.lock.Lock()
	require.Equal(t, None, p.Access())
}

func TestWaitsTellsACallThatLocksFromOneThatDoesNot(t *testing.T) {
	var p, q Probe
	subject, readers := new(plain), new(shared)
	Watch(&p, subject)
	Watch(&q, readers)
	locked := func() { subject.lock.Lock(); subject.count++; subject.lock.Unlock() }
	for range 200 {
		require.True(t, p.Waits(locked, MemoryOf(subject)))
		require.False(t, p.Waits(func() {}, MemoryOf(subject)))
		require.False(t, p.Waits(func() { subject.count++; locked() }, MemoryOf(subject)), "it changes something first")
		require.True(t, q.Waits(func() { readers.lock.RLock(); defer readers.lock.RUnlock() }))
	}
	require.Equal(t, 600, subject.count)
	require.PanicsWithValue(t, "oops", func() { p.Waits(func() { panic("oops") }) })
	require.Equal(t, Free, p.Access())
}

func TestALockThatWasTakenAgainShows(t *testing.T) {
	var p Probe
	subject := new(plain)
	Watch(&p, subject)
	for range 3 {
		p.Begin()
		subject.lock.Lock()
		require.False(t, p.Released())
		subject.lock.Unlock()
		subject.lock.Lock()
		require.True(t, p.Released())
		subject.lock.Unlock()
		p.End()
		require.False(t, p.Released())
		require.True(t, p.Waits(func() { subject.lock.Lock(); defer subject.lock.Unlock() }), "the lock works as before")
	}
}
