package live

import (
	"bufio"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTroublesNeitherFloodTheLogNorWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		lines, troubles := bufio.NewScanner(reader), newThrottle(slog.New(slog.NewTextHandler(writer, nil)))
		next := func() string {
			require.True(t, lines.Scan())
			synctest.Wait()
			return lines.Text()
		}
		// Nobody reads the log yet.
		for range 5 {
			troubles.note(slog.LevelWarn, "one", io.EOF)
			time.Sleep(throttleInterval)
		}
		assert.Contains(t, next(), "msg=one error=EOF left_out=0")
		troubles.note(slog.LevelWarn, "one", io.EOF)
		assert.Contains(t, next(), "msg=one error=EOF left_out=4")

		troubles.note(slog.LevelWarn, "one", io.EOF)
		troubles.note(slog.LevelWarn, "other", io.EOF)
		assert.Contains(t, next(), "msg=other error=EOF left_out=0")
		troubles.close()
	})
}
