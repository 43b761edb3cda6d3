package main

import (
	"context"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/cmd/shoal/internal/hadoop"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// exitLaunch is Hadoop's code for an input that is missing, or an output that is not.
const exitLaunch = 5

func (a *app) streamingCommand() *cobra.Command {
	return a.hadoopStyle(&cobra.Command{
		Use:   "streaming [GENERIC OPTION]... -input PATH -output PATH [OPTION]...",
		Short: "Run a Hadoop Streaming job, from Hadoop's own command line",
		Long: `Run a Hadoop Streaming job. A plain path or hdfs:///path is in the cluster, whose
peers need --allow-exec. file:///path is on this machine, and needs no peer.

Generic options, which come first:
  -D NAME=VALUE         a property, by its present name or its old one
  -conf FILE            properties in XML
  -fs local             takes plain paths to be on this machine
  -files A,B#NAME       files and folders for each task's folder
  -archives A.tgz#DIR   unpacked there: .zip, .jar, .tar, .tar.gz or .tgz

Options:
  -input PATH...        files, folders and globs
  -output PATH          a new folder
  -mapper COMMAND       run without a shell; the default passes offset and line on
  -combiner COMMAND
  -reducer COMMAND      or aggregate, or NONE; the default passes pairs on, sorted
  -numReduceTasks N     default 1
  -file FILE            as -files
  -cmdenv NAME=VALUE    a variable for the commands
  -partitioner CLASS    org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
  -inputformat CLASS    KeyValueTextInputFormat or NLineInputFormat
  -lazyOutput           leaves out empty parts
  -background           prints the job's ID and leaves it running in the cluster
  -json                 prints the final status`,
		Example: `  shoal streaming -files map.py,reduce.py -input /books -output /counts \
    -mapper 'python3 map.py' -reducer 'python3 reduce.py'`,
	}, a.stream)
}

func (a *app) stream(command *cobra.Command, args []string) error {
	job, err := hadoop.ParseStreaming(args)
	if err != nil {
		notef("%v; see 'shoal streaming -help'", err)
		return exitStatus(exitFailure)
	} else if job.Help {
		return a.streamingCommand().Help()
	}
	log := &hadoop.Log{To: os.Stderr, Plain: oneLine}
	for _, warning := range job.Warnings {
		log.Warn(warning)
	}
	if job.Verbose {
		log.Properties(job.Properties)
	}
	err = a.launch(command.Context(), job, log)
	if err == nil {
		return nil
	} else if fault.Is(err, fault.Exists) {
		err = fault.Errorf(fault.Exists, "Output directory %s already exists; choose another, or remove it with 'hadoop fs -rm -r'", job.Properties[streaming.OutputDir])
	}
	if log.Failed(err); fault.Is(err, fault.Exists) || fault.Is(err, fault.NotFound) {
		return exitStatus(exitLaunch)
	}
	return exitStatus(exitFailure)
}

func (a *app) launch(ctx context.Context, job *hadoop.Streaming, log *hadoop.Log) (err error) {
	a.json = job.JSON
	r := runRequest{jobRequest: jobRequest{app: a, spec: job.Spec, code: jobs.Paths{}}, detach: job.Background}
	defer r.close()
	if r.spec.Inputs, err = job.Inputs(ctx, sync.OnceValues(a.client)); err != nil {
		return err
	}
	for _, f := range job.Shipped {
		r.sideFiles = append(r.sideFiles, sideFile{f.Path, f.Name, f.Archive})
	}
	var last jobs.Status
	r.setOutput(job.Output)
	r.watch = func(status jobs.Status) {
		last = status
		log.Follow(status)
	}
	if err = r.run(ctx); err == nil && !r.detach {
		log.Done(last, job.Output)
	}
	return err
}
