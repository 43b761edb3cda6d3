package jobs

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// Config is what a peer gives to jobs.
type Config struct {
	ScratchDir string // emptied at the start
	Slots      int
	Memory     int64
}

// Service is one peer's part in the cluster's jobs: as submitter, coordinator
// and worker.
type Service struct {
	node   *dht.Node
	files  *blocks.Service
	worker *worker.Worker

	ctx  context.Context
	stop context.CancelCauseFunc
	busy sync.WaitGroup

	mu       sync.Mutex
	runs     map[string]*run        // jobs coordinated here
	sessions map[string]*worker.Job // jobs worked on here
}

// Open starts answering for jobs. Call Start once the node has started.
func Open(node *dht.Node, files *blocks.Service, config Config) (*Service, error) {
	if err := errors.Join(os.RemoveAll(config.ScratchDir), os.MkdirAll(config.ScratchDir, 0o700)); err != nil {
		return nil, err
	}
	s := &Service{
		node:     node,
		files:    files,
		worker:   worker.New(config.ScratchDir, config.Slots, config.Memory, node.AddLoad),
		runs:     map[string]*run{},
		sessions: map[string]*worker.Job{},
	}
	node.Ledger().Register(ledger.Jobs, ledger.Rules{Check: s.checkSummary})
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	endpoint := node.Endpoint()
	startMethod.Handle(endpoint, s.handleStart)
	statusMethod.Handle(endpoint, s.handleStatus)
	partMethod.Handle(endpoint, s.handlePart)
	discardMethod.Handle(endpoint, s.handleDiscard)
	sessionProtocol.Serve(endpoint, s.handleSession)
	shuffleProtocol.Serve(endpoint, s.handleShuffle)
	return s, nil
}

// Start settles the jobs that this peer was coordinating when it last stopped.
func (s *Service) Start() { s.spawn(s.settleInterrupted) }

// Close ends the jobs that are coordinated here. The node must still be open.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop(errors.New("its coordinator was stopped; run the job again"))
	s.mu.Unlock()
	s.busy.Wait()
}

// spawn runs fn in the background, unless the service is closed.
func (s *Service) spawn(fn func(context.Context)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.busy.Go(func() { fn(s.ctx) })
	return true
}
