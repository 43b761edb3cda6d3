// Package ledger keeps the set of small signed records that every member
// holds, and reconciles it with other peers. Merging is set union, so the
// order in which records arrive never matters, and neither does any clock.
package ledger

import (
	"crypto/sha256"
	"errors"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	formatVersion = 1
	// MaxBody is the most that one record may carry.
	MaxBody = 16 << 20
	// maxSubject keeps a record's slot within a database key.
	maxSubject = 128
)

// Everyone is the topic that every member keeps. It stands for more topics than MaxTopics.
const (
	Everyone  = "*"
	MaxTopics = 64
)

// Kind says what a record's body holds. The ledger itself never reads a body.
type Kind uint8

// The kinds of record. Reconciliation fetches them in this order, so that
// authors are known before their work arrives.
const (
	Peers Kind = iota + 1
	Names
	Jobs
)

// visibleTo reports whether a role may read records of this kind.
func (k Kind) visibleTo(role member.Role) bool {
	return role >= member.Member || role == member.Volunteer && k == Peers
}

// Record is one signed statement.
type Record struct {
	Version int
	Kind    Kind
	Author  peer.ID
	// Of the records with one kind, author and subject, only the one with the
	// highest revision is kept. Records without a subject are all kept.
	Subject   string `cbor:",omitempty"`
	Revision  uint64 `cbor:",omitempty"`
	Body      []byte
	Signature []byte
}

// ID is a record's kind followed by the start of its hash.
type ID [sha256.Size]byte

// Sign returns the record with its author and signature filled in.
func (r Record) Sign(key member.Key) Record {
	r.Version, r.Author, r.Signature = formatVersion, key.ID, nil
	r.Signature = member.Sign(key, "record", r)
	return r
}

// ID returns the record's name in the ledger.
func (r Record) ID() (id ID) {
	hash := sha256.Sum256(wire.Encode(r))
	id[0] = byte(r.Kind)
	copy(id[1:], hash[:])
	return id
}

func (r Record) verify() error {
	if err := wire.CheckVersion("a ledger record", r.Version, formatVersion); err != nil {
		return err
	}
	if len(r.Body) > MaxBody || len(r.Subject) > maxSubject {
		return errors.New("a ledger record is over the size limit")
	}
	signature := r.Signature
	r.Signature = nil
	if !member.Signed(r.Author, "record", r, signature) {
		return errors.New("a ledger record's signature is wrong")
	}
	return nil
}

// slot is the key under which the revisions of a subject compete.
func (r Record) slot() []byte {
	return append(subjectPrefix(r.Kind, r.Subject), r.Author...)
}

func subjectPrefix(kind Kind, subject string) []byte {
	return append([]byte{byte(kind), byte(len(subject))}, subject...)
}
