package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
)

func (s server) listJobs(r *http.Request) ([]jobs.Status, error) { return s.jobs.List(r.Context()) }

func (s server) submit(r *http.Request) (jobs.Status, error) {
	spec, err := readJSON[jobs.Spec](r)
	if err != nil {
		return jobs.Status{}, err
	}
	return s.jobs.Submit(r.Context(), spec)
}

func (s server) job(r *http.Request) (jobs.Status, error) {
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0"))
	if err != nil {
		return jobs.Status{}, fault.Errorf(fault.Invalid, "wait must be a time such as 30s")
	}
	return s.jobs.Status(r.Context(), r.PathValue("id"), wait)
}

func (s server) jobLog(r *http.Request) ([]jobs.LogLine, error) {
	return s.jobs.Log(r.Context(), r.PathValue("id"))
}

func (s server) cancel(r *http.Request) (jobs.Status, error) {
	return s.jobs.Cancel(r.Context(), r.PathValue("id"))
}

// platforms asks no peer, unlike listPeers, so that one that is silent does not hold a job up.
func (s server) platforms(*http.Request) ([]plan.Target, error) {
	all := []plan.Target{}
	for _, p := range s.peers.View().Peers() {
		if target := plan.Target(p.Platform); p.Standing != member.Retired && slices.Contains(plan.Platforms, target) && !slices.Contains(all, target) {
			all = append(all, target)
		}
	}
	return all, nil
}

// Code is a build or a side file that the peer has.
type Code struct {
	Hash plan.Hash `json:"hash"`
}

func (s server) findCode(r *http.Request) (Code, error) {
	code := Code{plan.Hash(r.PathValue("hash"))}
	if !s.jobs.HasCode(code.Hash) {
		return code, fault.Errorf(fault.NotFound, "this peer has no code with that hash")
	}
	return code, nil
}

func (s server) addCode(r *http.Request) (Code, error) {
	hash, err := s.jobs.AddCode(r.Body)
	return Code{hash}, err
}

func (s server) getEvidence(w http.ResponseWriter, r *http.Request) {
	file, err := s.jobs.Evidence(r.Context(), r.PathValue("id"))
	if err != nil {
		writeError(w, err)
		return
	}
	s.serveBlocks(w, r, "the record that the job failed at, which is kept for a day,", file)
}

func (s server) listParts(r *http.Request) (jobs.Listing, error) {
	return s.jobs.Parts(r.Context(), r.PathValue("id"))
}

func (s server) getPart(w http.ResponseWriter, r *http.Request) {
	part, err := strconv.Atoi(r.PathValue("part"))
	if err != nil {
		writeError(w, fault.Errorf(fault.Invalid, "a part is named by its number"))
		return
	}
	file, err := s.jobs.Part(r.Context(), r.PathValue("id"), part)
	if err != nil {
		writeError(w, err)
		return
	}
	s.serveBlocks(w, r, fmt.Sprintf("part %d of the output", part), &file)
}

func (s server) discard(r *http.Request) (struct{}, error) {
	return struct{}{}, s.jobs.Discard(r.Context(), r.PathValue("id"))
}
