// Package lognote keeps a small JSON file in a live server's log folder, which says what storage the
// log is about. It cannot be kept on that storage, where every block is the clients'.
package lognote

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/words"
)

// Version is what every note has under the key "version".
const Version = 1

// Kind is the kind of storage. A folder has a note of one kind at most.
type Kind string

const (
	Drive Kind = "drive"
	Image Kind = "image"
)

// Path is where the note of this kind is kept.
func (k Kind) Path(logDir string) string { return filepath.Join(logDir, string(k)+".json") }

// Read returns nil for a folder that has no note, and an error for one whose note is of another kind.
func Read[Note any](logDir string, kind Kind) (*Note, error) {
	for _, other := range []Kind{Drive, Image} {
		if _, err := os.Stat(other.Path(logDir)); err == nil && other != kind {
			return nil, fmt.Errorf("the log in %s belongs to the %s in %s, and not to this %s; give a new folder with --log", logDir, other, other.Path(logDir), kind)
		}
	}
	path := kind.Path(logDir)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var (
		header struct{ Version int }
		note   Note
	)
	text, err := plaintext.Decode(data)
	if err == nil {
		err = json.Unmarshal([]byte(text), &header)
	}
	if err == nil && header.Version != Version {
		return nil, fmt.Errorf("%s has version %d, and this Doorbell reads version %d", path, header.Version, Version)
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), &note)
	}
	if err != nil {
		return nil, fmt.Errorf("%s should say which %s this log is of: %w", path, kind, err)
	}
	return &note, nil
}

// Write returns once the note would survive a power cut.
func Write(logDir string, kind Kind, note any) error {
	if err := atomicfile.Write(kind.Path(logDir), func(w io.Writer) error { return words.WriteJSON(w, note) }); err != nil {
		return err
	}
	return atomicfile.SyncFolder(logDir)
}
