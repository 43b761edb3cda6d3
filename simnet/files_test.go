package simnet_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
)

var background = context.Background()

// cluster adds file commands to a simulation. Those whose names do not start with
// try end the test if they fail.
type cluster struct{ *simnet.Cluster }

func simulate(t *testing.T, size int, test func(c cluster, p []*simnet.Peer)) {
	t.Parallel()
	simnet.Run(t, 1, func(c *simnet.Cluster) { test(cluster{c}, c.Grow(size, home.Settings{})) })
}

// text returns lines that no other seed gives, and that do not compress.
func text(seed, size int) string {
	data := make([]byte, size)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return string(data)
}

func selecting(path string) blocks.Selection { return blocks.Selection{Paths: []string{path}} }

// inBlocks cuts files into blocks of about 2 KB.
var inBlocks = blocks.Options{BlockSize: 2000, Force: true}

func tryPut(p *simnet.Peer, path string, content io.Reader, options blocks.Options) (blocks.Written, error) {
	return p.Files.Put(background, options, func(w *blocks.Write) error { return w.AddFile(path, blocks.Content{Reader: content}) })
}

func (c cluster) putWith(p *simnet.Peer, path, content string, options blocks.Options) blocks.Written {
	c.T.Helper()
	return c.did(tryPut(p, path, strings.NewReader(content), options))
}

func (c cluster) put(p *simnet.Peer, path, content string) blocks.Written {
	c.T.Helper()
	return c.putWith(p, path, content, inBlocks)
}

func (c cluster) did(written blocks.Written, err error) blocks.Written {
	c.T.Helper()
	require.NoError(c.T, err)
	return written
}

func tryRemove(p *simnet.Peer, path string, skipTrash bool) (blocks.Written, error) {
	return p.Files.Remove(background, blocks.Removal{Selection: selecting(path), Recursive: true, SkipTrash: skipTrash})
}

func tryCopy(p *simnet.Peer, from, to string, move bool) (blocks.Written, error) {
	return p.Files.Copy(background, blocks.Copy{Selection: selecting(from), Target: to, Recursive: true, Move: move})
}

func tryList(p *simnet.Peer, path string) (files []names.Node, err error) {
	err = p.Files.Select(background, selecting(path), func(tree names.Snapshot, top names.Node) error {
		files = slices.Collect(tree.Files(top, nil))
		return nil
	})
	return files, err
}

func (c cluster) list(p *simnet.Peer, path string) []names.Node {
	c.T.Helper()
	files, err := tryList(p, path)
	require.NoError(c.T, err)
	return files
}

func (c cluster) paths(p *simnet.Peer) (paths []string) {
	c.T.Helper()
	for _, file := range c.list(p, names.Root) {
		paths = append(paths, file.Path)
	}
	return paths
}

func (c cluster) blocksOf(p *simnet.Peer, path string) (all []blocks.Placed) {
	c.T.Helper()
	for _, file := range c.list(p, path) {
		all = blocks.AppendFile(all, file.File)
	}
	return all
}

func tryRead(p *simnet.Peer, all []blocks.Placed) (string, error) {
	r := p.Files.Read(background, all, 0)
	data, err := io.ReadAll(r)
	_ = r.Close()
	return string(data), err
}

// reads checks what a peer finds at a path.
func (c cluster) reads(p *simnet.Peer, path, want string) {
	c.T.Helper()
	got, err := tryRead(p, c.blocksOf(p, path))
	require.NoError(c.T, err, "%s reads %s", p, path)
	require.True(c.T, got == want, "%s reads %d wrong bytes at %s", p, len(got), path)
}

// holders asks every live peer about some blocks.
func (c cluster) holders(p *simnet.Peer, all []blocks.Placed) [][]peer.ID {
	c.T.Helper()
	all = slices.Clone(all)
	for i := range all {
		all[i].Policy = place.Policy{Copies: place.MaxCopies}
	}
	holders, err := p.Files.Locate(background, all)
	require.NoError(c.T, err)
	return holders
}

