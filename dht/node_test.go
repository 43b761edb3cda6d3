package dht

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

func TestLocalRankingEqualsKademliasLookup(t *testing.T) {
	const size = 24 // more than a bucket holds, and than a peer probes
	nodes := cluster(t, size)
	n := nodes[0]
	for i := range 10 {
		key := strconv.Itoa(i)
		local := slices.DeleteFunc(n.View().Nearest(key, size), func(id peer.ID) bool { return id == n.ID() })
		// Routing tables fill a moment after peers connect.
		require.Eventually(t, func() bool { return slices.Equal(local[:20], n.Lookup(t.Context(), key)) }, patience, 50*time.Millisecond)
	}
	require.Len(t, n.neighbours(), neighbourCount)
}

func TestPeersPreferTCPAndCanDoWithQUICAlone(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	conn, err := nodes[0].roster.Connect(t.Context(), nodes[1].ID())
	require.NoError(t, err)
	require.Equal(t, network.ConnectionState{Transport: "tcp", Security: "/tls/1.0.0", StreamMultiplexer: "/yamux/1.0.0", UsedEarlyMuxerNegotiation: true}, conn.ConnState())

	const quicOnly = "/ip4/127.0.0.1/udp/0/quic-v1"
	first := found(t, quicOnly)
	second := joinAs(t, first, member.Member, quicOnly)
	conn, err = second.roster.Connect(t.Context(), first.ID())
	require.NoError(t, err)
	require.Equal(t, "quic-v1", conn.ConnState().Transport)
	awaitUp(t, first, 2)
}

func TestAPortInUseIsRefused(t *testing.T) {
	t.Parallel()
	_, _, err := ResolveListen(found(t, loopback).config.Network.Listen[0].String())
	require.ErrorContains(t, err, "choose another address with --listen")
}

func TestALostPeerIsNoticedAndFoundAgainAtANewAddress(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	require.NoError(t, nodes[2].Close())
	awaitUp(t, nodes[0], 2)

	moved := nodes[2].config
	moved.Network = newConfig(t, loopback).Network
	start(t, moved)
	awaitUp(t, nodes[0], 3)
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(nodes[1].View().Peer(nodes[2].ID()).Addrs, moved.Network.Listen[0].Equal)
	}, patience, 10*time.Millisecond)
}

func TestAFreshTokenReunitesPeersThatHaveAllMoved(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	for _, n := range nodes {
		require.NoError(t, n.Close())
	}
	var contacts []member.Contact
	for i, n := range nodes {
		moved := n.config
		moved.Network = newConfig(t, loopback).Network
		contacts = append(contacts, member.Contact{ID: n.ID(), Addrs: moved.Network.Listen})
		moved.Contacts = contacts // which name the peer itself too
		awaitUp(t, start(t, moved), i+1)
	}
}

func TestLostPeersAreRedialled(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	require.NoError(t, nodes[1].Close())
	awaitUp(t, nodes[0], 1)

	// It comes back listening only, so the other must be the one to dial.
	passive, err := Open(nodes[1].config)
	require.NoError(t, err)
	defer func() { require.NoError(t, passive.Close()) }()
	require.NoError(t, passive.announceAt(nodes[1].View().Peer(passive.ID()).Addrs))
	require.NoError(t, passive.host.Network().Listen(passive.config.Network.Listen...))
	awaitUp(t, nodes[0], 2)
}

func TestCallsToASilentPeerFail(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	stuck := rpc.Method[rpc.None, rpc.None]{Name: "stuck", Role: member.Member, Limit: 1 << 10}
	stuck.Handle(nodes[1].Endpoint(), func(ctx context.Context, _ peer.ID, _ rpc.None) (rpc.None, error) {
		<-ctx.Done()
		return rpc.None{}, nil
	})
	// Like a frozen process, it keeps its connections and says nothing on them.
	nodes[1].stop()
	nodes[1].host.SetStreamHandler(rpc.Protocol(pingMethod).ID(), func(network.Stream) {})

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := stuck.Call(ctx, nodes[0].Endpoint(), nodes[1].ID(), rpc.None{})
	require.True(t, fault.Is(err, fault.Unavailable), err)
}

func TestPublishedRecordsAreEverywhereAtOnce(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 6)
	for i, writer := range nodes {
		topic := "/folder" + strconv.Itoa(i)
		keepers, err := writer.Publish(t.Context(), []ledger.Record{writer.Sign(ledger.Record{Kind: ledger.Names})}, []string{topic}, nil)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(keepers), keeperCount)
		for _, reader := range nodes {
			require.NoError(t, reader.Refresh(t.Context(), topic))
			require.Equal(t, i+1, nameCount(t, reader))
		}
	}
}

func TestLedgersThatDivergedReconcile(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	const each = 300 // enough that ranges are divided
	for _, n := range nodes {
		var records []ledger.Record
		for i := range each {
			records = append(records, n.Sign(ledger.Record{Kind: ledger.Names, Body: []byte(strconv.Itoa(i))}))
		}
		require.NoError(t, n.Ledger().Add(records...)) // told to nobody
	}
	for _, n := range nodes {
		require.Eventually(t, func() bool { return nameCount(t, n) == each*len(nodes) }, patience, 20*time.Millisecond)
	}
}
