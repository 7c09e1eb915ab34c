// Package spec is the specification language: it says which NVMe commands a
// pending request may become, and what each completion does to that request.
//
// [Compile] turns source into a [Spec], and [NVMe] returns the embedded one. A
// mediator asks [Spec.Validate] about each proposal and [Spec.Outcome] about
// each completion. [Check] tests source against the six conditions of the
// mediability envelope in "Don't Trust the Code, Check Its Effects".
//
// Compile, Validate and Outcome are in the trusted base, with internal/syntax, which
// parses the language and evaluates its expressions. Check and package diff are not.
package spec
