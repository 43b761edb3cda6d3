package node_test

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

func TestARestartedPeerKeepsItsIdentitySettingsAndData(t *testing.T) {
	t.Parallel()
	config := newConfig(t, "")
	config.Settings.Name, config.Settings.Slots, config.Settings.Memory = "cod", new(3), 1<<30
	p := start(t, config)
	text := generate(t, "words", 300_000)
	require.Equal(t, 1, p.put("/text", text, 50_000).Made)
	before, err := p.Peers(t.Context())
	require.NoError(t, err)
	require.Equal(t, "cod", before[0].Name)
	require.Equal(t, 3, before[0].Slots)

	p = p.restart()
	after, err := p.Peers(t.Context())
	require.NoError(t, err)
	require.Equal(t, before, after)
	require.EqualValues(t, 1<<30, p.node.Memory)
	same(t, text, p.cat("/text"))
}

func TestTwoPeersCannotOpenOneHome(t *testing.T) {
	t.Parallel()
	config := newConfig(t, "")
	first := start(t, config)
	_, err := node.Start(t.Context(), config)
	require.ErrorIs(t, err, home.ErrLocked)
	first.sees(1)
}

func TestAFirstStartThatFailsLeavesTheHomeFree(t *testing.T) {
	t.Parallel()
	founder := start(t, newConfig(t, ""))
	taken, err := founder.home.Settings()
	require.NoError(t, err)
	access, _, err := founder.home.Access()
	require.NoError(t, err)

	config := newConfig(t, "")
	for want, spoil := range map[string]func(*node.Config){
		"another address with --listen": func(c *node.Config) { c.Settings.Listen = taken.Listen },
		"another address with --http":   func(c *node.Config) { c.Settings.HTTP = access.Address },
		"give a loopback address":       func(c *node.Config) { c.Settings.HTTP = "0.0.0.0:0" },
		"token is damaged":              func(c *node.Config) { c.Join = founder.token("member")[:99] },
	} {
		bad := config
		spoil(&bad)
		_, err := node.Start(t.Context(), bad)
		require.ErrorContains(t, err, want)
	}
	config.Join = founder.token("member")
	joined := start(t, config)
	joined.sees(2)

	joined.stop()
	config.Join = start(t, newConfig(t, "")).token("member")
	_, err = node.Start(t.Context(), config)
	require.ErrorContains(t, err, "another cluster")
}

func TestAHomeWithDataButNoIdentityIsNotFoundedAnew(t *testing.T) {
	t.Parallel()
	config := newConfig(t, "")
	start(t, config).stop()
	require.NoError(t, os.Remove(filepath.Join(string(config.Home), "identity")))
	_, err := node.Start(t.Context(), config)
	require.ErrorContains(t, err, "no identity")
}

func TestTheAPINeedsATokenThatOnlyTheOwnerCanRead(t *testing.T) {
	t.Parallel()
	p := start(t, newConfig(t, ""))
	access, _, err := p.home.Access()
	require.NoError(t, err)
	for header, want := range map[string]int{"": 401, "Bearer ": 401, "Bearer wrong": 401, "Bearer " + access.Token: 200} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+access.Address+api.Prefix+"/peers", http.NoBody)
		require.NoError(t, err)
		request.Header.Set("Authorization", header)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, want, response.StatusCode)
	}
	for _, secret := range []string{"api.json", "identity"} {
		info, err := os.Stat(filepath.Join(string(p.home), secret))
		require.NoError(t, err)
		require.True(t, info.Mode().Perm() == 0o600 || runtime.GOOS == "windows", secret)
	}
	p.stop()
	_, err = client.New(p.home)
	require.ErrorIs(t, err, client.ErrNoPeer)
}

func TestANewcomerJoinsWithTheFounderGone(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	peers[0].put("/text", "a b a\n", 0)
	token := peers[0].token("member")
	peers[0].stop()
	newcomer := start(t, newConfig(t, token))
	newcomer.sees(3)
	newcomer.run(jobs.Spec{Job: "wordcount", Inputs: []string{"/text"}, Output: "/out"})
	require.Equal(t, "a\t2\nb\t1\n", newcomer.cat("/out"))
}

func TestAVolunteerGetsNoDataNamesOrWork(t *testing.T) {
	t.Parallel()
	admin := start(t, newConfig(t, ""))
	volunteer := start(t, newConfig(t, admin.token("volunteer")))
	admin.sees(2)
	require.Equal(t, 1, admin.put("/private", generate(t, "words", 500_000), 50_000).Made)
	status := admin.run(jobs.Spec{Job: "sort", Inputs: []string{"/private"}, Output: "/out"})
	require.Len(t, status.Workers, 1)
	require.Empty(t, volunteer.packs())

	_, reading := volunteer.tryCat("/private")
	_, writing := volunteer.Put(t.Context(), "/x", http.NoBody, client.PutOptions{})
	_, submitting := volunteer.Submit(t.Context(), jobs.Spec{Job: "sort", Inputs: []string{"/private"}})
	_, watching := volunteer.Job(t.Context(), status.ID, 0)
	_, inviting := volunteer.Invite(t.Context(), api.InviteRequest{Role: "volunteer"})
	for _, err := range []error{reading, writing, submitting, watching, inviting} {
		require.True(t, fault.Is(err, fault.Denied), err)
	}
}
