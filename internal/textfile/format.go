package textfile

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Format is one of Doorbell's own text formats. Its files start with a header line such as "doorbell-plan 1".
type Format struct {
	Name string
	// Noun is what messages call such a file, if that is not its Name.
	Noun string
	// Version is the one that is written, and the latest that is read.
	Version int
}

func (f Format) noun() string { return cmp.Or(f.Noun, f.Name) }

// Keyword returns the header's first word.
func (f Format) Keyword() string { return "doorbell-" + f.Name }

// Header returns the line that a file starts with.
func (f Format) Header() string { return fmt.Sprint(f.Keyword(), " ", f.Version) }

// CheckHeader takes the words, in lower case, of the first line that is not a comment.
// No words means that the file has no such line.
func (f Format) CheckHeader(words []string) error {
	if len(words) == 0 {
		return fmt.Errorf("the file is empty; a %s starts with %q", f.noun(), f.Header())
	}
	if len(words) != 2 || words[0] != f.Keyword() {
		return fmt.Errorf("not a %s: the first line must be %q, not %.40q", f.noun(), f.Header(), strings.Join(words, " "))
	}
	if version, err := strconv.Atoi(words[1]); err != nil || version < 1 || version > f.Version {
		return fmt.Errorf("version %.40q is unknown; this doorbell reads %ss up to version %d", words[1], f.noun(), f.Version)
	}
	return nil
}

// ParseLines checks the header of a decoded file, whose words it gets from split, and returns the
// comment before it. It passes parse each later line that is neither blank nor a comment, as it
// stands. With an error, it returns the number of the line at fault.
func (f Format) ParseLines(text string, split func(string) []string, parse func(number int, line string) error) (comment string, number int, err error) {
	var opening strings.Builder
	sawHeader := false
	for line := range strings.Lines(text) {
		number++
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "", trimmed[0] == '#' && sawHeader:
		case trimmed[0] == '#':
			opening.WriteString(strings.TrimSpace(trimmed[1:]) + "\n")
		case !sawHeader:
			sawHeader, err = true, f.CheckHeader(split(trimmed))
		default:
			err = parse(number, line)
		}
		if err != nil {
			return "", number, err
		}
	}
	if !sawHeader {
		return "", 1, f.CheckHeader(nil)
	}
	return strings.TrimSpace(opening.String()), number, nil
}
