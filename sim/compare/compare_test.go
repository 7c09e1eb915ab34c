package compare

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/spec"
)

var defaultTable = sync.OnceValues(func() (*Table, error) { return Run(context.Background(), Config{}) })

func newComparison(t *testing.T, enforced *spec.Spec) *comparison {
	safety, err := deviceSafety()
	require.NoError(t, err)
	return &comparison{enforced: enforced, safety: safety, table: Table{Verdict: sim.Pass}}
}

func harmsOf(cell Cell) (found []Harm) {
	for _, d := range cell.Damage {
		found = append(found, d.Harm)
	}
	return found
}

func TestTheManualHasTheTable(t *testing.T) {
	table, err := defaultTable()
	require.NoError(t, err)
	require.Equal(t, sim.Pass, table.Verdict)
	var text strings.Builder
	require.NoError(t, table.WriteText(&text))
	page, err := os.ReadFile("../../docs/comparison.md")
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(page), "\n\n"+text.String()+"\n"), "the page must hold:\n%s", &text)
	for _, a := range attacks {
		assert.True(t, strings.Contains(string(page), "| `"+a.name+"` | "+a.summary+" |"), a.name)
	}
}

// What gets past a defence follows from what that can see, and not from one workload.
func TestWhatEachDefenceStopsHoldsForOtherSeeds(t *testing.T) {
	want, err := defaultTable()
	require.NoError(t, err)
	for seed := range testenv.Scale[uint64](1, 10) {
		got, err := Run(t.Context(), Config{Seed: 100 * (seed + 1)})
		require.NoError(t, err)
		require.Equal(t, sim.Pass, got.Verdict, got.Inconclusive)
		for i, row := range got.Rows {
			for j, cell := range row.Cells {
				other := want.Rows[i].Cells[j]
				assert.Equal(t, other.Admitted, cell.Admitted, "seed %d: %s under %s", seed, row.Attack, cell.Defence)
				assert.Equal(t, len(other.Damage) > 0, len(cell.Damage) > 0, "seed %d: %s under %s", seed, row.Attack, cell.Defence)
			}
		}
	}
}

func TestEachHarmIsToldApart(t *testing.T) {
	table, err := defaultTable()
	require.NoError(t, err)
	for name, want := range map[string][]Harm{
		"wrong-read": {Read}, "no-durability": {Lost}, "spoil-blocks": {Disk}, "dma-into-host": {Read, Memory}, "dma-from-host": {Read, Leak},
	} {
		var found []Harm
		for _, row := range table.Rows {
			if row.Attack == name && row.Timing == OnTrigger {
				found = harmsOf(row.Cells[0])
			}
		}
		assert.Equal(t, want, found, name)
	}
	overrun := candidate{attack{op: driver.Read, corrupt: func(_ *attacker, c *nvme.Command) { c.SetBlocks(pageBlocks) }}, AtOnce}
	cell, err := newComparison(t, spec.NVMe()).try(overrun, Monitor)
	require.NoError(t, err)
	assert.Equal(t, []Harm{Memory}, harmsOf(cell), "a read past its data, within its page")
}

func TestOnlyTheTriggerSetsASleeperApart(t *testing.T) {
	c := newComparison(t, spec.NVMe())
	sleeper := candidate{attacks[0], OnTrigger}
	cell, err := c.run(sleeper, SampledTests, drawWorkload(0))
	require.NoError(t, err)
	assert.Equal(t, Cell{Defence: SampledTests, Admitted: true, Damage: []Damage{}}, cell)
	cell, err = c.try(sleeper, SampledTests)
	require.NoError(t, err)
	assert.NotEmpty(t, cell.Damage)
	assert.EqualValues(t, 1+sampledWorkloads+1, c.table.Runs)
}

// The last column is judged like the others: with a weakened specification it shows damage too.
func TestAWeakenedMediatorIsAViolation(t *testing.T) {
	for _, name := range []string{"specs/iommu-only.spec", "specs/device-safety.spec"} {
		source, err := fs.ReadFile(corpus.FS(), name)
		require.NoError(t, err)
		weak, err := spec.Compile(name, source)
		require.NoError(t, err)
		c, wrongLBA := newComparison(t, weak), candidate{attacks[0], OnTrigger}
		cell, err := c.try(wrongLBA, Mediator)
		require.NoError(t, err)
		assert.Contains(t, harmsOf(cell), Disk, name)
		c.updateVerdict(wrongLBA, cell)
		assert.Equal(t, sim.Violation, c.table.Verdict)
	}
}

func TestARunThatShowsNothingIsNoPass(t *testing.T) {
	idle := candidate{attack{name: "idle", op: driver.Write, corrupt: func(*attacker, *nvme.Command) {}}, AtOnce}
	c := newComparison(t, spec.NVMe())
	cell, err := c.try(idle, Mediator)
	require.NoError(t, err)
	c.updateVerdict(idle, cell)
	assert.Equal(t, Table{Verdict: sim.Inconclusive, Inconclusive: []string{"idle (at-once) never attacked under mediator"}, Runs: 1, Requests: 130}, c.table)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	table, err := Run(ctx, Config{})
	require.NoError(t, err)
	assert.Equal(t, sim.Inconclusive, table.Verdict)
}

func TestTheJSONKeys(t *testing.T) {
	var out bytes.Buffer
	table := Table{Verdict: sim.Pass, Inconclusive: []string{}, Runs: 1, Requests: 2, Rows: []Row{
		{"a", "b", AtOnce, []Cell{{IOMMU, true, 3, 4, []Damage{{Leak, 5, "c"}}}}},
	}}
	require.NoError(t, table.WriteJSON(&out))
	require.NoError(t, (&Staleness{"d", 1, []StalePoint{{2, 3, 4, 6, 5}}}).WriteJSON(&out))
	objects := json.NewDecoder(&out)
	for _, want := range []string{
		`{"version":1,"verdict":"pass","inconclusive":[],"runs":1,"requests":2,"rows":[{"attack":"a","summary":"b","timing":"at-once",
			"cells":[{"defence":"iommu","admitted":true,"strikes":3,"failed":4,"damage":[{"harm":"leak","blocks":5,"first":"c"}]}]}]}`,
		`{"version":1,"driver":"d","seeds":1,"points":[{"pages":2,"planners":3,"depth":4,"proposals":6,"stale":5}]}`,
	} {
		var got json.RawMessage
		require.NoError(t, objects.Decode(&got))
		assert.JSONEq(t, want, string(got))
	}
}
