package regen

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/regen/internal/modules"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

const (
	proposalFile        = "proposed.spec"
	modulesProposalFile = "proposed.modules"
)

// Proposal is a generator's change to the specification. It is never applied.
type Proposal struct {
	Path string `json:"path"`
	// Diff is nil if the proposal does not compile, and then Error says why.
	Diff  *diff.Report `json:"diff"`
	Error string       `json:"error"`
}

// ModulesProposal is a generator's change to the modules. It is never applied.
type ModulesProposal struct {
	Path string `json:"path"`
	// Changes has a line for each difference. If the proposal cannot be read, Error says why.
	Changes []string `json:"changes"`
	Error   string   `json:"error"`
}

// readProposal returns the file that the generator proposes, or else its edit of the original, or else nil.
func (l *loop) readProposal(root *os.Root, r *Round, name, original, what string, maxBytes int64) []byte {
	if !isIn(root, name) {
		if name = original; l.isIntact(root, name) || l.blueprint[name] == nil && !isIn(root, name) {
			return nil
		}
	}
	source, err := filetree.Read(root, name, maxBytes)
	if err != nil {
		r.note("a change to the "+what+" was ignored", []string{err.Error()})
	}
	return source
}

func (l *loop) saveSpecProposal(root *os.Root, r *Round) error {
	source := l.readProposal(root, r, proposalFile, specFile, "specification", spec.MaxSourceBytes)
	if source == nil {
		return nil
	}
	r.Proposal = &Proposal{Path: filepath.Join(r.Folder, proposalFile)}
	if proposed, err := spec.Compile(proposalFile, source); err != nil {
		r.Proposal.Error = words.Inert(err.Error())
	} else {
		r.Proposal.Diff = diff.Compare(l.spec(), proposed)
	}
	return filetree.Files{proposalFile: source, "proposed.diff": []byte(r.Proposal.text())}.Write(r.Folder)
}

func (l *loop) saveModulesProposal(root *os.Root, r *Round) error {
	source := l.readProposal(root, r, modulesProposalFile, modulesFile, "modules", maxTextBytes)
	if source == nil {
		return nil
	}
	p := &ModulesProposal{Path: filepath.Join(r.Folder, modulesProposalFile), Changes: []string{}}
	if proposed, err := modulesIn(modulesProposalFile, source); err != nil {
		p.Error = words.Inert(err.Error())
	} else {
		for _, change := range modules.Compare(l.modules().named(), proposed.design) {
			p.Changes = append(p.Changes, words.Defuse(words.Printable(change.Text)))
		}
	}
	r.ModulesProposal = p
	return filetree.Files{modulesProposalFile: source}.Write(r.Folder)
}

func (p *Proposal) text() string {
	if p.Diff == nil {
		return "it does not compile: " + p.Error + "\n"
	}
	return p.Diff.String()
}

func (p *ModulesProposal) text() string {
	if p.Error != "" {
		return "it cannot be read: " + p.Error + "\n"
	} else if len(p.Changes) == 0 {
		return "it changes only comments or layout\n"
	}
	return strings.Join(p.Changes, "\n") + "\n"
}
