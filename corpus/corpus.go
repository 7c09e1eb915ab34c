// Package corpus holds the scenarios and specifications that ship with Doorbell.
package corpus

import (
	"embed"
	"io/fs"
)

//go:embed scenarios specs
var files embed.FS

// FS returns the folders scenarios and specs.
func FS() fs.FS { return files }
