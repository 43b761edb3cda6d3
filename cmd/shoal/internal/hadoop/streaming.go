package hadoop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/jobs/streaming"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

// Streaming is a command line of Hadoop Streaming's.
type Streaming struct {
	Options
	// Spec lacks the input, the output and the side files.
	Spec    jobs.Spec
	Output  string // as Shoal's own commands take it
	Shipped []Shipped

	Background, Verbose, JSON, Help bool

	inputs []string
}

// Shipped is a file for the tasks' folders.
type Shipped struct {
	Path, Name string
	Archive    plan.Archive
}

// The options that only set a property, those that may take several values, and all others that take one.
var (
	propertyOptions = map[string]string{
		"mapper": streaming.Mapper, "combiner": streaming.Combiner, "reducer": streaming.Reducer, "numReduceTasks": streaming.Reducers,
		"inputformat": streaming.InputFormat, "outputformat": streaming.OutputFormat, "partitioner": streaming.Partitioner,
	}
	listOptions  = []string{"input", "file", "cacheFile", "cacheArchive"}
	valueOptions = []string{"output", "jobconf", "cmdenv", "io", "inputreader", "mapdebug", "reducedebug", "dfs", "additionalconfspec"}
	flagOptions  = []string{"lazyOutput", "background", "verbose", "debug", "json", "help", "h", "info"}
)

