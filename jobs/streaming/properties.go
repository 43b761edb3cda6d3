// Package streaming is Hadoop Streaming's contract with its users: it turns a job's properties
// into commands, and splits, partitions, sorts and aggregates their pairs as Hadoop does.
//
// The properties are the parameters of the built-in "streaming".
package streaming

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/plan"
)

// The properties that a command line sets or needs.
const (
	Mapper       = "stream.map.streamprocessor"
	Combiner     = "stream.combine.streamprocessor"
	Reducer      = "stream.reduce.streamprocessor"
	Reducers     = "mapreduce.job.reduces"
	InputFormat  = "mapred.input.format.class"
	OutputFormat = "mapred.output.format.class"
	Partitioner  = "mapred.partitioner.class"
	LazyOutput   = "mapreduce.output.lazyoutputformat"
	RecordReader = "stream.recordreader.class"
	InputDir     = "mapreduce.input.fileinputformat.inputdir"
	OutputDir    = "mapreduce.output.fileoutputformat.outputdir"
	Timeout      = "mapreduce.task.timeout"
	User         = "mapreduce.job.user.name"
	CacheFiles   = "mapreduce.job.cache.files"
	CacheArchive = "mapreduce.job.cache.archives"
	NodeLabel    = "mapreduce.job.node-label-expression"
	Replication  = "dfs.replication"
	DefaultFS    = "fs.defaultFS"

	// Variable is followed by the name of one that commands are to have.
	Variable = "shoal.cmdenv."
)

// oldNames are those that properties had before Hadoop 2.
var oldNames = map[string]string{
	Reducers:     "mapred.reduce.tasks",
	InputDir:     "mapred.input.dir",
	OutputDir:    "mapred.output.dir",
	Timeout:      "mapred.task.timeout",
	User:         "user.name",
	CacheFiles:   "mapred.cache.files",
	CacheArchive: "mapred.cache.archives",
	DefaultFS:    "fs.default.name",

	"mapreduce.input.fileinputformat.input.dir.recursive":          "mapred.input.dir.recursive",
	"mapreduce.input.fileinputformat.split.maxsize":                "mapred.max.split.size",
	"mapreduce.map.maxattempts":                                    "mapred.map.max.attempts",
	"mapreduce.reduce.maxattempts":                                 "mapred.reduce.max.attempts",
	"mapreduce.input.fileinputformat.split.minsize":                "mapred.min.split.size",
	"mapreduce.input.keyvaluelinerecordreader.key.value.separator": "key.value.separator.in.input.line",
	"mapreduce.input.lineinputformat.linespermap":                  "mapred.line.input.format.linespermap",
	"mapreduce.input.linerecordreader.line.maxlength":              "mapred.linerecordreader.maxlength",
	"mapreduce.input.pathFilter.class":                             "mapred.input.pathFilter.class",
	"mapreduce.job.id":                                             "mapred.job.id",
	"mapreduce.job.maps":                                           "mapred.map.tasks",
	"mapreduce.job.name":                                           "mapred.job.name",
	"mapreduce.job.output.group.comparator.class":                  "mapred.output.value.groupfn.class",
	"mapreduce.job.output.key.comparator.class":                    "mapred.output.key.comparator.class",
	"mapreduce.map.env":                                            "mapred.map.child.env",
	"mapreduce.map.failures.maxpercent":                            "mapred.max.map.failures.percent",
	"mapreduce.map.input.file":                                     "map.input.file",
	"mapreduce.map.input.length":                                   "map.input.length",
	"mapreduce.map.input.start":                                    "map.input.start",
	"mapreduce.map.output.key.field.separator":                     "map.output.key.field.separator",
	"mapreduce.map.skip.maxrecords":                                "mapred.skip.map.max.skip.records",
	"mapreduce.map.speculative":                                    "mapred.map.tasks.speculative.execution",
	"mapreduce.output.fileoutputformat.compress":                   "mapred.output.compress",
	"mapreduce.output.fileoutputformat.compress.codec":             "mapred.output.compression.codec",
	"mapreduce.output.textoutputformat.separator":                  "mapred.textoutputformat.separator",
	"mapreduce.partition.keycomparator.options":                    "mapred.text.key.comparator.options",
	"mapreduce.partition.keypartitioner.options":                   "mapred.text.key.partitioner.options",
	"mapreduce.reduce.env":                                         "mapred.reduce.child.env",
	"mapreduce.reduce.failures.maxpercent":                         "mapred.max.reduce.failures.percent",
	"mapreduce.reduce.skip.maxgroups":                              "mapred.skip.reduce.max.skip.groups",
	"mapreduce.reduce.speculative":                                 "mapred.reduce.tasks.speculative.execution",
	"mapreduce.task.attempt.id":                                    "mapred.task.id",
	"mapreduce.task.id":                                            "mapred.tip.id",
	"mapreduce.task.ismap":                                         "mapred.task.is.map",
	"mapreduce.task.output.dir":                                    "mapred.work.output.dir",
	"mapreduce.task.partition":                                     "mapred.task.partition",
}

