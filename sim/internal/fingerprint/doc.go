// Package fingerprint hashes the state of a run, so that a search can tell when it has been there before.
//
// Each part of a run writes its own state to a [Printer]. The trusted code and the drivers have no
// hooks for that, so [Printer.Walk] reads them by reflection. Two states get the same hash when they
// differ only in which tokens were drawn, where memory lies, or how far clocks and counters have run.
package fingerprint
