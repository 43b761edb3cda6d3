package hadoop

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/shoalmr/shoal/node/client"
)

// The exit codes of "hadoop fs".
const exitFailure, exitUsage = 1, 255

// Shell is "hadoop fs".
type Shell struct {
	// IsStream reports whether a local name, such as -, can be read only once, and Open opens that.
	IsStream       func(name string) bool
	Open           func(name string) (io.Reader, error)
	Stdout, Stderr io.Writer
	// Plain makes a name safe for one line.
	Plain   func(string) string
	Connect func() (*client.Client, error)
	// Put stores local files and folders, each at the path that it is the value of, in one write.
	Put func(ctx context.Context, c *client.Client, sources map[string]string, options client.PutOptions) error
	// Get fetches a file or a folder to a local path.
	Get func(ctx context.Context, c *client.Client, source, target string) error
}

// operation is one of its commands.
type operation struct {
	names       string
	flags       string // those that end with = take a value
	usage       string
	least, most int
	run         func(*call, []string) error
}

const many = 1 << 30

var operations = []operation{
	{"cat", "ignoreCrc", "<src> ...", 1, many, (*call).cat},
	{"count", "h v x", "[-h] [-v] <path> ...", 1, many, (*call).count},
	{"cp", "f p d t= q=", "[-f] <src> ... <dst>", 2, many, (*call).cp},
	{"df", "h", "[-h] [<path> ...]", 0, many, (*call).df},
	{"du", "s h v x", "[-s] [-h] [-v] <path> ...", 0, many, (*call).du},
	{"get copyToLocal", "f p crc ignoreCrc t= q=", "[-f] <src> ... <localdst>", 1, many, (*call).get},
	{"getmerge", "nl skip-empty-file", "[-nl] [-skip-empty-file] <src> <localdst>", 2, many, (*call).getmerge},
	{"head", "", "<file>", 1, 1, (*call).head},
	{"ls", "C d h q R t S r u", "[-C] [-d] [-h] [-R] [-t] [-S] [-r] [<path> ...]", 0, many, (*call).ls},
	{"mkdir", "p", "[-p] <path> ...", 1, many, (*call).mkdir},
	{"mv", "", "<src> ... <dst>", 2, many, (*call).cp},
	{"put copyFromLocal", "f p l d t= q=", "[-f] <localsrc> ... <dst>", 1, many, (*call).put},
	{"rm", "f r R skipTrash safely", "[-f] [-r|-R] [-skipTrash] <src> ...", 1, many, (*call).rm},
	{"rmdir", "-ignore-fail-on-non-empty", "[--ignore-fail-on-non-empty] <dir> ...", 1, many, (*call).rmdir},
	{"setrep", "R w", "[-R] [-w] <rep> <path> ...", 2, many, (*call).setrep},
	{"stat", "", "[format] <path> ...", 1, many, (*call).stat},
	{"tail", "", "<file>", 1, 1, (*call).tail},
	{"test", "e d f s z w r", "-[defswrz] <path>", 1, 1, (*call).test},
	{"text", "ignoreCrc", "<src> ...", 1, many, (*call).text},
	{"touchz", "", "<path> ...", 1, many, (*call).touchz},
}

// oldOperations are those that later became a flag.
var oldOperations = map[string][]string{"lsr": {"ls", "-R"}, "rmr": {"rm", "-r"}, "dus": {"du", "-s"}}

// call is one run of an operation.
type call struct {
	Shell
	files
	ctx    context.Context
	out    *bufio.Writer
	name   string
	flags  map[string]bool
	failed bool
}

// misuse is a command line that is wrong in itself.
type misuse string

func (m misuse) Error() string { return string(m) }

