package wasm

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The cache has a folder for each module. It is renamed into place when complete, with a
// checksum of its files, since wazero's own checksum leaves parts of them out.
const (
	entryPrefix     = "module-v1-"
	checksumName    = "seal"
	codeName        = "code"
	maxCacheEntries = 64
)

// DefaultCacheDir returns the usual [Config.CacheDir], or "" if the user has no folder for caches.
func DefaultCacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "doorbell", "wasm")
}

// compileCached ignores any trouble with the cache, since compiling without it only takes longer.
func compileCached(binary []byte, dir string) (*engine, error) {
	if dir == "" || os.MkdirAll(dir, 0o700) != nil || !isPrivate(dir) {
		return compile(binary, "")
	}
	entry := filepath.Join(dir, fmt.Sprintf("%s%x", entryPrefix, sha256.Sum256(binary)))
	if checksum, err := os.ReadFile(filepath.Join(entry, checksumName)); err == nil && bytes.Equal(checksum, checksumOf(entry)) {
		if r, err := compile(binary, filepath.Join(entry, codeName)); err == nil {
			_ = os.Chtimes(entry, time.Time{}, time.Now())
			return r, nil
		}
	}
	draft, err := os.MkdirTemp(dir, entryPrefix+"draft-")
	if err != nil {
		return compile(binary, "")
	}
	defer os.RemoveAll(draft)
	r, err := compile(binary, filepath.Join(draft, codeName))
	if err != nil {
		return compile(binary, "")
	}
	if os.WriteFile(filepath.Join(draft, checksumName), checksumOf(draft), 0o600) == nil {
		_ = os.RemoveAll(entry)
		_ = os.Rename(draft, entry) // another process may have been first
		prune(dir)
	}
	return r, nil
}

// checksumOf hashes the names and contents of an entry's files, and any errors in reading them.
func checksumOf(entry string) []byte {
	hash, files := sha256.New(), os.DirFS(entry)
	_ = fs.WalkDir(files, codeName, func(path string, file fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !file.IsDir() {
			content, err = fs.ReadFile(files, path)
		}
		fmt.Fprintln(hash, path, len(content), err)
		hash.Write(content)
		return nil
	})
	return hash.Sum(nil)
}

// prune removes the entries that were used longest ago, and nothing that is not ours.
func prune(dir string) {
	files, _ := os.ReadDir(dir)
	var entries []fs.FileInfo
	for _, file := range files {
		if info, err := file.Info(); err == nil && strings.HasPrefix(file.Name(), entryPrefix) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range entries[min(len(entries), maxCacheEntries):] {
		_ = os.RemoveAll(filepath.Join(dir, old.Name()))
	}
}
