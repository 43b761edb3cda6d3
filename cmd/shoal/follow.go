package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/client"
)

const (
	// A job is looked at often for a progress bar, and else only for news.
	drawEvery, lookEvery = 100 * time.Millisecond, 2 * time.Second
	// returnTime is how long a command that follows a job waits for its own peer to restart.
	returnTime = time.Minute
)

// follower follows a job through its coordinators, and through restarts of the local peer.
type follower struct {
	client *client.Client
	// reconnect finds the local peer again, as its token changes with each start.
	reconnect func() (*client.Client, error)
}

func (a *app) follower(c *client.Client) *follower { return &follower{c, a.client} }

// follow draws progress bars, unless it is given another way to watch.
func (f *follower) follow(ctx context.Context, id string, watch func(jobs.Status)) (jobs.Status, error) {
	bars, draw := jobProgress(watch)
	defer bars.finish()
	every := drawEvery
	if draw == nil {
		draw, every = func(jobs.Status) {}, lookEvery
	}
	for last := (jobs.Status{}); ; {
		status, err := f.client.Job(ctx, id, every)
		if errors.Is(err, client.ErrNoPeer) || fault.Is(err, fault.Unavailable) {
			bars.notef("lost the local peer; job %s goes on, and 'shoal wait %[1]s' follows it from any member", id)
			if err = f.awaitPeer(ctx); err == nil {
				continue
			}
		}
		if err != nil || status.State != jobs.Running {
			return status, err
		}
		if status.Waiting != "" && last.Waiting == "" {
			bars.notef("job %s waits: %s", id, status.Waiting)
		}
		last = status
		draw(status)
	}
}

func (f *follower) awaitPeer(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, returnTime, fmt.Errorf("the local peer has not come back within %s", returnTime))
	defer cancel()
	return poll(ctx, func() (bool, error) {
		c, err := f.reconnect()
		if err == nil {
			_, err = c.Peers(ctx)
		}
		if err == nil {
			f.client = c
		}
		return err == nil, nil
	})
}
