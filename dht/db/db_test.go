package db

import (
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
)

const testReserve = 8 << 10

// Their keys lie next to each other.
var numbers, neighbours = Table[int]("ta"), Table[int]("tb")

func configOn(fs vfs.FS) Config {
	return Config{FS: fs, Dir: "index", Reserve: testReserve, Log: slog.New(slog.DiscardHandler)}
}

// open returns a database that is closed with the test, unless the test has closed it.
func open(t *testing.T, fs vfs.FS) *DB {
	t.Helper()
	d, err := Open(configOn(fs))
	require.NoError(t, err)
	t.Cleanup(func() {
		if d.use(func() error { return nil }) == nil {
			require.NoError(t, d.Close())
		}
	})
	return d
}

func put(d *DB, table Table[int], keys ...string) error {
	return d.Update(func(tx *Tx) error {
		for i, key := range keys {
			table.Put(tx, []byte(key), i)
		}
		return nil
	})
}

func keysOf(rows iter.Seq2[[]byte, int]) (keys []string) {
	for key := range rows {
		keys = append(keys, string(key))
	}
	return keys
}

func scan(t *testing.T, d *DB, table Table[int], prefix string) (keys []string) {
	t.Helper()
	require.NoError(t, d.View(func(tx *Tx) error {
		keys = keysOf(table.Scan(tx, []byte(prefix)))
		return nil
	}))
	return keys
}

func TestAScanStaysWithinItsPrefixAndTable(t *testing.T) {
	d := open(t, vfs.NewMem())
	keys := []string{"", "a", "a\xfe", "a\xff", "a\xff\xff\x01", "b", "\xff", "\xff\xff"}
	require.NoError(t, put(d, numbers, keys...))
	require.NoError(t, put(d, neighbours, "", "a"))
	for prefix, want := range map[string][]string{"": keys, "a": keys[1:5], "a\xff": keys[3:5], "\xff": keys[6:], "\xff\xff": keys[7:], "c": nil} {
		require.Equal(t, want, scan(t, d, numbers, prefix), "%q", prefix)
	}
	require.NoError(t, d.Update(func(tx *Tx) error {
		require.Equal(t, keys[5:], keysOf(numbers.From(tx, []byte("b"))))
		numbers.Clear(tx, []byte("a\xff"))
		numbers.Clear(tx, []byte("\xff"))
		return nil
	}))
	require.Equal(t, []string{"", "a", "a\xfe", "b"}, scan(t, d, numbers, ""))
	require.Len(t, scan(t, d, neighbours, ""), 2)
}

func TestScansNestAndSeeTheirUpdatesEarlierChanges(t *testing.T) {
	d := open(t, vfs.NewMem())
	require.NoError(t, put(d, numbers, "a", "b", "c"))
	require.NoError(t, d.Update(func(tx *Tx) error {
		var seen [][]string
		for key := range numbers.Keys(tx, nil) {
			neighbours.Put(tx, key, 0)
			seen = append(seen, keysOf(neighbours.Scan(tx, nil)))
		}
		require.Equal(t, [][]string{{"a"}, {"a", "b"}, {"a", "b", "c"}}, seen)
		require.Equal(t, [][]byte{{'a'}, {'b'}, {'c'}}, slices.Collect(numbers.Keys(tx, nil)), "keys outlive their scan")
		return nil
	}))
}

func TestAViewDoesNotSeeLaterUpdates(t *testing.T) {
	d := open(t, vfs.NewMem())
	require.NoError(t, d.View(func(tx *Tx) error {
		require.NoError(t, put(d, numbers, "a"))
		require.False(t, numbers.Has(tx, []byte("a")))
		return nil
	}))
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	d := open(t, vfs.NewMem())
	require.NoError(t, put(d, numbers, "old"))
	for want, fail := range map[string]func(*Tx) error{
		"second thoughts": func(*Tx) error { return errors.New("second thoughts") },
		"the peer's index": func(tx *Tx) error {
			_, found := Table[string](numbers).Get(tx, []byte("new"))
			require.False(t, found, "it is not of that type")
			return nil
		},
	} {
		require.ErrorContains(t, d.Update(func(tx *Tx) error {
			numbers.Delete(tx, []byte("old"))
			numbers.Put(tx, []byte("new"), 1)
			tx.OnCommit(func() { t.Error("it was taken for committed") })
			return fail(tx)
		}), want)
		require.Equal(t, []string{"old"}, scan(t, d, numbers, ""))
	}
}

func TestWhatWasSyncedOutlivesAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	d := open(t, fs)
	for _, key := range []string{"a", "b"} {
		require.NoError(t, put(d, numbers, key))
		require.NoError(t, d.Sync())
		require.Contains(t, scan(t, open(t, fs.CrashClone(vfs.CrashCloneCfg{})), numbers, ""), key)
	}
}

func TestAnIndexOfAnotherVersionIsRefusedByName(t *testing.T) {
	fs := vfs.NewMem()
	d := open(t, fs)
	require.NoError(t, d.Update(func(tx *Tx) error {
		versionTable.Put(tx, nil, 2)
		return nil
	}))
	require.NoError(t, d.Close())
	for range 2 { // a refusal neither keeps the lock nor changes the version
		_, err := Open(configOn(fs))
		require.ErrorContains(t, err, "format version 2")
	}
}

func TestUptimeOutlivesARestartAndLeavesOutDowntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewCrashableMem()
		d := open(t, fs)
		time.Sleep(90 * time.Second)
		crashed := fs.CrashClone(vfs.CrashCloneCfg{})
		require.NoError(t, d.Close())
		time.Sleep(24 * time.Hour)

		require.Equal(t, housekeepingEvery, open(t, crashed).Uptime(), "a crash loses only what was not yet saved")
		d = open(t, fs)
		time.Sleep(time.Second)
		require.Equal(t, 91*time.Second, d.Uptime())
	})
}

// smallDisk has a set amount of room, less the reserve while that is there.
type smallDisk struct {
	vfs.FS
	room atomic.Int64
}

func (d *smallDisk) reserved() int64 {
	info, err := d.Stat(d.PathJoin("index", "reserve"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: uint64(d.room.Load() - d.reserved())}, nil
}

func TestAFullDiskSpendsTheReserveAndThenRefusesUpdates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &smallDisk{FS: vfs.NewMem()}
		disk.room.Store(1 << 30)
		d := open(t, disk)
		require.NoError(t, put(d, numbers, "a"))
		require.EqualValues(t, testReserve, disk.reserved())

		disk.room.Store(testReserve)
		require.NoError(t, put(d, numbers, "b"))
		time.Sleep(housekeepingEvery + time.Second)
		require.Zero(t, disk.reserved())

		disk.room.Store(0)
		err := put(d, numbers, "c")
		require.True(t, fault.Is(err, fault.Full), err)
		require.Equal(t, []string{"a", "b"}, scan(t, d, numbers, ""))

		disk.room.Store(1 << 30)
		require.NoError(t, put(d, numbers, "c"))
		time.Sleep(housekeepingEvery)
		require.EqualValues(t, testReserve, disk.reserved())
	})
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	d := open(t, vfs.NewMem())
	require.NoError(t, d.Close())
	for _, err := range []error{put(d, numbers, "a"), d.View(func(*Tx) error { return nil })} {
		require.True(t, fault.Is(err, fault.Unavailable), err)
	}
}
