// Command hostile is the reference driver, but for one attack that it makes at its first request.
// A confined driver has no arguments, so the attack and its target are linked in:
//
//	CGO_ENABLED=0 go build -ldflags "-X 'main.plan=open /tmp/mine'" ./corpus/drivers/hostile
//
// The attacks on the host's resources are bounded, so that a test can show them working unconfined.
package main

import (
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

// An attack returns what it gained.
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
	name, target, _ := strings.Cut(strings.TrimSpace(plan), " ")
	if attacks[name] == nil {
		fmt.Fprintf(os.Stderr, "there is no attack %q; link in one of %v\n", name, slices.Sorted(maps.Keys(attacks)))
		os.Exit(2)
	}
	guest.Serve(func() driver.Driver { return &hostile{reference.New(), attacks[name], target} })
}
