package commitlog

import (
	"bytes"
	"crypto/sha256"
)

// Records are set between flags and escaped, as in HDLC, and have no length
// field. Telling a torn tail from damage means asking whether an intact record
// follows a bad one. With flags no corrupt length can hide that record, and no
// side bytes can pose as one, because a flag never occurs inside a frame.
const (
	flag       = 0x7e
	escape     = 0x7d
	escapeMask = 0x20

	trailerBytes  = sha256.Size + checksumBytes
	maxFrameBytes = 1 + 2*(syncedFieldBytes+maxBodyBytes+trailerBytes) + 1
)

func appendFrame(frame, content []byte) []byte {
	frame = append(frame, flag)
	for part := range bytes.SplitAfterSeq(content, []byte{flag}) {
		for run := range bytes.SplitAfterSeq(part, []byte{escape}) {
			frame = append(frame, run...)
			if last := len(run) - 1; last >= 0 && (run[last] == flag || run[last] == escape) {
				frame = append(frame[:len(frame)-1], escape, run[last]^escapeMask)
			}
		}
	}
	return append(frame, flag)
}

// appendUnescaped accepts only the escapes that appendFrame writes, so that
// each record has one form.
func appendUnescaped(content, escaped []byte) (_ []byte, ok bool) {
	for {
		i := bytes.IndexByte(escaped, escape)
		if i < 0 {
			return append(content, escaped...), true
		}
		if i+1 == len(escaped) {
			return content, false
		}
		b := escaped[i+1] ^ escapeMask
		if b != flag && b != escape {
			return content, false
		}
		content = append(append(content, escaped[:i]...), b)
		escaped = escaped[i+2:]
	}
}

// splitContent takes what follows any prefix in an intact frame.
func splitContent(content []byte) (body []byte, hash Hash) {
	end := len(content) - trailerBytes
	return content[:end], Hash(content[end:])
}

// splitter cuts what follows the header into intact frames and runs of junk.
type splitter struct {
	// prefixBytes is how much a frame has before its body.
	prefixBytes int
	// intact says that the last token was a frame whose checksum holds, and
	// content is then what it carried.
	intact  bool
	content []byte
}

// split is a bufio.SplitFunc. It waits for at most maxFrameBytes.
func (s *splitter) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	s.intact = false
	if len(data) == 0 {
		return 0, nil, nil
	}
	data = data[:min(len(data), maxFrameBytes)]
	nextFlag := 1 + bytes.IndexByte(data[1:], flag)
	if nextFlag == 0 {
		if data[0] == flag && !atEOF && len(data) < maxFrameBytes {
			return 0, nil, nil
		}
		return len(data), data, nil
	}
	if s.intact = data[0] == flag && s.unpack(data[1:nextFlag]); s.intact {
		return nextFlag + 1, data[:nextFlag+1], nil
	}
	// The flag that ends junk may open a frame, so it stays.
	return nextFlag, data[:nextFlag], nil
}

func (s *splitter) unpack(escaped []byte) (ok bool) {
	s.content, ok = appendUnescaped(s.content[:0], escaped)
	return ok && len(s.content) >= s.prefixBytes+commonBytes+trailerBytes && checksumHolds(s.content)
}
