package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/explore"
	"github.com/doorbell/doorbell/sim/scenario"
)

type exploreFlags struct {
	config   explore.Config
	specPath string
	duration time.Duration
	json     bool
}

func newExploreCommand() *cobra.Command {
	var f exploreFlags
	cmd := &cobra.Command{
		Use:   "explore",
		Short: "Try every order of events and every kind of move, within small bounds",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags, bounds, defaults := cmd.Flags(), &f.config.Bounds, explore.DefaultBounds()
	flags.IntVar(&bounds.Requests, "requests", defaults.Requests, "submit `N` requests")
	flags.IntVar(&bounds.Slots, "slots", defaults.Slots, "give the mediator `N` slots")
	flags.IntVar(&bounds.Drivers, "drivers", defaults.Drivers, "share the requests among up to `N` drivers")
	flags.IntVar(&bounds.Moves, "moves", defaults.Moves, "make up to `N` hostile moves")
	flags.IntVar(&bounds.Crashes, "crashes", defaults.Crashes, "crash or cut the power up to `N` times")
	flags.IntVar(&bounds.Expiries, "expiries", defaults.Expiries, "let the tokens expire up to `N` times")
	flags.StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the NVMe one")
	flags.IntVar(&f.config.Jobs, "jobs", 0, "do `J` runs at once (default: one for each core)")
	flags.DurationVar(&f.duration, "duration", 0, "give up after the time `D`, such as 10m")
	flags.StringVar(&f.config.OutDir, "out", "doorbell-out", "write the scenario of each violation into `DIR`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object instead of text")
	return cmd
}

func (f *exploreFlags) run(cmd *cobra.Command) (err error) {
	config := f.config
	if cmd.Flags().Changed("jobs") && (config.Jobs < 1 || config.Jobs > explore.MaxJobs) {
		return fmt.Errorf("--jobs must be from 1 to %d", explore.MaxJobs)
	}
	if cmd.Flags().Changed("duration") && f.duration <= 0 {
		return errors.New("--duration must be above zero")
	}
	if config.Spec, err = loadSpec(f.specPath); err != nil {
		return err
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	if f.duration > 0 {
		ctx, stop = context.WithTimeout(ctx, f.duration)
		defer stop()
	}
	update, done := showProgress(cmd.ErrOrStderr(), 0)
	config.OnProgress = update
	found, err := explore.Run(ctx, config)
	done()
	if found == nil {
		return err
	}
	write := writeExploration
	if f.json {
		write = writeExplorationJSON
	}
	return exitWith(verdictStatuses[found.Verdict], errors.Join(err, write(cmd.OutOrStdout(), found)))
}

func writeExploration(w io.Writer, r *explore.Report) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "kind\tmove\tmade")
	for _, m := range r.Moves {
		fmt.Fprintf(table, "%s\t%s %d\t%d\n", m.Kind, m.Name, m.Argument, m.Times)
	}
	b := r.Bounds
	fmt.Fprintf(table, "\nbounds\trequests %d, slots %d, drivers %d, moves %d, crashes %d, expiries %d\n",
		b.Requests, b.Slots, b.Drivers, b.Moves, b.Crashes, b.Expiries)
	for _, workload := range r.Workloads {
		fmt.Fprintf(table, "workload\t%s\n", strings.Join(stepLines(workload), "; "))
	}
	var rejections []string
	for _, count := range r.Rejections {
		rejections = append(rejections, fmt.Sprint(count.Name, " ", count.Times))
	}
	fmt.Fprintf(table, "rejections\t%s\n\n", strings.Join(rejections, ", "))
	table.Flush()

	for _, v := range r.Violations {
		fmt.Fprintf(&out, "%s: %s\n    %s\n  blame:    %s\n", v.Check, v.Message, strings.Join(v.Events, "\n    "), v.Blame)
		if v.Path != "" {
			fmt.Fprintf(&out, "  scenario: %s\n", v.Path)
		}
		fmt.Fprintln(&out)
	}
	for _, reason := range r.Inconclusive {
		fmt.Fprintln(&out, "inconclusive:", reason)
	}
	extent := "not finished"
	if r.Finished {
		extent = "finished"
	}
	fmt.Fprintf(&out, "%s: %s; %d states and %d transitions (%d crashes and power cuts) in %v\ndigest %016x\n",
		strings.ToUpper(string(r.Verdict)), extent, r.States, r.Transitions, r.Interruptions, r.Elapsed.Round(time.Millisecond), r.Digest)
	_, err := io.WriteString(w, out.String())
	return err
}

func stepLines(steps []scenario.Step) (lines []string) {
	for _, step := range steps {
		lines = append(lines, step.String())
	}
	return lines
}

// explorationVersion changes only if a key changes its meaning. Keys may be added.
const explorationVersion = 1

// writeExplorationJSON writes no time, so the same search gives the same bytes.
func writeExplorationJSON(w io.Writer, r *explore.Report) error {
	type object = map[string]any
	workloads, moves, violations, rejections := [][]string{}, []object{}, []object{}, object{}
	for _, workload := range r.Workloads {
		workloads = append(workloads, stepLines(workload))
	}
	for _, m := range r.Moves {
		moves = append(moves, object{"kind": m.Kind, "move": m.Name, "argument": m.Argument, "made": m.Times})
	}
	for _, v := range r.Violations {
		violations = append(violations, object{
			"check": v.Check, "blame": v.Blame, "seed": 0, "message": v.Message, "events": append([]string{}, v.Events...), "scenario": v.Path,
		})
	}
	for _, count := range r.Rejections {
		rejections[count.Name] = count.Times
	}
	b := r.Bounds
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(object{
		"version": explorationVersion, "verdict": r.Verdict, "finished": r.Finished,
		"bounds": object{
			"requests": b.Requests, "slots": b.Slots, "drivers": b.Drivers, "moves": b.Moves, "crashes": b.Crashes, "expiries": b.Expiries,
		},
		"workloads": workloads, "moves": moves,
		"states": r.States, "runs": r.Transitions, "interruptions": r.Interruptions, "requests": r.Requests,
		"digest": fmt.Sprintf("%016x", r.Digest), "rejections": rejections,
		"violations": violations, "inconclusive": append([]string{}, r.Inconclusive...),
	})
}
