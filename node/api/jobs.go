package api

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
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
