package node_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/plan"
)

// open starts a stream from the second peer to the first.
func open(t *testing.T, peers []*testPeer, protocol string) *rpc.Stream {
	t.Helper()
	stream, err := rpc.Protocol{Name: protocol, Limit: 1 << 20}.Open(t.Context(), peers[1].node.Peers.Endpoint(), peers[0].node.Peers.ID())
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return stream
}

// refused checks the next message. A panic would come back as an internal error.
func refused(t *testing.T, stream *rpc.Stream, code fault.Code, want string) {
	t.Helper()
	_, err := rpc.Receive[rpc.None](stream)
	require.ErrorContains(t, err, want)
	require.True(t, fault.Is(err, code), err)
}

func TestEveryProtocolRefusesMalformedAndOversizedMessages(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 2)
	for protocol := range strings.FieldsSeq(`blocks/put blocks/get blocks/has blocks/abandon
		blocks/renew blocks/going blocks/compare blocks/verify blocks/usage
		jobs/start jobs/status jobs/following jobs/session jobs/shuffle`) {
		for want, message := range map[string]string{"over the limit": "\xff\xff\xff\xff", "malformed": "\x00\x00\x00\x03\x82\xf6\x01"} {
			stream := open(t, peers, protocol)
			_, err := stream.Write([]byte(message))
			require.NoError(t, err)
			refused(t, stream, fault.Invalid, want)
		}
	}
	peers[0].put("/in", "b\na\n", 0)
	peers[0].run(jobs.Spec{Job: "sort", Inputs: []string{"/in"}})
}

func TestABlockThatIsNotWhatItClaimsIsNotStored(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 2)
	type put struct{ Refs []block.Ref }
	for _, size := range []int{-1, 0, block.MaxSize + 1} {
		stream := open(t, peers, "blocks/put")
		require.NoError(t, rpc.Send(stream, put{[]block.Ref{{Size: size}}}))
		refused(t, stream, fault.Invalid, "malformed request")
	}
	claimed := block.RefOf([]byte(strings.Repeat("a", 50_000)))
	stream := open(t, peers, "blocks/put")
	require.NoError(t, rpc.Send(stream, put{[]block.Ref{claimed}}))
	wanted, err := rpc.Receive[[]bool](stream)
	require.NoError(t, err)
	require.Equal(t, []bool{true}, wanted)
	require.NoError(t, block.Encode(stream, claimed.ID, []byte(strings.Repeat("b", claimed.Size))))
	refused(t, stream, fault.Corrupt, "hash is wrong")
	require.Empty(t, peers[0].packs())
}

func TestAWorkerRefusesPlansAndOrdersThatMakeNoSense(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 2)
	type assignment struct {
		Job  string
		Plan plan.Plan
	}
	type order struct {
		Kind       int   `cbor:"1,keyasint"`
		Stage      int   `cbor:"2,keyasint"`
		Task       int   `cbor:"3,keyasint"`
		Partitions []int `cbor:"9,keyasint"`
	}
	type withSplit struct {
		_     struct{} `cbor:",toarray"`
		Order order
		Split []int
	}
	const job = "0123456789ab"
	program, err := builtin.Compile(plan.Code{Name: "wordcount"}, plan.Shape{Inputs: []plan.Input{{Splits: 1}}})
	require.NoError(t, err)

	for want, spoil := range map[string]func(*plan.Plan){
		"format version 2":        func(p *plan.Plan) { p.Version = 2 },
		"a job may read up to":    func(p *plan.Plan) { p.Shape.Inputs = []plan.Input{{Splits: 1 << 30}} },
		"plan this job different": func(p *plan.Plan) { p.Stages = p.Stages[:1] },
	} {
		spoiled, stream := program.Plan, open(t, peers, "jobs/session")
		spoil(&spoiled)
		require.NoError(t, rpc.Send(stream, assignment{job, spoiled}))
		refused(t, stream, fault.Invalid, want)
	}
	for want, o := range map[string]order{
		"task 7":             {Kind: 1, Task: 7},
		"of stage -1":        {Kind: 6, Stage: -1},
		"no such partitions": {Kind: 5, Partitions: []int{5}},
		"task 0 of stage 1":  {Kind: 1, Stage: 1}, // with no lineage
		"unknown kind":       {Kind: 99},
	} {
		stream := open(t, peers, "jobs/session")
		require.NoError(t, rpc.Send(stream, assignment{job, program.Plan}))
		_, err := rpc.Receive[[]rpc.None](stream) // what it has
		require.NoError(t, err)
		require.NoError(t, rpc.Send(stream, []withSplit{{Order: o}}))
		refused(t, stream, fault.Invalid, want)
	}
}
