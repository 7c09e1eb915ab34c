package syntax

import (
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
)

// normalise returns a text file, however it was saved, as UTF-8 with LF after
// every line and no byte order mark.
func normalise(source []byte) (string, *Error) {
	tooLarge := errorAt(Place{1, 1}, "the specification is larger than the limit of %d bytes", MaxSourceBytes)
	if len(source) > MaxSourceBytes {
		return "", tooLarge
	}
	text, err := plaintext.Decode(source)
	if err != nil {
		return "", errorAt(Place{1, 1}, "%v", err)
	}
	// A comment may be in a legacy encoding. Anywhere else the lexer objects.
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	// What is accepted must be accepted again once it is printed.
	if len(text) > MaxSourceBytes {
		return "", tooLarge
	}
	return text, nil
}
