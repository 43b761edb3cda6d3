// Package block names blocks, and gives them the one encoding that they have
// on disk and on the wire.
package block

import (
	"crypto/rand"
	"crypto/sha256"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multihash"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/member"
)

// MaxSize is the most plain bytes in a block.
const MaxSize = 16 << 20

// ID is the SHA-256 of a block's plain bytes.
type ID [sha256.Size]byte

// Key returns the block's multihash, which is its key in Kademlia's space.
func (id ID) Key() string {
	return string(append([]byte{multihash.SHA2_256, sha256.Size}, id[:]...))
}

// Position returns where the block lies in Kademlia's space. The index is in this
// order, so the blocks that two peers share lie together.
func (id ID) Position() member.Position { return member.PositionOf(id.Key()) }

// String returns the block's CID: version 1, raw.
func (id ID) String() string { return cid.NewCidV1(cid.Raw, multihash.Multihash(id.Key())).String() }

// Ref is all that is needed to find and verify a block.
type Ref struct {
	_    struct{} `cbor:",toarray"`
	ID   ID
	Size int
}

// RefOf returns the reference to the given plain bytes.
func RefOf(plain []byte) Ref { return Ref{ID: sha256.Sum256(plain), Size: len(plain)} }

// Valid reports whether a block can have this size.
func (r Ref) Valid() bool { return r.Size > 0 && r.Size <= MaxSize }

// WriteID names one atomic write: a put, or a job's output.
type WriteID [16]byte

// NewWriteID returns a random ID.
func NewWriteID() (id WriteID) {
	_, _ = rand.Read(id[:]) // it does not fail
	return id
}

// tryBytes end the ID of one try at a write that several peers may commit. In the
// write's own ID they are zero.
const tryBytes = 4

// NewTry returns an ID for the holds of one try at committing the write.
func (id WriteID) NewTry() WriteID {
	_, _ = rand.Read(id[len(id)-tryBytes:]) // it does not fail
	return id
}

// Tried returns the write that this would be a try at.
func (id WriteID) Tried() WriteID {
	clear(id[len(id)-tryBytes:])
	return id
}

// Hold keeps a block for a write that has not been committed yet.
type Hold struct {
	_      struct{} `cbor:",toarray"`
	Write  WriteID
	Owner  peer.ID // the peer that knows whether the write goes on
	Policy place.Policy
	// Lingers keeps the block for a while after the write has failed, for the next try.
	Lingers bool
	// Committing says that its names may exist somewhere, so that no silence ends it.
	Committing bool
}
