package blocks

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/buffer"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
)

const (
	// A block under smallBlock is copied out of its buffer, and travels with others.
	smallBlock = 1 << 20
	readStep   = 512 << 10
)

// blockBuffer holds the plain bytes of any block.
type blockBuffer [block.MaxSize]byte

var blockBuffers = sync.Pool{New: func() any { return (*blockBuffer)(buffer.Reserve[byte](block.MaxSize)[:block.MaxSize]) }}

// firstBuffer is what a file starts in, since most need no more.
type firstBuffer [128 << 10]byte

var firstBuffers = sync.Pool{New: func() any { return new(firstBuffer) }}

// FileWriter cuts one file into blocks.
type FileWriter struct {
	upload     *Upload
	name       string
	file       *names.File
	cutter     *split.Cutter
	buffer     []byte // a firstBuffer or a blockBuffer
	start, end int    // of the bytes not yet in a block
}

// Append starts adding to a file, which has its policy and block size. Its manifest
// is complete once it has been closed and Wait has returned.
func (u *Upload) Append(name string, file *names.File) *FileWriter {
	return &FileWriter{upload: u, name: name, file: file, buffer: firstBuffers.Get().(*firstBuffer)[:]}
}

func (w *FileWriter) Write(p []byte) (int, error) {
	n, err := w.ReadFrom(bytes.NewReader(p))
	return int(n), err
}

// ReadFrom reads straight into the block being built.
func (w *FileWriter) ReadFrom(r io.Reader) (total int64, err error) {
	for err == nil {
		if w.end == len(w.buffer) {
			w.makeRoom()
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

func (w *FileWriter) makeRoom() {
	pending := w.buffer[w.start:]
	if len(w.buffer) < block.MaxSize && len(pending) > len(w.buffer)/2 {
		defer recycle(w.buffer)
		w.buffer = blockBuffers.Get().(*blockBuffer)[:]
	}
	w.start, w.end = 0, copy(w.buffer, pending)
}

func recycle(buffer []byte) {
	if len(buffer) == block.MaxSize {
		blockBuffers.Put((*blockBuffer)(buffer))
	} else {
		firstBuffers.Put((*firstBuffer)(buffer))
	}
}

// Close sends the last block.
func (w *FileWriter) Close() (err error) {
	if w.end > w.start {
		w.chooseRule()
		err = w.cut() // a short file has not been cut yet
	}
	if w.cutter != nil {
		w.file.Manifest.Rule = w.cutter.Finish(w.buffer[w.start:w.end])
	}
	if err == nil && w.end > w.start {
		err = w.send(w.end-w.start, false)
	}
	recycle(w.buffer)
	w.buffer = nil
	return err
}

func (w *FileWriter) chooseRule() {
	if w.cutter != nil {
		return
	}
	var head []byte
	if len(w.file.Manifest.Blocks) == 0 {
		head = w.buffer[:w.end]
		w.file.Manifest.Rule = split.RuleFor(w.name, head)
	}
	w.cutter = split.NewCutter(w.file.Manifest.Rule, w.file.BlockSize, head)
}

func (w *FileWriter) cut() error {
	if w.cutter == nil && w.end < split.HeadSize(w.name) {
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

// send makes a block of the next size bytes.
func (w *FileWriter) send(size int, midRecord bool) error {
	u, manifest, plain := w.upload, &w.file.Manifest, w.buffer[w.start:w.start+size]
	var ref block.Ref
	if size < smallBlock {
		ref = block.RefOf(plain)
	}
	u.mu.Lock()
	index := len(manifest.Blocks)
	if manifest.Blocks = append(manifest.Blocks, ref); midRecord {
		manifest.MidRecord = append(manifest.MidRecord, index)
	}
	u.mu.Unlock()
	if size < smallBlock {
		w.start += size
		return u.addSmall(ref, plain, w.file.Policy)
	}

	// A large block takes its buffer along, and is hashed on another core.
	full := w.buffer
	w.buffer = blockBuffers.Get().(*blockBuffer)[:]
	w.start, w.end = 0, copy(w.buffer, full[w.start+size:w.end])
	u.hashing.Add(1)
	err := u.start(block.MaxSize, func() error {
		defer recycle(full)
		ref := block.RefOf(plain)
		u.mu.Lock()
		manifest.Blocks[index] = ref
		u.mu.Unlock()
		u.hashing.Done()
		return u.put(batch{policy: w.file.Policy, refs: []block.Ref{ref}, plain: [][]byte{plain}})
	})
	if err != nil {
		u.hashing.Done()
	}
	return err
}
