package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/shoalmr/shoal/dht/fault"
)

// ErrorTrailer ends a response that failed after its start. It holds the error's
// code and message, as a query string.
const ErrorTrailer = "Shoal-Error"

const streamBuffer = 64 << 10

// stream is a response of any length, which starts with its first full buffer.
type stream struct {
	*bufio.Writer
	response http.ResponseWriter
	started  bool
}

func newStream(w http.ResponseWriter, contentType string) *stream {
	s := &stream{response: w}
	s.Writer = bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		if !s.started {
			s.started = true
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Trailer", ErrorTrailer)
		}
		return w.Write(p)
	}), streamBuffer)
	return s
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// end reports a failure with a status if it still can. If not, the body is cut
// short, and the trailer says why.
func (s *stream) end(err error) {
	if err != nil && !s.started {
		writeError(s.response, err)
		return
	}
	if _ = s.Flush(); err != nil { // Flush fails only if the client has gone
		problem := fault.From(err)
		s.response.Header().Set(ErrorTrailer, url.Values{"code": {string(problem.Code)}, "message": {problem.Message}}.Encode())
	}
}

// answerList answers with a JSON list, as its items come.
func answerList[T any](handler func(*http.Request, func(T) error) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { writeList(w, r, false, handler) }
}

// answerLive is answerList for items that must not wait in a buffer.
func answerLive[T any](handler func(*http.Request, func(T) error) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { writeList(w, r, true, handler) }
}

func writeList[T any](w http.ResponseWriter, r *http.Request, live bool, handler func(*http.Request, func(T) error) error) {
	s, separator := newStream(w, "application/json"), ""
	encoder := json.NewEncoder(s)
	_ = s.WriteByte('[') // a failed write fails the later ones too
	err := handler(r, func(item T) error {
		_, _ = s.WriteString(separator)
		separator = ","
		if err := encoder.Encode(item); err != nil || !live {
			return err
		}
		return cmp.Or(s.Flush(), http.NewResponseController(w).Flush())
	})
	if err == nil {
		_, err = s.WriteString("]\n")
	}
	s.end(err)
}
