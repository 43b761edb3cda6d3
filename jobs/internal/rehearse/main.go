package rehearse

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
)

// Variable names a file with a case, as JSON, that a job's program is to run by itself.
const Variable = "SHOAL_CASE"

// Main runs the case in a file in this process, and prints its result.
func Main(path string, compile protocol.Compiler) error {
	var c Case
	encoded, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(encoded, &c)
	}
	if err != nil {
		return err
	}
	program, err := compile(c.Code, c.Shape, c.ReadFile)
	if err != nil {
		return err
	}
	result, err := Run(context.Background(), program, &c, Options{Log: func(line string) { fmt.Fprintln(os.Stderr, line) }})
	if err != nil {
		return err
	}
	return result.Print(os.Stdout)
}

// Print prints the parts, and describes the other files.
func (r Result) Print(w io.Writer) error {
	text := r.Text()
	for _, f := range r.Files {
		if !f.Part {
			text = fmt.Appendf(text, "%s (%d bytes)\n", f.Name, len(f.Data))
		}
	}
	_, err := w.Write(text)
	return err
}
