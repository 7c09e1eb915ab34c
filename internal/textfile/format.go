package textfile

import (
	"fmt"
	"strconv"
	"strings"
)

// Format is one of Doorbell's own text formats. Its files start with a header line such as "doorbell-plan 1".
type Format struct {
	Name string
	// Version is the one that is written, and the latest that is read.
	Version int
}

// Keyword returns the header's first word.
func (f Format) Keyword() string { return "doorbell-" + f.Name }

// Header returns the line that a file starts with.
func (f Format) Header() string { return fmt.Sprint(f.Keyword(), " ", f.Version) }

// CheckHeader takes the words, in lower case, of the first line that is not a comment.
// No words means that the file has no such line.
func (f Format) CheckHeader(words []string) error {
	if len(words) == 0 {
		return fmt.Errorf("the file is empty; a %s starts with %q", f.Name, f.Header())
	}
	if len(words) != 2 || words[0] != f.Keyword() {
		return fmt.Errorf("not a %s: the first line must be %q, not %.40q", f.Name, f.Header(), strings.Join(words, " "))
	}
	if version, err := strconv.Atoi(words[1]); err != nil || version < 1 || version > f.Version {
		return fmt.Errorf("version %.40q is unknown; this doorbell reads %ss up to version %d", words[1], f.Name, f.Version)
	}
	return nil
}
