// Package signature recognises partition tables, file systems and other volumes
// by their magic numbers. It errs towards finding one, because the answer
// decides whether a drive may be overwritten: a volume that is damaged, or too
// large for the drive, still counts. Finding none does not prove that a drive
// holds nothing: plain dm-crypt, for one, has no signature.
//
// The rules cover what libblkid 2.42 names, except DASD, and some formats that it does not.
// To add a format, add a [rule] to one of the four tables, and a sample to the tests. The
// tests also check that random data, and the data that Doorbell writes, match no rule.
package signature

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

// Match is one thing found on a drive.
type Match struct {
	Name string
	// OffsetBytes is where its magic number lies.
	OffsetBytes int64
}

func (m Match) String() string { return fmt.Sprintf("%s at byte %d", m.Name, m.OffsetBytes) }

// Find returns what the drive holds, each name once. It reads about 1 MiB in aligned
// 4 KiB pages, the last cut off at the end of the drive. A read that fails is an error.
func Find(drive io.ReaderAt, sizeBytes int64) ([]Match, error) {
	var found []Match
	cache := pageCache{drive, sizeBytes, map[int64][]byte{}}
	for _, r := range slices.Concat(partitionTables(sizeBytes), fileSystems(sizeBytes), raidMembers(sizeBytes), volumes(sizeBytes)) {
		for _, offset := range r.offsets {
			if offset < 0 || offset >= sizeBytes || slices.ContainsFunc(found, func(f Match) bool { return f.Name == r.name }) {
				continue
			}
			sector, err := cache.sectorAround(offset)
			if err != nil {
				return nil, err
			}
			isThere := func(magic string) bool { return bytes.HasPrefix(sector[offset%sectorBytes:], []byte(magic)) }
			if slices.ContainsFunc(r.magics, isThere) && (r.confirm == nil || r.confirm(sector)) {
				found = append(found, Match{r.name, offset})
			}
		}
	}
	return found, nil
}

// pageBytes aligns every read, so that a drive of any block size can serve it.
const pageBytes = 4096

// pageCache reads each page of a drive at most once.
type pageCache struct {
	drive     io.ReaderAt
	sizeBytes int64
	pages     map[int64][]byte
}

// sectorAround returns the whole sector that holds a byte. What lies beyond the drive is zeros.
func (c pageCache) sectorAround(offset int64) ([]byte, error) {
	start := roundDown(offset, pageBytes)
	if c.pages[start] == nil {
		page, length := make([]byte, pageBytes), int(min(pageBytes, c.sizeBytes-start))
		if n, err := c.drive.ReadAt(page[:length], start); n < length {
			return nil, fmt.Errorf("look for a signature at byte %d: %w", start, err)
		}
		c.pages[start] = page
	}
	return c.pages[start][roundDown(offset-start, sectorBytes):][:sectorBytes], nil
}
