package dht

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// portAttempts bounds the search for a port that is free for both TCP and UDP.
const portAttempts = 20

// ResolveListen turns HOST:PORT, or a multiaddr, into the addresses to listen
// on, having checked that they are free. HOST:PORT and a TCP multiaddr mean TCP
// and QUIC; a QUIC multiaddr means QUIC alone. It also returns the setting with
// port 0 replaced by the port that was picked.
func ResolveListen(setting string) (addrs []multiaddr.Multiaddr, fixed string, err error) {
	hostPort, quicOnly, err := parseListen(setting)
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen on %q: %w; give HOST:PORT, such as 0.0.0.0:7420", setting, err)
	}
	port, err := claimPort(hostPort)
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen on %s: %w; choose another address with --listen", setting, err)
	}
	ips := []net.IP{hostPort.IP}
	if hostPort.IP == nil {
		ips = []net.IP{net.IPv4zero}
		if ipv6Works() {
			ips = append(ips, net.IPv6unspecified)
		}
	}
	for _, ip := range ips {
		base, err := manet.FromIP(ip)
		if err != nil {
			return nil, "", err
		}
		if !quicOnly {
			addrs = append(addrs, multiaddr.StringCast(fmt.Sprintf("%s/tcp/%d", base, port)))
		}
		addrs = append(addrs, multiaddr.StringCast(fmt.Sprintf("%s/udp/%d/quic-v1", base, port)))
	}
	if strings.HasPrefix(setting, "/") {
		return addrs, addrs[0].String(), nil
	}
	host, _, _ := net.SplitHostPort(setting)
	return addrs, net.JoinHostPort(host, strconv.Itoa(port)), nil
}

func parseListen(setting string) (hostPort *net.TCPAddr, quicOnly bool, err error) {
	if strings.HasPrefix(setting, "/") {
		addr, err := multiaddr.NewMultiaddr(setting)
		if err != nil {
			return nil, false, err
		}
		if _, setting, err = manet.DialArgs(addr); err != nil {
			return nil, false, err
		}
		quicOnly = !isTCP(addr)
	}
	if _, _, err := net.SplitHostPort(setting); err != nil {
		return nil, false, err
	}
	hostPort, err = net.ResolveTCPAddr("tcp", setting)
	return hostPort, quicOnly, err
}

// claimPort returns addr's port, or for port 0 any, once it has been seen free.
func claimPort(addr *net.TCPAddr) (port int, err error) {
	for range portAttempts {
		if port, err = tryPort(addr); err == nil || addr.Port != 0 {
			break
		}
	}
	return port, BindCause(err)
}

func tryPort(addr *net.TCPAddr) (int, error) {
	tcp, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return 0, err
	}
	defer closeProbe(tcp)
	port := tcp.Addr().(*net.TCPAddr).Port
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: addr.IP, Port: port})
	if err != nil {
		return 0, err
	}
	closeProbe(udp)
	return port, nil
}

func ipv6Works() bool {
	probe, err := net.ListenUDP("udp6", &net.UDPAddr{IP: net.IPv6loopback})
	if err == nil {
		closeProbe(probe)
	}
	return err == nil
}

func closeProbe(socket io.Closer) { _ = socket.Close() } // nothing was sent on it

// BindCause strips from a failure to listen all but its cause, such as
// "address already in use".
func BindCause(err error) error {
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	return err
}

// ParseAnnounce turns HOST:PORT into an address for TCP and one for QUIC, or takes one multiaddr.
// A host's name is looked up by each peer that dials it, so it may change its address.
func ParseAnnounce(setting string) (addrs []multiaddr.Multiaddr, _ error) {
	texts := []string{setting}
	if host, port, err := net.SplitHostPort(setting); err == nil && !strings.HasPrefix(setting, "/") {
		base := "/dns/" + host
		if ip, err := manet.FromIP(net.ParseIP(host)); err == nil {
			base = ip.String()
		}
		texts = []string{base + "/tcp/" + port, base + "/udp/" + port + "/quic-v1"}
	}
	for _, text := range texts {
		addr, err := multiaddr.NewMultiaddr(text)
		if err != nil || manet.IsIPUnspecified(addr) || !isTCP(addr) && !isQUIC(addr) || strings.Contains(text+"/", "p/0/") {
			return nil, errors.New("give the HOST:PORT that other peers are to dial, such as shop.example.org:7420")
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}
