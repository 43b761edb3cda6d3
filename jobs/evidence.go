package jobs

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxEvidenceFiles bounds the side files that go with the evidence. Others must be given again.
const maxEvidenceFiles = 16 << 20

// KeepEvidence stores the case under a hold of its own, as it outlasts the job's input.
func (c clusterSite) KeepEvidence(ctx context.Context, failed *rehearse.Case, zone string) *names.File {
	locate, room := c.service.locator(c.code), maxEvidenceFiles
	failed.Files = map[string][]byte{}
	for name, hash := range sideFiles(failed.Code) {
		if size := int(c.code[hash].Manifest.Size()); size <= room {
			if path, err := locate(ctx, hash); err == nil {
				failed.Files[name], _ = os.ReadFile(path) // without it, the debugger asks for it
				room -= size
			}
		}
	}
	options := blocks.Options{Copies: place.DefaultCopies, Zone: zone}
	file, _ := c.output(ctx, markedHold(c.job, evidenceMark), options).keep(func(w io.Writer) error { return json.NewEncoder(w).Encode(failed) })
	return file // nil if that failed
}

// sideFiles lists a job's side files, and its script as one.
func sideFiles(code plan.Code) map[string]plan.Hash {
	files := map[string]plan.Hash{}
	maps.Copy(files, code.Files)
	if script := code.Builds[plan.Script]; script != "" {
		files[protocol.ScriptFile] = script
	}
	return files
}

// Evidence returns the file with the record that a job has failed at, for ReadTrial.
func (s *Service) Evidence(ctx context.Context, id string) (*names.File, error) {
	job, err := s.ask(ctx, statusRequest{ID: id}, lostAfter)
	switch {
	case err != nil:
		return nil, err
	case job.Status.State != Failed:
		return nil, fault.Errorf(fault.NotFound, "job %s has not failed; its state is %s", id, job.Status.State)
	case job.Evidence == nil:
		return nil, fault.Errorf(fault.NotFound, "job %s did not fail at a record in code of its own; see 'shoal logs %[1]s'", id)
	}
	return job.Evidence, nil
}
