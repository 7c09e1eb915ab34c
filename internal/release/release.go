// Package release names the last release. Its tests hold every later commit to what that
// release promised: docs/compatibility.md says what that is, and how to record the next.
package release

import "strings"

// Commit is the release, as the end of a Go pseudo-version has it.
const Commit = "850eed12fd1c"

// Is reports whether a version of Doorbell, as a stored file has it, is the release.
func Is(version string) bool { return strings.HasSuffix(version, "-"+Commit) }
