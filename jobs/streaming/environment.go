package streaming

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/command"
)

// JobID returns a job's ID in Hadoop's form.
func JobID(id string) string { return "job_" + jobNumber(id) }

func jobNumber(id string) string {
	n, _ := strconv.ParseUint(id, 16, 64) // an ID is one
	return fmt.Sprint(n, "_0001")
}

// URI returns how Hadoop would write the path of a local file, or of one in the cluster.
func URI(path string) string {
	if stored, is := strings.CutPrefix(path, names.Scheme); is {
		return "hdfs://" + stored
	} else if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return "file:/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
}

var notInAName = regexp.MustCompile(`[^A-Za-z0-9]`)

func export(env map[string]string, properties Properties) {
	for name, value := range properties {
		if strings.HasPrefix(name, Variable) {
			continue
		}
		if env[notInAName.ReplaceAllString(name, "_")] = value; oldNames[name] != "" {
			env[strings.ReplaceAll(oldNames[name], ".", "_")] = value
		}
	}
}

// environment returns what gives a task every property, and those that describe it.
func (s *settings) environment() func(command.Task) map[string]string {
	given := map[string]string{"HADOOP_USER_NAME": s.Properties[User]} // for 'hadoop fs' within a task
	export(given, s.Properties)
	for name, value := range given {
		if err := command.CheckVariable(name, value); err != nil {
			s.failf("%v", err)
		}
	}
	return func(t command.Task) map[string]string {
		task := fmt.Sprintf("%s_r_%06d", jobNumber(t.Job), t.Index)
		own := Properties{}
		if t.IsMap {
			task = strings.Replace(task, "_r_", "_m_", 1)
			own = Properties{"mapreduce.map.input.file": URI(t.File), "mapreduce.map.input.start": fmt.Sprint(t.Start), "mapreduce.map.input.length": fmt.Sprint(t.Length)}
		}
		maps.Copy(own, Properties{
			"mapreduce.job.id": JobID(t.Job), "mapreduce.job.maps": fmt.Sprint(t.Maps), Reducers: fmt.Sprint(t.Reducers),
			"mapreduce.task.id": "task_" + task, "mapreduce.task.attempt.id": fmt.Sprint("attempt_", task, "_", t.Number),
			"mapreduce.task.partition": fmt.Sprint(t.Index), "mapreduce.task.ismap": fmt.Sprint(t.IsMap), "mapreduce.task.output.dir": URI(t.Out),
		})
		env := maps.Clone(given)
		export(env, own)
		return env
	}
}

// listed returns the variables that one property lists for a side, which is "map" or "reduce".
func (s *settings) listed(side string) map[string]string {
	env := map[string]string{}
	for setting := range strings.SplitSeq(s.text("mapreduce."+side+".env", s.text("mapred.child.env", "")), ",") {
		if name, value, ok := strings.Cut(setting, "="); ok {
			env[strings.TrimSpace(name)] = value
		}
	}
	return env
}

// variables adds those that have a property each, whose name starts with the prefix.
func (s *settings) variables(env map[string]string, prefix string) map[string]string {
	for property, value := range s.Properties {
		if name, is := strings.CutPrefix(property, prefix); is {
			env[name] = value
		}
	}
	for name, value := range env {
		if err := command.CheckVariable(name, value); err != nil {
			s.failf("%v", err)
		}
	}
	return env
}
