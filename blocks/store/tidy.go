package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

func (s *Store) markUntidy(id packID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.untidy[id] = true
}

// Tidy gives back the room of forgotten blocks: it removes the packs that have no
// others, and then rewrites those of which over a ninth is unused.
func (s *Store) Tidy(ctx context.Context) (err error) {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.untidy))
	clear(s.untidy)
	s.mu.Unlock()
	var partial []packID
	for _, id := range ids {
		removed, failure := s.removeIfUnused(id)
		if err = cmp.Or(err, failure); !removed {
			partial = append(partial, id)
		}
	}
	for _, id := range partial {
		failure := ctx.Err()
		if failure == nil {
			failure = s.rewrite(id)
		}
		if failure == nil {
			_, failure = s.removeIfUnused(id)
		}
		// A damaged pack is marked again when another of its blocks goes.
		if failure != nil && !fault.Is(failure, fault.Corrupt) && !errors.Is(failure, fs.ErrNotExist) {
			s.markUntidy(id)
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (s *Store) removeIfUnused(id packID) (gone bool, err error) {
	var use packUse
	err = s.view(func(l lookup) { use, _ = packTable.Get(l.tx, id[:]) })
	if err == nil && use.Live == 0 {
		err = s.config.DB.Sync()
	}
	if err != nil || use.Live > 0 {
		return false, err
	}
	if err := cmp.Or(s.config.FS.Remove(s.path(id)), db.SyncDir(s.config.FS, s.folder(id))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	return true, s.update(func(l lookup) {
		if packTable.Has(l.tx, id[:]) {
			packTable.Delete(l.tx, id[:])
			l.tx.OnCommit(func() { s.used.Add(-use.Size) })
		}
	})
}

// rewrite moves the blocks that a pack still has to a new one. It may pass the
// limit for a moment, as it is how room is made.
func (s *Store) rewrite(id packID) error {
	items, _, err := s.readContents(id)
	if err != nil {
		return err
	}
	err = s.view(func(l lookup) {
		items = slices.DeleteFunc(items, func(it item) bool {
			at := it.Ref.ID.Position()
			e, _ := blockTable.Get(l.tx, at[:])
			return e.Pack != id
		})
	})
	if err != nil || len(items) == 0 {
		return err
	}
	p, err := s.newPack(false)
	if err != nil {
		return err
	}
	for _, it := range items {
		if err := s.Copy(unfailing{p}, it.Ref); err != nil {
			p.Discard()
			return err
		}
		p.End(it.Ref)
	}
	return p.finish(func(l lookup) error {
		l.enter(p.id, p.size, p.items, func(e *entry, found bool) bool { return found && e.Pack == id })
		return nil
	})
}

// unfailing leaves a pack's error to its end, where its buffer gives it again.
type unfailing struct{ *Pack }

func (u unfailing) Write(p []byte) (int, error) {
	_, _ = u.Pack.Write(p)
	return len(p), nil
}

// Recover deals with the packs of earlier runs that the index does not name, after
// a crash or the loss of the index. Unfinished ones are removed. The blocks of the
// rest are taken in, under a write that is marked as Found; it returns how many.
func (s *Store) Recover(ctx context.Context) (found int, err error) {
	hold := []block.Hold{{Write: block.NewWriteID(), Owner: member.NewKey().ID}}
	folders, err := s.config.FS.List(s.config.Dir)
	for i := 0; i < len(folders) && ctx.Err() == nil; i++ {
		names, _ := s.config.FS.List(s.config.FS.PathJoin(s.config.Dir, folders[i])) // it may be some other file
		var strays []packID
		failure := s.view(func(l lookup) {
			for _, name := range names {
				id, err := hex.DecodeString(name)
				if err == nil && len(id) == len(packID{}) && binary.BigEndian.Uint32(id) != s.run && !packTable.Has(l.tx, id) {
					strays = append(strays, packID(id))
				}
			}
		})
		for j := 0; j < len(strays) && failure == nil; j++ {
			n, failure := s.adopt(strays[j], hold)
			found, err = found+n, cmp.Or(err, failure)
		}
		err = cmp.Or(err, failure)
	}
	return found, err
}

func (s *Store) adopt(id packID, holds []block.Hold) (taken int, err error) {
	items, size, err := s.readContents(id)
	if fault.Is(err, fault.Corrupt) {
		return 0, s.config.FS.Remove(s.path(id))
	} else if err != nil {
		return 0, err
	}
	// A power cut can spare a pack's end, but not its middle.
	sound, offset := map[block.Ref]bool{}, int64(0)
	for _, it := range items {
		encoded, err := s.open(entry{Pack: id, Offset: offset, Length: it.Length})
		if err != nil {
			return 0, err
		}
		decoder := block.NewDecoder(encoded, it.Ref)
		sound[it.Ref], offset = decoder.Drain() == nil, offset+it.Length
		decoder.Release()
		encoded.Close()
	}
	err = s.update(func(l lookup) {
		l.setWrite(Write{ID: holds[0].Write, Owner: holds[0].Owner, Found: true, Renewed: s.config.DB.Uptime(), Open: true})
		positions := l.enter(id, size, items, func(e *entry, found bool) bool {
			take := sound[e.Ref] && (!found || !l.intact(*e))
			l.hold(e, holds)
			return take
		})
		l.list(holds, positions)
		l.tx.OnCommit(func() { s.used.Add(size) })
		taken = len(positions)
	})
	return taken, err
}
