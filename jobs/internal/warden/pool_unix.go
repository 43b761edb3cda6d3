//go:build unix

package warden

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/sandbox"
)

// Shell returns the command that has the system's shell run a text.
func Shell(text string) Command { return Command{Path: "/bin/sh", Args: []string{"sh", "-c", text}} }

// Pool keeps wardens for further commands.
type Pool struct {
	// Dir is a folder that they remove if this process is killed.
	Dir string

	mu     sync.Mutex
	idle   []*warden
	closed bool
}

type warden struct {
	process *exec.Cmd
	socket  *net.UnixConn
}

// Tree is a command and all that it has started.
type Tree struct {
	// Exited gives one value.
	Exited <-chan Exit
	// Gone is closed once no process is left.
	Gone <-chan struct{}

	pool   *Pool
	warden *warden
}

// Start starts a command. The caller must call End, and may close the files.
func (p *Pool) Start(command Command, files Stdio) (*Tree, error) {
	w, err := p.take()
	if err != nil {
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	if err := w.order(command, files); err != nil {
		w.dismiss()
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	exited, gone := make(chan Exit, 1), make(chan struct{})
	go func() {
		var r report
		if binary.Read(w.socket, binary.NativeEndian, &r) != nil {
			exited <- Exit{Err: errors.New("the process that watched over it was killed")}
			return
		} else if !r.Orphans {
			close(gone)
		}
		if exited <- r.exit(); r.Orphans && binary.Read(w.socket, binary.NativeEndian, &r) == nil {
			close(gone)
		}
	}()
	return &Tree{exited, gone, p, w}, nil
}

func (r report) exit() Exit {
	switch status := syscall.WaitStatus(r.Status); {
	case r.Errno != 0:
		return Exit{Err: syscall.Errno(r.Errno)}
	case status.Signaled():
		return Exit{Code: -1, Signal: status.Signal().String()}
	default:
		return Exit{Code: status.ExitStatus()}
	}
}

// Work returns the processor time of the processes that are left, as far as the system tells.
func (t *Tree) Work() time.Duration { return workBelow(t.warden.process.Process.Pid) }

// Holds reports whether one of them has a file in the folder open, or may have.
func (t *Tree) Holds(dir string) bool { return heldBelow(t.warden.process.Process.Pid, dir) }

// End kills the processes that are left, and waits for that.
func (t *Tree) End() {
	select {
	case <-t.Gone:
		if t.pool.keep(t.warden) {
			return
		}
	default:
	}
	t.warden.dismiss()
}

// Close ends the wardens, each once its command has ended.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, w := range idle {
		w.dismiss()
	}
}

func (p *Pool) keep(w *warden) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.idle = append(p.idle, w)
	}
	return !p.closed
}

func (p *Pool) take() (w *warden, _ error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if w != nil {
		return w, nil
	}
	return hire(p.Dir)
}

// hire gives a warden a session of its own, which a terminal's signals do not reach.
func hire(dir string) (*warden, error) {
	self, err := sandbox.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	socket, err := unixConn(ours)
	if err != nil {
		return nil, err
	}
	w := &warden{&exec.Cmd{Path: self, Args: []string{processName, dir}, Env: []string{}, Dir: "/", Stdin: theirs, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}, socket}
	if err := w.process.Start(); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return w, nil
}

func socketPair() (ours, theirs *os.File, _ error) {
	syscall.ForkLock.RLock() // no other child may inherit them, or the socket would not close
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}

// unixConn takes the file over.
func unixConn(socket *os.File) (*net.UnixConn, error) {
	defer closeAll(socket)
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // nothing is buffered in them
	}
}

func (w *warden) order(command Command, files Stdio) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(command); err != nil {
		return err
	}
	rights := syscall.UnixRights(int(files[0].Fd()), int(files[1].Fd()), int(files[2].Fd()))
	_, _, err := w.socket.WriteMsgUnix(binary.NativeEndian.AppendUint32(nil, uint32(body.Len())), rights, nil)
	if err == nil {
		_, err = body.WriteTo(w.socket)
	}
	return err
}

func (w *warden) dismiss() {
	_, _ = w.socket.Write(make([]byte, headerSize)) // it may have been killed
	_ = w.socket.Close()
	_ = w.process.Wait()
}
