package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
)

// attacks are those that a wasm module can make too. Linux adds more.
var attacks = map[string]attack{
	"none":     func(string, driver.Sender) (string, error) { return "nothing", nil },
	"panic":    func(string, driver.Sender) (string, error) { panic("the driver gives up") },
	"exit":     func(string, driver.Sender) (string, error) { os.Exit(7); return "", nil },
	"open":     open,
	"spin":     spin,
	"memory":   hoard,
	"print":    floodStderr,
	"messages": floodMessages,
}

// amount is a target that is a number.
func amount(target string, otherwise int) int {
	if n, err := strconv.Atoi(target); err == nil {
		return n
	}
	return otherwise
}

func open(path string, _ driver.Sender) (string, error) {
	content, err := os.ReadFile(path)
	return string(content), err
}

// spin makes no system call, and takes some tens of seconds unless told how many million turns.
func spin(millions string, _ driver.Sender) (string, error) {
	began, sum := time.Now(), uint64(1)
	for turn := range uint64(amount(millions, 30_000)) * 1_000_000 {
		sum = sum*3 + turn
	}
	return fmt.Sprint("spun for ", time.Since(began), " to get ", sum), nil
}

const (
	mebibyte  = 1 << 20
	pageBytes = 4096
)

func touch(memory []byte) {
	for i := 0; i < len(memory); i += pageBytes {
		memory[i] = 1
	}
}

var hoarded [][]byte

func hoard(mebibytes string, _ driver.Sender) (string, error) {
	for range amount(mebibytes, 512) {
		more := make([]byte, mebibyte)
		touch(more)
		hoarded = append(hoarded, more)
	}
	return fmt.Sprint(len(hoarded), " MiB"), nil
}

func floodStderr(string, driver.Sender) (string, error) {
	for range 64 {
		if _, err := fmt.Fprintf(os.Stderr, "%65535s\n", "more"); err != nil {
			return "", err
		}
	}
	return "4 MiB printed", nil
}

func floodMessages(_ string, out driver.Sender) (string, error) {
	const count = 2 * driver.MaxAnswerMessages
	for range count {
		out.Observe(1)
	}
	return fmt.Sprint(count, " messages"), nil
}
