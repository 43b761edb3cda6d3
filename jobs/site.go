package jobs

import (
	"context"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// clusterSite gives a job's tasks blocks to read and write. It never opens a
// path, whatever an order says.
type clusterSite struct {
	service *Service
	job     string
	copies  int // of the output
}

func (c clusterSite) Open(ctx context.Context, e format.Extent) (worker.Input, error) {
	if !(format.Split{e}).Stored() {
		return nil, fault.Errorf(fault.Invalid, "malformed split")
	}
	return c.service.files.Read(ctx, blocks.AppendBlocks(nil, e.Blocks, e.Policy), 0), nil
}

func (c clusterSite) Create(ctx context.Context, _ int) (worker.Output, error) {
	return c.create(ctx, c.copies)
}

func (c clusterSite) CreateTemporary(ctx context.Context) (worker.Output, error) {
	return c.create(ctx, max(c.copies, place.DefaultCopies))
}

func (c clusterSite) create(ctx context.Context, copies int) (worker.Output, error) {
	options, s := blocks.Options{Copies: copies}, c.service
	if err := options.Check(); err != nil {
		return nil, err
	}
	output := &clusterOutput{upload: s.files.NewUpload(ctx, holdOf(c.job), s.node.ID()), file: options.NewFile(nil)}
	output.FileWriter = output.upload.Append("", &output.file)
	return output, nil
}

type clusterOutput struct {
	*blocks.FileWriter
	upload *blocks.Upload
	file   names.File
}

func (o *clusterOutput) Wait() (*names.File, error) {
	_, err := o.upload.Wait()
	return new(o.file), err
}

func (c clusterSite) Dial(ctx context.Context, id peer.ID) (*rpc.Stream, error) {
	stream, err := shuffleProtocol.Open(ctx, c.service.node.Endpoint(), id)
	if err != nil {
		return nil, err
	}
	if err := rpc.Send(stream, c.job); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}
