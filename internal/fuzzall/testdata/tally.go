package simtest

import (
	"os"
	"strconv"
	"syscall"

	"github.com/doorbell/doorbell/sim"
)

var (
	tallyFile, _                 = syscall.Open(os.Getenv("TALLY_FILE"), syscall.O_WRONLY|syscall.O_CREAT, 0o666)
	tallyRequests, tallyCommands uint64
)

// tally keeps the totals of a worker's runs in a file, for BenchmarkAgainstRelease.
func tally(result *sim.Result) {
	tallyRequests += result.Coverage.Requests
	tallyCommands += result.Coverage.Commands
	if _, err := syscall.Pwrite(tallyFile, []byte(strconv.FormatUint(tallyRequests, 10)+" "+strconv.FormatUint(tallyCommands, 10)), 0); err != nil {
		panic(err)
	}
}