// unsupported are the properties that would change a job's result, each with the one value
// that does not. So would any class, but for those that are read.
var unsupported = map[string]string{
	"aggregate.max.num.unique.values":                  "",
	"mapreduce.fileoutputcommitter.marksuccessfuljobs": "true",
	"mapreduce.input.linerecordreader.line.maxlength":  "2147483647",
	"mapreduce.map.failures.maxpercent":                "0",
	"mapreduce.map.skip.maxrecords":                    "0",
	"mapreduce.reduce.failures.maxpercent":             "0",
	"mapreduce.reduce.skip.maxgroups":                  "0",
	"stream.recordreader.slowmatch":                    "false",
}

// harmlessClasses have no say in a Streaming job's result.
var harmlessClasses = []string{
	"map.sort.class", "mapred.output.committer.class", "mapreduce.job.map.output.collector.class",
	"mapreduce.job.reduce.shuffle.consumer.plugin.class", "mapreduce.outputcommitter.factory.class",
	"mapred.mapoutput.key.class", "mapred.mapoutput.value.class", "mapreduce.map.output.key.class", "mapreduce.map.output.value.class",
	"mapred.output.key.class", "mapred.output.value.class", "mapreduce.job.output.key.class", "mapreduce.job.output.value.class",
}

// Properties are a job's settings, by their present names.
type Properties map[string]string

// Set takes an old name too.
func (p Properties) Set(name, value string) {
	for present, old := range oldNames {
		if name == old {
			name = present
		}
	}
	p[name] = value
}

// settings reads properties, and keeps the first thing that is wrong with them.
type settings struct {
	Properties
	files map[string]plan.Hash // that are shipped
	read  map[string]bool
	err   error
}

func newSettings(code plan.Code) *settings {
	s := &settings{files: code.Files, Properties: Properties{"mapreduce.job.name": "streamjob"}, read: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(code.Params)) {
		s.Set(name, code.Params[name])
	}
	return s
}

func (s *settings) failf(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}

func (s *settings) text(name, otherwise string) string {
	s.read[name] = true
	if value, set := s.Properties[name]; set {
		return value
	}
	return otherwise
}

func (s *settings) flag(name string, otherwise bool) bool {
	text := strings.ToLower(strings.TrimSpace(s.text(name, strconv.FormatBool(otherwise))))
	if text != "true" && text != "false" {
		s.failf("%s is true or false, not %q", name, text)
	}
	return text == "true"
}

func (s *settings) number(name string, otherwise, least, most int64) int64 {
	n, err := s.Number(name, otherwise, least, most)
	s.err = cmp.Or(s.err, err)
	return n
}

// Number returns a property that is a whole number within bounds.
func (p Properties) Number(name string, otherwise, least, most int64) (int64, error) {
	text, set := p[name]
	if !set {
		return otherwise, nil
	} else if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n >= least && n <= most {
		return n, nil
	}
	return otherwise, fmt.Errorf("%s is a whole number from %d to %d, not %q", name, least, most, text)
}

// separator returns one at which lines can be cut.
func (s *settings) separator(name string) []byte {
	separator := s.text(name, "\t")
	if separator == "" {
		s.failf("%s is empty; give it the text that stands between fields", name)
	}
	return []byte(cmp.Or(separator, "\t"))
}

// class returns which of Hadoop's own classes a property names. The first is the default.
func (s *settings) class(name string, known ...string) string {
	full := cmp.Or(strings.TrimSpace(s.text(name, "")), known[0])
	if short := shortClass(full); slices.Contains(known, short) {
		return short
	}
	s.failf("%s names the Java class %s, which is not supported; there are %s", name, full, strings.Join(slices.DeleteFunc(slices.Clone(known), func(k string) bool { return k == "" }), ", "))
	return known[0]
}

// shortClass drops the package of a class that is Hadoop's own.
func shortClass(full string) string {
	if strings.HasPrefix(full, "org.apache.hadoop.") {
		return full[strings.LastIndexByte(full, '.')+1:]
	}
	return full
}

// refuseUnsupported comes after all that is supported has been read.
func (s *settings) refuseUnsupported() {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		value := strings.TrimSpace(s.Properties[name])
		harmless, listed := unsupported[name]
		family, _, _ := strings.Cut(name, ".")
		isClass := strings.HasSuffix(name, ".class") && slices.Contains([]string{"mapred", "mapreduce", "stream"}, family)
		if listed && !strings.EqualFold(value, harmless) || isClass && value != "" && !s.read[name] && !slices.Contains(harmlessClasses, name) {
			s.failf("the property %s is not supported, and the job's result would differ without it; take it out, or do that in the job's commands", name)
		}
	}
}
