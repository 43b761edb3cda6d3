package warden

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// Shell returns the command that has the system's shell run a text. It has one argument,
// which is its whole command line, as cmd undoes no quoting but this.
func Shell(text string) Command {
	return Command{Path: cmp.Or(os.Getenv("ComSpec"), "cmd.exe"), Args: []string{shellStart + text + `"`}}
}

const shellStart = `cmd /d /s /c "`

// Pool needs to keep nothing on this system.
type Pool struct {
	// Dir is left behind if this process is killed.
	Dir string
}

// Close has nothing to end.
func (*Pool) Close() {}

// Tree is a command and all that it has started.
type Tree struct {
	// Exited gives one value.
	Exited <-chan Exit
	// Gone is closed once no process is left.
	Gone <-chan struct{}

	job windows.Handle
}

// Start starts a command. The caller must call End, and may close the files.
func (*Pool) Start(command Command, files Stdio) (*Tree, error) {
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	// It is suspended until it is in the job, so that no child of its escapes.
	attributes := &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	if line := command.Args[0]; len(line) > len(shellStart) && line[:len(shellStart)] == shellStart {
		attributes.CmdLine = line
	}
	process := &exec.Cmd{
		Path: command.Path, Args: command.Args, Env: command.Env, Dir: command.Dir,
		Stdin: files[0], Stdout: files[1], Stderr: files[2], SysProcAttr: attributes,
	}
	exited, gone := make(chan Exit, 1), make(chan struct{})
	t := &Tree{exited, gone, job}
	if err = process.Start(); err == nil {
		if err = enter(job, process.Process); err != nil {
			_ = process.Process.Kill() // it has not run
		}
	}
	go func() {
		defer close(gone)
		_ = process.Wait() // how is in its state, if it has started
		exited <- Exit{Err: err, Code: process.ProcessState.ExitCode()}
		for t.account().active > 0 {
			time.Sleep(2 * time.Millisecond)
		}
	}()
	return t, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(job)
	}
	return job, err
}

func enter(job windows.Handle, process *os.Process) (failure error) {
	err := process.WithHandle(func(handle uintptr) {
		if failure = windows.AssignProcessToJobObject(job, windows.Handle(handle)); failure != nil {
			return
		}
		if status, _, _ := resumeProcess.Call(handle); status != 0 {
			failure = windows.NTStatus(status)
		}
	})
	return cmp.Or(err, failure)
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, whose times count 100 ns.
type accounting struct {
	user, kernel int64
	_            [2]int64
	_            [2]uint32
	active       uint32
	_            uint32
}

func (t *Tree) account() (a accounting) {
	_ = windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&a)), uint32(unsafe.Sizeof(a)), nil) // else it is idle
	return a
}

// Work returns the processor time of its processes.
func (t *Tree) Work() time.Duration {
	a := t.account()
	return time.Duration(a.user+a.kernel) * 100
}

// Holds reports that one of them may have a file in the folder open.
func (*Tree) Holds(string) bool { return true }

// End kills the processes that are left, and waits for that.
func (t *Tree) End() {
	_ = windows.TerminateJobObject(t.job, 1) // closing it does the same, but does not let this wait
	select {
	case <-t.Gone:
	case <-time.After(killTime):
	}
	_ = windows.CloseHandle(t.job)
}
