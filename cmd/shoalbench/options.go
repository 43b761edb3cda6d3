package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// options is the checked command line. Its paths are absolute, or empty when not given.
type options struct {
	dir, shoal       string
	text, records    string
	edges            string
	runs, slots      int
	spillSize        string
	files            int
	waiting, timeout time.Duration
	plan             plan
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := pflag.NewFlagSet("shoalbench", pflag.ContinueOnError)
	flags.SortFlags = false
	only := flags.String("only", "", "run the cases whose names match `REGEXP`")
	engines := flags.StringSlice("engines", productNames(), "run only the engines in `LIST`")
	flags.IntVar(&o.runs, "runs", 3, "timed runs of each engine; a rival's session first runs once more, to warm up")
	flags.IntVar(&o.slots, "slots", 1, "task slots of each Shoal peer, but for the storage cases")
	flags.StringVar(&o.dir, "dir", defaultDir(), "keep the rivals, data, builds and logs in `DIR`")
	flags.StringVar(&o.shoal, "shoal", "", "measure the binary at `PATH` instead of building ./cmd/shoal")
	flags.StringVar(&o.text, "text", "", "count, search and store `FILE` instead of 1 GB of Linux source")
	flags.StringVar(&o.records, "records", "", "sort `FILE`, which must hold no tabs, instead of 1 GB of records")
	flags.StringVar(&o.edges, "edges", "", "rank `FILE`, whose lines are two numbers and a space between, instead of 10 million edges")
	flags.StringVar(&o.spillSize, "spill-size", "5GB", "`SIZE` of the input of memory/sort")
	flags.IntVar(&o.files, "files", 1_000_000, "store `N` files in storage/million")
	flags.DurationVar(&o.waiting, "waiting", time.Minute, "ideal `TIME` of the jobs of faults/waiting and scale/waiting")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Minute, "limit on all runs of one job by one engine")
	flags.Usage = func() {
		fmt.Fprintf(os.Stderr, "Runs Shoal and its rivals on the same data, compares their outputs and prints the ratios.\n\n"+
			"Flags:\n%s\nCases:\n  %s\n", flags.FlagUsages(), strings.Join(caseNames(), "\n  "))
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.runs < 1 || o.slots < 1 || o.timeout <= 0:
		return o, errors.New("--runs, --slots and --timeout must be positive")
	case o.files < 1 || o.files%filesPerFolder != 0:
		return o, fmt.Errorf("--files must be a positive multiple of %d", filesPerFolder)
	case o.waiting < 2*longTask:
		return o, fmt.Errorf("--waiting must be at least %v", 2*longTask)
	case o.dir == "":
		return o, errors.New("name a scratch folder with --dir")
	}
	if _, err := humanize.ParseBytes(o.spillSize); err != nil {
		return o, fmt.Errorf("--spill-size %q is not a size like 5GB", o.spillSize)
	}
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return o, fmt.Errorf("--only: %w", err)
	}
	if o.plan, err = newPlan(pattern, *engines); err != nil {
		return o, err
	}
	err = o.resolvePaths()
	return o, err
}

func defaultDir() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(cache, "shoalbench")
}

// resolvePaths makes paths absolute, since engines run in folders of their own.
func (o *options) resolvePaths() (err error) {
	for _, file := range []*string{&o.shoal, &o.text, &o.records, &o.edges} {
		if *file == "" {
			continue
		}
		if info, err := os.Stat(*file); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file", *file)
		}
		if *file, err = filepath.Abs(*file); err != nil {
			return err
		}
	}
	o.dir, err = filepath.Abs(o.dir)
	return err
}
