package scenario

import (
	"fmt"
	"io"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/textfile"
)

// This file has what scenario files and profiles have in common: their encoding, comments, header and words.

// readAndParse takes an opened file, and closes it. It reads one byte past the limit, so that
// parse refuses a file that is too large.
func readAndParse[T any](file io.ReadCloser, name string, limitBytes int64, parse func(string, []byte) (*T, error)) (*T, error) {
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

// parseLines checks the header, and returns the comment before it. It passes parse each later
// line that is neither blank nor a comment, without the space around it.
func parseLines(file, text string, format textfile.Format, parse func(number int, line string) error) (comment string, err error) {
	var opening strings.Builder
	number, sawHeader := 0, false
	for line := range strings.Lines(text) {
		number++
		switch line = strings.TrimSpace(line); {
		case line == "", line[0] == '#' && sawHeader:
		case line[0] == '#':
			opening.WriteString(strings.TrimSpace(line[1:]) + "\n")
		case !sawHeader:
			sawHeader, err = true, format.CheckHeader(splitWords(line))
		default:
			err = parse(number, line)
		}
		if err != nil {
			return "", &Error{file, number, err.Error()}
		}
	}
	if !sawHeader {
		return "", &Error{file, 1, format.CheckHeader(nil).Error()}
	}
	return strings.TrimSpace(opening.String()), nil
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
