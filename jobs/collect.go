package jobs

import (
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// collectionTime is how long an unnamed output is kept after it was last read.
const collectionTime = 24 * time.Hour

var (
	partMethod    = rpc.Method[partRequest, names.File]{Name: "jobs/part", Role: member.Member, Limit: 16 << 20}
	discardMethod = rpc.Method[string, rpc.None]{Name: "jobs/discard", Role: member.Member, Limit: 1 << 10}
)

type partRequest struct {
	ID   string
	Part int
}

// Part returns one part of a finished job's unnamed output.
func (s *Service) Part(ctx context.Context, id string, part int) (names.File, error) {
	job, err := s.find(ctx, id)
	if err != nil {
		return names.File{}, err
	}
	return partMethod.Call(ctx, s.node.Endpoint(), job.coordinator, partRequest{id, part})
}

// Discard frees a job's unnamed output, and returns when it is gone.
func (s *Service) Discard(ctx context.Context, id string) error {
	job, err := s.find(ctx, id)
	if err == nil {
		_, err = discardMethod.Call(ctx, s.node.Endpoint(), job.coordinator, id)
	}
	return err
}

func (s *Service) handlePart(ctx context.Context, _ peer.ID, request partRequest) (names.File, error) {
	if r := s.awaitEnd(ctx, request.ID); r != nil && request.Part >= 0 && request.Part < len(r.parts) {
		r.expiry.Reset(collectionTime)
		return r.parts[request.Part].File, nil
	}
	return names.File{}, fault.Errorf(fault.NotFound, "job %s keeps no part %d; run it again", request.ID, request.Part)
}

func (s *Service) handleDiscard(ctx context.Context, _ peer.ID, id string) (rpc.None, error) {
	if r := s.awaitEnd(ctx, id); r != nil {
		r.cancel()
		select {
		case <-r.gone:
		case <-ctx.Done():
		}
	}
	return rpc.None{}, nil
}

// awaitEnd returns the job if it is coordinated here and has an unnamed output.
// Its summary can be seen a moment before it is marked as ended.
func (s *Service) awaitEnd(ctx context.Context, id string) *run {
	r := s.runOf(id)
	if r == nil {
		return nil
	}
	select {
	case <-r.ended:
		if r.expiry != nil {
			return r
		}
	case <-time.After(maxWait):
	case <-ctx.Done():
	}
	return nil
}
