package jobs

import (
	"context"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// clusterSite gives a job's tasks blocks to read and write. It never opens a
// path, whatever an order says.
type clusterSite struct {
	service    *Service
	assignment assignment
}

func (c clusterSite) Open(ctx context.Context, e format.Extent) (worker.Input, error) {
	if !(format.Split{e}).Stored() {
		return nil, fault.Errorf(fault.Invalid, "malformed split")
	}
	return c.service.files.Read(ctx, blocks.AppendBlocks(nil, e.Blocks, e.Policy), 0), nil
}

func (c clusterSite) Create(ctx context.Context, _ int) (worker.Output, error) {
	options := blocks.Options{Copies: c.assignment.Copies}
	if err := options.Check(); err != nil {
		return nil, err
	}
	output := &clusterOutput{upload: c.service.files.NewUpload(ctx, c.assignment.Write, c.assignment.Coordinator)}
	output.part.File = options.NewFile(nil)
	output.FileWriter = output.upload.Append("", &output.part.File)
	return output, nil
}

type clusterOutput struct {
	*blocks.FileWriter
	upload *blocks.Upload
	part   worker.Part
}

func (o *clusterOutput) Wait() (_ worker.Part, err error) {
	o.part.Stored, err = o.upload.Wait()
	return o.part, err
}

func (c clusterSite) Dial(ctx context.Context, id peer.ID) (*rpc.Stream, error) {
	stream, err := shuffleProtocol.Open(ctx, c.service.node.Endpoint(), id)
	if err != nil {
		return nil, err
	}
	if err := rpc.Send(stream, c.assignment.Job); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}
