package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/client"
)

// tidyTime bounds what is done after Ctrl-C.
const tidyTime = 20 * time.Second

func (r *runRequest) runInCluster(ctx context.Context) error {
	c, err := r.client()
	if err != nil {
		return err
	}
	if err := r.sendCode(ctx, c); err != nil {
		return err
	}
	var folder localFolder
	if r.local != "" {
		if folder, err = stageFolder(r.local, r.spec.Force); err != nil {
			return err
		}
		defer folder.Discard()
	}
	// Ctrl-C must not lose the ID of the job that it is to cancel.
	tidying, stop := outlive(ctx, tidyTime)
	defer stop()
	status, err := c.Submit(tidying, r.spec)
	if err != nil {
		return err
	}
	if r.watch != nil {
		r.watch(status)
	}
	if r.detach && r.json {
		return printJSON(status)
	} else if r.detach {
		_, err := fmt.Println(status.ID)
		return err
	}
	id, follower := status.ID, r.follower(c)
	status, err = follower.follow(ctx, id, r.watch)
	if c = follower.client; ctx.Err() != nil {
		if !ctrlC(ctx) && r.spec.Output != "" {
			return fmt.Errorf("job %s goes on in the cluster; follow it with 'shoal wait %[1]s'", id)
		}
		status, err = c.Cancel(tidying, id)
	}
	if err != nil {
		return fmt.Errorf("job %s may still be running: %w", id, err)
	}
	if status.State == jobs.Done && r.spec.Output == "" {
		err = r.collect(ctx, c, status, folder)
		_ = c.Discard(tidying, id) // else it expires
		if status.Output = r.local; err != nil {
			return err
		}
	}
	return r.reportEnd(status)
}

// sendCode builds a Go job for the cluster's peers, and gives the local one all that the job needs.
func (r *runRequest) sendCode(ctx context.Context, c *client.Client) error {
	if r.source != nil {
		platforms, err := c.Platforms(ctx)
		if err == nil {
			err = r.build(ctx, platforms, true)
		}
		if err != nil {
			return err
		}
	}
	return c.SendCode(ctx, r.code)
}

// outlive returns a context that ends some time after ctx does.
func outlive(ctx context.Context, by time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return longer, func() { stop(); cancel() }
}

// collect brings a job's unnamed output here.
func (r *runRequest) collect(ctx context.Context, c *client.Client, status jobs.Status, folder localFolder) error {
	if r.local == "" && r.json {
		return nil
	}
	output, err := c.Parts(ctx, status.ID)
	if err != nil {
		return err
	} else if r.local == "" {
		return printParts(output, func(w io.Writer, part int) error { return c.CopyPart(ctx, w, status.ID, part) })
	}
	bars := newProgress()
	defer bars.finish()
	received := bars.counter("get", 0)
	for part, name := range output.Names {
		f, err := folder.create(name)
		if err != nil {
			return err
		}
		if err := errors.Join(c.CopyPart(ctx, io.MultiWriter(f, received), status.ID, part), disk.Finish(f)); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(folder.Path, jobs.SuccessName), nil, 0o666); err != nil {
		return err
	}
	return folder.publish()
}
