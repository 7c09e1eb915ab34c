package regen

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/gate"
)

// maxTextBytes bounds a plan, and a modules file.
const maxTextBytes = 64 << 10

// Version 2 adds the lines that start with speed, touch, improve and min-gain.
var planFormat = textfile.Format{Name: "plan", Version: 2}

// Plan bounds one change: it is what the user wants of the next driver, besides correctness.
type Plan struct {
	// Goal is for the generator to read. Nothing checks it.
	Goal string
	// Bounds are enforced by the gate.
	Bounds gate.Bounds
	// Load is what the gate measures speed under.
	Load gate.Load

	// Touch names the modules that may change, with spaces between them. If it is empty, all may.
	// It is no slice, so that plans can still be compared.
	Touch string
	// Improve is the figure to make better, if there is one. MinGain is how many times better it
	// must be than the baseline's, and zero means [DefaultMinGain].
	Improve gate.Figure
	MinGain float64
}

// DefaultMinGain keeps a chance difference in fuel from counting as an improvement.
const DefaultMinGain = 1.01

func (p Plan) minGain() float64 { return cmp.Or(p.MinGain, DefaultMinGain) }

func (p Plan) validate() error {
	switch {
	case p.Improve == "" && p.MinGain != 0:
		return errors.New("min-gain needs a line that says what to improve")
	case !(p.MinGain >= 0):
		return errors.New("min-gain must be above zero")
	case p.Improve != "" && p.Improve.Validate() != nil:
		return p.Improve.Validate()
	}
	return errors.Join(p.Bounds.Validate(), p.Load.Validate())
}

// bound is one kind of line in a plan's file. The error from parse says what the value must be.
// text returns "" while the bound is not set.
type bound struct {
	name  string
	parse func(string) error
	text  func() string
}

// noStaleAtAll stands for a bound of zero on the stale rate, since the gate takes zero to mean no
// bound.
const noStaleAtAll = math.SmallestNonzeroFloat64

func (p *Plan) bounds() []bound {
	b := &p.Bounds
	return []bound{
		{"max-commands-per-request", func(text string) error {
			n, ok := words.ParseDecimal(text)
			if b.CommandsPerRequest = n; !ok || n < 1 {
				return errors.New("a number from 1 up, such as 1.5; joins are bounded by speed max-commands-per-request")
			}
			return nil
		}, func() string { return decimalText(b.CommandsPerRequest) }},
		{"max-stale-rate", func(text string) error {
			share, ok := words.ParseShare(text)
			if b.StaleRate = max(share, noStaleAtAll); !ok {
				return errors.New("a share, such as 5% or 0.05")
			}
			return nil
		}, func() string {
			if b.StaleRate == noStaleAtAll {
				return "0"
			}
			return decimalText(b.StaleRate)
		}},
		latencyBound("max-mean-latency", &b.MeanLatency),
		latencyBound("max-p99-latency", &b.P99Latency),
	}
}

func latencyBound(name string, latency *time.Duration) bound {
	return bound{name, func(text string) (err error) {
		if *latency, err = time.ParseDuration(text); err != nil || *latency <= 0 {
			return errors.New("a time above zero, such as 800us or 2ms")
		}
		return nil
	}, func() string {
		if *latency == 0 {
			return ""
		}
		return words.Duration(*latency)
	}}
}

func decimalText(n float64) string {
	if n == 0 {
		return ""
	}
	return words.Decimal(n)
}

// ReadPlan parses the plan in a file.
func ReadPlan(path string) (Plan, error) {
	file, err := os.Open(path)
	if err != nil {
		return Plan{}, err
	}
	defer file.Close()
	return parsePlan(path, file)
}

func parsePlan(name string, file io.Reader) (Plan, error) {
	text, err := readText(file)
	if err != nil {
		return Plan{}, fmt.Errorf("%s: %w", name, err)
	}
	var p Plan
	version := 0
	header := func(line string) []string {
		word, rest := textfile.CutKeyword(line)
		version, _ = strconv.Atoi(valueOf(rest)) // the format checks it
		return []string{word, valueOf(rest)}
	}
	if _, line, err := planFormat.ParseLines(text, header, func(_ int, line string) error { return p.parseLine(version, line) }); err != nil {
		return Plan{}, fmt.Errorf("%s:%d: %w", name, line, err)
	}
	if err := p.validate(); err != nil {
		return Plan{}, fmt.Errorf("%s: %w", name, err)
	}
	p.Goal = strings.TrimSpace(p.Goal)
	return p, nil
}

func readText(file io.Reader) (string, error) {
	// The first limit is for an endless file that unpacks to nothing.
	data, err := textfile.ReadAll(io.LimitReader(file, 4*maxTextBytes), maxTextBytes)
	if err != nil {
		return "", err
	}
	return plaintext.Decode(data)
}

// valueOf drops a comment, and the space between a number and its unit.
func valueOf(rest string) string {
	rest, _, _ = strings.Cut(strings.ToLower(rest), "#")
	if fields := strings.Fields(rest); len(fields) == 2 && !strings.ContainsAny(fields[1], "0123456789.") {
		return fields[0] + fields[1]
	}
	return strings.TrimSpace(rest)
}

