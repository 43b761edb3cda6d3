package dht

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multistream"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

type everybody struct{ nobody }

func (everybody) knows(peer.ID) bool                     { return true }
func (everybody) admitted(context.Context, peer.ID) bool { return true }

// dialAsStranger connects from a host that answers anything and belongs to nothing.
func dialAsStranger(t *testing.T, target *Node, addr multiaddr.Multiaddr) network.Conn {
	t.Helper()
	h, err := newHost(member.NewKey(), Network{}, everybody{}, func(peer.ID) {})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	h.Peerstore().AddAddr(target.ID(), addr, peerstore.TempAddrTTL)
	conn, err := h.Network().DialPeer(t.Context(), target.ID())
	require.NoError(t, err)
	return conn
}

func TestNoProtocolAnswersAnOutsider(t *testing.T) {
	t.Parallel()
	n := found(t, loopback)
	require.NoError(t, n.startRelaying()) // as a peer on real networks does
	t.Cleanup(func() { require.NoError(t, n.relay.Close()) })
	protocols := n.host.Mux().Protocols()
	require.Contains(t, fmt.Sprint(protocols), "circuit/relay/0.2.0/hop")
	require.Greater(t, len(protocols), 7, "identify, Kademlia and Shoal's own")
	answers := make(chan string)
	asked := 0
	for _, addr := range n.config.Network.Listen { // TCP and QUIC
		conn := dialAsStranger(t, n, addr)
		for _, id := range protocols {
			if id == helloProtocol.ID() || id == joinProtocol.ID() {
				continue
			}
			raw, err := conn.NewStream(t.Context())
			require.NoError(t, err)
			asked++
			go func() {
				stream := multistream.NewMSSelect(raw, id)
				_, _ = stream.Write([]byte{0, 0, 0, 3, 0x82, 0xf6, 0xa0}) // a sound ping
				answer, _ := io.ReadAll(stream)                           // until the peer hangs up
				answers <- string(answer)
			}()
		}
	}
	for range asked {
		require.Empty(t, <-answers)
	}
	require.Eventually(t, func() bool { return len(n.host.Network().Conns()) == 0 }, patience, 10*time.Millisecond)
	require.Len(t, n.View().Peers(), 1)
	require.Zero(t, n.kad.RoutingTable().Size())
}

func TestAStrangerCannotMakeAPeerAllocateMuch(t *testing.T) {
	t.Parallel()
	n := found(t, loopback)
	conn := dialAsStranger(t, n, n.config.Network.Listen[0])
	stream, err := joinProtocol.Dial(t.Context(), conn)
	require.NoError(t, err)
	_, err = rpc.Ask[rpc.None](stream, map[string][]*rpc.None{"IssuerChain": make([]*rpc.None, 400_000)})
	require.ErrorContains(t, err, "exceeded max number of elements")
	stream.Close()

	g := newGate(&network.NullResourceManager{}, nobody{})
	for opened := range 2 * streamsPerStranger {
		_, err := g.OpenStream("stranger", network.DirInbound)
		require.Equal(t, opened < streamsPerStranger, err == nil)
	}
}

func TestAnotherClustersPeerIsToldNothing(t *testing.T) {
	t.Parallel()
	ours, theirs := found(t, loopback), found(t, loopback)
	theirs.host.Peerstore().AddAddrs(ours.ID(), ours.config.Network.Listen, peerstore.TempAddrTTL)
	conn, err := theirs.host.Network().DialPeer(t.Context(), ours.ID())
	require.NoError(t, err)
	require.True(t, fault.Is(theirs.greet(t.Context(), conn), fault.Denied))

	// Nor does a member's record help whoever has copied it.
	stream, err := helloProtocol.Dial(t.Context(), conn)
	require.NoError(t, err)
	defer stream.Close()
	_, err = rpc.Ask[ledger.Record](stream, ours.own.record.Load())
	require.ErrorContains(t, err, "its own record")
	require.Len(t, ours.View().Peers(), 1)
}

