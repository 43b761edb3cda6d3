package hadoop

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// Log tells of a job in the lines of Hadoop's client, which other programs parse.
type Log struct {
	To io.Writer
	// Plain makes a user's text safe for one line.
	Plain func(string) string

	begun            bool
	progress, status string
	shown            time.Time
}

const jobLogger, streamLogger = "mapreduce.Job", "streaming.StreamJob"

func (l *Log) line(level, logger, message string, below ...string) {
	_, _ = fmt.Fprintf(l.To, "%s %s %s: %s\n%s", time.Now().Format("2006-01-02 15:04:05,000"), level, logger, l.Plain(message), strings.Join(below, ""))
}

// Warn logs a warning.
func (l *Log) Warn(message string) { l.line("WARN", streamLogger, message) }

// Properties logs them all.
func (l *Log) Properties(properties streaming.Properties) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		l.line("INFO", streamLogger, name+"="+properties[name])
	}
}

// Follow logs what is new in a job's status, about once a second.
func (l *Log) Follow(s jobs.Status) {
	if !l.begun {
		if l.begun = true; s.Coordinator != "" {
			l.line("INFO", jobLogger, fmt.Sprintf("To track the job: shoal job %s; for its commands' stderr: shoal logs %[1]s", s.ID))
		}
		l.line("INFO", jobLogger, "Running job: "+streaming.JobID(s.ID))
	}
	if s.State == jobs.Running && time.Since(l.shown) < time.Second {
		return
	}
	var percent [2]int
	for i, stage := range s.Stages[:min(len(s.Stages), len(percent))] {
		if percent[i] = 100; stage.Total > 0 {
			percent[i] = 100 * stage.Done / stage.Total
		}
	}
	if progress := fmt.Sprintf(" map %d%% reduce %d%%", percent[0], percent[1]); progress != l.progress {
		l.line("INFO", jobLogger, progress)
		l.progress, l.shown = progress, time.Now()
	}
	if s.TaskStatus != l.status {
		l.line("INFO", jobLogger, "Status of "+s.TaskStatus)
		l.status, l.shown = s.TaskStatus, time.Now()
	}
}

// ownCounters are Shoal's, by Hadoop's names.
var ownCounters = map[string]string{
	jobs.InputCounter:     "Map-Reduce Framework,Map input records",
	jobs.MapOutputCounter: "Map-Reduce Framework,Map output records",
	jobs.OutputCounter:    "Map-Reduce Framework,Reduce output records",
}

// Done logs the end of a job that has written its output.
func (l *Log) Done(s jobs.Status, output string) {
	l.Follow(s)
	l.line("INFO", jobLogger, fmt.Sprintf("Job %s completed successfully", streaming.JobID(s.ID)))
	counters := map[string]int64{}
	for name, n := range s.Counters {
		if name == jobs.OutputCounter && len(s.Stages) == 1 {
			name = jobs.MapOutputCounter
		}
		counters[cmp.Or(ownCounters[name], name)] += n
	}
	var lines []string
	last := ","
	for _, counter := range slices.Sorted(maps.Keys(counters)) {
		group, name, _ := strings.Cut(counter, ",")
		if group != last {
			lines, last = append(lines, "\t"+l.Plain(group)+"\n"), group
		}
		lines = append(lines, fmt.Sprintf("\t\t%s=%d\n", l.Plain(name), counters[counter]))
	}
	l.line("INFO", jobLogger, fmt.Sprint("Counters: ", len(counters)), lines...)
	l.line("INFO", streamLogger, "Output directory: "+strings.Replace(streaming.URI(output), "file:", "file://", 1))
}

// Failed logs why a job has failed, or has not started.
func (l *Log) Failed(cause error) {
	what := "Error Launching job : "
	if l.begun {
		what = "Job not successful! "
	}
	l.line("ERROR", streamLogger, what+cause.Error(), "Streaming Command Failed!\n")
}
