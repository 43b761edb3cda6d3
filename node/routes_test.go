package node_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func addToArchive(archive *tar.Writer, name, content string, records map[string]string) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), PAXRecords: records}); err != nil {
		return err
	}
	_, err := io.WriteString(archive, content)
	return err
}

// putSaying replaces a file by one that has a PAX record.
func (p *testPeer) putSaying(path, content, record, value string) (blocks.Written, error) {
	return p.PutTree(p.t.Context(), client.PutOptions{Options: blocks.Options{Force: true}}, func(archive *tar.Writer) error {
		return addToArchive(archive, path, content, map[string]string{record: value})
	})
}

func (p *testPeer) stat(path string) api.Stat {
	p.t.Helper()
	stat, err := p.Stat(p.t.Context(), path)
	require.NoError(p.t, err)
	return stat
}

func (p *testPeer) trash() (lines []string) {
	p.t.Helper()
	require.NoError(p.t, p.Trash(p.t.Context(), client.Path("/"), func(item api.Trashed) error {
		lines = append(lines, fmt.Sprint(item.Path, " ", item.Size))
		return nil
	}))
	return lines
}

func (p *testPeer) did(_ blocks.Written, err error) {
	p.t.Helper()
	require.NoError(p.t, err)
}

func TestAnArchiveThatIsCutShortAnywhereStoresNothing(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	var whole bytes.Buffer
	archive := tar.NewWriter(&whole)
	require.NoError(t, addToArchive(archive, "d/a", strings.Repeat("a", 300), nil))
	require.NoError(t, addToArchive(archive, "d/b", strings.Repeat("b", 512), nil))
	require.NoError(t, archive.Close())
	for size := 0; size < whole.Len(); size += 128 {
		status, answer := p.send(http.MethodPost, "/trees", bytes.NewReader(whole.Bytes()[:size]))
		require.Equal(t, http.StatusBadRequest, status, "%d bytes: %s", size, answer)
		require.Empty(t, p.paths("/"))
	}
	status, _ := p.send(http.MethodPost, "/trees", &whole)
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, []string{"/d", "/d/a", "/d/b"}, p.paths("/"))
}

func TestAnArchiveStaysInItsOutputAndHoldsNoLinks(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.did(p.PutTree(t.Context(), client.PutOptions{Output: "/out"}, func(archive *tar.Writer) error { return addToArchive(archive, "../../a", "a", nil) }))
	_, err := p.PutTree(t.Context(), client.PutOptions{}, func(archive *tar.Writer) error {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: "out"})
	})
	require.ErrorContains(t, err, "link is not a file or a folder")
	require.Equal(t, []string{"/out", "/out/a"}, p.paths("/"))
}

func TestAnErrorInMidStreamArrivesThroughTheTrailer(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	text := generate(t, "words", 150_000)
	p.put("/text", text, 100) // enough blocks that it is sent before the next path is looked up
	selection := client.Glob("/text", "/missing")
	var sent strings.Builder
	described := 0
	for name, err := range map[string]error{
		"archive":        p.Cat(t.Context(), &sent, selection),
		"unread archive": p.Read(t.Context(), selection, api.Whole, func(client.Item) error { return nil }),
		"list":           p.Manifests(t.Context(), selection, api.Self, func(api.Stat) error { described++; return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorContains(t, err, "shoal:/missing does not exist")
			require.True(t, fault.Is(err, fault.NotFound), err)
		})
	}
	same(t, text, sent.String())
	require.Equal(t, 1, described)
}

func TestMalformedRecordsInAnArchiveAreRefused(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.put("/file", "old\n", 0)
	version := p.stat("/file").Version
	for record, values := range map[string][]string{
		api.KeepRecord:   {version, version + " 1", version + " one false", version + " 1 perhaps", "nothex 1 false", "abc 1 false"},
		api.UnpackRecord: {".zip", "gz", "a.gz"},
	} {
		for _, value := range values {
			_, err := p.putSaying("/file", "new\n", record, value)
			require.ErrorContains(t, err, "what shoal:/file says of itself is malformed", value)
			require.True(t, fault.Is(err, fault.Invalid), err)
		}
	}
	require.Equal(t, "old\n", p.cat("/file"))
}

