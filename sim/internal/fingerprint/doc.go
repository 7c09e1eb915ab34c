// Package fingerprint hashes the state of a run, so that a search can tell when it has been there before.
//
// Each part of a run writes its own state to a [Printer]. The trusted code and the drivers have no
// hooks for that, so [Printer.Walk] reads them by reflection. Two states get the same hash when they
// differ only in which tokens were drawn, where memory lies, or how far clocks and counters have run.
//
// Every field is printed unless walk.go lists it, so a mediator that wrongly leaves a token alive is in
// a different state at once. The history comes from the trace and not from the mediator, so two runs that
// a broken mediator confuses stay apart. These reductions lose nothing:
//
//   - Tokens and pointers are named in the order met, since they are only compared for equality.
//   - Versions are replaced by their ranks, since they are only compared with each other.
//   - A time is past, beyond the last expiry, or so far ahead, since it is only compared with the clock.
//   - Tokens that nobody holds or could overhear are dropped, since they cannot be presented again.
//   - The counts towards budgets are dropped, since the largest bounds of a search cannot spend a budget.
//   - Scratch memory is dropped, since it is written before it is read.
//   - The order of a client's event and a bus event is dropped. The checks relate the two only within
//     one request, where the order is fixed.
//   - Whether a driver has been hostile is dropped. That only excuses it from checks on itself, which
//     the runs with no move apply in full.
//
// The first six rest on how the mediator uses its state. A bug that broke one of those premises is
// found only if it shows on the run that first reached a state, or on that run's continuations.
package fingerprint
