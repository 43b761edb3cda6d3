//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/api"
)

const relayOnly = " --slots 0 --disk 0 "

// shops is two sites with two peers each, whose machines have the same addresses, and one public peer that only relays.
func shops(t *testing.T, translation string) (l *lab, hub labPeer, east, west [2]labPeer) {
	l = newLab(t)
	l.public("hub")
	l.site("east", translation, "e0", "e1")
	l.site("west", translation, "w0", "w1")
	hub = l.up("hub", relayOnly)
	east[0] = l.up("e0", "--zone east"+hub.joining())
	token := east[0].joining() // whose inviter cannot be dialled
	east[1], west[0], west[1] = l.up("e1", "--zone east"+token), l.up("w0", "--zone west"+token), l.up("w1", "--zone west"+token)
	l.run("shoal gen words --size 6MB -o text && shoal run wordcount text --reducers 8 >counts")
	return l, hub, east, west
}

// countsWords stores the text through one peer and counts it through another, and returns how many peers have worked.
func countsWords(writer, submitter labPeer, path, flags string) int {
	writer.shoal("put text " + path + " --block-size 256KiB " + flags)
	status := decoded[jobs.Status](submitter, "run wordcount shoal:"+path+" --reducers 8 --no-cache -o shoal:"+path+"-counts")
	writer.shoal("cat " + path + "-counts 2>/dev/null >got")
	writer.run("cmp got counts")
	return len(status.Workers)
}

func (l *lab) sent(machine string) int {
	n, err := strconv.Atoi(strings.TrimSpace(l.in(machine, "cat /sys/class/net/wire/statistics/tx_bytes")))
	require.NoError(l, err)
	return n
}

func TestNetworkSitesBehindRoutersPunchHolesAndThenNeedNoRelay(t *testing.T) {
	l, hub, east, west := shops(t, friendly)
	for _, p := range east {
		p.awaitRoutes("direct", west[:]...)
	}
	before := l.sent("hub")
	require.Equal(t, 4, countsWords(east[0], west[1], "/text", ""))
	require.Less(t, l.sent("hub")-before, 1<<20)
	require.Regexp(t, `(?s)\ne0/\w+ +4 +- +- +hub/.*through one relay only: e0/.*The only admin: hub/`, west[0].shoal("doctor"))
	hub.signal(syscall.SIGKILL)
	require.Equal(t, 4, countsWords(west[0], east[1], "/again", ""))
}

func TestNetworkSitesThatCannotPunchWorkThroughARelay(t *testing.T) {
	l, _, east, west := shops(t, symmetric)
	l.limit("east", "100mbit")
	for _, p := range east {
		p.awaitRoutes("relayed hub", west[:]...)
	}
	east[0].awaitRoutes("direct", east[1])
	require.Equal(t, 4, countsWords(east[0], west[1], "/text", ""))
	require.Greater(t, l.sent("hub"), 2<<20)
	require.Regexp(t, `(?m)^w0 +member +up +relayed by hub/`, east[0].shoal("peers"))
	require.Regexp(t, `(?s)\ne0/\w+ +2 +w0/\w+ w1/\w+ +- +hub/.*Sending through a relay.*--announce`, west[0].shoal("doctor"))
}

func TestNetworkAnotherRelayTakesOverMidTransfer(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "silent": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.site("east", symmetric, "e")
			l.site("west", symmetric, "w")
			l.public("r0")
			relays := map[string]labPeer{"r0": l.up("r0", relayOnly)}
			token := relays["r0"].joining()
			for _, name := range []string{"r1", "r2"} {
				l.public(name)
				relays[name] = l.up(name, relayOnly+token)
			}
			east, west := l.up("e", "--zone east"+token), l.up("w", "--zone west"+token)
			l.await("three relays each", func() bool { return len(west.relays("e")) == 3 && len(east.relays("w")) == 3 })
			l.limit("west", "40mbit")
			for _, transfer := range []string{"put noise /noise --zone east --copies 1 --block-size 1MiB", "get /noise back"} {
				l.run("test -e noise || head -c 16000000 /dev/urandom >noise")
				west.awaitRoutes("relayed", east)
				relay := relays[strings.TrimPrefix(west.routes()["e"], "relayed ")]
				before, said := l.sent(relay.machine), new(strings.Builder)
				running := l.command(west.line(transfer))
				running.Stderr = said
				require.NoError(t, running.Start())
				l.await("the transfer to be under way", func() bool { return l.sent(relay.machine)-before > 3<<20 })
				relay.signal(signal)
				require.NoError(t, running.Wait(), "%s: %s", transfer, said)
			}
			l.run("cmp noise back")
		})
	}
}

