package scenario

import (
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
)

// This file has what scenario files and profiles have in common: their size limit, encoding and words.

// readAndParse reads one byte past the limit, so that parse refuses a file that is too large.
// The name is for messages.
func readAndParse[F fs.File, T any](open func(string) (F, error), path, name string, limitBytes int64, parse func(string, []byte) (*T, error)) (*T, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limitBytes+1))
	if err != nil {
		return nil, err
	}
	return parse(name, data)
}

func decodeFile(file string, data []byte, limitBytes int) (string, error) {
	if len(data) > limitBytes {
		return "", &Error{file, 0, fmt.Sprintf("the file is over the limit of %d bytes", limitBytes)}
	}
	text, err := plaintext.Decode(data)
	if err != nil {
		return "", &Error{file, 1, err.Error()}
	}
	return text, nil
}

// parseWords fills the fields from a line's words. Its error shows the form of such a line.
func parseWords(params []param, words []string) error {
	if err := parseParams(params, words[1:]); err != nil {
		return fmt.Errorf("%w (the form is: %s)", err, usage(words[0], params))
	}
	return nil
}

// splitWords returns a line's words in lower case, without its comment. Space around an equals
// sign is ignored.
func splitWords(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	line = strings.Join(strings.Fields(strings.ToLower(line)), " ")
	return strings.Fields(strings.ReplaceAll(strings.ReplaceAll(line, " =", "="), "= ", "="))
}
