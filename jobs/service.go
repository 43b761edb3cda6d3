package jobs

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/cache"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/internal/shelf"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// warmTime is how long a peer keeps a job's memory for the next.
const warmTime = 12 * time.Second

// Config is what a peer gives to jobs.
type Config struct {
	ScratchDir string // emptied at the start
	CodeDir    string // a real folder, for jobs' builds and side files
	Slots      int
	Memory     int64
	Engine     Engine
	// Exec is the least role whose commands run here, if any's do. They find the peer in Home.
	Exec member.Role
	Home string

	FS        vfs.FS
	CacheDir  string
	CacheSize int64
}

// Engine is the code that a peer runs jobs with.
type Engine struct {
	// Build differs between any two builds, which so share no cached results.
	Build string
	// Release is the same for builds of the same source, on any platform.
	Release string
	// Compile plans the built-in jobs: the usual ones, unless it is set.
	Compile Compiler
}

// Service is one peer's part in the cluster's jobs: as submitter, coordinator,
// deputy and worker.
type Service struct {
	node       *dht.Node
	files      *blocks.Service
	worker     *worker.Worker
	compiler   Compiler
	host       *sandbox.Host
	commands   command.Host
	exec       member.Role
	shelf      shelf.Shelf
	release    string
	collecting atomic.Pointer[unnamed] // the output that a part was last read of

	ctx  context.Context
	stop context.CancelCauseFunc
	busy sync.WaitGroup

	mu      sync.Mutex
	started bool
	changed chan struct{}          // closed and replaced when a summary arrives
	runs    map[string]*run        // jobs coordinated here
	shares  map[string]*worker.Job // jobs worked on here
	minders map[string]*minder     // all that are running
}

// Open starts answering for jobs. Call Start once the node has started.
func Open(node *dht.Node, files *blocks.Service, config Config) (*Service, error) {
	results, err := cache.Open(cache.Config{FS: config.FS, Dir: config.CacheDir, Limit: config.CacheSize, Engine: config.Engine.Build})
	if err := errors.Join(err, disk.RemoveAll(config.ScratchDir), os.MkdirAll(config.ScratchDir, 0o700)); err != nil {
		return nil, err
	}
	s := &Service{
		node: node, files: files, compiler: config.Engine.Compile, release: config.Engine.Release,
		worker: worker.New(worker.Config{Dir: config.ScratchDir, Slots: config.Slots, Memory: config.Memory, KeepFor: warmTime, Cache: results, Load: node.AddLoad}),
		host:   sandbox.NewHost(config.Slots, config.Memory), shelf: shelf.Shelf(config.CodeDir),
		exec: config.Exec, commands: command.Host{Home: config.Home, Scratch: func() (string, error) { return os.MkdirTemp(config.ScratchDir, "job-") }},
		changed: make(chan struct{}), runs: map[string]*run{}, shares: map[string]*worker.Job{}, minders: map[string]*minder{},
	}
	if s.compiler == nil {
		s.compiler = builtin.Compile
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	node.Ledger().Register(ledger.Jobs, ledger.Rules{Check: s.checkSummary, Index: s.noteSummary})
	files.SetLeases(s.lease)
	endpoint := node.Endpoint()
	startMethod.Handle(endpoint, s.handleStart)
	statusMethod.Handle(endpoint, s.handleStatus)
	followingMethod.Handle(endpoint, s.handleFollowing)
	sessionProtocol.Serve(endpoint, s.handleSession)
	shuffleProtocol.Serve(endpoint, s.handleShuffle)
	return s, nil
}

// Start starts watching over the jobs that are running.
func (s *Service) Start() error {
	s.mu.Lock()
	s.started = true
	s.mu.Unlock()
	s.busy.Go(s.trimShelf)
	all, err := s.summaries("")
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range all {
		if job.Status.State == Running {
			s.startMinding(job.Status.ID)
		}
	}
	return err
}

// Close leaves the jobs that are coordinated here to other peers. The node must still be open.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop(errStopping)
	s.mu.Unlock()
	s.busy.Wait()
}
