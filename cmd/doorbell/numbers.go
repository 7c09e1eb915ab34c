package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// wantedValues says what a flag of each type takes.
var wantedValues = map[string]string{
	"int":      "a whole number in decimal or with 0x, of up to 18 digits",
	"uint32":   "a whole number in decimal or with 0x, from 0 to 4294967295",
	"uint64":   "a whole number in decimal or with 0x, from 0 to 18446744073709551615",
	"float64":  "a number with a point for its fraction, such as 0.4",
	"duration": "a time with a unit, such as 500ms, 90s or 1h30m",
	"bool":     "true or false, or no value",
}

func explainBadValue(err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if wanted, known := wantedValues[bad.GetFlag().Value.Type()]; known {
			return fmt.Errorf("--%s is %q: want %s", bad.GetFlag().Name, bad.GetValue(), wanted)
		}
	}
	return err
}

// readNumbersInDecimal keeps pflag from reading 010 as eight, in the command and all below it.
func readNumbersInDecimal(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if integerType.MatchString(flag.Value.Type()) {
			flag.Value = decimalValue{flag.Value}
		}
	})
	for _, below := range cmd.Commands() {
		readNumbersInDecimal(below)
	}
}

var (
	integerType = regexp.MustCompile(`^u?int\d*$`)
	// integerText has the sign and the digits, less any zeros before decimal ones.
	integerText = regexp.MustCompile(`^([+-]?)(?:(0[xX][[:xdigit:]_]+)|(?:0_?)*(\d[\d_]*))$`)
)

type decimalValue struct{ pflag.Value }

func (v decimalValue) Set(text string) error {
	parts := integerText.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("it is not in decimal or 0x")
	}
	return v.Value.Set(parts[1] + parts[2] + parts[3])
}

// parseWhole is for a number that is part of a flag's value.
func parseWhole(text string, bits int) (uint64, error) {
	if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		return strconv.ParseUint(digits, 16, bits)
	}
	return strconv.ParseUint(text, 10, bits)
}
