package wasm

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
	"github.com/doorbell/doorbell/mediator/confine/wasm/internal/meter"
)

// fakeSystem is what a module has in place of a clock and randomness.
type fakeSystem struct {
	nowNanos uint64
	random   rand.PCG
}

type errno uint32

const (
	success       errno = 0
	badDescriptor errno = 8
	invalid       errno = 28
)

const (
	stdout, stderr = 1, 2
	// root is the descriptor of a folder that does not exist. Without one, a language's own library
	// would refuse to open any file, and the host would not see the attempt.
	root = 3
	// clockStepNanos is how far the clock advances each time that it is read.
	clockStepNanos = 1000
)

var le = binary.LittleEndian

func returns(e errno) func(*instance, []uint64) errno {
	return func(*instance, []uint64) errno { return e }
}

// yield ends the call as if it had returned the argument, and leaves memory and globals as they are.
func (in *instance) yield(args []uint64) errno {
	in.result[0], in.yielded = args[0], true
	in.stop(nil)
	return success
}

func (in *instance) exit(args []uint64) errno {
	in.stop(link.Fail(confine.Crash, "it exited with status %d", args[0]))
	return success
}

func (in *instance) emptyList(args []uint64) errno {
	clear(in.memory.at(args[0], 4))
	clear(in.memory.at(args[1], 4))
	return success
}

func (in *instance) clockResolution(args []uint64) errno {
	le.PutUint64(in.memory.at(args[1], 8), clockStepNanos)
	return success
}

func (in *instance) clockTime(args []uint64) errno {
	in.fakeSystem.nowNanos += clockStepNanos
	le.PutUint64(in.memory.at(args[2], 8), in.fakeSystem.nowNanos)
	return success
}

// poll moves the clock to the earliest timeout, and reports that one at once.
func (in *instance) poll(args []uint64) errno {
	const subscriptionBytes, eventBytes, clockTag, absolute = 48, 32, 0, 1
	subscriptions := in.memory.at(args[0], args[2]*subscriptionBytes)
	in.useFuel(meter.BulkFuel(len(subscriptions)))
	var label, wait uint64 = 0, math.MaxUint64
	for s := subscriptions; len(s) > 0; s = s[subscriptionBytes:] {
		timeout := le.Uint64(s[24:])
		if s[40]&absolute != 0 {
			timeout -= min(timeout, in.fakeSystem.nowNanos)
		}
		if s[8] == clockTag && timeout < wait {
			label, wait = le.Uint64(s), timeout
		}
	}
	if wait == math.MaxUint64 {
		return invalid // nothing else ever happens
	}
	in.fakeSystem.nowNanos += wait
	event := in.memory.at(args[1], eventBytes)
	clear(event)
	le.PutUint64(event, label)
	le.PutUint32(in.memory.at(args[3], 4), 1)
	return success
}

func (in *instance) random(args []uint64) errno {
	b := in.memory.at(args[0], args[1])
	in.useFuel(int64(len(b)))
	for i := range b {
		b[i] = byte(in.fakeSystem.random.Uint64())
	}
	return success
}

func (in *instance) write(args []uint64) errno {
	const vectorBytes = 8
	if args[0] != stdout && args[0] != stderr {
		return badDescriptor
	}
	before := in.printed
	for v := in.memory.at(args[1], args[2]*vectorBytes); len(v) > 0; v = v[vectorBytes:] {
		text := in.memory.at(uint64(le.Uint32(v)), uint64(le.Uint32(v[4:])))
		_, _ = in.stderr.Write(text)
		if in.printed += len(text); in.printed > link.MaxPrintedBytes {
			in.stop(link.PrintedTooMuch())
		}
		in.useFuel(16 + meter.BulkFuel(len(text)))
	}
	le.PutUint32(in.memory.at(args[3], 4), uint32(in.printed-before))
	return success
}

func (in *instance) describe(args []uint64) errno {
	const statBytes, characterDevice, directory = 24, 2, 3
	if args[0] > root {
		return badDescriptor
	}
	stat := in.memory.at(args[1], statBytes)
	le.PutUint64(stat, characterDevice)
	if args[0] == root {
		stat[0] = directory
	}
	le.PutUint64(stat[8:], math.MaxUint64) // all rights, to nothing
	le.PutUint64(stat[16:], math.MaxUint64)
	return success
}

func (in *instance) describeRoot(args []uint64) errno {
	if args[0] != root {
		return badDescriptor
	}
	le.PutUint64(in.memory.at(args[1], 8), uint64(len("/"))<<32)
	return success
}

func (in *instance) nameRoot(args []uint64) errno {
	if args[0] != root {
		return badDescriptor
	}
	copy(in.memory.at(args[1], args[2]), "/")
	return success
}
