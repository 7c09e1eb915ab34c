// Package sim runs the real mediator and adapter against a modeled controller and
// Byzantine drivers, records what crosses their outside, and checks it.
//
// A run is one goroutine and a virtual clock. Everything that happens in it is a
// [scenario.Step]. There are five ways to choose the steps:
//
//   - [Run] takes them from a scenario.
//   - [RunSeed] draws them from a seed.
//   - [RunTape] reads them from a fuzzer's bytes.
//   - A [Session] takes requests from the caller, with the caller's own data.
//   - A [Frontier] takes one at a time, for a search over all orders of events.
//
// The first three return a checked [Result], and the zero [Options] need no set-up. A seed or a
// tape is good for one version of Doorbell. [Simulator.Scenario] and [Simulator.TapeScenario] turn
// it into a scenario, which replays to the same trace in every later version.
//
// This package is the front. The run itself is in internal/engine, the ways to choose steps are
// under internal/schedule, and the checks are in package check. docs/architecture.md has the map,
// and docs/extending.md says how to add a check or a move.
package sim
