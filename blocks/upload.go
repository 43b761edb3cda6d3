package blocks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

const (
	// leastWeight stands for the streams and frames that even a tiny batch needs.
	leastWeight = 512 << 10
	// blockWeight stands for what is kept about each block, here and on its holders.
	blockWeight    = 8 << 10
	chainsPerBatch = 8
)

// Upload stores blocks in the background, under one write's holds. It is for one goroutine.
type Upload struct {
	service *Service
	hold    block.Hold // but for its policy
	ctx     context.Context
	fail    context.CancelCauseFunc
	hashing sync.WaitGroup // large blocks whose references are not known yet
	sends   sync.WaitGroup
	small   batch

	mu     sync.Mutex // guards these, and the files' manifests
	stored Stored
	full   map[peer.ID]bool
}

// batch is blocks that travel together.
type batch struct {
	policy place.Policy
	refs   []block.Ref
	plain  [][]byte
	size   int
	known  map[block.ID]bool
}

// NewUpload starts an upload for a write that the given peer owns. The caller must call Wait.
func (s *Service) NewUpload(ctx context.Context, write block.WriteID, owner peer.ID) *Upload {
	ctx, fail := context.WithCancelCause(ctx)
	return &Upload{service: s, hold: block.Hold{Write: write, Owner: owner}, ctx: ctx, fail: fail, full: map[peer.ID]bool{}}
}

// Wait returns once every block of the closed files is durable, or the upload
// has failed and gone quiet.
func (u *Upload) Wait() (Stored, error) {
	_ = u.flush() // its error is the upload's
	u.sends.Wait()
	defer u.fail(nil)
	return u.stored, context.Cause(u.ctx)
}

func (u *Upload) holds(policy place.Policy) []block.Hold {
	hold := u.hold
	hold.Policy = policy
	return []block.Hold{hold}
}

// addSmall copies a block, to be sent with others.
func (u *Upload) addSmall(ref block.Ref, plain []byte, policy place.Policy) error {
	if b := &u.small; policy != b.policy || b.size >= batchBytes || len(b.refs) == batchBlocks {
		if err := u.flush(); err != nil {
			return err
		}
		*b = batch{policy: policy, known: map[block.ID]bool{}}
	}
	if b := &u.small; !b.known[ref.ID] {
		b.known[ref.ID], b.refs, b.plain, b.size = true, append(b.refs, ref), append(b.plain, slices.Clone(plain)), b.size+len(plain)
	}
	return nil
}

func (u *Upload) flush() error {
	b := u.small
	if u.small = (batch{}); len(b.refs) == 0 {
		return nil
	}
	return u.start(min(b.size+len(b.refs)*blockWeight+leastWeight, block.MaxSize), func() error { return u.put(b) })
}

// start runs a send in the background, once there is memory for it.
func (u *Upload) start(weight int, send func() error) error {
	if u.service.sending.Acquire(u.ctx, int64(weight)) != nil {
		return context.Cause(u.ctx)
	}
	u.sends.Go(func() {
		defer u.service.sending.Release(int64(weight))
		if err := send(); err != nil {
			u.fail(err)
		}
	})
	return nil
}

// chain is the peers that some blocks of a batch have yet to reach.
type chain struct {
	peers  []peer.ID
	blocks []int
}

// put stores a batch on the peers that Place names, going further out when one
// fails. It is an error only if no peer took some block.
func (u *Upload) put(b batch) error {
	holders, sent := make([][]peer.ID, len(b.refs)), make([]bool, len(b.refs))
	u.mu.Lock()
	avoid := maps.Clone(u.full)
	u.mu.Unlock()
	var problem error
	for round, chains := 0, u.chains(b, holders, avoid); len(chains) > 0; round, chains = round+1, u.chains(b, holders, avoid) {
		var sends errgroup.Group
		sends.SetLimit(chainsPerBatch)
		for _, c := range chains {
			sends.Go(func() error {
				result, err := u.send(b, c, sent)
				u.mu.Lock()
				defer u.mu.Unlock()
				for _, i := range c.blocks {
					holders[i] = append(holders[i], result.Holders...)
				}
				for _, no := range result.Refusals {
					// It may be only its relay that is lost, and then it has others.
					rerouted := no.Why.Code == fault.Unavailable && round < len(u.service.node.View().Peer(no.Peer).Relays)
					if avoid[no.Peer] = avoid[no.Peer] || !rerouted; no.Why.Code == fault.Full {
						u.full[no.Peer] = true
					} else {
						problem = fmt.Errorf("no peer could store a block; %s said: %w", u.service.node.View().Label(no.Peer), no.Why)
					}
				}
				return err
			})
		}
		if err := sends.Wait(); err != nil {
			return err
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for i, ref := range b.refs {
		if len(holders[i]) == 0 {
			return cmp.Or(problem, errNowhere(b.policy, len(u.full) > 0))
		}
		if u.stored.addSet(HolderSet{Peers: holders[i], Wanted: b.policy.Copies}); sent[i] {
			u.stored.Add(Stored{SentBlocks: 1, SentBytes: int64(ref.Size)})
		}
	}
	return nil
}

func (u *Upload) chains(b batch, holders [][]peer.ID, avoid map[peer.ID]bool) (chains []*chain) {
	view, byPeers := u.service.node.View(), map[string]*chain{}
	var key []byte
	for i, ref := range b.refs {
		usable := func(p *member.Peer) bool { return p.Up && (!avoid[p.ID] || slices.Contains(holders[i], p.ID)) }
		missing := slices.DeleteFunc(place.Place(view, ref.ID.Position(), b.policy, usable), func(id peer.ID) bool {
			return slices.Contains(holders[i], id)
		})
		if len(missing) == 0 {
			continue
		}
		key = key[:0]
		for _, id := range slices.Sorted(slices.Values(missing)) {
			key = append(key, id...)
		}
		c := byPeers[string(key)]
		if c == nil {
			c = &chain{peers: missing}
			byPeers[string(key)], chains = c, append(chains, c)
		}
		c.blocks = append(c.blocks, i)
	}
	return chains
}

func (u *Upload) send(b batch, c *chain, sent []bool) (receipt, error) {
	refs := make([]block.Ref, len(c.blocks))
	for j, i := range c.blocks {
		refs[j] = b.refs[i]
	}
	return u.service.send(u.ctx, refs, u.holds(b.policy), c.peers, func(w io.Writer, j int) error {
		sent[c.blocks[j]] = true
		return block.Encode(w, refs[j].ID, b.plain[c.blocks[j]])
	})
}

func errNowhere(policy place.Policy, full bool) error {
	peers := "no live peer"
	if policy.Zone != "" {
		peers = fmt.Sprintf("no live peer in the zone %q", policy.Zone)
	}
	if full {
		return fault.Errorf(fault.Full, "%s has room for this; see 'shoal df', and add a peer, give one more room or a higher --disk, or free some with 'shoal rm --skip-trash' or 'shoal trash --empty'", peers)
	}
	return fault.Errorf(fault.Unavailable, "%s stores blocks; see 'shoal peers'", peers)
}
