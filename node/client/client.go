// Package client talks to the peer that runs in a home, through its HTTP API.
// The peer's errors come back as *fault.Error.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/home"
)

// ErrNoPeer means that no peer is running in the home.
var ErrNoPeer = errors.New("no peer is running")

// Client is safe for use by many goroutines.
type Client struct {
	// Warn, if set before the first call, is given the peer's first warning.
	Warn func(string)

	warned sync.Once
	home   home.Home
	access home.Access
	http   *http.Client
}

// New returns a client of the peer in a home.
func New(h home.Home) (*Client, error) {
	access, found, err := h.Access()
	// Its own transport, as no proxy should see the token.
	c := &Client{home: h, access: access, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16, WriteBufferSize: 64 << 10}}}
	// After a crash, the port in a stale file may be another program's.
	if err == nil && (!found || !h.Running()) {
		err = c.noPeer()
	}
	return c, err
}

func (c *Client) noPeer() error {
	return fmt.Errorf("%w in %s; start one with 'shoal up --detach', or name another --home", ErrNoPeer, c.home)
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
	err          error // why it cannot be made
}

// do returns a successful response, or the error that the peer gave.
func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	target := url.URL{Scheme: "http", Host: c.access.Address, Path: api.Prefix + r.path, RawQuery: r.query.Encode()}
	out, err := http.NewRequestWithContext(ctx, r.method, target.String(), r.body)
	if err != nil {
		return nil, err
	}
	if r.header != nil {
		out.Header = r.header.Clone()
	}
	out.Header.Set("Authorization", "Bearer "+c.access.Token)
	response, err := c.http.Do(out)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	if warning := response.Header.Get(api.WarningHeader); warning != "" && c.Warn != nil {
		c.warned.Do(func() { c.Warn(warning) })
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer closeBody(response)
	var problem fault.Error
	switch {
	case response.StatusCode == http.StatusUnauthorized: // the port has gone to another home's peer
		return nil, c.noPeer()
	case json.NewDecoder(response.Body).Decode(&problem) != nil || problem.Message == "":
		return nil, fmt.Errorf("the peer in %s answered %s; restart it with this release of shoal", c.home, response.Status)
	}
	return nil, &problem
}

func (c *Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return c.noPeer()
	}
	return fault.Errorf(fault.Unavailable, "lost the peer in %s; check that it is running with 'shoal peers', and try again", c.home)
}

func closeBody(response *http.Response) { _ = response.Body.Close() } // it was only read

func call[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	response, err := c.do(ctx, r)
	if err != nil {
		return value, err
	}
	defer closeBody(response)
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return value, c.explain(ctx, err)
	}
	return value, json.Unmarshal(body, &value)
}

func post[Reply, Request any](ctx context.Context, c *Client, path string, value Request) (reply Reply, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return reply, err
	}
	return call[Reply](ctx, c, request{method: http.MethodPost, path: path, body: bytes.NewReader(body)})
}

// Peers lists the cluster's peers.
func (c *Client) Peers(ctx context.Context) ([]api.Peer, error) {
	return call[[]api.Peer](ctx, c, request{method: http.MethodGet, path: "/peers"})
}

// Diagnose asks every peer how it reaches the others.
func (c *Client) Diagnose(ctx context.Context) (api.Diagnosis, error) {
	return call[api.Diagnosis](ctx, c, request{method: http.MethodGet, path: "/doctor"})
}

// Invite makes a token.
func (c *Client) Invite(ctx context.Context, r api.InviteRequest) (api.Invite, error) {
	return post[api.Invite](ctx, c, "/invites", r)
}

// Stop asks the peer to stop, and does not wait for it.
func (c *Client) Stop(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodPost, path: "/stop"})
	return err
}

// Submit starts a job.
func (c *Client) Submit(ctx context.Context, spec jobs.Spec) (jobs.Status, error) {
	return post[jobs.Status](ctx, c, "/jobs", spec)
}

// Jobs lists the cluster's jobs, oldest first.
func (c *Client) Jobs(ctx context.Context) ([]jobs.Status, error) {
	return call[[]jobs.Status](ctx, c, request{method: http.MethodGet, path: "/jobs"})
}

// Job returns a job's status, as soon as it has ended or else after the wait.
func (c *Client) Job(ctx context.Context, id string, wait time.Duration) (jobs.Status, error) {
	if err := jobs.CheckID(id); err != nil {
		return jobs.Status{}, err
	}
	return call[jobs.Status](ctx, c, request{method: http.MethodGet, path: "/jobs/" + id, query: url.Values{"wait": {wait.String()}}})
}

// Wait follows a job to its end.
func (c *Client) Wait(ctx context.Context, id string) (jobs.Status, error) {
	for {
		if status, err := c.Job(ctx, id, time.Minute); err != nil || status.State != jobs.Running {
			return status, err
		}
	}
}

// JobLog returns what has happened in a job so far.
func (c *Client) JobLog(ctx context.Context, id string) ([]jobs.LogLine, error) {
	if err := jobs.CheckID(id); err != nil {
		return nil, err
	}
	return call[[]jobs.LogLine](ctx, c, request{method: http.MethodGet, path: "/jobs/" + id + "/log"})
}

// Cancel stops a job, and returns its final status.
func (c *Client) Cancel(ctx context.Context, id string) (jobs.Status, error) {
	if err := jobs.CheckID(id); err != nil {
		return jobs.Status{}, err
	}
	return call[jobs.Status](ctx, c, request{method: http.MethodPost, path: "/jobs/" + id + "/cancel"})
}

// Platforms lists the targets whose native builds the cluster's peers can run.
func (c *Client) Platforms(ctx context.Context) ([]plan.Target, error) {
	return call[[]plan.Target](ctx, c, request{method: http.MethodGet, path: "/platforms"})
}

// SendCode gives the peer a job's builds and side files, unless it has them.
func (c *Client) SendCode(ctx context.Context, code jobs.Paths) error {
	for hash, path := range code {
		if _, err := call[api.Code](ctx, c, request{method: http.MethodGet, path: "/code/" + string(hash)}); err == nil {
			continue
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		added, err := call[api.Code](ctx, c, request{method: http.MethodPost, path: "/code", body: f}) // which closes it
		if err != nil {
			return err
		} else if added.Hash != hash {
			return fmt.Errorf("%s has changed while it was sent; try again", path)
		}
	}
	return nil
}

// CopyEvidence writes to w what jobs.ReadTrial reads of a failed job.
func (c *Client) CopyEvidence(ctx context.Context, w io.Writer, id string) error {
	if err := jobs.CheckID(id); err != nil {
		return err
	}
	return c.download(ctx, w, "/jobs/"+id+"/evidence")
}

// Parts lists a job's unnamed output.
func (c *Client) Parts(ctx context.Context, id string) (jobs.Listing, error) {
	return call[jobs.Listing](ctx, c, request{method: http.MethodGet, path: "/jobs/" + id + "/parts"})
}

// CopyPart writes one part of a job's unnamed output to w.
func (c *Client) CopyPart(ctx context.Context, w io.Writer, id string, part int) error {
	return c.download(ctx, w, fmt.Sprintf("/jobs/%s/parts/%d", id, part))
}

// Discard frees a job's unnamed output.
func (c *Client) Discard(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: "/jobs/" + id + "/parts"})
	return err
}
