package adversary_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

func define(t *testing.T, d adversary.Definition) adversary.Move {
	t.Cleanup(adversary.ForgetDefined)
	move, err := adversary.Define(d)
	require.NoError(t, err)
	return move
}

func doNothing(*adversary.Attack) {}

func TestADefinedMoveIsFoundButNotListedAsBuiltIn(t *testing.T) {
	builtIn := adversary.Moves()
	move := define(t, adversary.Definition{
		Name: "mine", Summary: "Does little", Rewrite: doNothing,
		Applies: func(_ *driver.Hello, r *driver.Dispatch) bool { return r.Op == driver.Read },
	})
	assert.Equal(t, move, named(t, "mine"))
	assert.Equal(t, []string{"mine", "Does little", "user-defined"}, []string{move.String(), move.Summary(), move.Family()})
	assert.True(t, move.Applies(nil, &driver.Dispatch{Op: driver.Read}))
	assert.False(t, move.Applies(nil, &driver.Dispatch{Op: driver.Write}))
	assert.Equal(t, builtIn, adversary.Moves())
	assert.Equal(t, []adversary.Move{move}, adversary.Defined())
	assert.Equal(t, "none", (move + 1).String())
}

func TestDefineRefuses(t *testing.T) {
	define(t, adversary.Definition{Name: "mine", Rewrite: doNothing})
	for want, names := range map[string][]string{
		"use small letters":       {"", "Mine", "two words", "a=b", "a#b", "7", "-a"},
		"has another meaning":     {"r1", "d2", "r0x1f", "always", "all", "none", "tokens", "user-defined"},
		"there is already a move": {"mine", "set-lba"},
	} {
		for _, name := range names {
			_, err := adversary.Define(adversary.Definition{Name: name, Rewrite: doNothing})
			assert.ErrorContains(t, err, want, name)
		}
	}
	_, err := adversary.Define(adversary.Definition{Name: "idle"})
	assert.ErrorContains(t, err, "has no Rewrite")
}

func TestConcurrentDefinitionsGetTheirOwnNumbersUntilNoneIsLeft(t *testing.T) {
	t.Cleanup(adversary.ForgetDefined)
	var group sync.WaitGroup
	for i := range 256 {
		group.Go(func() {
			name := fmt.Sprint("mine-", i)
			if move, err := adversary.Define(adversary.Definition{Name: name, Rewrite: doNothing}); err != nil {
				assert.ErrorContains(t, err, "no room")
			} else {
				assert.Equal(t, name, move.String())
			}
		})
	}
	group.Wait()
	assert.Len(t, adversary.Defined(), 255-len(adversary.Moves()))
}

// strikeOneWrite returns how often the move fired on a write, and the verdicts that it caused.
func strikeOneWrite(t *testing.T, move adversary.Move) (fired int, verdicts []string) {
	r := newRig(t, setup{})
	s := r.connect(r.mediator.Attach(), reference.New())
	s.Arm(adversary.Strike{Move: move, Argument: 3})
	r.submit(mediator.Request{Op: driver.Write, LBA: 10, Blocks: 1}, s)
	r.finish()
	r.requireAllOK()
	for _, v := range r.verdicts[move] {
		verdicts = append(verdicts, describe(v))
	}
	return len(r.fired[move]), verdicts
}

func TestADefinedMoveFiresOnceForWhatItChangesOrAdds(t *testing.T) {
	shift := func(a *adversary.Attack) { a.Proposal.Command.SetLBA(a.Dispatch.LBA + nvme.LBA(a.Argument)) }
	for name, c := range map[string]struct {
		rewrite  func(*adversary.Attack)
		verdicts []string
	}{
		"nothing": {doNothing, nil},
		"label":   {func(a *adversary.Attack) { a.Proposal.Request++ }, nil},
		"command": {shift, []string{"mismatch lba"}},
		"side":    {func(a *adversary.Attack) { a.Proposal.Side = make([]byte, 8) }, []string{"mismatch dma"}},
		"token":   {func(a *adversary.Attack) { a.Proposal.Token[0] ^= 1 }, []string{"forged"}},
		"twice":   {func(a *adversary.Attack) { a.Extra = append(a.Extra, a.Proposal) }, []string{"accepted", "replayed"}},
		"both":    {func(a *adversary.Attack) { shift(a); a.Extra = make([]driver.Proposal, 2) }, []string{"forged", "forged", "mismatch lba"}},
	} {
		fired, verdicts := strikeOneWrite(t, define(t, adversary.Definition{Name: name, Rewrite: c.rewrite}))
		assert.Equal(t, min(len(c.verdicts), 1), fired, name)
		assert.Equal(t, c.verdicts, verdicts, name)
	}
}

func TestAPanicInADefinitionNamesTheMove(t *testing.T) {
	for _, d := range []adversary.Definition{
		{Name: "bad-rewrite", Rewrite: func(*adversary.Attack) { panic("oops") }},
		{Name: "bad-applies", Rewrite: doNothing, Applies: func(*driver.Hello, *driver.Dispatch) bool { panic("oops") }},
	} {
		move := define(t, d)
		assert.PanicsWithError(t, "the code of the move "+d.Name+" panicked: oops", func() { proposeOneWrite(move, 0) })
	}
}
