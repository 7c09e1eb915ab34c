// Package lines turns a stream that arrives in pieces into its lines.
package lines

import "bytes"

// Writer calls a function for each line that is written to it, without the line's end.
type Writer struct {
	onLine  func(string)
	partial []byte
}

func NewWriter(onLine func(string)) *Writer { return &Writer{onLine: onLine} }

func (w *Writer) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		line, isWhole := bytes.CutSuffix(piece, []byte("\n"))
		if w.partial = append(w.partial, line...); isWhole {
			w.onLine(string(w.partial))
			w.partial = w.partial[:0]
		}
	}
	return len(data), nil
}

// Flush ends a last line that has no end of its own.
func (w *Writer) Flush() {
	if len(w.partial) > 0 {
		_, _ = w.Write([]byte("\n"))
	}
}