func (p *Plan) parseLine(version int, line string) error {
	word, rest := textfile.CutKeyword(strings.TrimSpace(line))
	keyword := strings.ReplaceAll(word, "_", "-")
	if slices.Contains(version2Keywords, keyword) && version < 2 {
		return fmt.Errorf("a %s line needs the first line %q", keyword, planFormat.Header())
	}
	switch keyword {
	case "goal":
		if !textfile.IsProse(rest) {
			return errors.New("the goal has a control character, or is in a legacy encoding; save the file as UTF-8")
		}
		p.Goal += rest + "\n"
		return nil
	case "speed":
		name, value := textfile.CutKeyword(rest)
		return p.parseSpeed(strings.ReplaceAll(name, "_", "-"), valueOf(value))
	case "touch":
		return p.parseTouch(textfile.List(strings.ToLower(rest)))
	case "improve":
		return p.parseImprove(strings.ReplaceAll(strings.Join(textfile.List(strings.ToLower(rest)), "-"), "_", "-"))
	case "min-gain":
		return p.parseMinGain(valueOf(rest))
	}
	bounds := p.bounds()
	i := slices.IndexFunc(bounds, func(b bound) bool { return b.name == keyword })
	if i < 0 {
		known := "goal, " + strings.Join(version2Keywords, ", ")
		for _, b := range bounds {
			known += ", " + b.name
		}
		return fmt.Errorf("%.40q is unknown; every line starts with one of %s", word, known)
	}
	if bounds[i].text() != "" {
		return fmt.Errorf("there is already a %s line", bounds[i].name)
	}
	if want := bounds[i].parse(valueOf(rest)); want != nil {
		return fmt.Errorf("%s is %.40q, and must be %w", bounds[i].name, valueOf(rest), want)
	}
	return nil
}

var version2Keywords = []string{"touch", "improve", "min-gain", "speed"}

func (p *Plan) parseTouch(names []string) error {
	if len(names) == 0 {
		return errors.New("touch names no module; without the line, all may change")
	}
	p.Touch = strings.Join(append(strings.Fields(p.Touch), names...), " ")
	return nil
}

func (p *Plan) parseImprove(name string) error {
	if p.Improve != "" {
		return errors.New("there is already an improve line; bound other figures with speed lines")
	}
	p.Improve = gate.Figure(name)
	return p.Improve.Validate()
}

func (p *Plan) parseMinGain(value string) error {
	if p.MinGain != 0 {
		return errors.New("there is already a min-gain line")
	}
	var ok bool
	if p.MinGain, ok = words.ParseDecimal(strings.TrimSuffix(value, "x")); !ok || p.MinGain == 0 {
		return fmt.Errorf("min-gain is %.40q, and must be how many times better, such as 1.2 or 3", value)
	}
	return nil
}

func (p Plan) changeLines() (lines []string) {
	for _, line := range [][2]string{{"touch", p.Touch}, {"improve", string(p.Improve)}, {"min-gain", decimalText(p.MinGain)}} {
		if line[1] != "" {
			lines = append(lines, line[0]+" "+line[1])
		}
	}
	return lines
}

func (p *Plan) parseSpeed(name, value string) (err error) {
	setting, isOfLoad := map[string]*int{"pending": &p.Load.Pending, "slots": &p.Load.Slots}[name]
	if !isOfLoad {
		return p.Bounds.Speed.Set(name, value)
	}
	if *setting != 0 {
		return fmt.Errorf("there is already a speed %s line", name)
	}
	if *setting, err = strconv.Atoi(value); err != nil || *setting < 1 {
		return fmt.Errorf("speed %s is %.40q, and must be a whole number from 1 up", name, value)
	}
	return p.Load.Validate()
}

func (p Plan) speedLines() (lines []string) {
	if p.Load.Pending != 0 {
		lines = append(lines, fmt.Sprint("speed pending ", p.Load.Pending))
	}
	if p.Load.Slots != 0 {
		lines = append(lines, fmt.Sprint("speed slots ", p.Load.Slots))
	}
	for _, bound := range p.Bounds.Speed.Lines() {
		lines = append(lines, "speed "+bound)
	}
	return lines
}

// String returns the text of the plan's file, in the earliest version that can say it all.
func (p Plan) String() string {
	format := planFormat
	if len(p.speedLines())+len(p.changeLines()) == 0 {
		format.Version = 1
	}
	text := format.Header() + "\n"
	for line := range strings.Lines(plaintext.WithLF(p.Goal)) {
		text += strings.TrimSpace("goal: "+line) + "\n"
	}
	for _, line := range append(p.changeLines(), p.boundLines()...) {
		text += line + "\n"
	}
	return text
}

func (p Plan) boundLines() (lines []string) {
	for _, b := range p.bounds() {
		if b.text() != "" {
			lines = append(lines, b.name+" "+b.text())
		}
	}
	return append(lines, p.speedLines()...)
}
