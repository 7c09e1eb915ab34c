package regen

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim/regen/internal/modules"
)

// Modules is the lasting design of a driver in Go: its modules, the files of each, the declarations
// that each offers, and the modules that each may use.
type Modules struct {
	design *modules.Design
	// source is the file's text, with its comments.
	source string
}

// ReadModules parses a modules file.
func ReadModules(path string) (*Modules, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseModules(path, file)
}

func parseModules(name string, file io.Reader) (*Modules, error) {
	text, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	design, err := modules.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return &Modules{design, text}, nil
}

func modulesIn(name string, content []byte) (*Modules, error) {
	return parseModules(name, bytes.NewReader(content))
}

// named returns nil if there are no modules to hold a driver to.
func (m *Modules) named() *modules.Design {
	if m == nil || len(m.design.Names()) == 0 {
		return nil
	}
	return m.design
}

// Breach is one place where a driver does not keep to its modules.
type Breach struct {
	// Kind is "untouchable", "files", "interface" or "dependency".
	Kind string `json:"kind"`
	// Module is the one at fault, if one is.
	Module  string `json:"module"`
	Message string `json:"message"`
}

const maxBreaches = 50

// checkModules records the breaches of a driver that has been built from the folder.
func (l *loop) checkModules(ctx context.Context, r *Round, files filetree.Files, folder string) (passed bool, err error) {
	design := l.modules().named()
	if design == nil {
		return true, nil
	}
	var breaches []modules.Breach
	if entry, _ := driverEntry(files); entry != "." {
		breaches = []modules.Breach{{Kind: modules.Files, Message: "the driver has modules, so it must be Go source and not " + entry}}
	} else {
		l.step("%s: checking its modules", r.name())
		source, goRoot, err := artifact.BuildInputs(ctx, folder)
		if err != nil {
			return false, err
		}
		if breaches, err = design.Check(source, goRoot); err != nil {
			return false, fmt.Errorf("%w: the Go in %s builds the driver, but this Doorbell cannot type-check it; build Doorbell with that Go: %s",
				confine.ErrUnavailable, goRoot, words.Inert(err.Error()))
		}
	}
	if l.Plan.Touch != "" {
		breaches = append(design.CheckTouched(l.carried(), files, strings.Fields(l.Plan.Touch)), breaches...)
	}
	for _, b := range breaches[:min(len(breaches), maxBreaches)] {
		r.Breaches = append(r.Breaches, Breach{string(b.Kind), b.Module, words.Inert(b.Message)})
	}
	if len(breaches) > maxBreaches {
		r.note("breaches of the modules that are not shown", []string{fmt.Sprint(len(breaches) - maxBreaches)})
	}
	if len(breaches) > 0 {
		r.end(BrokeModules, r.breachLines()[0])
	}
	return len(breaches) == 0, nil
}
