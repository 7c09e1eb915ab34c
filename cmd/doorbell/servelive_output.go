package main

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// outputPatience is how long a live server waits for a reader of its output, before it goes on regardless.
	outputPatience = 5 * time.Second
	// maxBacklog is how many writes are kept for such a reader. Later ones are dropped.
	maxBacklog = 1000
)

var errOutputBlocked = errors.New("nothing is reading the server's output")

// impatientWriter keeps a full pipe or a paused terminal from holding up a server's start, its reloads or its
// last flush. A write waits as usual, so that what was logged before a kill is there, but only for so long.
type impatientWriter struct {
	out  io.Writer
	lock sync.Mutex
	// backlog starts with the write in progress. While isBlocked, which lasts until it is empty, nobody waits.
	backlog   []pendingWrite
	isBlocked bool
}

type pendingWrite struct {
	data []byte
	done chan error
}

func (w *impatientWriter) Write(data []byte) (int, error) {
	write := pendingWrite{bytes.Clone(data), make(chan error, 1)}
	if !w.add(write) {
		return 0, errOutputBlocked
	}
	select {
	case err := <-write.done:
		if err != nil {
			return 0, err
		}
		return len(data), nil
	case <-time.After(outputPatience):
		w.lock.Lock()
		defer w.lock.Unlock()
		w.isBlocked = len(w.backlog) > 0
		return 0, errOutputBlocked
	}
}

func (w *impatientWriter) add(write pendingWrite) (isWorthWaiting bool) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if len(w.backlog) == maxBacklog {
		return false
	}
	if w.backlog = append(w.backlog, write); len(w.backlog) == 1 {
		go w.writeBacklog()
	}
	return !w.isBlocked
}

func (w *impatientWriter) writeBacklog() {
	w.lock.Lock()
	defer w.lock.Unlock()
	for ; len(w.backlog) > 0; w.backlog = w.backlog[1:] {
		write := w.backlog[0]
		w.lock.Unlock()
		_, err := w.out.Write(write.data)
		write.done <- err
		w.lock.Lock()
	}
	w.isBlocked = false
}