// byHolding returns the peers that have the first block of a file, and the rest.
func (c cluster) byHolding(p *simnet.Peer, path string) (holders, others []*simnet.Peer) {
	c.T.Helper()
	ids := c.holders(p, c.blocksOf(p, path))[0]
	for _, other := range c.Running() {
		if slices.Contains(ids, other.ID()) {
			holders = append(holders, other)
		} else {
			others = append(others, other)
		}
	}
	return holders, others
}

// fewest returns the copies of the block of a file that has the fewest.
func (c cluster) fewest(p *simnet.Peer, path string) int {
	c.T.Helper()
	return len(slices.MinFunc(c.holders(p, c.blocksOf(p, path)), func(a, b []peer.ID) int { return len(a) - len(b) }))
}

// placed checks that every block is where Place wants it and, if exactly is set, nowhere else.
func (c cluster) placed(p *simnet.Peer, exactly bool) error {
	all := c.blocksOf(p, names.Root)
	wanted := map[blocks.Placed][]peer.ID{}
	for _, b := range all {
		key := blocks.Placed{Ref: b.Ref}
		wanted[key] = append(wanted[key], place.Place(p.Peers.View(), b.ID.Position(), b.Policy, place.Live)...)
	}
	for i, got := range c.holders(p, all) {
		want := slices.Compact(slices.Sorted(slices.Values(wanted[blocks.Placed{Ref: all[i].Ref}])))
		if !exactly {
			got = slices.DeleteFunc(got, func(id peer.ID) bool { return !slices.Contains(want, id) })
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("block %s is on %s, and belongs on %s", all[i].ID, c.label(got), c.label(want))
		}
	}
	return nil
}

func (c cluster) label(ids []peer.ID) []*simnet.Peer {
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *simnet.Peer) bool { return !slices.Contains(ids, p.ID()) })
}

func (c cluster) awaitPlaced(limit time.Duration, exactly bool) {
	c.T.Helper()
	c.Await(limit, func() error { return c.placed(c.Running()[0], exactly) })
}

func (c cluster) blockBytes() (total int64) {
	for _, p := range c.Running() {
		total += p.Disk.BlockBytes()
	}
	return total
}

func (c cluster) awaitEmpty(limit time.Duration) {
	c.T.Helper()
	c.Await(limit, func() error {
		for _, p := range c.Running() {
			if size := p.Disk.BlockBytes(); size > 0 {
				return fmt.Errorf("%s still has %d bytes of blocks", p, size)
			}
		}
		return nil
	})
}

// leavesNothing checks that no block is left once the files are gone, and out of the trash.
func (c cluster) leavesNothing(limit time.Duration) {
	c.T.Helper()
	for p := c.Running()[0]; len(c.paths(p)) > 0; { // a conflict's loser takes the winner's name
		c.did(p.Files.Remove(background, blocks.Removal{Selection: blocks.Selection{Paths: []string{"/*"}, Glob: true}, Recursive: true}))
	}
	c.awaitEmpty(limit)
}

// stalled is a put that has stored some large blocks, and waits for the rest of its file.
type stalled struct {
	content string
	rest    *io.PipeWriter
	ended   chan struct{}
	written blocks.Written
	err     error
}

func (c cluster) stall(p *simnet.Peer, path string, options blocks.Options) *stalled {
	c.T.Helper()
	reader, writer := io.Pipe()
	s := &stalled{content: text(99, 3<<20), rest: writer, ended: make(chan struct{})}
	options.BlockSize = 1400 << 10
	c.T.Cleanup(func() { _, _ = s.end(io.ErrClosedPipe) })
	go func() {
		defer close(s.ended)
		s.written, s.err = tryPut(p, path, io.MultiReader(strings.NewReader(s.content), reader), options)
	}()
	time.Sleep(time.Second)
	require.Positive(c.T, c.blockBytes())
	return s
}

// end ends the file, or with an error breaks it off.
func (s *stalled) end(why error) (blocks.Written, error) {
	s.rest.CloseWithError(why)
	<-s.ended
	return s.written, s.err
}
