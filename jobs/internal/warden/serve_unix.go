//go:build unix

package warden

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/blocks/disk"
)

// processName is a warden's first argument. It is not the program's name, so that whoever
// kills by that leaves the wardens to clean up.
const processName = "task-warden"

// An order is the size of a Command, which carries the three descriptors, and then that in
// gob. A size of 0 dismisses the warden. Each order is answered with a report and, if that has
// orphans, with another once they are gone.
const headerSize = 4

type report struct {
	Errno, Status uint32
	Orphans       bool
}

var errDismissed = errors.New("dismissed")

func init() {
	if len(os.Args) == 2 && os.Args[0] == processName {
		serve(os.Args[1])
	}
}

type order struct {
	Command
	files []int
}

// ward is the command that a warden has.
type ward struct {
	mu    sync.Mutex // is kept once the warden is ending
	group int
}

// serve runs on the main thread, whose end the kernel passes on to the command.
func serve(dir string) {
	socket, err := unixConn(os.Stdin)
	if err != nil || adoptOrphans() != nil {
		os.Exit(1)
	}
	var w ward
	orders, signals := make(chan order), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		<-signals
		w.end("")
	}()
	go func() {
		for {
			if o, err := receive(socket); err == nil {
				orders <- o
			} else if errors.Is(err, errDismissed) {
				w.end("")
			} else {
				w.end(dir)
			}
		}
	}()
	for o := range orders {
		r := w.run(o)
		if _ = binary.Write(socket, binary.NativeEndian, r); r.Orphans { // reading finds a closed socket too
			for w.hasOrphans() {
				time.Sleep(2 * time.Millisecond)
			}
			_ = binary.Write(socket, binary.NativeEndian, report{})
		}
	}
}

func receive(socket *net.UnixConn) (o order, _ error) {
	header, control := make([]byte, headerSize), make([]byte, syscall.CmsgSpace(len(Stdio{})*4))
	n, controlSize, _, _, err := socket.ReadMsgUnix(header, control)
	if err != nil || n != headerSize {
		return o, io.ErrUnexpectedEOF
	}
	body := make([]byte, binary.NativeEndian.Uint32(header))
	messages, err := syscall.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) != 1 || len(body) == 0 {
		return o, errDismissed
	}
	if o.files, err = syscall.ParseUnixRights(&messages[0]); err == nil {
		_, err = io.ReadFull(socket, body)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(&o.Command)
	}
	return o, err
}

func (w *ward) run(o order) report {
	attributes := &syscall.ProcAttr{Dir: o.Dir, Env: o.Env, Sys: ownGroup()}
	for _, descriptor := range o.files {
		attributes.Files = append(attributes.Files, uintptr(descriptor))
	}
	w.mu.Lock()
	first, err := syscall.ForkExec(o.Path, o.Args, attributes)
	w.group = first
	w.mu.Unlock()
	for _, descriptor := range o.files {
		_ = syscall.Close(descriptor)
	}
	if errno, failed := errors.AsType[syscall.Errno](err); failed {
		return report{Errno: uint32(errno)}
	}
	var status syscall.WaitStatus
	for ended := 0; ended != first && !errors.Is(err, syscall.ECHILD); {
		ended, err = syscall.Wait4(-1, &status, 0, nil)
	}
	return report{Status: uint32(status), Orphans: w.hasOrphans()}
}

func (w *ward) hasOrphans() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if anyLeft(w.group) {
		return true
	}
	w.group = 0 // the number may go to another
	return false
}

// reap collects the children that have ended, and reports whether there are others.
func reap() bool {
	for {
		if ended, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); ended == 0 || errors.Is(err, syscall.ECHILD) {
			return ended == 0
		}
	}
}

// end kills all that is left, removes the folder if there is one, and exits.
func (w *ward) end(dir string) {
	w.mu.Lock()
	for since := time.Now(); anyLeft(w.group) && time.Since(since) < killTime; time.Sleep(time.Millisecond) {
		killAll(w.group)
	}
	if dir != "" {
		_ = disk.RemoveAll(dir) // there is nobody to tell
	}
	syscall.Exit(0) // under the race detector, os.Exit lingers for as long as a task is given to stop
}
