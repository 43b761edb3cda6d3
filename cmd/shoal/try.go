package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// Unless told otherwise, a trial takes so many records, and allows so long for each.
const trialRecords, trialTimeout = 100, 10 * time.Second

// trialRequest is a job on a few records.
type trialRequest struct {
	jobRequest
	records int
}

func (a *app) trialRequest(command *cobra.Command) *trialRequest {
	r := &trialRequest{jobRequest{app: a}, trialRecords}
	r.jobFlags(command)
	command.Flags().VarP(countFlag{&r.records, 1, 1_000_000}, "records", "n", "how many of each input's first records to take")
	return r
}

func (a *app) tryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "try JOB [INPUT]...",
		Short: "Run a job on a few records, and show each step",
		Long: `Run a job on its own sample, or on the first records of an input, and show what
each step took and gave. It fails if the sample's result is not what the job
expects, and warns if the combiner changes the answer.`,
		Example: "  shoal try job.star\n  shoal try job.go shoal:/logs -n 20",
		Args:    arguments(1, unlimited),
	}
	r := a.trialRequest(command)
	r.sandboxFlags(command, trialTimeout.String())
	command.RunE = func(_ *cobra.Command, args []string) error {
		defer r.close()
		trial, err := r.trial(command.Context(), args)
		if err != nil {
			return err
		}
		report, err := trial.Try(command.Context())
		if !a.json {
			err = cmp.Or(err, printReport(report))
		} else if err == nil {
			err = printJSON(report)
		}
		for _, warning := range report.Warnings {
			notef("warning: %s", warning)
		}
		if err == nil && report.Mismatch != "" {
			return fmt.Errorf("the result is not what %s expects: %s", r.spec.Job, report.Mismatch)
		} else if err == nil && report.Checked && !a.json {
			notef("the result is what %s expects", r.spec.Job)
		}
		return err
	}
	return a.reports(command)
}

func (r *trialRequest) trial(ctx context.Context, args []string) (_ *jobs.Trial, err error) {
	if err = r.parseFlags(); err == nil {
		err = r.findJob(args[0])
	}
	byPath := make([][]jobs.TrialFile, len(args)-1)
	for i := 0; i < len(byPath) && err == nil; i++ {
		byPath[i], err = r.trialFiles(ctx, args[1+i])
	}
	if err == nil {
		err = r.findSideFiles(ctx)
	}
	if err == nil {
		err = r.buildHere(ctx)
	}
	if err != nil {
		return nil, err
	}
	r.spec.TimeoutSeconds = cmp.Or(r.spec.TimeoutSeconds, trialTimeout.Seconds())
	return r.machine().Trial(ctx, r.spec, byPath, r.records)
}

func (r *trialRequest) trialFiles(ctx context.Context, input string) (files []jobs.TrialFile, _ error) {
	if !inCluster(input) && !isStream(input) {
		return jobs.LocalTrialFiles(input)
	} else if !inCluster(input) {
		return []jobs.TrialFile{{Path: input, Open: func() (io.ReadCloser, error) {
			stream, err := openStream(input)
			return io.NopCloser(interruptible(ctx, stream)), err
		}}}, nil
	}
	c, err := r.client()
	if err != nil {
		return nil, err
	}
	top, _ := names.Clean(input) // the listing refuses a bad one
	err = c.Each(ctx, client.Glob(input), api.Data, func(e api.Entry) error {
		files = append(files, jobs.TrialFile{Path: names.Scheme + e.Path, NameAt: len(names.Scheme) + jobs.NameAt(top, e.Path), Open: func() (io.ReadCloser, error) {
			from, to := io.Pipe()
			go func() { to.CloseWithError(c.Cat(ctx, to, client.Path(e.Path))) }()
			return from, nil
		}})
		return nil
	})
	return files, err
}

func printReport(report jobs.Report) error {
	var text strings.Builder
	stages := 0
	for i, step := range report.Steps {
		// Within a stage each step feeds the next. The first reads an input, or any earlier stages.
		if i == 0 || report.Steps[i-1].Stage != step.Stage {
			stages++
			fmt.Fprintf(&text, "stage %d, %.1f ms\n  %s: gave ", stages, 1000*step.Seconds, printable(step.Name))
		} else {
			fmt.Fprintf(&text, "  %s: took %s, gave ", printable(step.Name), humanize.Comma(int64(report.Steps[i-1].Records)))
		}
		text.WriteString(counted(step.Records, "record", "records"))
		for _, record := range step.First {
			fields := strings.Split(strings.TrimSuffix(record, "\n"), "\t")
			for i := range fields {
				fields[i] = printable(fields[i])
			}
			fmt.Fprintf(&text, "\n      %s", strings.Join(fields, "\t"))
		}
		if step.Records > len(step.First) {
			text.WriteString("\n      …")
		}
		text.WriteString("\n")
	}
	for _, name := range slices.Sorted(maps.Keys(report.Counters)) {
		if name != "input_records" && name != "output_records" {
			fmt.Fprintf(&text, "counter %s: %s\n", printable(name), humanize.Comma(report.Counters[name]))
		}
	}
	_, err := os.Stdout.WriteString(text.String())
	return err
}
