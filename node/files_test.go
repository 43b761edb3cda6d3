package node_test

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ipfs/go-cid"
	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func TestBlocksAreWholeLinesOnTheirThreeNearestPeers(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 5)
	text := generate(t, "words", 12<<20)
	// From many blocks in one pack, to blocks of many frames.
	for blockSize, size := range map[int]int{100: 2000, 50_000: 500_000, 300_000: 2 << 20, 3 << 20: len(text)} {
		rest := text[:size]
		require.Equal(t, 3, peers[0].put("/text", rest, blockSize).Made)
		same(t, rest, peers[1].cat("/text"))
		stat, err := peers[2].Stat(t.Context(), "/text")
		require.NoError(t, err)
		require.Greater(t, len(stat.Blocks), 2)
		for _, block := range stat.Blocks {
			id, err := cid.Decode(block.CID)
			require.NoError(t, err)
			hash := sha256.Sum256([]byte(rest[:block.Size]))
			require.Equal(t, hash[:], []byte(id.Hash()[2:]))
			require.True(t, rest[block.Size-1] == '\n' || block.Size == len(rest))
			rest = rest[block.Size:]

			var nearest []string
			for _, p := range kbucket.SortClosestPeers(peers[0].node.Peers.View().IDs(), kbucket.ConvertKey(string(id.Hash())))[:3] {
				nearest = append(nearest, p.String())
			}
			require.ElementsMatch(t, nearest, block.Peers)
		}
		require.Empty(t, rest)
	}
}

func TestANameIsOnEveryPeerAtOnce(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 5)
	for i := range 10 {
		path := fmt.Sprintf("/folder%d/file", i/2)
		peers[i%5].put(path, fmt.Sprint(i), 0)
		for _, reader := range peers {
			require.Contains(t, reader.paths("/"), path)
			require.Equal(t, fmt.Sprint(i), reader.cat(path))
		}
		_, err := peers[(i+1)%5].Put(t.Context(), path, strings.NewReader("other"), client.PutOptions{})
		require.True(t, fault.Is(err, fault.Exists), err)
	}
}

func TestReadsAndWritesSkipDeadPeers(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 5)
	text := generate(t, "words", 2<<20)
	peers[0].put("/before", text, 100_000)
	peers[0].stop()
	peers[1].stop()
	same(t, text, peers[2].cat("/before"))
	require.Equal(t, 3, peers[3].put("/after", strings.ToUpper(text), 100_000).Made)
	peers[2].stop()
	require.Equal(t, 2, peers[3].put("/last", "last", 0).Made)

	back := peers[0].restart()
	back.sees(3)
	same(t, strings.ToUpper(text), back.cat("/after"))
}

// rot damages every large block that the peer has, and spares the ends of its packs.
func (p *testPeer) rot() {
	p.t.Helper()
	for _, path := range p.packs() {
		data, err := os.ReadFile(path)
		require.NoError(p.t, err)
		for i := 300_000; i < len(data)-1000; i += 300_000 {
			data[i]++
		}
		require.NoError(p.t, os.WriteFile(path, data, 0o600))
	}
}

func TestAReadGoesRoundRottenCopies(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	text := generate(t, "records", 5<<20)
	peers[0].put("/text", text, 1<<20)
	peers[0].rot()
	peers[1].rot()
	same(t, text, peers[0].cat("/text"))
}

func TestRottenCopiesAreNeverReturned(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	text := generate(t, "records", 5<<20)
	peers[0].put("/text", text, 1<<20)
	for _, p := range peers {
		p.rot()
	}
	got, err := peers[0].tryCat("/text")
	require.ErrorContains(t, err, "cannot read shoal:/text: no live peer has a sound copy")
	require.True(t, strings.HasPrefix(text, got))

	peers[1].put("/again", text, 1<<20) // must not trust the copies that are there
	same(t, text, peers[0].cat("/text"))
}

func TestAWriteThatBreaksOffLeavesNothing(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	text, broken := generate(t, "records", 6<<20), errors.New("the source broke")
	peers[0].put("/kept", text[:1<<20], 100_000)
	kept := peers[1].packs()
	options := client.PutOptions{Options: blocks.Options{Force: true, BlockSize: 100_000}}

	_, err := peers[0].Put(t.Context(), "/kept", io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken)), options)
	require.ErrorIs(t, err, broken)
	_, err = peers[0].PutTree(t.Context(), options, func(archive *tar.Writer) error {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: "tree/whole", Size: int64(len(text))}))
		_, err := io.WriteString(archive, text)
		return errors.Join(err, archive.Flush(), broken)
	})
	require.ErrorIs(t, err, broken)

	require.Eventually(t, func() bool { return slices.Equal(kept, peers[1].packs()) }, patience, 10*time.Millisecond)
	require.Equal(t, []string{"/kept"}, peers[2].paths("/"))
	same(t, text[:1<<20], peers[2].cat("/kept"))
}

func TestAFileReplacedMidReadIsNotSpliced(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.put("/file", "old", 0)
	listed, err := p.List(t.Context(), client.Path("/file"), api.Self)
	require.NoError(t, err)
	resume := func() (int, string) {
		return p.send(http.MethodGet, "/files/file", http.NoBody, "If-Match", `"`+listed[0].Version+`"`, "Range", "bytes=1-")
	}
	status, rest := resume()
	require.Equal(t, http.StatusPartialContent, status)
	require.Equal(t, "ld", rest)

	p.put("/file", "new", 0)
	status, rest = resume()
	require.Equal(t, http.StatusPreconditionFailed, status)
	require.Empty(t, rest)
}