func TestNetworkASiteThatIsCutOffKeepsWorkingAndMergesBack(t *testing.T) {
	l, hub, east, west := shops(t, symmetric)
	east[0].awaitRoutes("relayed", west[:]...)
	l.in("east", "ip link set wire down")
	for _, p := range east {
		p.awaitRoutes("none", hub, west[0], west[1])
	}
	require.Equal(t, 2, countsWords(east[0], east[1], "/east", "--zone east --copies 2"))
	west[0].shoal("put counts /west")
	require.Contains(t, west[0].shoal("doctor"), "Out of reach from here: e0/")

	l.in("east", "ip link set wire up")
	west[1].awaitRoutes("relayed", east[:]...)
	east[1].awaitRoutes("relayed", west[:]...)
	l.await("each site to read the other's file", func() bool {
		first, _ := l.try(west[1].line("cat /east-counts 2>/dev/null >got"))
		second, _ := l.try(east[1].line("get /west back"))
		return first+second == 0
	})
	l.run("cmp got counts && cmp back counts")
}

func TestNetworkAForwardedPortMakesARelayOfAPeerBehindARouter(t *testing.T) {
	l := newLab(t)
	address := l.site("office", symmetric, "o", "desk")
	l.in("office", "nft add rule ip router ports iifname wire meta l4proto '{ tcp, udp }' th dport 9000 dnat to 192.168.1.2:7420")
	l.site("east", symmetric, "e")
	l.site("west", symmetric, "w")
	office := l.up("o", "--announce "+address+":9000")
	require.NotContains(t, office.shoal("invite"), "warning")
	east, west := l.up("e", office.joining()), l.up("w", office.joining())
	east.awaitRoutes("relayed o", west)
	west.awaitRoutes("direct", office)
	l.upOn("desk", "desk", office.joining())
	l.await("the relay's neighbour to name it", func() bool { return len(west.relays("desk")) == 1 })
}

func TestNetworkARouterForwardsTheSamePortByUPnPAfterARestart(t *testing.T) {
	l := newLab(t)
	address := l.site("office", symmetric, "o", "shy")
	l.grantPorts("office")
	l.site("east", symmetric, "e")
	l.up("shy", "")
	office := l.up("o", "--upnp")
	l.await("a forwarded port", func() bool { return strings.Contains(office.shoal("peers --json"), address) })
	east := l.up("e", office.joining())
	east.awaitRoutes("direct", office)
	require.NotContains(t, l.in("office", "nft list ruleset"), "192.168.1.3")

	office.shoal("down")
	l.in("office", "kill $(cat upnp.pid); while test -e upnp.pid; do sleep 0.1; done; nft delete table inet filter")
	east.awaitRoutes("none", office)
	l.up("o", "")
	l.grantPorts("office")
	east.awaitRoutes("direct", office)
}

func TestNetworkPeersFindEachOtherWhenAllTheirAddressesChange(t *testing.T) {
	l := newLab(t)
	l.site("home", friendly, "a", "b")
	l.in("a", "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6")
	a := l.up("a", "")
	b := l.up("b", a.joining())
	for i, machine := range []string{"a", "b"} {
		l.in(machine, fmt.Sprintf("ip address flush dev wire; ip address add dev wire 192.168.1.%d/24; ip route add default via 192.168.1.1", 50+i))
	}
	l.await("the new address to be told", func() bool { return strings.Contains(a.shoal("peers --json"), "192.168.1.51") })
	a.awaitRoutes("direct", b)
	a.shoal("down")
}

func TestNetworkFiftyPeersWorkBehindOneAddress(t *testing.T) {
	const crowd = 50
	l := newLab(t)
	l.public("hub")
	l.site("school", symmetric, "rack")
	l.site("home", symmetric, "laptop")
	hub := l.up("hub", relayOnly)
	token := hub.joining()
	var peers []labPeer
	for i := range crowd {
		peers = append(peers, l.upOn("rack", fmt.Sprint("p", i), "--listen :0 --memory 128MiB"+token))
	}
	laptop := l.up("laptop", token)
	hub.awaitRoutes("direct", peers...)
	laptop.awaitRoutes("relayed hub", peers...)
	l.run("shoal gen words --size 6MB -o text && shoal run wordcount text --reducers 8 >counts")
	require.Greater(t, countsWords(laptop, peers[0], "/text", ""), 5)
	require.Len(t, decoded[api.Diagnosis](laptop, "doctor").Peers, crowd+2)
}
