package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

const (
	// voters bounds the members that are asked whether they have lost the coordinator.
	voters   = 16
	voteTime = time.Second
)

// followingMethod asks a member whom it obeys in a job or, if it has no slots, whether
// it hears the coordinator.
var followingMethod = rpc.Method[string, following]{Name: "jobs/following", Role: member.Member, Limit: 1 << 10}

type following struct {
	Epoch    worker.Epoch
	Attached bool
}

func (s *Service) handleFollowing(ctx context.Context, _ peer.ID, id string) (f following, _ error) {
	if share := s.shareOf(id); share != nil {
		f.Epoch, f.Attached = share.Following()
	} else if job, found := s.summaryOf(id); found && !works(s.node.View().Peer(s.node.ID())) {
		_, err := s.callCoordinator(ctx, job, statusRequest{ID: id})
		f.Attached = err == nil
	}
	return f, nil
}

// poll reports whether most members are without a coordinator, and the latest epoch that
// they have known. The coordinator counts against, or else two halves with one member
// between them would take the job from each other for ever.
func (s *Service) poll(job summary) (deserted bool, epoch uint32) {
	view := s.node.View().Trusted()
	asked := slices.DeleteFunc(view.Nearest(job.Status.ID, voters), func(id peer.ID) bool { return id == job.Epoch.Coordinator })
	ctx, stop := context.WithTimeout(s.ctx, voteTime)
	defer stop()
	var mu sync.Mutex
	var attached, detached int
	rpc.Each(asked, func(id peer.ID) error {
		f, err := followingMethod.Call(ctx, s.node.Endpoint(), id, job.Status.ID)
		mu.Lock()
		defer mu.Unlock()
		if epoch = max(epoch, f.Epoch.Number); f.Attached {
			attached++
		} else if err == nil {
			detached++
		}
		return err
	})
	return attached == 0 || 2*detached > len(asked)+1, epoch
}
