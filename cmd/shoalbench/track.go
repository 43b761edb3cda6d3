package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoalmr/shoal/jobs"
	nodeapi "github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

// A track is a job and its cluster, which can be run again under the same conditions.
type track struct {
	shape   shape
	prepare func(*cluster) error // stores the input
	spec    jobs.Spec            // but for its input and output
	want    content
}

// A lap is one job on a track. It is followed through the peers' API, as a
// command would be tied to one peer, and any may be lost.
type lap struct {
	*cluster
	clients []*client.Client
	ids     []string
	job     string
	witness int // the peer that is asked about the job
}

// timeOn notes the time of a track's job on new peers. follow must see the job to its end.
func (r *gaugedRun) timeOn(ctx context.Context, t track, g *gauge, follow func(context.Context, *lap) error) (elapsed time.Duration, err error) {
	t.spec.Inputs, t.spec.Output = []string{inputPath}, outputPath
	err = t.shape.lend(ctx, r.series, func(c *cluster) error {
		l := &lap{cluster: c}
		defer l.disconnect()
		if err := l.connect(ctx); err != nil {
			return err
		}
		if err := t.prepare(c); err != nil {
			return err
		}
		if err := c.awaitRest(ctx); err != nil {
			return err
		}
		began := time.Now()
		submitted, err := l.clients[l.witness].Submit(ctx, t.spec)
		if err != nil {
			return err
		}
		l.job = submitted.ID
		if err := follow(ctx, l); err != nil {
			return err
		}
		elapsed = time.Since(began)
		r.note(g, elapsed.Seconds())
		return c.checkOutput(ctx, l.witness, outputPath, t.want)
	})
	return elapsed, err
}

func leaveAlone(ctx context.Context, l *lap) error {
	last, err := l.wait(ctx)
	if err != nil {
		return err
	}
	return checkCold(last)
}

func (l *lap) connect(ctx context.Context) error {
	for _, dir := range l.homes {
		c, err := client.New(home.Home(dir))
		if err != nil {
			return err
		}
		l.clients = append(l.clients, c)
		peers, err := c.Peers(ctx)
		if err != nil {
			return err
		}
		self := slices.IndexFunc(peers, func(p nodeapi.Peer) bool { return p.Route == "self" })
		if self < 0 {
			return fmt.Errorf("the peer in %s does not list itself", dir)
		}
		l.ids = append(l.ids, peers[self].ID)
	}
	return nil
}

func (l *lap) disconnect() {
	for _, c := range l.clients {
		c.Close()
	}
}

func (l *lap) status(ctx context.Context) (jobs.Status, error) {
	return l.clients[l.witness].Job(ctx, l.job, 0)
}

// wait fails unless the job succeeds.
func (l *lap) wait(ctx context.Context) (jobs.Status, error) {
	last, err := l.clients[l.witness].Wait(ctx, l.job)
	if err == nil && last.State != jobs.Done {
		err = fmt.Errorf("the job ended as %s: %s", last.State, last.Error)
	}
	return last, err
}
