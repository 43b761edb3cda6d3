package blocks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
)

const (
	// A block under copyBelow is copied out, so that its large buffer stays in use.
	copyBelow = 1 << 20
	// leastWeight stands for the streams and frames that even a tiny block needs.
	leastWeight = 512 << 10
	readStep    = 512 << 10
)

// Options say how to store files. Zero values mean the defaults.
type Options struct {
	Copies    int
	BlockSize int
}

// Resolve checks the options and fills in the defaults.
func (o Options) Resolve() (Options, error) {
	o = Options{Copies: cmp.Or(o.Copies, place.DefaultCopies), BlockSize: cmp.Or(o.BlockSize, split.DefaultBlockSize)}
	switch {
	case o.Copies < 1 || o.Copies > place.MaxCopies:
		return o, fault.Errorf(fault.Invalid, "the number of copies must be from 1 to %d", place.MaxCopies)
	case o.BlockSize < 1 || o.BlockSize > split.DefaultBlockSize:
		return o, fault.Errorf(fault.Invalid, "the block size must be from 1 byte to %d MiB", split.DefaultBlockSize>>20)
	}
	return o, nil
}

// Stored says where some blocks went.
type Stored struct {
	Holders []peer.ID
	Copies  int // of the block that has the fewest, or 0 if there are no blocks
}

// Add counts more blocks in.
func (s *Stored) Add(more Stored) {
	for _, id := range more.Holders {
		if !slices.Contains(s.Holders, id) {
			s.Holders = append(s.Holders, id)
		}
	}
	if more.Copies > 0 && (s.Copies == 0 || more.Copies < s.Copies) {
		s.Copies = more.Copies
	}
}

// Upload stores files' blocks in the background, under one write's holds.
type Upload struct {
	service *Service
	write   block.WriteID
	options Options
	ctx     context.Context
	fail    context.CancelCauseFunc
	sends   sync.WaitGroup

	mu     sync.Mutex // guards stored and the files' manifests
	stored Stored
}

// NewUpload starts an upload. The caller must call Wait.
func (s *Service) NewUpload(ctx context.Context, write block.WriteID, options Options) (*Upload, error) {
	options, err := options.Resolve()
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	return &Upload{service: s, write: write, options: options, ctx: ctx, fail: fail}, nil
}

// Wait returns once every block of the closed files is durable, or the upload
// has failed and gone quiet.
func (u *Upload) Wait() (Stored, error) {
	u.sends.Wait()
	defer u.fail(nil)
	return u.stored, context.Cause(u.ctx)
}

// FileWriter cuts one file into blocks.
type FileWriter struct {
	upload     *Upload
	name       string
	file       *names.File
	cutter     *split.Cutter
	buffer     *blockBuffer
	start, end int // of the bytes not yet in a block
}

// Create starts the file with the given number in the write. Its manifest is
// complete once it has been closed and Wait has returned.
func (u *Upload) Create(name string, number uint32, file *names.File) *FileWriter {
	*file = names.File{Copies: u.options.Copies, Number: number}
	return &FileWriter{upload: u, name: name, file: file, buffer: blockBuffers.Get().(*blockBuffer)}
}

func (w *FileWriter) Write(p []byte) (int, error) {
	n, err := w.ReadFrom(bytes.NewReader(p))
	return int(n), err
}

// ReadFrom reads straight into the block being built.
func (w *FileWriter) ReadFrom(r io.Reader) (total int64, err error) {
	for err == nil {
		if w.end == len(w.buffer) {
			w.start, w.end = 0, copy(w.buffer[:], w.buffer[w.start:])
		}
		var n int
		n, err = r.Read(w.buffer[w.end:min(w.end+readStep, len(w.buffer))])
		w.end += n
		total += int64(n)
		if failure := w.cut(); failure != nil {
			return total, failure
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return total, err
}

// Close sends the last block.
func (w *FileWriter) Close() (err error) {
	if w.end > w.start {
		w.chooseRule()
		err = w.send(w.end-w.start, false)
	}
	blockBuffers.Put(w.buffer)
	w.buffer = nil
	return err
}

func (w *FileWriter) chooseRule() {
	if w.cutter == nil {
		w.file.Manifest.Rule = split.RuleFor(w.name, w.buffer[:w.end])
		w.cutter = split.NewCutter(w.file.Manifest.Rule, w.upload.options.BlockSize)
	}
}

func (w *FileWriter) cut() error {
	if w.cutter == nil && w.end < split.HeadSize {
		return nil
	}
	w.chooseRule()
	for {
		size, midRecord := w.cutter.Cut(w.buffer[w.start:w.end])
		if size == 0 {
			return nil
		}
		if err := w.send(size, midRecord); err != nil {
			return err
		}
	}
}

// send hands the next size bytes to a goroutine that hashes and stores them.
func (w *FileWriter) send(size int, midRecord bool) error {
	u, weight := w.upload, int64(max(size, leastWeight))
	if size >= copyBelow {
		weight = block.MaxSize
	}
	if u.service.sending.Acquire(u.ctx, weight) != nil {
		return context.Cause(u.ctx)
	}
	plain, recycle := w.take(size)

	u.mu.Lock()
	manifest := &w.file.Manifest
	index := len(manifest.Blocks)
	manifest.Blocks = append(manifest.Blocks, block.Ref{})
	if midRecord {
		manifest.MidRecord = append(manifest.MidRecord, index)
	}
	u.mu.Unlock()

	u.sends.Go(func() {
		defer u.service.sending.Release(weight)
		defer recycle()
		ref := block.RefOf(plain)
		holders, err := u.service.put(u.ctx, ref, plain, block.Hold{Write: u.write, File: w.file.Number}, u.options.Copies)
		if err != nil {
			u.fail(err)
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		manifest.Blocks[index] = ref
		u.stored.Add(Stored{Holders: holders, Copies: len(holders)})
	})
	return nil
}

// take removes the next size bytes from the writer.
func (w *FileWriter) take(size int) (plain []byte, recycle func()) {
	full := w.buffer
	plain = full[w.start : w.start+size]
	if size < copyBelow {
		w.start += size
		return bytes.Clone(plain), func() {}
	}
	w.buffer = blockBuffers.Get().(*blockBuffer)
	w.start, w.end = 0, copy(w.buffer[:], full[w.start+size:w.end])
	return plain, func() { blockBuffers.Put(full) }
}
