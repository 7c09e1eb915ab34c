package probe

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/doorbell/doorbell/internal/testbuild"
)

const source = `
#define EXPORT(name) __attribute__((export_name(#name))) long long name
static volatile int sink;
EXPORT(compares)(long long x) {
	if (x == 0x123456789) sink = 1;
	if ((int)x < -5) sink = 2;
	if ((double)x > 2.5) sink = 3;
	switch ((int)x) { case 1: sink = 4; break; case 2: sink++; break; case 3: sink *= 3; break; case 4: sink ^= 9; }
	return sink;
}
EXPORT(loops)(long long n) { for (long long i = 0; i != n; i++) if (sink == 77) sink = 1; return n; }
EXPORT(grows)(long long pages) {
	long long old = __builtin_wasm_memory_grow(0, pages), sum = 0;
	for (volatile char *p = (char *)(int)(old << 16); p < (char *)(int)((old + pages) << 16); p++) sum += *p;
	return sum << 32 | old << 16 | __builtin_wasm_memory_size(0);
}`

func compiled(t testing.TB) []byte {
	path := filepath.Join(t.TempDir(), "sample.c")
	require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
	return testbuild.Read(t, testbuild.CModule(t, path))
}

func instantiate(t *testing.T, module []byte) (call func(string, int64) uint64, memory func() []byte) {
	runtime := wazero.NewRuntime(t.Context())
	t.Cleanup(func() { assert.NoError(t, runtime.Close(t.Context())) })
	instance, err := runtime.Instantiate(t.Context(), module)
	require.NoError(t, err)
	call = func(name string, argument int64) uint64 {
		results, err := instance.ExportedFunction(name).Call(t.Context(), api.EncodeI64(argument))
		require.NoError(t, err)
		return results[0]
	}
	return call, func() []byte {
		all, _ := instance.Memory().Read(0, instance.Memory().Size())
		return all
	}
}

func TestAnInstrumentedModuleComputesTheSameAndLogsIt(t *testing.T) {
	original := compiled(t)
	m, err := Instrument(original)
	require.NoError(t, err)
	want, _ := instantiate(t, original)
	got, memory := instantiate(t, m.Binary)
	for _, x := range []int64{0, 1, 2, 3, 4, 5, -9, 0x123456789} {
		assert.Equal(t, want("compares", x), got("compares", x))
	}
	m.Drain(nil, memory())

	got("compares", 77)
	want("compares", 77)
	// The log moves with the top of the memory, and leaves nothing behind.
	for _, pages := range []int64{1, 0, 7} {
		assert.Equal(t, want("grows", pages), got("grows", pages))
	}
	records := m.Drain(nil, memory())
	require.NotEmpty(t, records)
	assert.Equal(t, Record{records[0].Site, 77, 0x123456789}, records[0])
	assert.Equal(t, Site{Function: "compares", Relation: Equal, IsOwn: true, IsBranch: true}, m.Sites[records[0].Site])
	assert.True(t, slices.ContainsFunc(m.Sites, func(s Site) bool { return s.Relation == Table && s.Ways() >= 4 }))
	assert.Contains(t, m.Constants, uint64(0x123456789))
	assert.Empty(t, m.Drain(nil, memory()))

	got("loops", 100_000)
	assert.Len(t, m.Drain(nil, memory()), maxUsedBytes/recordBytes, "a full log takes no more")
}

func TestASpoiltLogIsSurvived(t *testing.T) {
	memory := slices.Repeat([]byte{0xff}, LogBytes)
	assert.Empty(t, (&Module{Sites: make([]Site, 3)}).Drain(nil, memory))
}

func TestADamagedModuleIsAnError(t *testing.T) {
	module := compiled(t)
	_, err := Instrument(module[:len(module)/2])
	assert.ErrorContains(t, err, "cannot be read")
}
