package warden

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func anyLeft(int) bool { return reap() }

func killAll(int) {
	for _, process := range below(os.Getpid()) {
		_ = syscall.Kill(process.PID, syscall.SIGKILL) // it may have ended
	}
}

func workBelow(id int) (work time.Duration) {
	const tick = 10 * time.Millisecond
	for _, process := range below(id) {
		work += time.Duration(int(process.UTime+process.STime)+process.CUTime+process.CSTime) * tick
	}
	return work
}

func heldBelow(id int, dir string) bool {
	dir, _ = filepath.EvalSymlinks(dir) // if it is gone, any file counts
	return slices.ContainsFunc(below(id), func(stat procfs.ProcStat) bool {
		process, err := procfs.NewProc(stat.PID)
		if err != nil {
			return false
		}
		files, _ := process.FileDescriptorTargets() // it may have ended
		return slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, dir+"/") })
	})
}

// below lists a process's descendants, each before its own.
func below(id int) []procfs.ProcStat {
	all, _ := procfs.AllProcs() // without /proc there would be no warden
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	found := children[id]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}
