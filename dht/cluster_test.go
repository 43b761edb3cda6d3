package dht

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
)

const patience = 30 * time.Second

func newConfig(t *testing.T, listen string) Config {
	t.Helper()
	addrs, _, err := ResolveListen(listen)
	require.NoError(t, err)
	index, err := db.Open(db.Config{FS: vfs.NewMem(), Dir: "index", Reserve: 1 << 10, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, index.Close()) })
	return Config{
		Network: Network{Listen: addrs}, DB: index, Now: time.Now, Log: slog.New(slog.DiscardHandler),
		Fail: func(err error) { t.Errorf("the peer gave up: %v", err) },
	}
}

// start runs a real host that keeps name records from members.
func start(t *testing.T, config Config) *Node {
	t.Helper()
	n, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() }) // a test may have closed it
	n.Ledger().Register(ledger.Names, ledger.Rules{Check: func(r ledger.Record) error { return n.RequireMember(r.Author) }})
	require.NoError(t, n.Start(t.Context()))
	return n
}

func found(t *testing.T, listen string) *Node {
	t.Helper()
	config := newConfig(t, listen)
	config.Identity = member.Found()
	return start(t, config)
}

func joinAs(t *testing.T, inviter *Node, role member.Role, listen string) *Node {
	t.Helper()
	token, err := inviter.Invite(role, time.Time{})
	require.NoError(t, err)
	config := newConfig(t, listen)
	config.Identity, config.Contacts, err = Join(t.Context(), token, config.Network)
	require.NoError(t, err)
	return start(t, config)
}

const loopback = "127.0.0.1:0"

func cluster(t *testing.T, size int) []*Node {
	t.Helper()
	nodes := []*Node{found(t, loopback)}
	for len(nodes) < size {
		nodes = append(nodes, joinAs(t, nodes[len(nodes)-1], member.Member, loopback))
	}
	for _, n := range nodes {
		awaitUp(t, n, size)
	}
	return nodes
}

func awaitUp(t *testing.T, n *Node, count int) {
	t.Helper()
	require.Eventually(t, func() bool {
		return len(slices.DeleteFunc(slices.Clone(n.View().Peers()), func(p member.Peer) bool { return !p.Up })) == count
	}, patience, 5*time.Millisecond, "waiting for %d peers up", count)
}

func nameCount(t *testing.T, n *Node) (count int) {
	t.Helper()
	sums, err := n.Ledger().Sums(member.Admin)
	require.NoError(t, err)
	for _, sum := range sums {
		if ledger.Kind(sum.Prefix[0]) == ledger.Names {
			count = int(sum.Count)
		}
	}
	return count
}
