//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/home"
)

var networks = flag.Bool("networks", false, "run the tests that make network namespaces, which need root, ip, tc, nft and miniupnpd")

// lab is an internet of network namespaces, with no way out. Its public addresses are in 11.0.0.0/24.
type lab struct {
	terminal
	prefix string
	last   int // of the public addresses
}

func newLab(t *testing.T) *lab {
	if !*networks {
		t.Skip("needs -networks")
	}
	l := &lab{terminal: newTerminal(t), prefix: "shoal-" + rand.Text()[:6] + "-"}
	l.namespace("internet")
	l.in("internet", "ip link add switch up type bridge")
	return l
}

func (l *lab) namespace(name string) {
	l.run("ip netns add " + l.prefix + name)
	l.Cleanup(func() { require.NoError(l, exec.Command("ip", "netns", "delete", l.prefix+name).Run()) })
	l.in(name, "ip link set lo up")
}

// in runs a line of commands within a namespace.
func (l *lab) in(name, line string) string {
	l.Helper()
	return l.run(l.enter(name, line))
}

func (l *lab) enter(name, line string) string {
	return fmt.Sprintf("exec ip netns exec %s%s sh -ec '%s'", l.prefix, name, strings.ReplaceAll(line, "'", `'\''`))
}

// plug makes a machine, whose link "wire" leads to another's switch.
func (l *lab) plug(name, into, address string) {
	l.namespace(name)
	l.in(into, fmt.Sprintf("ip link add to-%s master switch up type veth peer name wire netns %s%[1]s", name, l.prefix))
	l.in(name, "ip link set wire up; ip address add dev wire "+address+"/24")
}

func (l *lab) public(name string) (address string) {
	l.last++
	address = fmt.Sprint("11.0.0.", l.last)
	l.plug(name, "internet", address)
	return address
}

// The kinds of router: one that keeps a connection's port, and one through which no hole can be punched.
const friendly, symmetric = "masquerade", "masquerade random"

// site makes a home router, and machines behind it from 192.168.1.2 on. It returns the router's address.
func (l *lab) site(name, translation string, machines ...string) (address string) {
	address = l.public(name)
	l.in(name, `ip link add switch up type bridge; ip address add dev switch 192.168.1.1/24; echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table ip router {
	chain out { type nat hook postrouting priority 100; oifname wire `+translation+`; }
	chain ports { type nat hook prerouting priority -100; }
	chain own { type filter hook input priority 0; iifname wire drop; }
	chain through { type filter hook forward priority 0; ct status dnat accept; iifname wire ct state new drop; }
}'`)
	for i, machine := range machines {
		l.plug(machine, name, fmt.Sprint("192.168.1.", i+2))
		l.in(machine, "ip route add default via 192.168.1.1")
	}
	return address
}

// grantPorts makes a router answer UPnP.
func (l *lab) grantPorts(router string) {
	l.in(router, `nft 'table inet filter {
	chain miniupnpd { }
	chain prerouting_miniupnpd { }
	chain postrouting_miniupnpd { }
	chain ports { type nat hook prerouting priority -110; jump prerouting_miniupnpd; }
}'
printf '%s\n' ext_ifname=wire listening_ip=switch uuid=00000000-0000-0000-0000-000000000001 >upnp.conf`)
	daemon := l.command(l.enter(router, "exec miniupnpd -d -f upnp.conf -P upnp.pid"))
	require.NoError(l, daemon.Start())
	l.Cleanup(func() { _ = daemon.Wait() }) // the test's end has killed it
}

// limit slows a public machine's or a router's link, both ways.
func (l *lab) limit(name, rate string) {
	const shape = "tc qdisc replace dev %s root tbf rate %s burst 64k latency 50ms"
	l.in(name, fmt.Sprintf(shape, "wire", rate))
	l.in("internet", fmt.Sprintf(shape, "to-"+name, rate))
}

// labPeer is a peer on one of a lab's machines.
type labPeer struct {
	*lab
	name, machine string
}

// up starts a peer that is named as its machine is, with the default address.
func (l *lab) up(machine, flags string) labPeer { return l.upOn(machine, machine, flags) }

func (l *lab) upOn(machine, name, flags string) labPeer {
	l.Helper()
	p := labPeer{l, name, machine}
	l.Cleanup(func() { p.signal(syscall.SIGKILL) })
	p.shoal("up --detach --disk 1TB --slots 1 --name " + name + " " + flags)
	return p
}

func (p labPeer) line(args string) string {
	return p.enter(p.machine, "exec shoal --home "+p.name+" "+args)
}

func (p labPeer) shoal(args string) string {
	p.Helper()
	return p.run(p.line(args))
}

// joining returns the flag with which another peer joins through this one.
func (p labPeer) joining() string {
	return " --join " + strings.TrimSpace(p.shoal("invite 2>/dev/null")) + " "
}

func (p labPeer) signal(signal syscall.Signal) {
	if h := home.Home(filepath.Join(p.dir, p.name)); h.Running() {
		access, _, err := h.Access()
		require.NoError(p, err)
		require.NoError(p, syscall.Kill(access.PID, signal))
	}
}

func decoded[T any](p labPeer, args string) (value T) {
	require.NoError(p, json.Unmarshal([]byte(p.shoal(args+" --json 2>/dev/null")), &value))
	return value
}

// routes returns the route to each other peer by its name, and for one that is relayed the relay's name after that.
func (p labPeer) routes() map[string]string {
	peers, names, routes := decoded[[]api.Peer](p, "peers"), map[string]string{}, map[string]string{}
	for _, other := range peers {
		names[other.ID] = other.Name
	}
	for _, other := range peers {
		if other.Route != "self" {
			routes[other.Name] = strings.TrimSpace(other.Route + " " + names[other.Via])
		}
	}
	return routes
}

// relays returns the relays of another peer, as far as this one knows.
func (p labPeer) relays(name string) []string {
	for _, other := range decoded[[]api.Peer](p, "peers") {
		if other.Name == name {
			return other.Relays
		}
	}
	return nil
}

func (l *lab) await(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(l, time.Now().Before(deadline), "waiting for "+what)
	}
}

// awaitRoutes waits until the routes to the given peers start as wanted.
func (p labPeer) awaitRoutes(want string, others ...labPeer) {
	p.Helper()
	p.await(p.name+" to have the route "+want, func() bool {
		routes := p.routes()
		return !slices.ContainsFunc(others, func(other labPeer) bool { return !strings.HasPrefix(routes[other.name], want) })
	})
}