func TestAFileKeepsBlocksOnlyOfTheVersionThatItReplaces(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.put("/log", "one\ntwo\nsix\n", 2)
	old := p.stat("/log")
	require.Len(t, old.Blocks, 3)
	written, err := p.putSaying("/log", "ten\n", api.KeepRecord, old.Version+" 2 false")
	require.NoError(t, err)
	require.Equal(t, []int64{12, 4}, []int64{written.Bytes, written.SentBytes})

	now := p.stat("/log").Version
	for _, stale := range [][2]string{{"/log", old.Version + " 2"}, {"/log", now + " 4"}, {"/log", now + " -1"}, {"/other", now + " 1"}} {
		_, err := p.putSaying(stale[0], "end\n", api.KeepRecord, stale[1]+" false")
		require.True(t, fault.Is(err, fault.Stale), err)
	}
	require.Equal(t, "one\ntwo\nten\n", p.cat("/"))
}

func TestPackedFilesAreStoredUnpackedUnlessTheyAreDamaged(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	text := generate(t, "words", 100_000)
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for compression, packed := range map[split.Compression]string{split.Gzip: gzipped(t, text), split.Zstd: string(encoder.EncodeAll([]byte(text), nil))} {
		p.did(p.putSaying("/text", packed, api.UnpackRecord, string(compression)))
		for _, damaged := range []string{packed[:2], packed[:len(packed)/2], packed[:len(packed)-1], packed + "more than was packed", text} {
			_, err := p.Put(t.Context(), "/text", strings.NewReader(damaged), client.PutOptions{Options: blocks.Options{Force: true}, Unpack: compression})
			require.ErrorContains(t, err, "text"+string(compression)+" is cut short, damaged", "%d of %d bytes", len(damaged), len(packed))
			require.True(t, fault.Is(err, fault.Invalid), err)
		}
		same(t, text, p.cat("/text"))
	}
}

func TestNamesAreCopiedMovedRemovedAndRestored(t *testing.T) {
	t.Parallel()
	p, ctx := cluster(t, 1)[0], t.Context()
	p.put("/d/a.txt", "a\n", 0)
	p.put("/d/sub/b.txt", "bb\n", 0)
	p.did(p.MakeFolders(ctx, blocks.Folders{Paths: []string{"/e/f"}, Parents: true}))
	p.did(p.Copy(ctx, blocks.Copy{Selection: client.Glob("/d/**/*.txt"), Target: "/e/f"}))
	p.did(p.Copy(ctx, blocks.Copy{Selection: client.Path("/e/f"), Target: "/g", Move: true}))
	p.did(p.Remove(ctx, blocks.Removal{Selection: client.Path("/d"), Recursive: true}))
	p.did(p.SetCopies(ctx, blocks.Replication{Selection: client.Path("/g/a.txt"), Copies: 1}))
	require.Equal(t, []string{"/e", "/g", "/g/a.txt", "/g/b.txt"}, p.paths("/"))
	require.Equal(t, []string{"/d 0", "/d/a.txt 2", "/d/sub 0", "/d/sub/b.txt 3"}, p.trash())

	p.did(p.Restore(ctx, client.Path("/d/sub")))
	p.did(p.EmptyTrash(ctx, client.Path("/")))
	require.Empty(t, p.trash())
	_, err := p.Restore(ctx, client.Path("/d/a.txt"))
	require.True(t, fault.Is(err, fault.NotFound), err)
	require.Equal(t, "bb\na\nbb\n", p.cat("/"))

	var uses []string
	require.NoError(t, p.Use(ctx, client.Path("/"), false, func(u api.Use) error {
		uses = append(uses, fmt.Sprint(u.Path, " ", u.Files, u.Size))
		return nil
	}))
	require.Equal(t, []string{"/d/sub 1 3", "/d 1 3", "/e 0 0", "/g 2 5", "/ 3 8"}, uses)
	require.Equal(t, []int{1, 3}, []int{p.stat("/g/a.txt").Copies, p.stat("/g/b.txt").Copies})
}
