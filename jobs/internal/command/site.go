package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/internal/warden"
	"github.com/shoalmr/shoal/jobs/plan"
)

// The folders of a job, and those of each attempt.
const (
	filesFolder, binFolder = "files", "bin"
	workFolder, tempFolder = "work", "tmp"
)

// Side files of up to copiedSize are each attempt's own. Others are shared, and read-only.
const copiedSize = 1 << 20

// site is a job's folder on this machine, which the first task sets up.
type site struct {
	host    Host
	code    plan.Code
	aliases []string
	locate  sandbox.Locate

	ctx     context.Context
	stop    context.CancelFunc
	setting sync.WaitGroup

	mu    sync.Mutex
	setup *setup

	// These are set once a setup has succeeded.
	dir, aliasFolder string
	wardens          warden.Pool
}

// setup is one try at that. It outlasts the task that has asked for it, as others wait too.
type setup struct {
	done chan struct{}
	err  error
}

func newSite(host Host, code plan.Code, aliases []string, locate sandbox.Locate) *site {
	s := &site{host: host, code: code, aliases: aliases, locate: locate}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *site) close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.setting.Wait()
	s.wardens.Close()
	_ = disk.RemoveAll(s.dir) // it is temporary
}

// await gives signs of life meanwhile, as fetching and unpacking are no hang of the job's.
func (s *site) await(alive func() error) error {
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return s.ctx.Err()
	}
	try := s.setup
	if try == nil {
		try = &setup{done: make(chan struct{})}
		s.setup = try
		s.setting.Go(func() {
			defer close(try.done)
			if try.err = s.setUp(); try.err != nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.setup = nil
			}
		})
	}
	s.mu.Unlock()
	for {
		select {
		case <-try.done:
			return try.err
		case <-time.After(20 * time.Millisecond):
			if err := alive(); err != nil {
				return err
			}
		}
	}
}

func (s *site) setUp() error {
	dir, err := s.host.Scratch()
	if err != nil {
		return fmt.Errorf("cannot make a folder for the job's commands: %w", err)
	}
	if dir, err = filepath.Abs(dir); err == nil {
		err = cmp.Or(s.addFiles(filepath.Join(dir, filesFolder)), s.addAliases(filepath.Join(dir, binFolder)))
	}
	if err != nil {
		return errors.Join(err, disk.RemoveAll(dir))
	}
	s.dir, s.wardens.Dir = dir, dir
	return nil
}

func (s *site) addFiles(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for name, hash := range s.code.Files {
		from, err := s.locate(s.ctx, hash)
		if err != nil {
			return err
		}
		to, err := plan.LocalPath(dir, name)
		if kind := s.code.Archives[name]; err == nil && kind != "" {
			err = unpack(s.ctx, kind, from, to)
		} else if err == nil {
			err = copyFile(from, to, sharedMode)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (s *site) addAliases(dir string) error {
	if len(s.aliases) == 0 || runtime.GOOS == "windows" { // where a link takes privileges
		return nil
	}
	self, err := os.Executable()
	err, s.aliasFolder = errors.Join(err, os.Mkdir(dir, 0o700)), dir
	for _, name := range s.aliases {
		err = cmp.Or(err, os.Symlink(self, filepath.Join(dir, name)))
	}
	return err
}

// sharedMode lets any side file be run, and none be changed.
const sharedMode = 0o500

func copyFile(from, to string, mode os.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer closeFiles(source)
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return fill(target, err, source)
}

// fill writes and closes a new file, if it could be opened.
func fill(f *os.File, err error, content io.Reader) error {
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

func (a *attempt) work() string { return filepath.Join(a.dir, workFolder) }

// prepare makes the attempt's folders.
func (a *attempt) prepare() (err error) {
	if err = a.site.await(a.alive); err == nil {
		a.dir, err = os.MkdirTemp(a.site.dir, fmt.Sprint(a.stage.Name, a.task.Index, "-"))
	}
	if err == nil {
		err = cmp.Or(os.Mkdir(a.work(), 0o700), os.Mkdir(filepath.Join(a.dir, tempFolder), 0o700), a.addOut())
	}
	for name := range a.plan.Code.Files {
		if err == nil {
			err = share(filepath.Join(a.site.dir, filesFolder, name), filepath.Join(a.work(), name))
		}
	}
	return err
}

func (a *attempt) addOut() error {
	a.outs = append(a.outs, filepath.Join(a.dir, fmt.Sprint("out", len(a.outs))))
	return os.Mkdir(a.outs[len(a.outs)-1], 0o700)
}

func share(from, to string) error {
	switch info, err := os.Stat(from); {
	case err != nil:
		return err
	case runtime.GOOS != "windows" && (info.IsDir() || info.Size() > copiedSize):
		return os.Symlink(from, to)
	case info.IsDir():
		return os.CopyFS(to, os.DirFS(from))
	default:
		return copyFile(from, to, 0o700)
	}
}