// ParseStreaming reads a command line, and looks at nothing but the local files that it names.
func ParseStreaming(args []string) (*Streaming, error) {
	options, args, err := ParseOptions(args)
	if err != nil {
		return nil, err
	}
	given, err := gather(args)
	s := &Streaming{
		Options: options, Background: given.has("background"), Verbose: given.has("verbose"), JSON: given.has("json"),
		Help: given.has("help") || given.has("h") || given.has("info"),
	}
	if err != nil || s.Help {
		return s, err
	}
	for _, step := range []func(values) error{s.setProperties, s.setPaths, s.ship, s.setSpec} {
		if err := step(given); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// values are those of each option that is given.
type values map[string][]string

func (v values) has(name string) bool { return v[name] != nil }

func gather(args []string) (values, error) {
	given := values{}
	for len(args) > 0 {
		name, _ := optionName(args[0])
		n := min(len(args)-1, 1)
		switch {
		case slices.Contains(genericOptions, name):
			return nil, fmt.Errorf("-%s is a generic option, and must come before the others, such as -input", name)
		case slices.Contains(flagOptions, name):
			given[name], args = []string{}, args[1:]
			continue
		case slices.Contains(listOptions, name):
			if n = slices.IndexFunc(args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-") }); n < 0 {
				n = len(args) - 1
			}
		case name == "":
			return nil, fmt.Errorf("unexpected argument %q; put quotes round a command that has spaces", args[0])
		case propertyOptions[name] == "" && !slices.Contains(valueOptions, name):
			return nil, fmt.Errorf("there is no option %s", args[0])
		case given.has(name) && name != "jobconf" && name != "cmdenv" && n == 1 && args[1] != given[name][0]:
			return nil, fmt.Errorf("-%s is given twice", name)
		}
		if n == 0 {
			return nil, fmt.Errorf("-%s needs a value", name)
		}
		given[name], args = append(given[name], args[1:1+n]...), args[1+n:]
	}
	return given, nil
}

func (s *Streaming) setProperties(given values) (err error) {
	p := s.Properties
	for _, path := range given["additionalconfspec"] {
		err = cmp.Or(err, readConfiguration(p, path))
	}
	for _, setting := range given["jobconf"] {
		err = cmp.Or(err, define(p, "-jobconf", setting))
	}
	for _, setting := range given["cmdenv"] {
		name, value, ok := strings.Cut(setting, "=")
		if p[streaming.Variable+name] = value; !ok || name == "" {
			return fmt.Errorf("-cmdenv takes NAME=VALUE, not %q", setting)
		}
	}
	for option, name := range propertyOptions {
		if given.has(option) {
			p[name] = given[option][0]
		}
	}
	for _, kind := range given["io"] {
		p["stream.map.input"], p["stream.map.output"], p["stream.reduce.input"], p["stream.reduce.output"] = kind, kind, kind, kind
	}
	for _, reader := range given["inputreader"] {
		settings := strings.Split(reader, ",")
		p[streaming.RecordReader] = settings[0]
		for _, setting := range settings[1:] {
			err = cmp.Or(err, define(p, "-inputreader", "stream.recordreader."+setting))
		}
	}
	for _, fs := range given["dfs"] {
		p[streaming.DefaultFS] = fs
	}
	if given.has("lazyOutput") {
		p[streaming.LazyOutput] = "true"
	}
	if given.has("mapdebug") || given.has("reducedebug") {
		s.Warnings = append(s.Warnings, "-mapdebug and -reducedebug are not run; a failure shows the end of the command's stderr")
	}
	return err
}

func (s *Streaming) setPaths(given values) error {
	if !given.has("input") || !given.has("output") {
		return errors.New("-input and -output are required")
	}
	var uris []string
	var first location
	if earlier := s.Properties[streaming.InputDir]; earlier != "" {
		given["input"] = append([]string{earlier}, given["input"]...)
	}
	for _, list := range given["input"] {
		for _, text := range splitPaths(list) {
			l, err := s.locate(text)
			if first = cmp.Or(first, l); err != nil {
				return fmt.Errorf("-input: %w", err)
			} else if l.local != first.local {
				return errors.New("a job runs where its input is, so inputs must be all file:// paths or all in the cluster")
			}
			s.inputs, uris = append(s.inputs, text), append(uris, streaming.URI(l.String()))
		}
	}
	output, err := s.locate(given["output"][0])
	if err != nil {
		return fmt.Errorf("-output: %w", err)
	}
	const longestList = 20_000 // as it goes into every environment
	if s.Output, s.Properties[streaming.OutputDir] = output.String(), streaming.URI(output.String()); len(strings.Join(uris, ",")) <= longestList {
		s.Properties[streaming.InputDir] = strings.Join(uris, ",")
	}
	if s.Background && (first.local || output.local) {
		s.Background, s.Warnings = false, append(s.Warnings, "-background is ignored, as the job has a path on this machine")
	}
	return nil
}

var archives = map[string]plan.Archive{".zip": plan.Zip, ".jar": plan.Zip, ".tar": plan.Tar, ".tgz": plan.TarGzip, ".tar.gz": plan.TarGzip}

func (s *Streaming) ship(given values) error {
	for _, file := range given["file"] {
		if err := s.add(file, "", true, false); err != nil {
			return err
		}
		for _, property := range []string{streaming.Mapper, streaming.Combiner, streaming.Reducer} {
			command := s.Properties[property]
			if program, _, _ := strings.Cut(command, " "); sameFile(program, s.Shipped[len(s.Shipped)-1].Path) {
				s.Properties[property] = filepath.Base(s.Shipped[len(s.Shipped)-1].Path) + command[len(program):]
			}
		}
	}
	for _, kind := range []struct {
		lists         []string
		local, packed bool
	}{
		{append(s.files, s.Properties["tmpfiles"]), true, false},
		{append(s.archives, s.Properties["tmparchives"]), true, true},
		{append(given["cacheFile"], s.Properties[streaming.CacheFiles]), false, false},
		{append(given["cacheArchive"], s.Properties[streaming.CacheArchive]), false, true},
	} {
		for item := range strings.FieldsFuncSeq(strings.Join(kind.lists, ","), func(r rune) bool { return r == ',' }) {
			text, name, _ := strings.Cut(strings.TrimSpace(item), "#")
			if err := s.add(text, name, kind.local, kind.packed); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // what is missing is not the same as anything
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// add ships what a path names, which without a scheme is local or else on the default file system.
func (s *Streaming) add(text, name string, local, packed bool) (err error) {
	if plain, err := url.PathUnescape(text); err == nil && uri(text) != nil {
		text = plain
	}
	l, err := s.locateFrom(text, true)
	if !local {
		l, err = s.locate(text)
	}
	paths := []string{l.String()}
	if err != nil {
		return err
	} else if strings.Contains(name, "/") {
		return fmt.Errorf("%s#%s: the name after # cannot have a slash; ship a folder or an archive in its place", text, name)
	}
	if l.local {
		if paths = disk.Glob(paths[0]); len(paths) == 0 {
			return fmt.Errorf("the file %s does not exist on this machine; for one in the cluster, write hdfs:///path", text)
		}
	}
	for _, p := range paths {
		shipped := Shipped{Path: p, Name: name}
		for suffix, kind := range archives {
			if packed && strings.HasSuffix(strings.ToLower(p), suffix) {
				shipped.Archive = kind
			}
		}
		if s.Shipped = append(s.Shipped, shipped); packed && shipped.Archive == "" {
			return fmt.Errorf("the archive %s must be a .zip, .jar, .tar, .tar.gz or .tgz file", text)
		}
	}
	return nil
}

func (s *Streaming) setSpec(values) (err error) {
	const never = math.MaxInt32 // seconds
	s.Spec = jobs.Spec{Job: plan.Streaming, Params: s.Properties}
	timeout, err := s.Properties.Number(streaming.Timeout, 600_000, math.MinInt64, math.MaxInt64)
	if s.Spec.TimeoutSeconds = float64(timeout) / 1000; timeout <= 0 {
		s.Spec.TimeoutSeconds = never
	}
	if label := s.Properties[streaming.NodeLabel]; label != "" {
		if wrong := (*home.Tags)(&s.Spec.Require).Add(strings.ReplaceAll(label, "&&", ",")); wrong != nil {
			return fmt.Errorf("%s takes tags with && between them, and %w", streaming.NodeLabel, wrong)
		}
	}
	copies, failure := s.copies()
	s.Spec.Copies = copies
	return cmp.Or(err, failure)
}

// Inputs returns the paths that the job reads, as Shoal's own commands take them.
func (s *Streaming) Inputs(ctx context.Context, connect func() (*client.Client, error)) (paths []string, _ error) {
	for _, text := range s.inputs {
		matches, err := files{s.Options, connect}.match(ctx, text, false)
		if err != nil {
			return nil, err
		}
		before := len(paths)
		for _, e := range matches {
			if name := path.Base(e.path); !names.Hidden(name) || name == "." || name == ".." {
				paths = append(paths, e.String())
			}
		}
		if l, _ := s.locate(text); len(matches) == 0 && !l.local {
			return nil, fault.Errorf(fault.NotFound, "Input path does not exist: %s; store it with 'hadoop fs -put', or write file:// before a path on this machine", streaming.URI(l.String()))
		} else if len(matches) == 0 {
			return nil, fault.Errorf(fault.NotFound, "Input path does not exist: %s", streaming.URI(l.String()))
		} else if len(paths) == before {
			return nil, fault.Errorf(fault.NotFound, "Input path %s is skipped, as names that start with _ or a dot are not data", text)
		}
	}
	return paths, nil
}
