package main

import "fmt"

// exitStatus is part of the command's promise to scripts.
type exitStatus int

const (
	exitPass         exitStatus = 0
	exitViolation    exitStatus = 1
	exitUsage        exitStatus = 2
	exitInconclusive exitStatus = 3
)

// exitError carries a status other than exitUsage, which every other error gets.
type exitError struct {
	status exitStatus
	cause  error
}

// exitWith ends a command with the status. The cause is nil if there is no error to print.
// An error turns a pass into exitUsage, and never hides another verdict.
func exitWith(status exitStatus, cause error) error {
	if status == exitPass {
		return cause
	}
	return &exitError{status, cause}
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }
