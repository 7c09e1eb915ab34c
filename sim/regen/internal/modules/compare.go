package modules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
)

// Change is a difference between two designs.
type Change struct {
	// Text says what was added or removed, in one line.
	Text string
	// Concerns names the modules of the later design that may have to follow it.
	Concerns []string
}

// Compare lists what differs between two designs. Either may be nil.
func Compare(before, after *Design) (changes []Change) {
	before, after = cmp.Or(before, new(Design)), cmp.Or(after, new(Design))
	for _, text := range words.LineChanges(prefixed("rule ", before.Rules), prefixed("rule ", after.Rules)) {
		changes = append(changes, Change{"in the whole driver, " + text, after.Names()})
	}
	for _, old := range before.Modules {
		if after.find(old.Name) == nil {
			changes = append(changes, Change{"the module " + old.Name + " is gone", after.namesWhere(func(m *Module) bool {
				was := before.find(m.Name)
				return was != nil && slices.Contains(was.Uses, old.Name)
			})})
		}
	}
	for _, m := range after.Modules {
		old := before.find(m.Name)
		if old == nil {
			changes = append(changes, Change{"the module " + m.Name + " is new", []string{m.Name}})
			old = new(Module)
		}
		for _, text := range words.LineChanges(old.facts(), m.facts()) {
			changes = append(changes, Change{"in " + m.Name + ", " + text, after.namesWhere(func(other *Module) bool {
				return other == m || strings.HasPrefix(text, "was: offers ") && slices.Contains(other.Uses, m.Name)
			})})
		}
	}
	return changes
}

// facts are a module's lines, with one value to each, so that neither their order nor their layout is a change.
func (m *Module) facts() []string {
	facts := slices.Concat(prefixed("purpose ", m.Purpose), prefixed("files ", m.Files), prefixed("uses ", m.Uses), prefixed("concerns ", m.Concerns), prefixed("rule ", m.Rules))
	for _, offer := range m.Offers {
		facts = append(facts, "offers "+offer.Text)
	}
	return facts
}

func prefixed(prefix string, values []string) (lines []string) {
	for _, value := range values {
		lines = append(lines, prefix+value)
	}
	return lines
}
