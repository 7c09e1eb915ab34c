// Package spec is the specification language: it says which NVMe commands a
// pending request may become, and what each completion does to that request.
//
// [Compile] turns source into a [Spec], and [NVMe] returns the embedded one. A
// mediator asks [Spec.Validate] about each proposal and [Spec.Outcome] about
// each completion. [Check] judges source against the six conditions of the
// mediability envelope in "Don't Trust the Code, Check Its Effects".
package spec
