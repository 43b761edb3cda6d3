package command

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/warden"
	"github.com/shoalmr/shoal/jobs/plan"
)

// inherited is all that a command gets of this process's environment: what it takes to find
// programs and the libraries that the user has installed.
var inherited = []string{"PATH", "HOME", "USER", "SystemRoot", "ComSpec", "PATHEXT", "USERPROFILE", "APPDATA"}

func (p *process) environment() map[string]string {
	t, temp := p.task, filepath.Join(p.dir, tempFolder)
	task := Task{Attempt: t.Attempt, IsMap: p.stage.Reads == plan.Splits, Index: t.Index, Maps: p.plan.Stages[0].Tasks, Reducers: p.plan.Stages[0].Partitions, Out: p.outs[len(p.outs)-1]}
	env := map[string]string{
		"TMPDIR": temp, "SHOAL_OUT": task.Out, "SHOAL_HOME": p.site.host.Home, "SHOAL_FILE": p.file, "SHOAL_JOB": task.Job,
		"SHOAL_TASK": strconv.Itoa(task.Index), "SHOAL_ATTEMPT": strconv.Itoa(task.Number), "SHOAL_SEED": fmt.Sprint(p.plan.Code.Seed),
	}
	if runtime.GOOS == "windows" {
		env["TEMP"], env["TMP"] = temp, temp
	}
	for _, name := range inherited {
		env[name] = os.Getenv(name)
	}
	env["PATH"] = strings.Join(slices.DeleteFunc([]string{p.site.aliasFolder, env["PATH"], p.work()}, func(dir string) bool { return dir == "" }), string(os.PathListSeparator))
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	if p.Environment != nil {
		maps.Copy(env, p.Environment(task))
	}
	before := maps.Clone(env)
	before["PWD"] = p.work()
	for name, value := range p.step.Extended {
		env[name] = os.Expand(value, func(other string) string { return before[other] })
	}
	maps.Copy(env, p.step.Env)
	maps.Copy(env, p.env)
	return env
}

// resolve finds the program. As execvp does, it leaves a script with no #! to the shell.
func (p *process) resolve() (command warden.Command, _ error) {
	if command = warden.Shell(p.step.Text); p.step.Args != nil {
		path, found := p.find(p.step.Args[0])
		if !found {
			return command, exec.ErrNotFound
		}
		if runtime.GOOS != "windows" && lacksInterpreter(path) {
			command.Args = slices.Concat([]string{"sh", path}, p.step.Args[1:])
		} else {
			command.Path, command.Args = path, slices.Concat([]string{path}, p.step.Args[1:])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.variables)) {
		command.Env = append(command.Env, name+"="+p.variables[name])
	}
	command.Dir = p.work()
	return command, nil
}

// find looks in the task's folder, and then along the command's own PATH.
func (p *process) find(program string) (path string, found bool) {
	dirs := []string{""}
	if filepath.Base(program) == program {
		dirs = append(dirs, filepath.SplitList(p.variables["PATH"])...)
	}
	for _, dir := range dirs {
		if path = filepath.Join(dir, program); !filepath.IsAbs(path) {
			path = filepath.Join(p.work(), path)
		}
		if path, err := exec.LookPath(path); err == nil {
			return path, true
		}
	}
	return "", false
}
