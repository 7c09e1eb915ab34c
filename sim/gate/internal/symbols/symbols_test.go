package symbols

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhoseAFunctionIs(t *testing.T) {
	for name, want := range map[string]Origin{
		"main.main": Own, "driver.(*disk).plan": Own, "example.com/a/b.F[go.shape.struct { os/x.T }]": Own, doorbell + "mediator/driver/reference.New": Own,
		"runtime.mallocgc": Runtime, "internal/abi.F": Runtime, "gcWriteBarrier": Runtime, "type:.eq.runtime.g": Runtime, doorbell + "mediator/driver/guest.Serve": Runtime,
		"slices.Index[go.shape.[]main.T]": Helper, "memeqbody": Helper, "type:.eq.[2]main.T": Helper,
	} {
		assert.Equal(t, want, OfGo(name), name)
	}
	for name, want := range map[string]Origin{
		"on_dispatch": Own, "malloc": Runtime, "__wasm_call_ctors": Runtime, "memcmp": Helper,
		"_ZN6driver6Driver6forget17h27acbb7ebc150845E": Own, "_ZN3std2io5stdio5stdin17h27acbb7ebc150845E": Runtime,
		"_RNvCs1a2b_6driver4main": Own, "_RNvNtCs9z_4core9panicking5panic": Runtime,
	} {
		assert.Equal(t, want, Of(Demangle(name)), name)
	}
	assert.Equal(t, "driver::Driver::forget", Demangle("_ZN6driver6Driver6forget17h27acbb7ebc150845E"))
}

func TestGoFunctionsAreFoundInAnExecutable(t *testing.T) {
	path, err := os.Executable()
	require.NoError(t, err)
	image, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(GoFunctions(image), func(f GoFunction) bool { return ShortGo(f.Name) == "symbols.GoFunctions" }))
	assert.Nil(t, GoFunctions(append([]byte(goMagic+"\x01\x08"), slices.Repeat([]byte{0xff}, 200)...)))
}
