// Package shuffle holds map output, in memory while there is room and then on
// disk, and moves it to the workers that reduce it.
package shuffle

import (
	"os"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// scratchFile is a temporary file that is gone once closed.
type scratchFile struct {
	*os.File
	unlinked bool
}

// NewScratchFile creates a temporary file in dir. Where the system allows, it
// has no name, so that not even a crash leaves it behind.
func NewScratchFile(dir string) (kernel.Spill, error) {
	f, err := os.CreateTemp(dir, ".shoal-scratch-")
	if err != nil {
		return nil, err
	}
	return scratchFile{f, os.Remove(f.Name()) == nil}, nil
}

func (f scratchFile) Close() error {
	if err := f.File.Close(); err != nil || f.unlinked {
		return err
	}
	return os.Remove(f.Name())
}
