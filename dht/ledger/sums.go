package ledger

import (
	"crypto/subtle"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

const (
	// sumDepth is the longest prefix of IDs that has a stored sum: the kind and
	// two bytes of hash, which leaves 15 of a million records under each.
	sumDepth = 3
	// fewRecords is the size of range that is cheaper to list than to divide.
	fewRecords = 64
)

// Sum stands for the set of records whose IDs start with Prefix.
type Sum struct {
	_      struct{} `cbor:",toarray"`
	Prefix []byte
	Hash   [16]byte // the exclusive or of their IDs' tails
	Count  int64
}

func (s Sum) equal(other Sum) bool { return s.Hash == other.Hash && s.Count == other.Count }

// sumKey starts with the length, so that a range's children lie together.
func sumKey(depth int, prefix []byte) []byte { return append([]byte{byte(depth)}, prefix...) }

func readSum(tx *db.Tx, prefix []byte) Sum {
	sum, _ := sumTable.Get(tx, sumKey(len(prefix), prefix))
	return sum
}

// count adds a record to the sums that cover it, or takes it out.
func count(tx *db.Tx, id ID, change int64) {
	for depth := 1; depth <= sumDepth; depth++ {
		sum := readSum(tx, id[:depth])
		subtle.XORBytes(sum.Hash[:], sum.Hash[:], id[len(id)-len(sum.Hash):])
		sumTable.Put(tx, sumKey(depth, id[:depth]), Sum{Prefix: id[:depth], Hash: sum.Hash, Count: sum.Count + change})
	}
}

// Sums returns one sum for each kind of record that the role may read.
func (l *Ledger) Sums(role member.Role) (sums []Sum, err error) {
	err = l.db.View(func(tx *db.Tx) error {
		sums = describe(tx, nil, role).Sums
		return nil
	})
	return sums, err
}

// description tells what lies under some prefixes: small ranges by their IDs,
// large ones by the sums of their parts.
type description struct {
	Sums []Sum
	IDs  []ID
}

func describe(tx *db.Tx, prefix []byte, role member.Role) (d description) {
	if len(prefix) > 0 && (len(prefix) >= sumDepth || readSum(tx, prefix).Count <= fewRecords) {
		for id := range recordTable.Keys(tx, prefix) {
			if Kind(id[0]).visibleTo(role) {
				d.IDs = append(d.IDs, ID(id))
			}
		}
		return d
	}
	for _, sum := range sumTable.Scan(tx, sumKey(len(prefix)+1, prefix)) {
		if Kind(sum.Prefix[0]).visibleTo(role) {
			d.Sums = append(d.Sums, sum)
		}
	}
	return d
}

// differing returns the prefixes under which another peer's sums are not ours.
func (l *Ledger) differing(theirs []Sum) (prefixes [][]byte, err error) {
	err = l.db.View(func(tx *db.Tx) error {
		for _, sum := range theirs {
			if sum.Count > 0 && !sum.equal(readSum(tx, sum.Prefix)) {
				prefixes = append(prefixes, sum.Prefix)
			}
		}
		return nil
	})
	return prefixes, err
}

// Differs reports whether a peer with these sums may have records that this
// ledger lacks.
func (l *Ledger) Differs(theirs []Sum) bool {
	prefixes, _ := l.differing(theirs) // a closed ledger wants nothing
	return len(prefixes) > 0
}
