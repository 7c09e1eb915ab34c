package main

import (
	"errors"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
)

func TestADriverFromAFile(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("executables are confined on Linux only")
	}
	const folder, highHalf = "../../corpus/drivers/c", "(uint32_t)(lba >> 32)"
	build := func(expression string) string {
		return testbuild.CExecutable(t, testbuild.ChangedSample(t, folder, highHalf, expression), "-include", "unistd.h")
	}
	drivers := map[string]string{
		"GOOD": build(highHalf), "BAD": build(`0 * write(2, "cut to 32 bits\x1b[2J\n", 19 * (lba >> 32 != 0))`),
		"FLAKY": build(highHalf + " + (getpid() % 5 == 0)"),
	}
	if said, err := exec.Command("doorbell", "replay", "--driver", drivers["GOOD"], "../../corpus/scenarios/wrong-lba.scenario").CombinedOutput(); err != nil {
		require.Contains(t, string(said), confine.ErrUnavailable.Error())
		testenv.Lack(t, errors.New(string(said)))
	}
	runScripts(t, "testdata/driver", drivers)
}
