package format

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

func readAll(s Split, open func(Extent) (io.ReadCloser, error)) (string, error) {
	lines := NewReader(s, plan.Format{}, open)
	defer lines.Close()
	var text strings.Builder
	for {
		batch, err := lines.Next()
		switch {
		case err == io.EOF: //nolint:errorlint // only a bare EOF is an end
			return text.String(), nil
		case err != nil:
			return text.String(), err
		case !bytes.HasSuffix(batch.Text, []byte("\n")):
			return text.String(), errors.New("a batch ends within a line")
		}
		text.Write(batch.Text)
	}
}

func readStream(name string, r io.Reader) (string, error) {
	return readAll(Split{{File: name}}, func(Extent) (io.ReadCloser, error) { return io.NopCloser(r), nil })
}

func openLocal(e Extent) (io.ReadCloser, error) { return OpenLocal(e) }

func readLocal(t *testing.T, path string, cut int) (text string) {
	t.Helper()
	files, err := LocalFiles(path)
	require.NoError(t, err)
	splits, err := (&Divider{Open: openLocal, LocalSize: int64(cut)}).Divide(files, plan.Format{})
	require.NoError(t, err)
	for _, s := range splits {
		part, err := readAll(s, openLocal)
		require.NoError(t, err)
		text += part
	}
	return text
}

func save(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestLinesAreTheSameAtEveryCut(t *testing.T) {
	for content, want := range map[string]string{
		"":                                     "",
		"ab\r\ncd\r\nef\r\n":                   "ab\ncd\nef\n",
		"a\rb\r\rc\n\n\r\nd":                   "a\nb\n\nc\n\n\nd\n",
		"\r\n\r":                               "\n\n",
		"caf\xe9\ncaf\xe8\n\x00":               "caf\xe9\ncaf\xe8\n\x00\n",
		"\xef\xbb\xbfk\n\xef\xbb\xbfk":         "k\n\xef\xbb\xbfk\n",
		"\xef\xbb\xbf":                         "",
		"\xff\xfe\xe9\x00\r\x00\n\x00\x0a\x01": "é\nĊ\n",
		"\xfe\xff\x00a\x00\n\x00b":             "a\nb\n",
	} {
		path := save(t, t.TempDir(), "in", content)
		for cut := 1; cut <= len(content)+1; cut++ {
			require.Equal(t, want, readLocal(t, path, cut), "%q cut at %d", content, cut)
		}
		got, err := readStream("in", iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(content))))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestALongLineIsOneRecord(t *testing.T) {
	content := "a\n" + strings.Repeat("x", 20<<20) + "\r\nb\n"
	got := readLocal(t, save(t, t.TempDir(), "in", content), 1<<20)
	require.True(t, got == strings.Replace(content, "\r", "", 1))
}

type endlessLine struct{ read int }

func (e *endlessLine) Read(p []byte) (int, error) {
	e.read += len(p)
	clear(p)
	return len(p), nil
}

func TestALineOverTheLimitIsRefusedWithoutReadingOn(t *testing.T) {
	var line endlessLine
	_, err := readStream("disk.img", &line)
	require.ErrorContains(t, err, "disk.img: a line is over the limit of 256 MiB")
	require.Less(t, line.read, kernel.MaxRecord+1<<20)
}

// Go cannot write bzip2, so these were made with libbzip2.
var bzipped = map[string]string{
	"a\nb":   "425a68393141592653598be0bffc000000c1000010300020002198198161772453850908be0bffc0",
	"":       "425a683917724538509000000000",
	"c\nd\n": "425a68393141592653596549d66d000001410000100c00200030cc0c7a8271772453850906549d66d0",
}

var packers = map[string]func(plain string) []byte{
	".gz": func(plain string) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		w.Name = "name"
		_, _ = io.WriteString(w, plain)
		_ = w.Close()
		return packed.Bytes()
	},
	".zst": func(plain string) []byte {
		w, _ := zstd.NewWriter(nil, zstd.WithZeroFrames(true))
		return w.EncodeAll([]byte(plain), nil)
	},
	".bz2": func(plain string) []byte {
		packed, _ := hex.DecodeString(bzipped[plain])
		return packed
	},
}

func TestCompressedFilesAreUnpackedWholeOrRefused(t *testing.T) {
	for extension, pack := range packers {
		members := [][]byte{pack("a\nb"), pack(""), pack("c\nd\n")}
		all := slices.Concat(members...)
		for _, name := range []string{"in" + extension, "IN" + strings.ToUpper(extension)} {
			require.Equal(t, "a\nbc\nd\n", readLocal(t, save(t, t.TempDir(), name, string(all)), 1))
		}
		require.Empty(t, readLocal(t, save(t, t.TempDir(), "in"+extension, string(pack(""))), 1))

		for size := 1; size < len(all); size++ {
			if size == len(members[0]) || size == len(members[0])+len(members[1]) {
				continue // a whole file
			}
			_, err := readStream("cut"+extension, bytes.NewReader(all[:size]))
			require.ErrorContains(t, err, "cut"+extension+" is cut short", "at %d of %d", size, len(all))
			require.True(t, fault.Is(err, fault.Invalid))
		}
		_, err := readStream("plain"+extension, strings.NewReader("just some text\n"))
		require.ErrorContains(t, err, "not a "+extension+" file")
	}
}

func TestFoldersAreReadInNameOrderWithoutHiddenNames(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"r[1].txt", "r1.txt", "a b.txt", "a%20b.txt", "x,y.txt", "naïve.txt", "sub/data", ".keep", "_meta", "_logs/x"} {
		save(t, dir, name, name)
	}
	save(t, dir, "empty", "")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "hollow"), 0o700))
	require.Equal(t, "a b.txt\na%20b.txt\nnaïve.txt\nr1.txt\nr[1].txt\nsub/data\nx,y.txt\n", readLocal(t, dir, 1<<20))
	require.Equal(t, "_meta\n", readLocal(t, filepath.Join(dir, "_meta"), 1<<20), "a hidden file that is named is read")
	require.Empty(t, readLocal(t, filepath.Join(dir, "hollow"), 1<<20))
}
