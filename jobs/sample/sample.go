// Package sample makes data to try jobs on. The same kind, size and seed always
// give the same bytes.
package sample

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

// Kind is a kind of data.
type Kind struct {
	Name    string
	Summary string
	// lines returns the function that appends each next line.
	lines func(random *rand.Rand, size int64) func([]byte) []byte
}

// Kinds lists the kinds of data.
var Kinds = []Kind{
	{"words", "lines of made-up words, a few common and most rare, as in real text", words},
	{"records", "lines of 100 bytes that start with a random 10-byte key, for sorting", records},
	{"logs", "a web server's log in Apache's combined format", logs},
	{"visits", "CSV with a header: visits to web pages, about four for each sourceIP", visits},
	{"graph", "links as \"from to\" node numbers, about ten for each node, for pagerank", graph},
}

// Reader yields whole lines, up to a size.
type Reader struct {
	appendLine func([]byte) []byte
	left       int64
	buffer     []byte
	unread     []byte
}

// New returns up to size bytes of the named kind of data.
func New(kind string, size int64, seed uint64) (*Reader, error) {
	var names []string
	for _, k := range Kinds {
		if k.Name == kind {
			return &Reader{appendLine: k.lines(rand.New(rand.NewPCG(seed, 0)), size), left: size}, nil
		}
		names = append(names, k.Name)
	}
	return nil, fmt.Errorf("there is no kind of data called %q; choose from %s", kind, strings.Join(names, ", "))
}

func (r *Reader) Read(p []byte) (int, error) {
	const batch = 256 << 10
	if len(r.unread) == 0 {
		for r.buffer = r.buffer[:0]; len(r.buffer) < batch && r.left > 0; {
			longer := r.appendLine(r.buffer)
			if r.left -= int64(len(longer) - len(r.buffer)); r.left >= 0 {
				r.buffer = longer
			}
		}
		if r.unread = r.buffer; len(r.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