func TestAVolunteerNeitherReadsNorWritesNames(t *testing.T) {
	t.Parallel()
	admin := found(t, loopback)
	_, err := admin.Publish(t.Context(), []ledger.Record{admin.Sign(ledger.Record{Kind: ledger.Names, Body: []byte("secret")})}, nil, nil)
	require.NoError(t, err)
	volunteer := joinAs(t, admin, member.Volunteer, loopback)
	awaitUp(t, admin, 2)
	require.NoError(t, volunteer.exchange.Pull(t.Context(), admin.ID()))
	require.Zero(t, nameCount(t, volunteer))

	err = volunteer.exchange.Push(t.Context(), admin.ID(), []ledger.Record{volunteer.Sign(ledger.Record{Kind: ledger.Names})})
	require.True(t, fault.Is(err, fault.Denied), err)
	require.Equal(t, 1, nameCount(t, admin))

	// The check that counts is the listener's, so go round the caller's.
	secret := rpc.Protocol{Name: "secret", Role: member.Member, Limit: 1 << 10}
	secret.Serve(admin.Endpoint(), func(_ context.Context, s *rpc.Stream) error { return rpc.Send(s, "secret") })
	conn, err := volunteer.roster.Connect(t.Context(), admin.ID())
	require.NoError(t, err)
	stream, err := secret.Dial(t.Context(), conn)
	require.NoError(t, err)
	defer stream.Close()
	_, err = rpc.Ask[string](stream, rpc.None{})
	require.True(t, fault.Is(err, fault.Denied), err)
}

func TestMalformedAndOversizedMessagesAreRefused(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	conn, err := nodes[1].roster.Connect(t.Context(), nodes[0].ID())
	require.NoError(t, err)
	frame := func(body []byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	noise := make([]byte, 200)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, name := range []string{"hello", "join", "ping", "ledger/describe", "ledger/fetch", "ledger/push"} {
		for want, message := range map[string][]byte{
			"over the limit": {0xff, 0xff, 0xff, 0xff},
			"malformed data": frame(noise),
			"malformed":      frame([]byte{0x82, 0xf6, 0x9a, 0x03, 0xff, 0xff, 0xff}), // a huge array, with no elements
		} {
			stream, err := rpc.Protocol{Name: name, Limit: 1 << 10}.Dial(t.Context(), conn)
			require.NoError(t, err)
			_, err = stream.Write(message)
			require.NoError(t, err)
			_, err = rpc.Receive[rpc.None](stream)
			require.ErrorContains(t, err, want, name)
			require.True(t, fault.Is(err, fault.Invalid), name)
			stream.Close()
		}
	}
	_, err = pingMethod.Call(t.Context(), nodes[1].Endpoint(), nodes[0].ID(), rpc.None{})
	require.NoError(t, err)
}

func TestJoinSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	n := found(t, loopback)
	listen := newConfig(t, loopback).Network
	expired, err := n.Invite(member.Member, time.Now().Add(-time.Second))
	require.NoError(t, err)
	_, _, err = Join(t.Context(), expired, listen)
	require.ErrorContains(t, err, "expired")

	foreign, err := member.Found().Invite(member.Member, time.Time{}, expired.Contacts)
	require.NoError(t, err)
	_, _, err = Join(t.Context(), foreign, listen)
	require.ErrorContains(t, err, "another cluster")
}

func TestALoopbackPeerDialsNothingElse(t *testing.T) {
	fence := dialFence{loopbackOnly: loopbackOnly(newConfig(t, loopback).Network.Listen)}
	require.True(t, fence.InterceptAddrDial("", multiaddr.StringCast("/ip4/127.0.0.2/tcp/1")))
	require.False(t, fence.InterceptAddrDial("", multiaddr.StringCast("/ip4/192.0.2.1/tcp/1")))
	require.False(t, loopbackOnly([]multiaddr.Multiaddr{multiaddr.StringCast("/ip4/0.0.0.0/tcp/1")}))
}
