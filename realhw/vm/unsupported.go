//go:build !linux

package vm

import (
	"context"
	"errors"
	"runtime"
)

// Check returns a [MissingError] on this system.
func Check(Config) error { return &MissingError{What: "Linux on amd64, not " + runtime.GOOS} }

// Run returns a [MissingError] on this system.
func Run(_ context.Context, config Config) (Result, error) { return Result{}, Check(config) }

// Init does nothing on this system.
func Init() {}

// InGuest is false on this system.
func InGuest() bool { return false }

// StallDrives fails on this system.
func StallDrives() error { return RequestCut() }

// RequestCut fails on this system.
func RequestCut() error { return errors.New("only the rig's guest can ask for a power cut") }

// SendFiles fails on this system.
func SendFiles() error { return errors.New("only the rig's guest can send files") }

// ReportProgress does nothing on this system.
func ReportProgress() {}