// Run runs a command line, and returns its exit code.
func (s Shell) Run(ctx context.Context, args []string) int {
	options, args, err := ParseOptions(args)
	switch {
	case err != nil:
		return s.misused(err.Error(), "")
	case len(args) == 0:
		return s.misused("", "")
	case slices.Contains([]string{"-help", "--help", "-h", "-usage"}, args[0]):
		_, _ = io.WriteString(s.Stdout, usage(strings.TrimPrefix(strings.Join(args[1:], " "), "-")))
		return 0
	}
	given, dashed := strings.CutPrefix(args[0], "-")
	name, args := given, args[1:]
	if present := oldOperations[given]; present != nil {
		_, _ = fmt.Fprintf(s.Stderr, "%s: DEPRECATED: Please use '%s' instead.\n", given, strings.Join(present, " "))
		name, args = present[0], append([]string{present[1]}, args...)
	}
	i := slices.IndexFunc(operations, func(o operation) bool { return slices.Contains(strings.Fields(o.names), name) })
	if slices.Contains([]string{"chmod", "chown", "chgrp", "setfacl"}, name) {
		_, _ = fmt.Fprintf(s.Stderr, "-%s: files have no owners or permissions in Shoal, where every member may read and write them all\n", name)
		return exitUsage
	} else if i < 0 || !dashed {
		return s.misused(strings.Repeat("-", count(dashed))+given+": Unknown command", "")
	}
	c := &call{Shell: s, files: files{options, s.Connect}, ctx: ctx, out: bufio.NewWriterSize(s.Stdout, 64<<10), name: given, flags: map[string]bool{}}
	if args, err = c.parse(operations[i], args); err == nil {
		err = cmp.Or(operations[i].run(c, args), c.out.Flush())
	}
	if wrong, is := errors.AsType[misuse](err); is {
		return s.misused(fmt.Sprintf("-%s: %s", given, wrong), name)
	} else if c.report(err); c.failed {
		return exitFailure
	}
	return 0
}

func (s Shell) misused(problem, name string) int {
	_, _ = io.WriteString(s.Stderr, strings.TrimPrefix(s.Plain(problem)+"\n", "\n")+usage(name))
	return exitUsage
}

// usage describes one operation, or else all.
func usage(name string) string {
	all := "Usage: hadoop fs [generic options]\n"
	for _, o := range operations {
		for _, own := range strings.Fields(o.names) {
			if all += fmt.Sprintf("\t[-%s %s]\n", own, o.usage); own == name {
				return fmt.Sprintf("Usage: hadoop fs [generic options] -%s %s\n", own, o.usage)
			}
		}
	}
	return all + "\nA plain path or hdfs:///path is in the cluster, and file:///path is on this machine.\n"
}

func (c *call) parse(o operation, args []string) ([]string, error) {
	for known := strings.Fields(o.flags); len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-'; args = args[1:] {
		flag := args[0][1:]
		if flag == "-" {
			args = args[1:]
			break
		}
		if slices.Contains(known, flag+"=") && len(args) > 1 {
			args = args[1:] // they only tune
		} else if !slices.Contains(known, flag) {
			return nil, misuse("Illegal option " + args[0])
		}
		c.flags[flag] = true
	}
	if len(args) < o.least {
		return nil, misuse(fmt.Sprintf("Not enough arguments: expected %d but got %d", o.least, len(args)))
	} else if len(args) > o.most {
		return nil, misuse(fmt.Sprintf("Too many arguments: expected %d but got %d", o.most, len(args)))
	}
	return args, nil
}

// report tells of one failure, after which the operation goes on with its other paths.
func (c *call) report(err error) {
	if err == nil || errors.Is(err, syscall.EPIPE) {
		return
	} else if local, is := err.(*fs.PathError); is { //nolint:errorlint // one that is wrapped has been explained
		problem := local.Err.Error()
		err = pathError{local.Path, strings.ToUpper(problem[:1]) + problem[1:]}
	}
	c.failed = true
	_ = c.out.Flush() // a failure shows again in the end
	_, _ = fmt.Fprintf(c.Stderr, "%s: %s\n", c.name, c.Plain(err.Error()))
}

// sources returns all that the paths match, and reports those that match nothing.
func (c *call) sources(paths []string, local bool) (all []entry, _ error) {
	for _, text := range paths {
		matches, err := c.match(c.ctx, text, local)
		if all = append(all, matches...); err != nil {
			return nil, err
		} else if forgiven := c.flags["f"] && strings.HasPrefix(c.name, "rm"); len(matches) == 0 && !forgiven {
			c.report(pathError{text, isMissing})
		}
	}
	return all, nil
}

// each calls fn for all that the paths match, with the store that it is in.
func (c *call) each(paths []string, fn func(store, entry) error) error {
	all, err := c.sources(paths, false)
	for i := 0; i < len(all) && err == nil; i++ {
		var s store
		if s, err = c.storeOf(all[i].location); err == nil {
			err = c.attempt(fn(s, all[i]))
		}
	}
	return err
}

// attempt reports a path's failure, unless it is one that ends the operation.
func (c *call) attempt(err error) error {
	if c.ctx.Err() != nil || errors.Is(err, syscall.EPIPE) || errors.Is(err, client.ErrNoPeer) {
		return cmp.Or(context.Cause(c.ctx), err)
	}
	c.report(err)
	return nil
}

func (c *call) printf(format string, args ...any) { _, _ = fmt.Fprintf(c.out, format, args...) } // Flush reports a failure
