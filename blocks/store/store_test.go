package store

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

// roomyDisk is the real disk, however full that is.
type roomyDisk struct{ vfs.FS }

func (roomyDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: 1e12, TotalBytes: 2e12}, nil
}

// testStore keeps its packs on disk, and its index in memory.
type testStore struct {
	*Store
	t       *testing.T
	dir     string
	limit   *int64
	indexFS vfs.FS
	wanted  map[member.Position][]place.Policy
	damaged []member.Position
}

func newStore(t *testing.T) *testStore {
	s := &testStore{t: t, dir: t.TempDir(), indexFS: vfs.NewMem(), wanted: map[member.Position][]place.Policy{}}
	s.open()
	t.Cleanup(func() { require.NoError(t, s.config.DB.Close()) })
	return s
}

func (s *testStore) open() {
	index, err := db.Open(db.Config{FS: s.indexFS, Dir: "index", Reserve: 1 << 10, Log: slog.New(slog.DiscardHandler)})
	require.NoError(s.t, err)
	s.Store, err = Open(Config{
		FS: roomyDisk{vfs.Default}, Dir: s.dir, DB: index, Limit: s.limit,
		Wanted:  func(_ *db.Tx, at member.Position) []place.Policy { return s.wanted[at] },
		Damaged: func(at member.Position, _ error) { s.damaged = append(s.damaged, at) },
	})
	require.NoError(s.t, err)
}

func (s *testStore) restart() {
	require.NoError(s.t, s.config.DB.Close())
	s.open()
}

// noise returns bytes that do not compress.
func noise(seed byte, size int) []byte {
	plain := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(plain)
	return plain
}

func at(plains ...[]byte) (positions []member.Position) {
	for _, plain := range plains {
		positions = append(positions, block.RefOf(plain).ID.Position())
	}
	return positions
}

var owner = member.NewKey().ID

func holdOf(write byte) block.Hold {
	return block.Hold{Write: block.WriteID{write}, Owner: owner, Policy: place.Policy{Copies: int(write)}}
}

// tryPut stores blocks in one pack.
func (s *testStore) tryPut(write byte, plains ...[]byte) error {
	pack, err := s.NewPack()
	if err != nil {
		return err
	}
	for _, plain := range plains {
		ref := block.RefOf(plain)
		if err := block.Encode(pack, ref.ID, plain); err != nil {
			pack.Discard()
			return err
		}
		pack.End(ref)
	}
	return pack.Commit([]block.Hold{holdOf(write)})
}

func (s *testStore) put(write byte, plains ...[]byte) {
	s.t.Helper()
	require.NoError(s.t, s.tryPut(write, plains...))
}

func (s *testStore) hold(write byte, plains ...[]byte) []bool {
	s.t.Helper()
	has, err := s.Hold(at(plains...), []block.Hold{holdOf(write)})
	require.NoError(s.t, err)
	return has
}

func (s *testStore) end(write byte, abandoned bool) (kept []member.Position) {
	s.t.Helper()
	require.NoError(s.t, s.End(block.WriteID{write}, abandoned, func(some []member.Position) { kept = append(kept, some...) }))
	if !abandoned { // those of a committed write are left to the caller's review
		require.NoError(s.t, s.config.DB.Update(func(tx *db.Tx) error {
			kept = s.FreeIn(tx, kept)
			return nil
		}))
	}
	return kept
}

func (s *testStore) has(plains ...[]byte) []bool {
	s.t.Helper()
	has, err := s.Has(at(plains...)...)
	require.NoError(s.t, err)
	return has
}

func (s *testStore) describe(plain []byte) Block {
	s.t.Helper()
	blocks, err := s.Blocks(at(plain))
	require.NoError(s.t, err)
	require.Len(s.t, blocks, 1)
	return blocks[0]
}

func (s *testStore) tryRead(plain []byte) ([]byte, error) {
	r, err := s.Read(block.RefOf(plain))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (s *testStore) reads(plains ...[]byte) {
	s.t.Helper()
	for _, plain := range plains {
		got, err := s.tryRead(plain)
		require.NoError(s.t, err)
		require.True(s.t, bytes.Equal(plain, got))
	}
}

func (s *testStore) packs() []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.dir, "*", "*"))
	require.NoError(s.t, err)
	return paths
}

// tidy checks that the usage is then the truth, and returns it.
func (s *testStore) tidy() (used int64) {
	s.t.Helper()
	require.NoError(s.t, s.Tidy(s.t.Context()))
	for _, path := range s.packs() {
		info, err := os.Stat(path)
		require.NoError(s.t, err)
		used += info.Size()
	}
	require.Equal(s.t, used, s.Usage().Used)
	return used
}

func eachSize(t *testing.T, test func(t *testing.T, s *testStore, plain []byte)) {
	for name, size := range map[string]int{"read at once": 100, "read in parts": block.FrameSize + 1} {
		t.Run(name, func(t *testing.T) { test(t, newStore(t), noise(0, size)) })
	}
}

func TestBlocksAndHoldsOutliveARestart(t *testing.T) {
	eachSize(t, func(t *testing.T, s *testStore, plain []byte) {
		require.Equal(t, []bool{false}, s.hold(1, plain))
		s.put(1, noise(1, 10), plain)
		require.Equal(t, []bool{true}, s.hold(2, plain))
		used := s.tidy()

		s.restart()
		require.Equal(t, []block.Hold{holdOf(1), holdOf(2)}, s.describe(plain).Holds)
		require.Equal(t, []place.Policy{{Copies: 2}}, s.describe(plain).Policies)
		require.Equal(t, used, s.Usage().Used)
		s.reads(plain)
	})
}

func TestABlockGoesWithItsLastHold(t *testing.T) {
	eachSize(t, func(t *testing.T, s *testStore, plain []byte) {
		s.put(1, plain)
		s.put(2, plain)
		require.Equal(t, at(plain), s.end(1, true))
		s.reads(plain)
		require.Empty(t, s.end(2, true))
		require.Equal(t, []bool{false}, s.has(plain))

		require.ErrorContains(t, s.tryPut(1, plain), "abandoned", "a block that comes late")
		require.Equal(t, []bool{false}, s.has(plain))
		require.Zero(t, s.tidy())
	})
}

func TestRotIsNoticedAndReplaced(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"cut short": func(path string) error { return os.Truncate(path, 20) },
		"one byte":  func(path string) error { return flip(path, 50) },
	} {
		t.Run(name, func(t *testing.T) {
			eachSize(t, func(t *testing.T, s *testStore, plain []byte) {
				s.put(1, plain)
				used := s.tidy()
				require.NoError(t, spoil(s.packs()[0]))
				for range 2 {
					_, err := s.tryRead(plain)
					require.True(t, fault.Is(err, fault.Corrupt), err)
				}
				require.Equal(t, at(plain), s.damaged, "it is told once")
				require.False(t, s.describe(plain).Intact)
				require.Equal(t, []bool{false}, s.hold(2, plain))

				s.put(2, plain)
				require.Equal(t, []bool{true}, s.has(plain))
				require.Equal(t, []block.Hold{holdOf(1), holdOf(2)}, s.describe(plain).Holds)
				s.reads(plain)
				require.Equal(t, used, s.tidy())
			})
		})
	}
}

// flip inverts a byte of a file. A negative offset counts from its end.
func flip(path string, offset int) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data[(offset+len(data))%len(data)] ^= 0xff
	return os.WriteFile(path, data, 0o600)
}
