package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABlockedOutputIsWaitedForOnceAndKeepsItsBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		w, began, want := &impatientWriter{out: pipe}, time.Now(), new(strings.Builder)
		for i := range maxBacklog + 10 {
			_, err := fmt.Fprintln(w, i)
			require.ErrorIs(t, err, errOutputBlocked)
			if i < maxBacklog {
				fmt.Fprintln(want, i)
			}
		}
		assert.Equal(t, outputPatience, time.Since(began), "by the test's own clock")

		var got []byte
		go func() { got, _ = io.ReadAll(reader) }()
		synctest.Wait()
		_, err := fmt.Fprint(w, "read again")
		assert.NoError(t, err)
		pipe.Close()
		synctest.Wait()
		assert.Equal(t, want.String()+"read again", string(got))
		_, err = fmt.Fprint(w, "closed")
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
