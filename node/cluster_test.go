package node_test

import (
	"bytes"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/sample"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

const patience = 60 * time.Second

// testPeer is a real peer on loopback, driven through its API.
type testPeer struct {
	*client.Client
	t    *testing.T
	home home.Home
	node *node.Node
}

func newConfig(t *testing.T, token string) node.Config {
	return node.Config{
		Home:     home.Home(t.TempDir()),
		Settings: home.Settings{Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Slots: new(1), Disk: new(int64(1e12))},
		Join:     token,
		Log:      slog.New(slog.DiscardHandler),
	}
}

func start(t *testing.T, config node.Config) *testPeer {
	t.Helper()
	n, err := node.Start(t.Context(), config)
	require.NoError(t, err)
	c, err := client.New(config.Home)
	require.NoError(t, err)
	p := &testPeer{Client: c, t: t, home: config.Home, node: n}
	t.Cleanup(p.stop)
	return p
}

func (p *testPeer) stop() {
	p.Close()
	require.NoError(p.t, p.node.Close())
}

// restart gives no settings, as a later start needs none.
func (p *testPeer) restart() *testPeer {
	p.stop()
	return start(p.t, node.Config{Home: p.home, Log: slog.New(slog.DiscardHandler)})
}

func (p *testPeer) id() string { return p.node.Peers.ID().String() }

func (p *testPeer) token(role string) string {
	invite, err := p.Invite(p.t.Context(), api.InviteRequest{Role: role})
	require.NoError(p.t, err)
	return invite.Token
}

func (p *testPeer) sees(up int) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		peers, err := p.Peers(p.t.Context())
		return err == nil && len(slices.DeleteFunc(peers, func(p api.Peer) bool { return p.State != "up" })) == up
	}, patience, 5*time.Millisecond)
}

func cluster(t *testing.T, size int) []*testPeer {
	t.Helper()
	peers := []*testPeer{start(t, newConfig(t, ""))}
	for token := peers[0].token("member"); len(peers) < size; {
		peers = append(peers, start(t, newConfig(t, token)))
	}
	for _, p := range peers {
		p.sees(size)
	}
	return peers
}

func (p *testPeer) put(path, content string, blockSize int) blocks.Written {
	p.t.Helper()
	written, err := p.Put(p.t.Context(), path, strings.NewReader(content), client.PutOptions{Options: blocks.Options{BlockSize: blockSize, Force: true}})
	require.NoError(p.t, err)
	return written
}

func (p *testPeer) tryCat(path string) (string, error) {
	var content strings.Builder
	err := p.Cat(p.t.Context(), &content, client.Path(path))
	return content.String(), err
}

func (p *testPeer) cat(path string) string {
	p.t.Helper()
	content, err := p.tryCat(path)
	require.NoError(p.t, err)
	return content
}

// send makes a request that the client would not, with headers as name, value, ….
func (p *testPeer) send(method, path string, body io.Reader, headers ...string) (status int, answer string) {
	p.t.Helper()
	access, _, err := p.home.Access()
	require.NoError(p.t, err)
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+access.Address+api.Prefix+path, body)
	require.NoError(p.t, err)
	request.Header.Set("Authorization", "Bearer "+access.Token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(p.t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(p.t, err)
	require.NoError(p.t, response.Body.Close())
	return response.StatusCode, string(text)
}

func (p *testPeer) paths(folder string) (paths []string) {
	p.t.Helper()
	entries, err := p.List(p.t.Context(), client.Path(folder), api.Recursive)
	require.NoError(p.t, err)
	for _, entry := range entries {
		paths = append(paths, entry.Path)
	}
	return paths
}

// packs returns the files in which the peer keeps blocks.
func (p *testPeer) packs() (paths []string) {
	require.NoError(p.t, filepath.WalkDir(p.home.Blocks(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil // a pack may go meanwhile
	}))
	return paths
}

func (p *testPeer) submit(spec jobs.Spec) jobs.Status {
	p.t.Helper()
	status, err := p.Submit(p.t.Context(), spec)
	require.NoError(p.t, err)
	return status
}

func (p *testPeer) wait(id string) jobs.Status {
	p.t.Helper()
	status, err := p.Wait(p.t.Context(), id)
	require.NoError(p.t, err)
	return status
}

func (p *testPeer) run(spec jobs.Spec) jobs.Status {
	p.t.Helper()
	status := p.wait(p.submit(spec).ID)
	require.Equal(p.t, jobs.Done, status.State, status.Error)
	return status
}

func generate(t *testing.T, kind string, size int64) string {
	t.Helper()
	data, err := sample.New(kind, size, 1)
	require.NoError(t, err)
	var text bytes.Buffer
	_, err = text.ReadFrom(data)
	require.NoError(t, err)
	return text.String()
}

// same compares long texts without printing them.
func same(t *testing.T, want, got string) {
	t.Helper()
	require.True(t, want == got, "got %d bytes, want %d: %.60q", len(got), len(want), got)
}
