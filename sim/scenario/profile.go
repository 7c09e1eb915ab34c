package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
)

const (
	profileHeader  = "doorbell-profile"
	profileVersion = 1
	// MaxProfileBytes is the limit of a profile's file.
	MaxProfileBytes = 64 << 10
)

// Profile is what is known of one drive, for the simulator to imitate. Its file
// has a scenario's device line, and a line of quirks.
type Profile struct {
	// Comment is the text of the comment lines that open the file.
	Comment string
	Device  Device
	// DistrustFUA marks a drive on which only a flush makes a write durable.
	DistrustFUA              bool
	NoWriteZeroes, NoDiscard bool
}

func (p *Profile) quirks() []param {
	return []param{
		boolean("distrust-fua", &p.DistrustFUA), boolean("no-write-zeroes", &p.NoWriteZeroes), boolean("no-discard", &p.NoDiscard),
	}
}

// ReadProfile parses the profile in a file.
func ReadProfile(path string) (*Profile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxProfileBytes+1))
	if err != nil {
		return nil, err
	}
	return ParseProfile(path, data)
}

// ParseProfile reads a profile. The file name is for messages. An error is an [*Error].
func ParseProfile(file string, data []byte) (*Profile, error) {
	if len(data) > MaxProfileBytes {
		return nil, &Error{file, 0, fmt.Sprintf("the file is over the limit of %d bytes", MaxProfileBytes)}
	}
	text, err := plaintext.Decode(data)
	if err != nil {
		return nil, &Error{file, 1, err.Error()}
	}
	p, number, sawHeader := new(Profile), 0, false
	for line := range strings.Lines(text) {
		number++
		switch words := splitWords(line); {
		case len(words) == 0 && !sawHeader:
			p.Comment += strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "#")) + "\n"
		case len(words) == 0:
		case !sawHeader:
			sawHeader, err = true, checkProfileHeader(words)
		default:
			err = p.parseLine(words, number)
		}
		if err != nil {
			return nil, &Error{file, number, err.Error()}
		}
	}
	if !sawHeader {
		return nil, &Error{file, 1, fmt.Sprintf("the file is empty; a profile starts with \"%s %d\"", profileHeader, profileVersion)}
	}
	p.Comment = strings.TrimSpace(p.Comment)
	if err := (&Scenario{File: file, Device: p.Device}).Validate(); err != nil {
		return nil, err
	}
	return p, nil
}

func checkProfileHeader(words []string) error {
	switch {
	case len(words) != 2 || words[0] != profileHeader:
		return fmt.Errorf("not a profile: the first line must be \"%s %d\"", profileHeader, profileVersion)
	case words[1] != fmt.Sprint(profileVersion):
		return fmt.Errorf("version %q is unknown; this doorbell reads profiles up to version %d", words[1], profileVersion)
	}
	return nil
}

func (p *Profile) parseLine(words []string, line int) error {
	params := p.quirks()
	switch {
	case words[0] == "device" && p.Device.Line != 0:
		return errors.New("there is already a device line")
	case words[0] == "device":
		p.Device.Line, params = line, p.Device.params()
	case words[0] != "quirks":
		return fmt.Errorf("%q is unknown; a line starts with device or quirks", words[0])
	}
	if err := parseParams(params, words[1:]); err != nil {
		return fmt.Errorf("%w (the form is: %s)", err, usage(words[0], params))
	}
	return nil
}

// String returns the text of the profile's file.
func (p *Profile) String() string {
	var out strings.Builder
	// Marking its lines can make a comment several times as long.
	writeQuoted(&out, "#", p.Comment[:min(len(p.Comment), MaxProfileBytes/8)])
	fmt.Fprintln(&out, profileHeader, profileVersion)
	writeSettings(&out, "device", p.Device.params(), nil)
	writeSettings(&out, "quirks", p.quirks(), nil)
	return out.String()
}
