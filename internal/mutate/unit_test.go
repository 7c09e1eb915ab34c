package main

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

func TestASampleOutlastsAChangeToTheCode(t *testing.T) {
	var all []*mutant
	for i := range 100 {
		all = append(all, &mutant{name: fmt.Sprint("mutant", i)})
	}
	before := take(10, all)
	require.Len(t, before, 10)
	slices.Reverse(all)
	after := take(9, slices.DeleteFunc(all, func(m *mutant) bool { return m == before[3] }))
	assert.Equal(t, slices.Delete(before, 3, 4), after)
	assert.Len(t, take(10, after), 9)
}

func TestAPackagesOwnTestsCatchOnlyWhatTheyLookAt(t *testing.T) {
	testenv.NeedLong(t)
	j := job{options: options{unit: "internal/mutate/testdata/halftested"}, root: checkout(t)}
	var err error
	j.all, err = loadCode(j.root, unitTargets(j.unit))
	require.NoError(t, err)
	survivors, err := j.runUnit(io.Discard, j.all)
	require.NoError(t, err)
	assert.Equal(t, []string{"halftested.Both/omit:b survives"}, survivors)
}
