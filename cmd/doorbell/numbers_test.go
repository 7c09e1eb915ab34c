package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryWholeNumberIsDecimalOrHexadecimal(t *testing.T) {
	eachFlag(newRootCommand(), func(_ *cobra.Command, flag *pflag.Flag) {
		if !strings.Contains(flag.Value.Type(), "int") {
			return
		}
		for text, want := range map[string]string{"010": "10", "0098": "98", "0": "0", "000": "0", "0x10": "16", "0XfF": "255", "1_000": "1000", "0_10": "10"} {
			require.NoError(t, flag.Value.Set(text), flag.Name)
			assert.Equal(t, want, flag.Value.String(), "--%s %s", flag.Name, text)
		}
	})
}

func TestABadValueGetsOurOwnMessage(t *testing.T) {
	eachFlag(newRootCommand(), func(cmd *cobra.Command, flag *pflag.Flag) {
		bad := []string{"many", "", "1e999", "0b11", "0o17", "1,000"}
		if kind := flag.Value.Type(); strings.HasPrefix(kind, "string") {
			return
		} else if strings.Contains(kind, "int") {
			bad = append(bad, "1.5", "0x", "99999999999999999999")
		}
		for _, text := range bad {
			var stderr strings.Builder
			assert.Equal(t, exitUsage, execute(append(strings.Fields(cmd.CommandPath())[1:], "--"+flag.Name+"="+text), io.Discard, &stderr))
			assert.Contains(t, stderr.String(), "--"+flag.Name+` is "`+text+`": want `)
		}
	})
}
