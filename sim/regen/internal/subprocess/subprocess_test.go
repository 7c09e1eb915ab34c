//go:build unix

package subprocess

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

func command(line string, output io.Writer) Command {
	return Command{Line: line, Output: output, MaxOutputBytes: 1 << 10, Timeout: time.Minute}
}

func TestStatusInputAndOutput(t *testing.T) {
	var output bytes.Buffer
	c := command(`cat; echo "$WORD" >&2; exit 7`, &output)
	c.Stdin, c.Env = strings.NewReader("in "), []string{"WORD=out"}
	status, err := Run(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, 7, status)
	assert.Equal(t, "in out\n", output.String())
}

func TestBounds(t *testing.T) {
	var output bytes.Buffer
	_, err := Run(t.Context(), command("yes", &output))
	assert.ErrorIs(t, err, ErrFlood)
	assert.Equal(t, 1<<10, output.Len())

	c := command("sleep 600", io.Discard)
	c.Timeout = 10 * time.Millisecond
	_, err = Run(t.Context(), c)
	assert.ErrorIs(t, err, ErrTimeout)
}

// lifeline is a named pipe that a child holds open for as long as it lives.
type lifeline string

func newLifeline(t *testing.T) lifeline {
	path := filepath.Join(t.TempDir(), "lifeline")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	return lifeline(path)
}

// child ignores SIGTERM, and the shell goes on only once it runs.
func (l lifeline) child(prefix string) string {
	return prefix + ` sh -c 'trap "" TERM; exec 3>"$0"; : >"$0.up"; echo >&3; exec sleep 120' ` + string(l) + ` >/dev/null 2>&1 &
		until [ -e ` + string(l) + `.up ]; do sleep 0.01; done; `
}

// watch calls alive once the child runs, and reports whether it then dies.
func (l lifeline) watch(alive func()) (died bool) {
	pipe, err := os.Open(string(l))
	if err != nil {
		return false
	}
	defer pipe.Close()
	if _, err := pipe.Read(make([]byte, 1)); err != nil {
		return false
	}
	alive()
	start := time.Now()
	_, err = io.ReadAll(pipe)
	return err == nil && time.Since(start) < time.Minute
}

func TestNoProcessIsLeft(t *testing.T) {
	for name, c := range map[string]struct{ prefix, then string }{
		"after an exit":                {"env -i", "exit 0"},
		"after an interrupt":           {"trap '' TERM; env -i", "sleep 120"},
		"in a session of its own, too": {"setsid", "exit 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.prefix == "setsid" {
				if runtime.GOOS != "linux" {
					t.Skip("it needs /proc")
				}
				testenv.NeedProgram(t, "setsid")
			}
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			l, died := newLifeline(t), make(chan bool)
			go func() {
				died <- l.watch(func() {
					if c.then != "exit 0" {
						interrupt()
					}
				})
			}()
			_, err := Run(ctx, command(l.child(c.prefix)+c.then, io.Discard))
			assert.Equal(t, ctx.Err(), err)
			assert.True(t, <-died)
		})
	}
}

func TestNoProcessOutlivesAKilledCaller(t *testing.T) {
	const variable = "SUBPROCESS_TEST_LINE"
	if line := os.Getenv(variable); line != "" {
		_, err := Run(t.Context(), command(line, io.Discard))
		t.Fatal("the caller was not killed:", err)
	}
	l := newLifeline(t)
	caller := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	caller.Env = append(os.Environ(), variable+"="+l.child("")+"sleep 120")
	require.NoError(t, caller.Start())
	assert.True(t, l.watch(func() { assert.NoError(t, caller.Process.Kill()) }))
	assert.Error(t, caller.Wait())
}
