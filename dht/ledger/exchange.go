package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	prefixesPerCall = 256
	idsPerCall      = 1024
	// batchBytes is where a batch of records is cut; one more may follow.
	batchBytes = 1 << 20
	batchLimit = MaxBody + 4*batchBytes
)

var (
	describeMethod = rpc.Method[[][]byte, description]{Name: "ledger/describe", Role: member.Volunteer, Limit: 8 << 20}
	fetchMethod    = rpc.Method[[]ID, fetched]{Name: "ledger/fetch", Role: member.Volunteer, Limit: batchLimit}
	pushMethod     = rpc.Method[push, rpc.None]{Name: "ledger/push", Role: member.Volunteer, Limit: batchLimit}
)

// push is news. With the sender's sums, it asks the receiver to fetch all else that it lacks.
type push struct {
	Records []Record
	Sums    []Sum
}

// fetched answers the first Answered of the IDs asked for. Records that have
// been superseded meanwhile are left out.
type fetched struct {
	Records  []Record
	Answered int
}

// Exchange moves records between this ledger and other peers'.
type Exchange struct {
	ledger   *Ledger
	endpoint *rpc.Endpoint
	view     func() member.View
}

// NewExchange starts answering other peers' requests for records.
func NewExchange(l *Ledger, endpoint *rpc.Endpoint, view func() member.View) *Exchange {
	x := &Exchange{ledger: l, endpoint: endpoint, view: view}
	describeMethod.Handle(endpoint, x.handleDescribe)
	fetchMethod.Handle(endpoint, x.handleFetch)
	pushMethod.Handle(endpoint, x.handlePush)
	return x
}

// Push returns once the peer has synced the records that it may read.
func (x *Exchange) Push(ctx context.Context, to peer.ID, records []Record) error {
	return x.push(ctx, to, records, nil)
}

// Share returns once the peer has synced all that it may read of this ledger, and
// so whatever the news builds on. Sending the news along saves it the asking.
func (x *Exchange) Share(ctx context.Context, to peer.ID, news []Record) error {
	sums, err := x.ledger.Sums(x.view().Peer(to).Role)
	if err != nil {
		return err
	}
	return x.push(ctx, to, news, sums)
}

func (x *Exchange) push(ctx context.Context, to peer.ID, records []Record, sums []Sum) error {
	role := x.view().Peer(to).Role
	records = slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return !r.Kind.visibleTo(role) })
	for len(records) > 0 || sums != nil {
		var next push
		for size := 0; len(records) > 0 && size < batchBytes; records = records[1:] {
			next.Records, size = append(next.Records, records[0]), size+records[0].size()
		}
		if len(records) == 0 {
			next.Sums, sums = sums, nil
		}
		if _, err := pushMethod.Call(ctx, x.endpoint, to, next); err != nil {
			return err
		}
	}
	return nil
}

// Pull fetches the records that the peer has and this ledger lacks. It costs
// one round trip if there are none, and otherwise follows their number.
func (x *Exchange) Pull(ctx context.Context, from peer.ID) error {
	kinds, err := describeMethod.Call(ctx, x.endpoint, from, [][]byte{nil})
	if err != nil {
		return err
	}
	// One kind at a time, so that peers are known before their records come.
	for _, kind := range kinds.Sums {
		if failure := x.pullRanges(ctx, from, []Sum{kind}, 1); failure != nil {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (x *Exchange) pullRanges(ctx context.Context, from peer.ID, theirs []Sum, depth int) error {
	prefixes, err := x.ledger.differing(theirs)
	if err != nil || depth > sumDepth {
		return err
	}
	for batch := range slices.Chunk(prefixes, prefixesPerCall) {
		d, failure := describeMethod.Call(ctx, x.endpoint, from, batch)
		if failure != nil {
			return failure
		}
		// A refused record must not keep the others out.
		err = cmp.Or(err, x.fetch(ctx, from, d.IDs), x.pullRanges(ctx, from, d.Sums, depth+1))
	}
	return err
}

func (x *Exchange) fetch(ctx context.Context, from peer.ID, ids []ID) (refused error) {
	// Another pull may be bringing the same records.
	for ids = slices.DeleteFunc(ids, x.ledger.has); len(ids) > 0; ids = slices.DeleteFunc(ids, x.ledger.has) {
		asked := ids[:min(len(ids), idsPerCall)]
		reply, err := fetchMethod.Call(ctx, x.endpoint, from, asked)
		if err != nil {
			return err
		}
		if reply.Answered < 1 || reply.Answered > len(asked) {
			return fault.Errorf(fault.Invalid, "peer %s answered %d of %d requests for records", from, reply.Answered, len(asked))
		}
		refused = cmp.Or(refused, x.ledger.Add(reply.Records...))
		ids = ids[reply.Answered:]
	}
	return refused
}

func (x *Exchange) handleDescribe(_ context.Context, from peer.ID, prefixes [][]byte) (all description, err error) {
	if len(prefixes) > prefixesPerCall {
		return all, fault.Errorf(fault.Invalid, "asked for %d ranges, over the limit of %d", len(prefixes), prefixesPerCall)
	}
	role := x.view().Peer(from).Role
	err = x.ledger.db.View(func(tx *db.Tx) error {
		for _, prefix := range prefixes {
			d := describe(tx, prefix, role)
			all.Sums, all.IDs = append(all.Sums, d.Sums...), append(all.IDs, d.IDs...)
		}
		return nil
	})
	return all, err
}

func (x *Exchange) handleFetch(_ context.Context, from peer.ID, ids []ID) (reply fetched, err error) {
	role := x.view().Peer(from).Role
	err = x.ledger.db.View(func(tx *db.Tx) error {
		for size := 0; reply.Answered < len(ids) && size < batchBytes; reply.Answered++ {
			id := ids[reply.Answered]
			if !Kind(id[0]).visibleTo(role) {
				return fault.Errorf(fault.Denied, "a %s may not read these records", role)
			}
			if r, found := Get(tx, id); found {
				reply.Records = append(reply.Records, r)
				size += r.size()
			}
		}
		return nil
	})
	// A writer that has lost a record to a power cut takes it that nobody has it.
	return reply, cmp.Or(err, x.ledger.db.Sync())
}

func (x *Exchange) handlePush(ctx context.Context, from peer.ID, news push) (rpc.None, error) {
	role := x.view().Peer(from).Role
	if slices.ContainsFunc(news.Records, func(r Record) bool { return !r.Kind.visibleTo(role) }) {
		return rpc.None{}, fault.Errorf(fault.Denied, "a %s may not send these records", role)
	}
	err := x.ledger.Add(news.Records...)
	if err == nil && x.ledger.Differs(news.Sums) {
		err = x.Pull(ctx, from)
	}
	return rpc.None{}, cmp.Or(err, x.ledger.db.Sync())
}

// size is about the bytes that the record takes in a message.
func (r Record) size() int { return len(r.Body) + 256 }
