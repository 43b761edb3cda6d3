package member

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"github.com/shoalmr/shoal/dht/wire"
)

const (
	tokenPrefix  = "shoal"
	tokenVersion = 1
)

var errDamagedToken = errors.New("the token is damaged or incomplete; copy the whole line that 'shoal invite' prints")

// Token is what a newcomer is handed: an invite, its secret key, and members
// to show them to.
type Token struct {
	_           struct{} `cbor:",toarray"`
	Invite      Invite
	Key         Key
	IssuerChain Chain
	Contacts    []Contact
}

// Contact is a peer and its addresses.
type Contact struct {
	_     struct{} `cbor:",toarray"`
	ID    peer.ID
	Addrs []multiaddr.Multiaddr
}

// Invite returns a token that admits peers with the given role until it
// expires. The zero time means never.
func (id Identity) Invite(role Role, expires time.Time, contacts []Contact) (Token, error) {
	own, err := id.Chain.Role(id.Cluster, id.Key.ID)
	if err != nil {
		return Token{}, err
	}
	if !own.MayInvite(role) {
		return Token{}, fmt.Errorf("this peer's role is %s, which may not give out the role %s; invite from an admin's peer", own, role)
	}
	key := NewKey()
	invite := Invite{Cluster: id.Cluster, Key: key.ID, Issuer: id.Key.ID, Role: role}
	if !expires.IsZero() {
		invite.Expires = expires.UnixMilli()
	}
	invite.Signature = Sign(id.Key, "invite", invite)
	return Token{Invite: invite, Key: key, IssuerChain: id.Chain, Contacts: contacts}, nil
}

// Apply returns the application that lets the given peer in.
func (t Token) Apply(newcomer peer.ID) Application {
	return Application{Invite: t.Invite, IssuerChain: t.IssuerChain, Peer: newcomer, Proof: Sign(t.Key, "join", newcomer)}
}

// Text returns the token as one word that is safe in a shell. It is a secret.
func (t Token) Text() string {
	data := wire.Encode(t)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return fmt.Sprintf("%s%d-%s", tokenPrefix, tokenVersion, base64.RawURLEncoding.EncodeToString(data))
}

// ParseToken reads what Text wrote. It ignores white space, which mail and
// chat programs put into long lines.
func ParseToken(text string) (Token, error) {
	head, body, _ := strings.Cut(strings.Join(strings.Fields(text), ""), "-")
	digits, ours := strings.CutPrefix(head, tokenPrefix)
	version, err := strconv.Atoi(digits)
	if !ours || err != nil {
		return Token{}, errors.New("that is not a Shoal token; get one with 'shoal invite' on a peer of the cluster")
	}
	if err := wire.CheckVersion("the token", version, tokenVersion); err != nil {
		return Token{}, err
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(body)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Token{}, errDamagedToken
	}
	token, err := wire.DecodeWithin[Token](wire.Few, data[:end])
	if err != nil || token.Key.Private == nil {
		return Token{}, errDamagedToken
	}
	return token, nil
}
