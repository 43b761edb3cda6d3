package jobs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// clusterSite gives a job's tasks blocks to read and write. It never opens a
// path, whatever an order says.
type clusterSite struct {
	service *Service
	job     string
	copies  int // of the output
	code    shipped
}

func (c clusterSite) Open(ctx context.Context, e format.Extent) (worker.Input, error) {
	if !(format.Split{e}).Stored() {
		return nil, fault.Errorf(fault.Invalid, "malformed split")
	}
	reader := c.service.files.Read(ctx, blocks.AppendBlocks(nil, slices.Concat(e.Blocks, e.Borrowed), e.Policy), e.Lead)
	if e.Borrowed == nil {
		return reader, nil
	}
	return shortened{reader, io.LimitReader(reader, e.Size)}, nil
}

type shortened struct {
	worker.Input
	start io.Reader
}

func (s shortened) Read(p []byte) (int, error) { return s.start.Read(p) }

func (c clusterSite) Create(ctx context.Context, _, _ int) (worker.Output, error) {
	options := blocks.Options{Copies: c.copies}
	if err := options.Check(); err != nil {
		return nil, err
	}
	return c.output(ctx, holdOf(c.job), options), nil
}

func (c clusterSite) Keep(ctx context.Context, write func(io.Writer) error) (*names.File, error) {
	return c.temporary(ctx).keep(write)
}

func (c clusterSite) temporary(ctx context.Context) *clusterOutput {
	return c.output(ctx, holdOf(c.job), blocks.Options{Copies: min(max(c.copies, place.DefaultCopies), place.MaxCopies)})
}

func (c clusterSite) output(ctx context.Context, hold block.WriteID, options blocks.Options) *clusterOutput {
	return &clusterOutput{upload: c.service.files.NewUpload(ctx, hold, c.service.node.ID()), options: options}
}

type clusterOutput struct {
	upload  *blocks.Upload
	options blocks.Options
	writer  *blocks.FileWriter
	files   []lineage.Named
}

func (o *clusterOutput) Create(name string) error {
	err := o.Close()
	file := new(o.options.NewFile(nil))
	o.writer, o.files = o.upload.Append(name, file), append(o.files, lineage.Named{Name: name, File: file})
	return err
}

func (o *clusterOutput) Write(p []byte) (int, error) {
	if o.writer == nil {
		return 0, errors.New("there is no file to write to")
	}
	return o.writer.Write(p)
}

func (o *clusterOutput) Close() (err error) {
	if o.writer != nil {
		err, o.writer = o.writer.Close(), nil
	}
	return err
}

func (o *clusterOutput) Wait() ([]lineage.Named, error) {
	_, err := o.upload.Wait()
	return o.files, err
}

// keep stores one file.
func (o *clusterOutput) keep(write func(io.Writer) error) (*names.File, error) {
	err := cmp.Or(o.Create(""), write(o), o.Close())
	files, failure := o.Wait()
	if err = cmp.Or(err, failure); err != nil {
		return nil, err
	}
	return files[0].File, nil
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
