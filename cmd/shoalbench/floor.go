package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/minio/minlz"
	"golang.org/x/sync/errgroup"
)

const (
	storedCopies = 3
	blockSize    = 8 << 20
	frameSize    = 256 << 10
	frameHeader  = 4       // the stored length
	encoderSlack = 1 << 10 // the encoder may write past what it returns
	// writersPerCore keeps the cores busy while some writers wait for the disk.
	writersPerCore = 4
)

// A bareStore does the least that storing one file as Shoal does can cost. It
// runs inside this process, so it does not even pay for starting one.
type bareStore struct {
	dir  string
	size int64 // of the file
}

// put compresses each block once, and hashes, writes and syncs it once for each copy.
func (b bareStore) put(ctx context.Context, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer closeUnwritten(file)
	return b.eachBlock(ctx, writersPerCore*runtime.NumCPU(), func() blockWorker {
		plain := make([]byte, blockSize)
		buffer := make([]byte, blockSize+blockSize/frameSize*frameHeader+encoderSlack)
		return func(offset int64, size int) error {
			if _, err := file.ReadAt(plain[:size], offset); err != nil {
				return err
			}
			encoded := encodeFrames(buffer, plain[:size])
			for replica := range storedCopies {
				_ = sha256.Sum256(plain[:size])
				if err := writeDurably(b.blockPath(offset, replica), encoded); err != nil {
					return err
				}
			}
			return nil
		}
	})
}

// get works a frame at a time, to stay within the processor's cache.
func (b bareStore) get(ctx context.Context, target string) error {
	file, err := os.Create(target)
	if err != nil {
		return err
	}
	err = b.eachBlock(ctx, runtime.NumCPU(), func() blockWorker {
		stored, plain := make([]byte, frameSize), make([]byte, frameSize)
		return func(offset int64, size int) error {
			block, err := os.Open(b.blockPath(offset, 0))
			if err != nil {
				return err
			}
			defer closeUnwritten(block)
			for done := 0; done < size; done += frameSize {
				frame, err := decodeFrame(block, stored, plain[:min(frameSize, size-done)])
				if err != nil {
					return err
				}
				if _, err := file.WriteAt(frame, offset+int64(done)); err != nil {
					return err
				}
			}
			return nil
		}
	})
	return errors.Join(err, file.Close())
}

// A blockWorker handles one block after another, with the same buffers.
type blockWorker func(offset int64, size int) error

func (b bareStore) eachBlock(ctx context.Context, workers int, newWorker func() blockWorker) error {
	var claimed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			work := newWorker()
			for ctx.Err() == nil {
				offset := claimed.Add(blockSize) - blockSize
				if offset >= b.size {
					return nil
				}
				if err := work(offset, int(min(blockSize, b.size-offset))); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (b bareStore) blockPath(offset int64, replica int) string {
	return filepath.Join(b.dir, fmt.Sprintf("%d.%d", offset/blockSize, replica))
}

// encodeFrames leaves a frame plain unless compressing saves a sixteenth, as Shoal does.
func encodeFrames(buffer, plain []byte) []byte {
	end := 0
	for start := 0; start < len(plain); start += frameSize {
		frame, body := plain[start:min(start+frameSize, len(plain))], buffer[end+frameHeader:]
		stored := minlz.TryEncode(body, frame, minlz.LevelSuperFastSIMD)
		if stored == nil || len(stored) >= len(frame)-len(frame)/16 {
			stored = frame
		}
		binary.LittleEndian.PutUint32(buffer[end:], uint32(len(stored)))
		end += frameHeader + copy(body, stored) // free when it was encoded in place
	}
	return buffer[:end]
}

// decodeFrame returns the next len(plain) bytes of a block, in one of the two buffers.
func decodeFrame(block io.Reader, stored, plain []byte) ([]byte, error) {
	if _, err := io.ReadFull(block, stored[:frameHeader]); err != nil {
		return nil, err
	}
	stored = stored[:binary.LittleEndian.Uint32(stored)]
	if _, err := io.ReadFull(block, stored); err != nil || len(stored) == len(plain) {
		return stored, err
	}
	return minlz.Decode(plain, stored)
}

func writeDurably(path string, data []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}
