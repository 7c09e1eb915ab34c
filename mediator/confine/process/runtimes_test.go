//go:build linux && (amd64 || arm64)

package process

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

func compile(t testing.TB, commandLine string) []byte {
	words, path := strings.Fields(commandLine), filepath.Join(t.TempDir(), "driver")
	output, err := exec.Command(testenv.NeedProgram(t, words[0]), append(words[1:], "-o", path)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return testbuild.Read(t, path)
}

const busyC = " -pthread -DVERSION=1 testdata/busy.c"

// What testdata/busy.c does at a tick.
var (
	doNothing    = &driver.Tick{Now: 0}
	failAssert   = &driver.Tick{Now: 1}
	mapUncounted = &driver.Tick{Now: 2}
	call32Bit    = &driver.Tick{Now: 3}
)

func TestOtherRuntimesStartCleanly(t *testing.T) {
	for name, c := range map[string]struct{ build, end string }{
		"glibc":     {"gcc -static" + busyC, "signal 6"},
		"glibc-pie": {"gcc -static-pie -fPIE" + busyC, "signal 6"},
		"musl":      {"musl-gcc -static" + busyC, "signal 6"},
		"rust":      {"rustc -C target-feature=+crt-static testdata/busy.rs", "status 101"},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "glibc" {
				testenv.NeedLong(t)
			}
			d := open(t, compile(t, c.build), Config{}).New()
			_, err := handle(d, doNothing, doNothing)
			require.NoError(t, err)
			_, err = handle(d, failAssert)
			assert.Regexp(t, "(?is)^started.*assertion", requireFailure(t, err, confine.Crash, c.end).Stderr)
		})
	}
}

func TestWaysAroundTheRules(t *testing.T) {
	image := compile(t, "gcc -static"+busyC)
	d := open(t, image, Config{}).New().(confine.Driver)

	_, err := handle(d, mapUncounted)
	require.NoError(t, err)
	assert.NotRegexp(t, "shared|growing", d.Stderr())
	assert.Contains(t, unconfined(t, image, mapUncounted), "shared\ngrowing\n")

	if !strings.Contains(unconfined(t, image, call32Bit), "32-bit") {
		t.Skip("this machine has no 32-bit system calls to try")
	}
	_, err = handle(d, call32Bit)
	requireFailure(t, err, confine.Escape, "system call 0x14 of architecture 0x40000003")
}

func BenchmarkStartOfC(b *testing.B) {
	benchmarkStart(b, compile(b, "gcc -static -O2 ../../../corpus/drivers/c/sample.c"))
}
