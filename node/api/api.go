// Package api is a peer's HTTP API, and the JSON that it speaks. Every request
// needs the token in the peer's home, as a bearer token.
package api

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
)

// Prefix starts every path.
const Prefix = "/api/v1"

// WarningHeader carries a warning for the user, whatever the status.
const WarningHeader = "Shoal-Warning"

const maxRequest = 16 << 20

var statuses = map[fault.Code]int{
	fault.Invalid:     http.StatusBadRequest,
	fault.Denied:      http.StatusForbidden,
	fault.NotFound:    http.StatusNotFound,
	fault.Exists:      http.StatusConflict,
	fault.Stale:       http.StatusConflict,
	fault.Full:        http.StatusInsufficientStorage,
	fault.Unavailable: http.StatusServiceUnavailable,
}

type server struct {
	peers *dht.Node
	files *blocks.Service
	jobs  *jobs.Service
	stop  func()
}

// Handler returns the API of a peer. stop is called when a client asks it to stop.
func Handler(peers *dht.Node, files *blocks.Service, jobService *jobs.Service, token string, stop func()) http.Handler {
	s, mux := server{peers, files, jobService, stop}, http.NewServeMux()
	route := func(method, path string, handler http.HandlerFunc) { mux.Handle(method+" "+Prefix+path, handler) }
	route("GET", "/peers", answer(s.listPeers))
	route("GET", "/doctor", answer(s.doctor))
	route("POST", "/invites", answer(s.invite))
	route("POST", "/leave", answerLive(s.leave))
	route("POST", "/stop", answer(func(*http.Request) (struct{}, error) { stop(); return struct{}{}, nil }))

	for path, handler := range map[string]http.HandlerFunc{
		"/list": answerList(s.list), "/manifests": answerList(s.manifests), "/stat": answer(s.stat),
		"/use": answerList(s.use), "/trash": answerList(s.trash), "/check": answer(s.check),
		"/files": s.getFile, "/trees": s.getTree,
	} {
		route("GET", path+"/{path...}", s.warnIfCutOff(handler))
	}
	route("PUT", "/files/{path...}", answer(s.putFile))
	for path, handler := range map[string]http.HandlerFunc{
		"/trees": answer(s.putTree), "/mkdir": edit(files.MakeFolders), "/remove": edit(files.Remove), "/copy": edit(files.Copy),
		"/copies": edit(files.SetCopies), "/restore": edit(files.Restore), "/empty-trash": edit(files.EmptyTrash),
	} {
		route("POST", path, s.warnIfCutOff(handler))
	}
	route("GET", "/room", answer(s.room))

	route("GET", "/platforms", answer(s.platforms))
	route("GET", "/code/{hash}", answer(s.findCode))
	route("POST", "/code", answer(s.addCode))
	route("GET", "/jobs", answer(s.listJobs))
	route("POST", "/jobs", s.warnIfCutOff(answer(s.submit)))
	route("GET", "/jobs/{id}", answer(s.job))
	route("GET", "/jobs/{id}/log", answer(s.jobLog))
	route("POST", "/jobs/{id}/cancel", answer(s.cancel))
	route("GET", "/jobs/{id}/evidence", s.getEvidence)
	route("GET", "/jobs/{id}/parts", answer(s.listParts))
	route("GET", "/jobs/{id}/parts/{part}", s.getPart)
	route("DELETE", "/jobs/{id}/parts", answer(s.discard))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, http.StatusUnauthorized, fault.Error{Code: fault.Denied, Message: "send the token from api.json in the peer's home, as Authorization: Bearer TOKEN"})
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func answer[T any](handler func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, err := handler(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, value)
		}
	}
}

// edit answers a request whose JSON describes a write.
func edit[T any](write func(context.Context, T) (blocks.Written, error)) http.HandlerFunc {
	return answer(func(r *http.Request) (blocks.Written, error) {
		request, err := readJSON[T](r)
		if err != nil {
			return blocks.Written{}, err
		}
		return write(r.Context(), request)
	})
}

func writeError(w http.ResponseWriter, err error) {
	problem := fault.From(err)
	status, known := statuses[problem.Code]
	if !known {
		status = http.StatusInternalServerError
	}
	writeJSON(w, status, problem)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

func readJSON[T any](r *http.Request) (value T, err error) {
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, fault.Errorf(fault.Invalid, "the request's JSON is wrong: %v", err)
	}
	return value, nil
}

func flag(r *http.Request, name string) bool { return r.URL.Query().Get(name) == "true" }

// number reads an optional query parameter, which is 0 when absent.
func number(r *http.Request, name string) (int, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return 0, fault.Errorf(fault.Invalid, "%s must be a whole number, not %q", name, text)
	}
	return n, nil
}
