package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

func newLogCommand() *cobra.Command {
	return newGroup("log", "Read a mediator's commit log",
		newLogSubcommand("show", "Print each record of a commit log, and the intents in doubt", showLog),
		newLogSubcommand("verify", "Check a commit log's checksums, hash chain and outcomes", verifyLog),
	)
}

// logPrinter returns the log's error. It leaves write errors in out, for Flush to report.
type logPrinter func(out *bufio.Writer, log io.Reader, asJSON bool) error

func newLogSubcommand(name, short string, printer logPrinter) *cobra.Command {
	command := &cobra.Command{
		Use:   name + " FILE",
		Short: short,
		Long: short + ". A FILE of - is standard input.\n\n" +
			"Exits 0 for a sound log, even with a torn tail; 1 for damage; 2 for a file that is no log; 3 for one with no record.",
		Args: withUsage(cobra.ExactArgs(1)),
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		name, log := "standard input", cmd.InOrStdin()
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			name, log = args[0], file
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		logErr := printer(out, log, *asJSON)
		writeErr := out.Flush()
		if logErr == nil {
			return writeErr
		}
		err := errors.Join(fmt.Errorf("%s: %w", name, logErr), writeErr)
		switch {
		case errors.As(logErr, new(*commitlog.DamageError)):
			return exitWith(exitViolation, err)
		case errors.Is(logErr, errNoRecord):
			return exitWith(exitInconclusive, err)
		}
		return err
	}
	return command
}

// errNoRecord is no pass: a mediator's first act is to log its start, so this may be a log that was lost.
var errNoRecord = errors.New("the log holds no record, so there was nothing to verify")

// logVerdict ends the output of both commands.
type logVerdict struct {
	Verdict   string     `json:"verdict"`
	Damage    *logDamage `json:"damage,omitempty"`
	Bytes     int64      `json:"bytes"`
	TornBytes int64      `json:"torn_bytes"`
	Head      string     `json:"head"`
}

type logDamage struct {
	Offset int64  `json:"offset"`
	Reason string `json:"reason"`
}

// newLogVerdict is not ok for an error that says nothing about a log's soundness.
func newLogVerdict(err error, bytes, tornBytes int64, head commitlog.Hash) (_ logVerdict, ok bool) {
	verdict := logVerdict{Verdict: "pass", Bytes: bytes, TornBytes: tornBytes, Head: head.String()}
	if damage, isDamage := errors.AsType[*commitlog.DamageError](err); isDamage {
		verdict.Verdict, verdict.Damage = "violation", &logDamage{damage.Offset, damage.Reason}
	}
	if err == errNoRecord {
		verdict.Verdict = "inconclusive"
	}
	return verdict, err == nil || err == errNoRecord || verdict.Damage != nil
}

func (v logVerdict) print(out io.Writer) {
	if v.Damage != nil {
		fmt.Fprintf(out, "violation: damage at offset %d\n", v.Damage.Offset)
		return
	}
	if v.TornBytes > 0 {
		fmt.Fprintf(out, "torn tail: %d bytes at offset %d, which recovery cuts\n", v.TornBytes, v.Bytes)
	}
	fmt.Fprintf(out, "%s: %d bytes, head %s\n", v.Verdict, v.Bytes, v.Head)
}

func verifyLog(out *bufio.Writer, log io.Reader, asJSON bool) error {
	s, err := commitlog.Verify(log)
	if err == nil && s.Records == 0 {
		err = errNoRecord
	}
	verdict, ok := newLogVerdict(err, s.Bytes, s.TornBytes, s.Head)
	if !ok {
		return err
	}
	if asJSON {
		fmt.Fprintf(out, "%s\n", logJSON(struct {
			logVerdict
			Records       uint64   `json:"records"`
			Starts        uint64   `json:"starts"`
			Intents       uint64   `json:"intents"`
			Outcomes      uint64   `json:"outcomes"`
			Dropped       uint64   `json:"dropped"`
			InDoubt       uint64   `json:"in_doubt"`
			LatestInDoubt []uint64 `json:"latest_in_doubt,omitempty"`
		}{verdict, s.Records, s.Starts, s.Intents, s.Outcomes, s.Dropped, s.InDoubt, s.LatestInDoubt}))
		return err
	}
	fmt.Fprintf(out, "records: %d (starts %d, intents %d, outcomes %d, dropped %d)\n", s.Records, s.Starts, s.Intents, s.Outcomes, s.Dropped)
	fmt.Fprintf(out, "in doubt: %d", s.InDoubt)
	if s.InDoubt > 0 {
		fmt.Fprintf(out, ", latest %v", s.LatestInDoubt)
	}
	fmt.Fprintln(out)
	verdict.print(out)
	return err
}

