package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/client"
)

// jobError is a job that did not end well.
type jobError struct{ jobs.Status }

func (e jobError) Error() string {
	job := "the job"
	if e.Coordinator != "" {
		job = "job " + e.ID
	}
	if e.State == jobs.Cancelled {
		return job + " was cancelled"
	}
	cause := strings.TrimSpace(e.Status.Error) // a job's own message may end with a line end
	own := !isBuiltin(e.Job) || e.Job == plan.Exec
	switch {
	case e.Debuggable:
		return fmt.Sprintf("%s; step through that record with 'shoal debug --failed %s'", cause, e.ID)
	case e.Coordinator == "" && own:
		return cause
	case own:
		return fmt.Sprintf("%s; see 'shoal logs %s'", cause, e.ID)
	}
	return job + " failed: " + cause
}

// reportEnd tells how a job ended, and is an error unless it is done.
func (a *app) reportEnd(status jobs.Status) error {
	if a.json {
		if err := printJSON(status); err != nil {
			return err
		}
	}
	if status.State != jobs.Done {
		return jobError{status}
	}
	if status.Output != "" && isTerminal(os.Stderr) {
		notef("wrote %s to %s in %s", counted(status.Parts, "file", "files"), status.Output, elapsed(status))
	}
	return nil
}

func (r *runRequest) reportEnd(status jobs.Status) error {
	if r.watch != nil {
		r.watch(status)
	}
	if status.State == jobs.Done && r.spec.Output != "" && status.Copies > 0 {
		noteCopies(blocks.Copies{Made: status.Copies, Wanted: cmp.Or(r.spec.Copies, place.DefaultCopies)})
	}
	return r.app.reportEnd(status)
}

func elapsed(status jobs.Status) string {
	took := time.Duration(status.Seconds * float64(time.Second))
	if took < time.Minute {
		return took.Round(10 * time.Millisecond).String()
	}
	return took.Round(time.Second).String()
}

func (a *app) jobsCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "jobs",
		Short: "List the cluster's jobs",
		Args:  arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			all, err := c.Jobs(command.Context())
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(all)
			}
			rows := table{{"ID", "STATE", "JOB", "MAPS", "STARTED", "TIME", "OUTPUT"}}
			for _, s := range all {
				rows.add(s.ID, string(s.State), s.Job, fmt.Sprintf("%d/%d", s.Maps.Done, s.Maps.Total), s.Started.Local().Format(timeLayout), elapsed(s), cmp.Or(s.Output, "-"))
			}
			return rows.print()
		}),
	})
}

func (a *app) jobCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "job ID",
		Short: "Show a job's status",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			s, err := c.Job(command.Context(), args[0], 0)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(s)
			}
			peers, err := c.Peers(command.Context())
			if err != nil {
				return err
			}
			return describeJob(s, labels(peers)).print()
		}),
	})
}

func describeJob(s jobs.Status, name func(id string) string) *table {
	coordinator := name(s.Coordinator)
	if s.Takeovers > 0 {
		coordinator += ", after " + counted(s.Takeovers, "takeover", "takeovers")
	}
	rows := table{
		{"id", s.ID},
		{"state", string(s.State)},
		{"error", s.Error},
		{"waiting", s.Waiting},
		{"task status", s.TaskStatus},
		{"job", s.Job},
		{"input", fmt.Sprintf("%s (%s)", strings.Join(s.Inputs, " "), sizeText(s.InputBytes))},
		{"output", s.Output},
		{"coordinator", coordinator},
		{"started", s.Started.Local().Format(timeLayout)},
		{"time", elapsed(s)},
		{"maps", fmt.Sprintf("%d of %d done, %d local, %d cached, %d run again", s.Maps.Done, s.Maps.Total, s.Maps.Local, s.Maps.Cached, s.Maps.Rerun)},
		{"shuffled", sizeText(s.ShuffleBytes)},
	}
	rows = slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
	for _, stage := range s.Stages {
		rows.add("stage "+stage.Name, fmt.Sprintf("%d of %d tasks done", stage.Done, stage.Total))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Counters)) {
		rows.add("counter "+name, humanize.Comma(s.Counters[name]))
	}
	return &rows
}

func (a *app) logsCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "logs ID",
		Short: "Show what has happened in a job, and what its tasks logged",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			lines, err := c.JobLog(command.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(lines)
			}
			var rows table
			for _, line := range lines {
				rows.add(line.Time.Local().Format(timeLayout), line.Text)
			}
			return rows.print()
		}),
	})
}

func (a *app) waitCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "wait ID",
		Short: "Wait for a job to end, and fail unless it is done",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			status, err := a.follower(c).follow(command.Context(), args[0], nil)
			if err != nil {
				return err
			}
			return a.reportEnd(status)
		}),
	})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a job, leaving no output",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			status, err := c.Cancel(command.Context(), args[0])
			if err == nil && a.json {
				err = printJSON(status)
			}
			if err == nil && status.State != jobs.Cancelled {
				err = fmt.Errorf("job %s cannot be cancelled, as its state is %s; see 'shoal job %[1]s'", status.ID, status.State)
			}
			return err
		}),
	})
}
