package wasm

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

// heard collects an answer.
type heard struct {
	observed []driver.RequestID
	side     string
}

func (h *heard) Observe(id driver.RequestID) { h.observed = append(h.observed, id) }
func (h *heard) Propose(p *driver.Proposal)  { h.side += string(p.Side) }

func tell(d driver.Driver, event driver.Event) (answer heard, failure *confine.Failure) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = cause.(*confine.Failure)
		}
	}()
	d.Handle(event, &answer)
	return answer, nil
}

// once gives one event to a new driver.
func once(p confine.Program, event driver.Event) (heard, *confine.Failure) {
	d := p.New().(confine.Driver)
	defer d.Close()
	return tell(d, event)
}

func open(t testing.TB, module []byte, config Config) *program {
	t.Helper()
	p, err := Open(t.Context(), module, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p.(*program)
}

// assemble takes the text form, valid or not.
func assemble(t testing.TB, text string) []byte {
	t.Helper()
	command := exec.Command(testenv.NeedProgram(t, "wat2wasm"), "--enable-all", "--no-check", "--output=/dev/stdout", "-")
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(text), &complaints
	module, err := command.Output()
	require.NoError(t, err, "%s", &complaints)
	return module
}

// guestText is a driver that answers each event with an Observe of what its body returns.
// The body's $n is the time of a Tick. Addresses from 1024 to 65536 are free.
func guestText(declarations, body string) string {
	return fmt.Sprintf(`(module %s
		(memory (export "memory") 2)
		(data (i32.const 0) "\10\00\00\00\81\00\00\00________\08\00\00\00\80\00\00\00")
		(data (i32.const 65536) "doorbell\01")
		(func (export "doorbell_open") (result i32) (i32.const 65536))
		(func $body (export "body") (param $n i32) (result i32) (local $i i32) %s)
		(func (export "doorbell_handle") (result i32)
			(i64.store (i32.const 8) (i64.extend_i32_u (call $body (i32.load (i32.const 65544)))))
			(i32.const 0)))`, declarations, body)
}

// smallest is the least that is a driver, for tests that must need no assembler.
const smallest = "\x00asm\x01\x00\x00\x00" +
	"\x01\x05\x01\x60\x00\x01\x7f" + // a type: () -> i32
	"\x03\x03\x02\x00\x00" + // two functions
	"\x05\x03\x01\x00\x02" + // two pages
	"\x07\x23\x02\x0ddoorbell_open\x00\x00\x0fdoorbell_handle\x00\x01" +
	"\x0a\x0e\x02\x04\x00\x41\x08\x0b" + // open returns 8
	"\x07\x00" + smallestBody + "\x41\x00\x0b" + // handle returns 0
	"\x0b\x17\x01\x00\x41\x00\x0b\x11\x08\x00\x00\x00\x80\x00\x00\x00doorbell\x01" // End, and the greeting

// smallestBody is three nops, to be replaced.
const smallestBody = "\x01\x01\x01"
