package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/pflag"
)

// scratchVariable names the run's scratch folder to the isolated process, and
// by being set tells that process that set-up is over.
const scratchVariable = "SHOALBENCH_SCRATCH"

// errReported is a failure that the isolated process has already explained.
var errReported = errors.New("the measurements failed")

func main() {
	log.SetFlags(0)
	log.SetPrefix("shoalbench: ")
	opts, err := parseOptions(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		log.Printf("%v; see --help", err)
		os.Exit(2)
	}
	if err := execute(opts); err != nil {
		if !errors.Is(err, errReported) {
			log.Print(err)
		}
		os.Exit(1)
	}
}

func execute(opts options) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("measuring needs Linux, for its network namespaces, and this is %s", runtime.GOOS)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if settings := os.Getenv(peerVariable); settings != "" {
		return serveAsPeer(ctx, settings)
	}
	b := &bench{options: opts, scratch: os.Getenv(scratchVariable)}
	if b.scratch != "" {
		return b.measureAndReport(ctx)
	}
	return b.setUpAndIsolate(ctx)
}

// setUpAndIsolate does what needs the network, then runs this program again without one.
func (b *bench) setUpAndIsolate(ctx context.Context) (err error) {
	for _, folder := range []string{"build", "data", "logs"} {
		if err := os.MkdirAll(b.path(folder), 0o750); err != nil {
			return err
		}
	}
	if b.scratch, err = os.MkdirTemp(b.dir, "run."); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	for _, p := range b.plan.products() {
		if err := p.install(ctx, b); err != nil {
			return fmt.Errorf("setting up %s: %w", p.name, err)
		}
	}
	for _, t := range b.plan.tasks() {
		if t.workload.input == nil {
			continue
		}
		if err := b.provide(ctx, t.workload.input); err != nil {
			return err
		}
	}
	return runIsolated(ctx, scratchVariable+"="+b.scratch)
}

func (b *bench) measureAndReport(ctx context.Context) error {
	if err := enterLoopback(); err != nil {
		return err
	}
	found := results{}
	for _, t := range b.plan.tasks() {
		found[t] = b.measure(ctx, t)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
	}
	if _, err := fmt.Printf("%s\n%s\n", markdown(b.plan.lines(found)), b.describeSetting(ctx)); err != nil {
		return err
	}
	return found.problems(b.plan.tasks())
}
