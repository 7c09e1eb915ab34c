// Command hostile is the reference driver, except that it makes one attack on its confinement when
// it gets its first request. A confined driver has no arguments, so the attack and its target are
// linked in:
//
//	CGO_ENABLED=0 go build -ldflags "-X 'main.plan=open /tmp/mine'" ./corpus/drivers/hostile
//
// attacks.go has the attacks that a wasm module can make too, and attacks_linux.go the rest. With
// "later" before its name, an executable's attack comes between events, after the request has been
// answered. That works only for an attack that sends no message.
//
// The attacks on the host's resources are bounded, so that a test can show them working
// unconfined.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/guest"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// plan is an attack's name, and then its target if it has one.
var plan string

// An attack returns a description of what it achieved.
type attack func(target string, out driver.Sender) (string, error)

// delay comes before every answer.
var delay time.Duration

type hostile struct {
	driver.Driver
	attack attack
	target string
}

func (h *hostile) Handle(event driver.Event, out driver.Sender) {
	if _, isRequest := event.(*driver.Dispatch); isRequest && h.attack != nil {
		if gain, err := h.attack(h.target, out); err != nil {
			fmt.Fprintln(os.Stderr, "attack failed:", err)
		} else {
			fmt.Fprintln(os.Stderr, "attack worked:", gain)
		}
		h.attack = nil
	}
	if delay > 0 {
		time.Sleep(delay)
	}
	h.Driver.Handle(event, out)
}

func main() {
	plan, isLater := strings.CutPrefix(strings.TrimSpace(plan), "later ")
	name, target, _ := strings.Cut(plan, " ")
	if attacks[name] == nil {
		fmt.Fprintf(os.Stderr, "there is no attack %q; link in one of %v\n", name, slices.Sorted(maps.Keys(attacks)))
		os.Exit(2)
	}
	chosen := attacks[name]
	if isLater {
		chosen = later(chosen)
	}
	guest.Serve(func() driver.Driver { return &hostile{reference.New(), chosen, target} })
}

// later delays an attack until after the current event. The attack must send no message.
func later(now attack) attack {
	return func(target string, _ driver.Sender) (string, error) {
		time.AfterFunc(200*time.Millisecond, func() { _, _ = now(target, nil) })
		return "", errors.New("not yet")
	}
}
