package streaming

import (
	"bytes"
	"math"
	"regexp"
	"strings"

	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/plan"
)

var codecs = map[string]split.Compression{
	"DefaultCodec": split.Deflate, "DeflateCodec": split.Deflate, "GzipCodec": split.Gzip, "BZip2Codec": split.Bzip2,
	"ZStandardCodec": split.Zstd, "SnappyCodec": split.Snappy, "Lz4Codec": split.LZ4,
}

// Job returns the job that a built-in's parameters describe as Hadoop's properties.
func Job(code plan.Code) (*command.Job, error) {
	s := newSettings(code)
	job := &command.Job{
		Reporter: s.text("stream.stderr.reporter.prefix", command.DefaultReporter), AnyExit: !s.flag("stream.non.zero.exit.is.failure", true),
		Advice:  command.Advice{Ship: "-files", Timeout: Timeout, AnyExit: "set -D stream.non.zero.exit.is.failure=false"},
		Aliases: []string{"hadoop", "hdfs", "mapred"}, Environment: s.environment(),
	}
	reducers := int(s.number(Reducers, 1, 0, plan.MaxPartitions))
	reducer := s.text(Reducer, "")
	if reducer == "NONE" {
		reducers = 0
	}
	job.Reducers = func(plan.Shape) int { return reducers }
	job.Map, job.Combine, job.Reduce = s.step(Mapper, "map"), s.step(Combiner, "reduce"), s.step(Reducer, "reduce")
	job.Combine.Extended = job.Map.Extended
	s.cutCombiner(job)
	s.order(job, s.input(job))
	last := job.Map
	if strings.EqualFold(reducer, "aggregate") && reducers > 0 {
		aggregate(job)
		last.Out.Fields = 1
	} else if job.Reduce.Text != "" && reducers > 0 {
		last = job.Reduce
	}
	s.output(job, last.Text != "" && last.Out.Fields == 0)
	if _, set := s.Properties["stream.num.reduce.output.fields"]; set {
		job.Warnings = append(job.Warnings, "stream.num.reduce.output.fields has no effect, as in Hadoop; its name is stream.num.reduce.output.key.fields")
	}
	if code.Format != "" || code.Output != "" {
		s.failf("streaming takes its formats from its properties")
	}
	s.refuseUnsupported()
	return job, s.err
}

// cutCombiner has the combiner's keys end where the mapper's did, unless a property says otherwise.
func (s *settings) cutCombiner(job *command.Job) {
	in, out, fields := job.Combine.In, &job.Combine.Out, 1
	if bytes.Equal(in.Separator, job.Map.Out.Separator) {
		fields = job.Map.Out.Fields
	}
	if _, set := s.Properties["stream.num.reduce.output.key.fields"]; !set && out.Fields > 0 && bytes.Equal(out.Separator, in.Separator) {
		out.Fields = fields
	}
	job.Miscut = out.Fields != fields || !bytes.Equal(out.Separator, in.Separator)
}

// javaClass matches a name such as com.example.Mapper, and not one such as my.mapper.py.
var javaClass = regexp.MustCompile(`^([a-z][a-z0-9_]*\.)+[A-Z][\w$]*[a-z][\w$]*$`)

// step returns a command with the settings of a side, which is "map" or "reduce".
func (s *settings) step(name, side string) command.Step {
	step := command.Step{
		Text: s.text(name, ""), Extended: s.variables(s.listed(side), "mapreduce."+side+".env."), Env: s.variables(map[string]string{}, Variable),
		Attempts: int(s.number("mapreduce."+side+".maxattempts", 0, 1, 100)), Solo: !s.flag("mapreduce."+side+".speculative", true),
		In: command.Joiner{Separator: []byte(s.text("stream."+side+".input.field.separator", "\t")), NoValue: s.keyOnly("stream." + side + ".input")},
		Out: command.Splitter{
			Separator: s.separator("stream." + side + ".output.field.separator"),
			Fields:    int(s.number("stream.num."+side+".output.key.fields", 1, 1, math.MaxInt32)),
		},
	}
	if s.keyOnly("stream." + side + ".output") {
		step.Out.Fields = 0
	}
	switch class := shortClass(step.Text); {
	case step.Text == "":
	case class == "IdentityMapper" && side == "map", class == "IdentityReducer" && side == "reduce":
		step.Text = ""
	case javaClass.MatchString(step.Text) && s.files[step.Text] == "":
		s.failf("%s is a Java class, and Shoal runs no Java; rewrite it as a script, or in Go (see 'shoal new')", step.Text)
	default:
		if step.Args = words(step.Text); len(step.Args) == 0 || strings.Contains(step.Text, "\x00") {
			s.failf("the command %q names no program", step.Text)
		}
	}
	return step
}

func (s *settings) keyOnly(name string) bool {
	kind := strings.ToLower(s.text(name, "text"))
	if kind != "text" && kind != "keyonlytext" {
		s.failf("%s=%s is not supported; commands read and print text or keyonlytext", name, kind)
	}
	return kind == "keyonlytext"
}

// words cuts a command at spaces and at quotes, and knows nothing else of a shell.
func words(text string) (all []string) {
	for text != "" {
		ends := ` '"`
		if text[0] == '\'' || text[0] == '"' {
			ends, text = text[:1], text[1:]
		}
		end := strings.IndexAny(text, ends)
		if end < 0 {
			end = len(text)
		}
		if end > 0 {
			all = append(all, text[:end])
		}
		if text = text[end:]; text != "" && text[0] == ends[0] {
			text = text[1:]
		}
	}
	return all
}

func (s *settings) output(job *command.Job, keyOnly bool) {
	job.Output = &command.Joiner{Separator: []byte(s.text("mapreduce.output.textoutputformat.separator", "\t")), NoValue: keyOnly}
	job.Discard = s.class(OutputFormat, "TextOutputFormat", "NullOutputFormat") == "NullOutputFormat"
	if job.Lazy = s.flag(LazyOutput, false); s.flag("mapreduce.output.fileoutputformat.compress", false) {
		job.Compression = codecs[s.class("mapreduce.output.fileoutputformat.compress.codec",
			"DefaultCodec", "DeflateCodec", "GzipCodec", "BZip2Codec", "ZStandardCodec", "SnappyCodec", "Lz4Codec")]
	}
}
