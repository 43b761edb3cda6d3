package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/internal/shelf"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Platform returns the target whose builds this machine can run confined, or "".
func Platform() plan.Target { return sandbox.Platform() }

// shipped is the blocks of a job's builds and side files.
type shipped map[plan.Hash]*names.File

func (c shipped) check(code plan.Code) error {
	if slices.ContainsFunc(code.Hashes(), func(hash plan.Hash) bool {
		return !shelf.Valid(hash) || c[hash] == nil || !c[hash].Manifest.Valid() || !c[hash].Policy.Valid()
	}) {
		return errors.New("the job's code is missing from its record")
	}
	return nil
}

// HasCode reports whether this peer has a build or a side file, for a job to be submitted here.
func (s *Service) HasCode(hash plan.Hash) bool {
	_, found := s.shelf.Find(hash)
	return found
}

// AddCode gives this peer a build or a side file.
func (s *Service) AddCode(from io.Reader) (plan.Hash, error) {
	hash, _, err := s.shelf.Add(from)
	return hash, err
}

func (s *Service) trimShelf() {
	for ; s.ctx.Err() == nil; s.shelf.Trim() {
		select {
		case <-time.After(time.Hour):
		case <-s.ctx.Done():
			return
		}
	}
}

// ship stores a job's code as blocks. Only those that their holders lack are sent.
func ship(ctx context.Context, site clusterSite, code plan.Code, locate sandbox.Locate) (shipped, error) {
	hashes := code.Hashes()
	if len(hashes) == 0 {
		return nil, nil
	}
	paths, err := locateAll(ctx, hashes, locate)
	if err != nil {
		return nil, err
	}
	output := site.temporary(ctx)
	for i := 0; i < len(hashes) && err == nil; i++ {
		err = cmp.Or(output.Create(string(hashes[i])), copyFile(output, paths[i]))
	}
	err = cmp.Or(err, output.Close())
	files, failure := output.Wait()
	all := shipped{}
	for _, f := range files {
		all[plan.Hash(f.Name)] = f.File
	}
	return all, cmp.Or(err, failure)
}

// locateAll refuses more than a peer keeps.
func locateAll(ctx context.Context, hashes []plan.Hash, locate sandbox.Locate) (paths []string, _ error) {
	var total int64
	for _, hash := range hashes {
		path, err := locate(ctx, hash)
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err == nil { // else copying it will say why
			total += info.Size()
		}
		if paths = append(paths, path); total > shelf.Room {
			return nil, fault.Errorf(fault.Invalid, "a job's code and side files may have up to %d MiB together; give larger data as an input", shelf.Room>>20)
		}
	}
	return paths, nil
}

func copyFile(to io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, f)
	return errors.Join(err, f.Close())
}

// locator returns one job's way to its code, which is fetched if this peer lacks it.
func (s *Service) locator(code shipped) sandbox.Locate {
	var (
		one      = make(chan struct{}, 1) // so that tasks do not all fetch it
		verified = map[plan.Hash]string{}
	)
	return func(ctx context.Context, hash plan.Hash) (_ string, err error) {
		select {
		case one <- struct{}{}:
			defer func() { <-one }()
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		if path := verified[hash]; path != "" && shelf.Touch(path) {
			return path, nil
		}
		path, found := s.shelf.Find(hash)
		if !found {
			path, err = s.fetchCode(ctx, hash, code[hash])
		}
		if err == nil {
			verified[hash] = path
		}
		return path, err
	}
}

func (s *Service) fetchCode(ctx context.Context, hash plan.Hash, file *names.File) (string, error) {
	if file == nil {
		return "", fault.Errorf(fault.Invalid, "this peer has no code or side file with the hash %q; send it first", hash)
	}
	reader := s.files.Read(ctx, blocks.AppendFile(nil, file), 0)
	got, path, err := s.shelf.Add(reader)
	if err = cmp.Or(err, reader.Close()); err != nil {
		return "", fmt.Errorf("fetch the job's code: %w", err)
	} else if got != hash {
		return "", fault.Errorf(fault.Invalid, "the job's code does not have its hash")
	}
	return path, nil
}

// Paths says where a job's builds and side files are on this machine.
type Paths map[plan.Hash]string

// Add notes a file, and returns its hash.
func (p Paths) Add(path string) (plan.Hash, error) {
	hash, err := shelf.HashFile(path)
	p[hash] = path
	return hash, err
}

// locator refuses a file that has changed, as the job's tasks would then disagree.
func (p Paths) locator() sandbox.Locate {
	var mu sync.Mutex
	seen := map[plan.Hash]fs.FileInfo{}
	return func(_ context.Context, hash plan.Hash) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		now, err := os.Stat(p[hash])
		if err != nil {
			return "", err
		}
		if before := seen[hash]; before != nil && (!before.ModTime().Equal(now.ModTime()) || before.Size() != now.Size()) {
			if actual, _ := shelf.HashFile(p[hash]); actual != hash {
				return "", fault.Errorf(fault.Invalid, "%s has changed while the job ran; run it again", p[hash])
			}
		}
		seen[hash] = now
		return p[hash], nil
	}
}