func showLog(out *bufio.Writer, log io.Reader, asJSON bool) error {
	reader := commitlog.NewReader(log)
	// The JSON object is written in pieces, so that its records need not be held.
	const opening = `{"records":[`
	lead := opening
	record, err := reader.Next()
	if err == io.EOF {
		err = errNoRecord
	}
	for ; err == nil; record, err = reader.Next() {
		entry := newLogEntry(record)
		entry.InDoubt = newLogEntries(reader.InDoubt())
		if asJSON {
			entry.Hash = reader.Head().String()
			_, err = fmt.Fprintf(out, "%s\n%s", lead, logJSON(entry))
			lead = ","
		} else {
			printLogInDoubt(out, entry.InDoubt)
			_, err = fmt.Fprintf(out, "%8d %s\n", entry.Sequence, entry)
		}
		if err != nil {
			return err
		}
	}
	if err == io.EOF {
		err = nil
	}
	verdict, ok := newLogVerdict(err, reader.Offset(), reader.TornBytes(), reader.Head())
	switch inDoubt := newLogEntries(reader.InDoubt()); {
	case ok && asJSON:
		if lead == opening {
			fmt.Fprint(out, opening)
		}
		fmt.Fprintf(out, "\n],\"in_doubt\":%s,%s\n", logJSON(inDoubt), logJSON(verdict)[len("{"):])
	case ok:
		printLogInDoubt(out, inDoubt)
		verdict.print(out)
	}
	return err
}

func printLogInDoubt(out io.Writer, intents []logEntry) {
	for _, intent := range intents {
		fmt.Fprintf(out, "%8s in doubt: %d %s\n", "?", intent.Sequence, intent)
	}
}

// logEntry is a record, decoded for printing.
type logEntry struct {
	Sequence uint64 `json:"sequence"`
	Kind     string `json:"kind"`
	Request  uint64 `json:"request,omitempty"`

	Opcode string `json:"opcode,omitempty"`
	*logExtent
	Ranges    []logExtent `json:"ranges,omitempty"`
	FUA       bool        `json:"fua,omitempty"`
	Command   string      `json:"command,omitempty"`
	SideBytes int         `json:"side_bytes,omitempty"`

	Intent uint64 `json:"intent,omitempty"`
	Status string `json:"status,omitempty"`

	InDoubt []logEntry `json:"in_doubt,omitempty"`
	Hash    string     `json:"hash,omitempty"`
}

type logExtent struct {
	LBA    nvme.LBA    `json:"lba"`
	Blocks nvme.Blocks `json:"blocks"`
}

func newLogEntries(records []commitlog.Record) []logEntry {
	entries := make([]logEntry, len(records))
	for i := range records {
		entries[i] = newLogEntry(&records[i])
	}
	return entries
}

func newLogEntry(record *commitlog.Record) logEntry {
	entry := logEntry{Sequence: record.Sequence, Request: record.Request, Intent: record.Intent}
	switch record.Kind {
	case commitlog.Start:
		entry.Kind = "start"
	case commitlog.Intent:
		entry.Kind = "intent"
		entry.decode((*nvme.Command)(&record.Command), record.Side)
	case commitlog.Outcome:
		entry.Kind, entry.Status = "outcome", nvme.Status(record.Status).String()
	case commitlog.Dropped:
		entry.Kind = "dropped"
	}
	return entry
}

func (e *logEntry) decode(command *nvme.Command, side []byte) {
	e.Opcode, e.Command, e.SideBytes = command.Opcode().String(), fmt.Sprintf("%x", command[:]), len(side)
	switch command.Opcode() {
	case nvme.OpRead, nvme.OpWrite, nvme.OpWriteZeroes, nvme.OpWriteUncorrectable, nvme.OpCompare, nvme.OpVerify:
		e.logExtent, e.FUA = &logExtent{command.LBA(), command.Blocks()}, command.FUA()
	case nvme.OpDatasetManagement:
		for i := range min(command.Ranges(), len(side)/nvme.RangeBytes) {
			r := nvme.RangeAt(side, i)
			e.Ranges = append(e.Ranges, logExtent{r.LBA, r.Blocks})
		}
	}
}

func (e logEntry) String() string {
	if e.Kind == "start" {
		return e.Kind
	}
	line := fmt.Appendf(nil, "%-7s request=%d", e.Kind, e.Request)
	if e.Opcode != "" {
		line = fmt.Appendf(line, " %s", e.Opcode)
	}
	extents := e.Ranges
	if e.logExtent != nil {
		extents = []logExtent{*e.logExtent}
	}
	for _, extent := range extents {
		line = fmt.Appendf(line, " lba=%d blocks=%d", extent.LBA, extent.Blocks)
	}
	if e.FUA {
		line = append(line, " fua"...)
	}
	if e.Intent != 0 {
		line = fmt.Appendf(line, " intent=%d", e.Intent)
	}
	if e.Status != "" {
		line = fmt.Appendf(line, " status=%s", e.Status)
	}
	return string(line)
}

// logJSON is for this file's own types, which always marshal.
func logJSON[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
