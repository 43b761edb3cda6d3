package member

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

// maxChain bounds the signatures that a stranger can make a peer check.
const maxChain = 256

// Invite is a member's signed permission for the holders of a key to join.
type Invite struct {
	_         struct{} `cbor:",toarray"`
	Cluster   peer.ID  // a cluster is named by its founder
	Key       peer.ID  // the invite's own key, whose private half is in the token
	Issuer    peer.ID
	Role      Role
	Expires   int64 // Unix milliseconds, or 0 for never
	Signature []byte
}

// Admission records that a sponsor saw a newcomer use an invite in time.
type Admission struct {
	_         struct{} `cbor:",toarray"`
	Invite    Invite
	Peer      peer.ID
	Proof     []byte // by the invite's key, over Peer
	Sponsor   peer.ID
	Signature []byte
}

// Chain is a list of admissions in which every issuer and sponsor is the
// founder or was admitted earlier. The founder's own chain is empty.
type Chain []Admission

// Identity is all that a peer needs to prove that it belongs to a cluster.
type Identity struct {
	Key     Key
	Cluster peer.ID
	Chain   Chain
}

// Found returns the identity of a new cluster's first admin.
func Found() Identity {
	key := NewKey()
	return Identity{Key: key, Cluster: key.ID}
}

// Role returns the role that the chain proves for a peer.
func (c Chain) Role(cluster, id peer.ID) (Role, error) {
	if len(c) > maxChain {
		return Outsider, fmt.Errorf("a chain of %d admissions is over the limit of %d", len(c), maxChain)
	}
	proven := map[peer.ID]Role{cluster: Admin}
	for _, admission := range c {
		if err := admission.Invite.verify(cluster, proven[admission.Invite.Issuer], admission.Peer, admission.Proof); err != nil {
			return Outsider, err
		}
		signature := admission.Signature
		admission.Signature = nil
		if proven[admission.Sponsor] < Member || !Signed(admission.Sponsor, "admission", admission, signature) {
			return Outsider, errors.New("an admission was not signed by a member")
		}
		proven[admission.Peer] = max(proven[admission.Peer], admission.Invite.Role)
	}
	if proven[id] == Outsider {
		return Outsider, errors.New("the peer was not admitted to this cluster")
	}
	return proven[id], nil
}

func (i Invite) verify(cluster peer.ID, issuer Role, newcomer peer.ID, proof []byte) error {
	signature := i.Signature
	i.Signature = nil
	switch {
	case i.Cluster != cluster:
		return errors.New("the invite is for another cluster")
	case !Signed(i.Issuer, "invite", i, signature) || !Signed(i.Key, "join", newcomer, proof):
		return errors.New("the invite's signature is wrong")
	case !issuer.MayInvite(i.Role):
		return fmt.Errorf("the invite's issuer (%s) may not give out the role %s", issuer, i.Role)
	}
	return nil
}

// Application asks that a peer be let in on an invite.
type Application struct {
	Invite      Invite
	IssuerChain Chain // so that a sponsor need not know the issuer
	Peer        peer.ID
	Proof       []byte
}

// Admit checks an application and returns the newcomer's chain, with this
// identity as its sponsor.
func (id Identity) Admit(a Application, now time.Time) (Chain, error) {
	if a.Invite.Cluster != id.Cluster {
		return nil, errors.New("the invite is for another cluster")
	}
	if expires := time.UnixMilli(a.Invite.Expires); a.Invite.Expires != 0 && now.After(expires) {
		return nil, fmt.Errorf("the invite expired at %s, and the answering peer's clock says %s",
			expires.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	if len(a.IssuerChain) > maxChain {
		return nil, errors.New("the invite's chain is too long")
	}
	admission := Admission{Invite: a.Invite, Peer: a.Peer, Proof: a.Proof, Sponsor: id.Key.ID}
	admission.Signature = Sign(id.Key, "admission", admission)

	chain := slices.Clone(id.Chain)
	for _, link := range a.IssuerChain {
		if !slices.ContainsFunc(id.Chain, func(own Admission) bool { return slices.Equal(own.Signature, link.Signature) }) {
			chain = append(chain, link)
		}
	}
	chain = append(chain, admission)
	if _, err := chain.Role(id.Cluster, a.Peer); err != nil {
		return nil, err
	}
	return chain, nil
}
