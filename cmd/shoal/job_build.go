package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/build"
	"github.com/shoalmr/shoal/jobs/plan"
)

func (r *jobRequest) builder() (build.Builder, error) {
	h, err := r.home()
	building := sync.OnceFunc(func() {
		if isTerminal(os.Stderr) {
			notef("building %s", r.spec.Job)
		}
	})
	return build.Builder{Dir: h.Builds(), Library: jobs.Library(), Building: building}, err
}

// buildHere builds a Go job for this machine.
func (r *jobRequest) buildHere(ctx context.Context) error {
	return r.build(ctx, []plan.Target{jobs.Platform()}, false)
}

// build builds a Go job for machines that can confine the given platforms, where "" is none.
// With others, it must also run on any machine that may join them.
func (r *jobRequest) build(ctx context.Context, platforms []plan.Target, others bool) error {
	if r.source == nil {
		return nil
	}
	targets := slices.DeleteFunc(slices.Clone(platforms), func(t plan.Target) bool { return t == "" || r.runtime == "wasm" })
	if r.runtime != "native" && (others || len(targets) == 0) {
		targets = append(targets, plan.Wasm)
	}
	if slices.Sort(targets); len(targets) == 0 {
		return errors.New("native code can be confined only on Linux with Landlock and seccomp; leave out --runtime")
	}
	builder, err := r.builder()
	if err != nil {
		return err
	}
	targets = slices.Compact(targets)
	paths := make([]string, len(targets))
	group, ctx := errgroup.WithContext(ctx)
	for i, target := range targets {
		group.Go(func() (err error) {
			paths[i], err = builder.Build(ctx, r.source, target)
			return err
		})
	}
	err, r.spec.Builds = group.Wait(), map[plan.Target]plan.Hash{}
	for i := 0; i < len(targets) && err == nil; i++ {
		r.spec.Builds[targets[i]], err = r.code.Add(paths[i])
	}
	return err
}
