package shuffle

import (
	"encoding/binary"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

// Output is all that one attempt at a task wrote to a shuffle.
type Output struct {
	Digest lineage.Digest
	Pieces []Piece
}

// Sizes returns the size of each piece.
func (o Output) Sizes() (sizes []int) {
	for _, p := range o.Pieces {
		sizes = append(sizes, p.size)
	}
	return sizes
}

// Dump writes the pieces, for Builder.Load.
func (o Output) Dump(w io.Writer) error {
	for i := range o.Pieces {
		if err := (Segment{piece: &o.Pieces[i], Size: o.Pieces[i].size}).writeTo(w); err != nil {
			return err
		}
	}
	return nil
}

// Builder collects an output in a store.
type Builder struct {
	store      *Store
	partitions int
	spare      *[]byte
	hash       *xxh3.Hasher
	pieces     []Piece
}

// NewBuilder starts an output. A piece that goes to disk is built in spare.
func NewBuilder(store *Store, partitions int, spare *[]byte) *Builder {
	return &Builder{store: store, partitions: partitions, spare: spare, hash: xxh3.New()}
}

// Keep adds a piece, as a kernel.Keep.
func (b *Builder) Keep(size int, fill func([]byte)) error {
	piece, err := b.store.Keep(size, b.partitions, func(piece []byte) {
		fill(piece)
		b.digest(piece)
	}, b.spare)
	b.pieces = append(b.pieces, piece)
	return err
}

// digest leaves out the checksums, which only some pieces have.
func (b *Builder) digest(piece []byte) {
	ends := make([]byte, 0, 4*b.partitions)
	for i := range b.partitions {
		end, _ := kernel.ReadIndexEntry(piece[i*kernel.IndexEntry:])
		ends = binary.LittleEndian.AppendUint32(ends, uint32(end))
	}
	_, _ = b.hash.Write(ends) // a hash does not fail
	_, _ = b.hash.Write(piece[b.partitions*kernel.IndexEntry:])
}

// Load adds the pieces that Dump wrote. They are sound only if the digest is right.
func (b *Builder) Load(from io.Reader, sizes []int) (err error) {
	for _, size := range sizes {
		if size < b.partitions*kernel.IndexEntry || size > maxPiece {
			return kernel.ErrDamaged
		}
		if failure := b.Keep(size, func(piece []byte) {
			if _, err = io.ReadFull(from, piece); err == nil && !kernel.Indexed(piece, b.partitions) {
				err = kernel.ErrDamaged
			}
			if err != nil {
				clear(piece[:b.partitions*kernel.IndexEntry]) // so that it can be sealed
			}
		}); failure != nil {
			return failure
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Output returns what has been added.
func (b *Builder) Output() Output { return Output{b.hash.Sum128().Bytes(), b.pieces} }
