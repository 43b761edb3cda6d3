package protocol

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Compiler plans a job in its own process.
type Compiler func(code plan.Code, shape plan.Shape, readFile func(name string) ([]byte, error)) (*kernel.Program, error)

// server is the job's end.
type server struct {
	conn    *Conn
	program *kernel.Program
	source  *kernel.Source
	pairs   []byte

	tooLarge error
}

// Serve answers the engine until it hangs up.
func Serve(compile Compiler) error {
	link, err := Engine()
	if err != nil {
		return err
	}
	conn := NewConn(link)
	s := &server{conn: conn}
	for conn.Send(Hello, nil); ; {
		kind, payload, err := conn.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if kind == Compile {
			err = s.compile(payload, compile)
		} else {
			err = s.run(payload)
		}
		if fault, ok := errors.AsType[*kernel.Fault](err); ok {
			SendJSON(conn, Failed, fault.Brief())
		} else if err != nil {
			SendJSON(conn, Failed, (&kernel.Fault{Message: err.Error()}).Brief())
		}
		fmt.Fprint(os.Stderr, "\n"+Mark+"\n")
	}
}

func (s *server) compile(payload []byte, compile Compiler) (err error) {
	var job Job
	if err := json.Unmarshal(payload, &job); err != nil || job.Version != plan.Version {
		return fmt.Errorf("the job was built for plans of version %d, and this peer has version %d; use the same release of shoal everywhere", plan.Version, job.Version)
	}
	s.program, err = compile(job.Code, job.Shape, func(name string) ([]byte, error) { return s.fetch(SideFile, name) })
	if err == nil {
		described := *s.program
		described.Plan.Code = plan.Code{} // the engine knows it
		SendJSON(s.conn, Done, described)
	}
	return err
}

// fetch leaves the current batch as it is.
func (s *server) fetch(kind Kind, name string) ([]byte, error) {
	batch := s.conn.payload
	s.conn.payload = nil
	s.conn.Send(kind, []byte(name))
	_, data, err := s.conn.Receive()
	s.conn.payload = batch
	return data, err
}

func (s *server) run(payload []byte) error {
	t := &kernel.Task{Context: context.Background(), Input: s, Shuffle: s, Output: s, Sorted: kernel.Stream(s.sorted)}
	if err := json.Unmarshal(payload, &t.Order); err != nil {
		return err
	}
	for i := range t.Broadcasts {
		t.Broadcasts[i].Read = func() ([]byte, error) { return s.fetch(Broadcast, strconv.Itoa(i)) }
	}
	t.Log = func(line string) { fmt.Fprintln(os.Stderr, line) }
	t.Watch.OnKey = func(key kernel.Key) {
		SendJSON(s.conn, Key, key.Brief())
		_ = s.conn.link.Flush() // the next Receive fails too
	}
	s.pairs, s.conn.fresh = s.pairs[:0], false
	err := s.program.Run(t)
	if err == nil {
		s.sendPairs()
		SendJSON(s.conn, Done, t.Report)
	}
	return err
}

func (s *server) GiveAway() { s.conn.fresh = true }

func (s *server) sorted() ([]byte, error) {
	batch, err := s.Next()
	return batch.Text, err
}

func (s *server) Next() (batch kernel.Batch, _ error) {
	for s.conn.Send(More, nil); ; {
		var header BatchHeader
		switch kind, payload, err := s.conn.Receive(); {
		case err != nil:
			return batch, fmt.Errorf("lost the engine: %s", err.Error()) // and not a bare EOF
		case kind == Source:
			s.source = new(kernel.Source)
			if err := json.Unmarshal(payload, s.source); err != nil {
				return batch, err
			}
		case kind == Batch:
			_, _ = binary.Decode(payload, binary.LittleEndian, &header) // the engine has sent all of it
			batch = kernel.Batch{Source: s.source, Offset: header[0], Line: int(header[1]), Lines: int(header[2])}
		case kind == Data:
			batch.Text = payload
			return batch, nil
		default:
			return batch, io.EOF
		}
	}
}

func (s *server) Add(partition int, key, value []byte) {
	if max(len(key), len(value)) > plan.MaxRecord {
		s.tooLarge = kernel.TooLarge(key, value)
		return
	}
	s.pairs = kernel.AppendRecord(binary.AppendUvarint(s.pairs, uint64(partition)), key, value)
	if len(s.pairs) >= FrameBytes {
		s.sendPairs()
	}
}

func (s *server) sendPairs() {
	if len(s.pairs) > 0 {
		s.conn.Send(Pairs, s.pairs)
		s.pairs = s.pairs[:0]
	}
}

func (s *server) Err() error { return s.tooLarge }

func (s *server) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, 2*FrameBytes) {
		s.conn.Send(Bytes, chunk)
	}
	return len(p), nil
}

func (s *server) Create(name string) error {
	s.conn.Send(Create, []byte(name))
	return nil
}
