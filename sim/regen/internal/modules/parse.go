package modules

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/spec"
)

var format = textfile.Format{Name: "modules", Noun: "modules file", Version: 1}

var validName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

// Parse reads the decoded text of a modules file. The name is for messages.
func Parse(name, text string) (*Design, error) {
	p := parser{design: new(Design)}
	_, line, err := format.ParseLines(text, textfile.HeaderWords, p.parseLine)
	if err == nil {
		line, err = p.finish()
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return p.design, nil
}

type parser struct {
	design *Design
	// module is the one that the lines belong to, or nil before the first.
	module *Module
	// open holds the lines so far of an offer whose brackets are not closed yet. It began on openLine.
	open            []string
	openLine, depth int
}

func (p *parser) parseLine(number int, line string) error {
	line = strings.TrimSpace(line)
	if !textfile.IsProse(line) {
		return errors.New("the line has a control character, or is in a legacy encoding; save the file as UTF-8")
	}
	if p.open != nil {
		return p.addToOffer(line)
	}
	keyword, rest := textfile.CutKeyword(line)
	m := p.module
	switch {
	case !slices.Contains(keywords, keyword):
		return fmt.Errorf("%.40q is unknown; every line starts with one of %s", keyword, strings.Join(keywords, ", "))
	case keyword == "module":
		return p.startModule(number, textfile.List(strings.ToLower(rest)))
	case keyword == "rule" && m == nil:
		p.design.Rules = append(p.design.Rules, rest)
	case m == nil:
		return fmt.Errorf("a %s line belongs to a module; put a line such as \"module encoder\" before it", keyword)
	case keyword == "rule":
		m.Rules = append(m.Rules, rest)
	case keyword == "purpose":
		m.Purpose = append(m.Purpose, rest)
	case keyword == "files":
		return p.addFiles(textfile.List(rest))
	case keyword == "uses":
		m.Uses, m.usesLine = append(m.Uses, textfile.List(strings.ToLower(rest))...), number
	case keyword == "concerns":
		return m.addConcerns(textfile.List(strings.ReplaceAll(strings.ToLower(rest), "-", "_")))
	case keyword == "offers":
		p.openLine = number
		return p.addToOffer(rest)
	}
	return nil
}

var keywords = []string{"module", "purpose", "files", "uses", "concerns", "offers", "rule"}

func (p *parser) startModule(line int, names []string) error {
	switch {
	case len(names) != 1 || !validName.MatchString(names[0]):
		return fmt.Errorf("the module's name is %.40q, and must be one word of letters, digits, - and _", strings.Join(names, " "))
	case p.design.find(names[0]) != nil:
		return fmt.Errorf("there is already a module %s", names[0])
	}
	p.module = &Module{Name: names[0], line: line}
	p.design.Modules = append(p.design.Modules, p.module)
	return nil
}

func (p *parser) addFiles(patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || path.Ext(pattern) != ".go" || strings.ContainsAny(pattern, `/\`) {
			return fmt.Errorf("%.40q is not the name of a Go file, or a pattern such as queue*.go; a driver is one package, with no folders", pattern)
		}
		for _, other := range p.design.Modules {
			if other != p.module && (other.has(pattern) || slices.ContainsFunc(other.Files, (&Module{Files: []string{pattern}}).has)) {
				return fmt.Errorf("%.40q would put a file of %s in a second module", pattern, other.Name)
			}
		}
	}
	p.module.Files = append(p.module.Files, patterns...)
	return nil
}

func (m *Module) addConcerns(topics []string) error {
	known := []string{PlanTopic, ProfileTopic, WorkloadTopic}
	for operation := spec.Read; operation <= spec.Discard; operation++ {
		known = append(known, strings.ToLower(operation.String()))
	}
	for field := spec.FieldOp; field <= spec.FieldJoined; field++ {
		known = append(known, field.String())
	}
	for _, topic := range topics {
		if !slices.Contains(known, topic) {
			return fmt.Errorf("%.40q is no input, operation or field; a module may be concerned by %s", topic, strings.Join(known, ", "))
		}
	}
	m.Concerns = append(m.Concerns, topics...)
	return nil
}

func (p *parser) addToOffer(line string) error {
	line, opened := scanLine(line)
	p.open, p.depth = append(p.open, strings.TrimSpace(line)), p.depth+opened
	if p.depth > 0 {
		return nil
	}
	offer, err := parseOffer(strings.Join(p.open, "\n"))
	if err != nil {
		return err
	}
	p.open, p.depth = nil, 0
	for _, m := range p.design.Modules {
		if slices.ContainsFunc(m.Offers, func(other *Offer) bool { return other.Name == offer.Name }) {
			return fmt.Errorf("%s offers %s already", m.Name, offer.Name)
		}
	}
	p.module.Offers = append(p.module.Offers, offer)
	return nil
}

// finish checks what only the whole file shows, and returns the line at fault.
func (p *parser) finish() (line int, err error) {
	if p.open != nil {
		return p.openLine, errors.New("a bracket of this offer is never closed")
	}
	for _, m := range p.design.Modules {
		if len(m.Files) == 0 {
			return m.line, fmt.Errorf("the module %s has no files line", m.Name)
		}
		for _, used := range m.Uses {
			if p.design.find(used) == nil {
				return m.usesLine, fmt.Errorf("%s uses %.40q, but the modules are %s", m.Name, used, strings.Join(p.design.Names(), ", "))
			}
		}
	}
	return 0, nil
}
