package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

var (
	//go:embed starters/job.star
	starterScript []byte
	//go:embed starters/job.go.txt
	starterGo []byte
)

func newCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "new FILE.star|FILE.go",
		Short:   "Write a job to start from",
		Long:    "Write a working word count that carries its own sample and expected result.\nA .star file is a script, much like Python. A .go file is faster, and needs Go.",
		Example: "  shoal new job.star\n  shoal try job.star\n  shoal run job.star README.md",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			path := filepath.Clean(args[0])
			starter := map[string][]byte{scriptExtension: starterScript, goExtension: starterGo}[filepath.Ext(path)]
			if name := filepath.Base(path); starter == nil {
				return usagef("name the job's file, as in job.star for a script or job.go for Go")
			} else if filepath.Ext(name) == goExtension && (name[0] == '_' || name[0] == '.' || strings.HasSuffix(name, "_test.go")) {
				return usagef("Go builds no program from a file that is named like %s; choose another name", name)
			} else if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s already exists; choose another name", path)
			}
			err := writeNewFile(path, bytes.NewReader(starter), false)
			if err == nil {
				notef("wrote %s; check it with 'shoal try %[1]s'", path)
			}
			return err
		},
	}
}
