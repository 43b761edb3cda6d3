package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Platform returns the target whose builds this machine can confine, or "".
func Platform() plan.Target { return platform() }

var platform = sync.OnceValue(func() plan.Target {
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if target := plan.Target("linux/" + runtime.GOARCH); errno == 0 && seccomp.Supported() && slices.Contains(plan.Platforms, target) {
		return target
	}
	return ""
})

// maxDescriptors bounds the kernel's memory that a job can take, which no other limit counts.
const maxDescriptors = 16

// reserved is the address space that Go's runtime takes without using it.
const reserved = 4 << 30

// becomeNative confines this thread, and has it execute a build, so that not even the
// build's first instruction is free. It returns only if that fails.
func becomeNative(path string, memory int64) error {
	runtime.LockOSThread()
	build, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	filters, err := filters()
	if err != nil {
		return err
	}
	args, _ := syscall.SlicePtrFromStrings([]string{processName}) // these have no zero bytes
	variables, _ := syscall.SlicePtrFromStrings(environment(memory))
	var noCapabilities [2]unix.CapUserData
	if err := errors.Join(
		unix.CloseRange(protocol.WindowFile+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
		os.Chdir("/"),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &noCapabilities[0]),
		lockFiles(build),
	); err != nil {
		return fmt.Errorf("cannot confine the job: %w", err)
	}
	empty := []byte{0}
	// This program may be over the job's limits, so from here on its runtime must need no
	// memory: it has a spare thread, does not collect, and is told of no call that it would wait for.
	debug.SetGCPercent(-1)
	runtime.GOMAXPROCS(1)
	runtime.Gosched()
	err = cmp.Or(lower(unix.RLIMIT_CORE, 0), lower(unix.RLIMIT_NOFILE, maxDescriptors),
		lower(unix.RLIMIT_DATA, uint64(memory)), lower(unix.RLIMIT_AS, uint64(2*memory+reserved)))
	for i := 0; i < len(filters) && err == nil; i++ {
		if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filters[i]))); errno != 0 {
			err = errno
		}
	}
	if err == nil {
		_, _, err = unix.RawSyscall6(unix.SYS_EXECVEAT, uintptr(build), uintptr(unsafe.Pointer(&empty[0])),
			uintptr(unsafe.Pointer(&args[0])), uintptr(unsafe.Pointer(&variables[0])), unix.AT_EMPTY_PATH, 0)
	}
	runtime.KeepAlive(filters)
	return fmt.Errorf("cannot execute %s (%w); if its disk forbids that, use --runtime wasm", path, err)
}

func lower(resource int, limit uint64) error {
	var now unix.Rlimit
	if err := unix.Getrlimit(resource, &now); err != nil {
		return err
	}
	now.Cur, now.Max = min(limit, now.Max), min(limit, now.Max)
	return unix.Setrlimit(resource, &now)
}

// lockFiles has Landlock refuse all access to files, but for executing the build. Its
// first version will do, as the filters refuse all that later ones cover.
func lockFiles(build int) error {
	handled := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled.Handled_access_fs), 0)
	if errno == 0 {
		allowed := unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE, Parent_fd: int32(build)}
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&allowed)), 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0)
	}
	if errno != 0 {
		return os.NewSyscallError("landlock", errno)
	}
	return nil
}

// allowed is what Go's runtime needs to compute, and to use the pipes that it has.
var allowed = []string{
	"read", "write", "close", "fcntl", "mmap", "munmap", "madvise", "futex", "clone", "gettid", "getpid", "tgkill",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall", "sched_yield", "sched_getaffinity",
	"nanosleep", "clock_nanosleep", "clock_gettime", "epoll_create1", "epoll_ctl", "epoll_pwait", "eventfd2", "getrandom",
	"execveat", "exit", "exit_group",
}

// filters returns the seccomp programs in the order of loading. The strictest of all counts.
func filters() (programs []unix.SockFprog, _ error) {
	// Each exception is a program of its own, so that no two calls' conditions can mix.
	refuse := func(call string, argument uint32, operation seccomp.Operation, value uint64, and ...seccomp.Condition) seccomp.Policy {
		return seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{{
			Action:             seccomp.ActionErrno,
			NamesWithCondtions: []seccomp.NameWithConditions{{Name: call, Conditions: append(and, seccomp.Condition{Argument: argument, Operation: operation, Value: value})}},
		}}}
	}
	names := allowed
	if runtime.GOARCH == "amd64" {
		names = append([]string{"arch_prctl"}, allowed...)
	}
	for _, policy := range []seccomp.Policy{
		refuse("clone", 0, seccomp.BitsNotSet, unix.CLONE_THREAD),
		refuse("clone", 0, seccomp.BitsSet, ^uint64(unix.CLONE_VM|unix.CLONE_FS|unix.CLONE_FILES|unix.CLONE_SIGHAND|unix.CLONE_SYSVSEM|unix.CLONE_THREAD|unix.CLONE_SETTLS)),
		refuse("tgkill", 0, seccomp.NotEqual, uint64(os.Getpid())),
		refuse("fcntl", 1, seccomp.GreaterThan, unix.F_GETFL), // the later ones can arrange signals
		refuse("fcntl", 1, seccomp.Equal, unix.F_DUPFD),
		refuse("mmap", 3, seccomp.BitsSet, ^uint64(unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED|unix.MAP_NORESERVE), // others escape the limit
			seccomp.Condition{Argument: 3, Operation: seccomp.NotEqual, Value: unix.MAP_SHARED}), // but for the window, as no other file can be mapped
		refuse("madvise", 2, seccomp.GreaterThan, unix.MADV_COLLAPSE),
		{DefaultAction: seccomp.ActionErrno, Syscalls: []seccomp.SyscallGroup{{Action: seccomp.ActionAllow, Names: names}}},
	} {
		instructions, err := policy.Assemble()
		if err != nil {
			return nil, err
		}
		raw, err := bpf.Assemble(instructions)
		if err != nil {
			return nil, err
		}
		programs = append(programs, unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))})
	}
	return programs, nil
}
