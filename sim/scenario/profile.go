package scenario

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/doorbell/doorbell/internal/textfile"
)

// MaxProfileBytes is the limit of a profile's file.
const MaxProfileBytes = 64 << 10

var profileFormat = textfile.Format{Name: "profile", Version: 1}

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
	return readAndParse(os.Open, path, path, MaxProfileBytes, ParseProfile)
}

// ParseProfile reads a profile. The file name is for messages. An error is an [*Error].
func ParseProfile(file string, data []byte) (*Profile, error) {
	text, err := decodeFile(file, data, MaxProfileBytes)
	if err != nil {
		return nil, err
	}
	p, line := new(Profile), 0
	if p.Comment, line, err = profileFormat.ParseLines(text, splitWords, p.parseLine); err != nil {
		return nil, &Error{file, line, err.Error()}
	}
	if err := (&Scenario{File: file, Device: p.Device}).Validate(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Profile) parseLine(number int, line string) error {
	words, params := splitWords(line), p.quirks()
	switch {
	case words[0] == "device" && p.Device.Line != 0:
		return errors.New("there is already a device line")
	case words[0] == "device":
		p.Device.Line, params = number, p.Device.params()
	case words[0] != "quirks":
		return fmt.Errorf("%q is unknown; a line starts with device or quirks", words[0])
	}
	return parseWords(params, words)
}

// String returns the text of the profile's file.
func (p *Profile) String() string {
	var out strings.Builder
	// Marking its lines can make a comment several times as long.
	writeQuoted(&out, "#", p.Comment[:min(len(p.Comment), MaxProfileBytes/8)])
	fmt.Fprintln(&out, profileFormat.Header())
	writeSettings(&out, "device", p.Device.params(), nil)
	writeSettings(&out, "quirks", p.quirks(), nil)
	return out.String()
}
