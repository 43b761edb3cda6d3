package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
)

// sizeFlag is a number of bytes within limits.
type sizeFlag struct {
	value       *int64
	least, most int64
}

func (sizeFlag) Type() string     { return "size" }
func (f sizeFlag) String() string { return strconv.FormatInt(*f.value, 10) }

func (f sizeFlag) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	switch {
	case err != nil:
		return errors.New("sizes read like 256MiB or 1GB")
	case size < uint64(f.least):
		return fmt.Errorf("the least is %s", humanize.IBytes(uint64(f.least)))
	case size > uint64(f.most):
		return fmt.Errorf("the most is %s", humanize.IBytes(uint64(f.most)))
	}
	*f.value = int64(size)
	return nil
}

// countFlag is a whole number within limits.
type countFlag struct {
	value       *int
	least, most int
}

func (countFlag) Type() string     { return "N" }
func (f countFlag) String() string { return strconv.Itoa(*f.value) }

func (f countFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < f.least || n > f.most {
		return fmt.Errorf("give a whole number from %d to %d", f.least, f.most)
	}
	*f.value = n
	return nil
}

// seedFlag is the number that random ones follow from.
type seedFlag struct{ value *uint64 }

func (seedFlag) Type() string     { return "N" }
func (f seedFlag) String() string { return strconv.FormatUint(*f.value, 10) }

func (f seedFlag) Set(text string) (err error) {
	if *f.value, err = strconv.ParseUint(text, 10, 64); err != nil {
		return errors.New("give a whole number that is not negative")
	}
	return nil
}

// optionalFlag sets a setting that is otherwise left as it was.
type optionalFlag[T any] struct {
	value **T
	kind  string
	parse func(text string, into *T) error
}

func (f optionalFlag[T]) Type() string { return f.kind }

func (f optionalFlag[T]) String() string {
	if *f.value == nil {
		return ""
	}
	return fmt.Sprint(**f.value)
}

func (f optionalFlag[T]) Set(text string) error {
	*f.value = new(T)
	return f.parse(text, *f.value)
}

// tagsFlag may be repeated. An empty value alone gives no tags.
type tagsFlag struct{ value **home.Tags }

func (tagsFlag) Type() string { return "tag" }

func (f tagsFlag) String() string { return optionalFlag[home.Tags]{value: f.value}.String() }

func (f tagsFlag) Set(text string) error {
	if *f.value == nil {
		*f.value = &home.Tags{}
	}
	if text == "" {
		return nil
	}
	return (*f.value).Add(text)
}

func durationFlag(value **home.Duration) optionalFlag[home.Duration] {
	return optionalFlag[home.Duration]{value, "time", func(text string, into *home.Duration) error { return into.UnmarshalText([]byte(text)) }}
}

func roomFlag(value **int64) optionalFlag[int64] {
	return optionalFlag[int64]{value, "size", func(text string, n *int64) error { return sizeFlag{n, 0, hugeSize}.Set(text) }}
}

// acceptHumanFlag takes -h as Unix does, and not as a call for help.
func acceptHumanFlag(command *cobra.Command) *cobra.Command {
	command.Flags().BoolP("human-readable", "h", false, "accepted, as sizes are always shown so")
	command.Flags().Bool("help", false, "help for "+command.Name())
	return command
}

const hugeSize = math.MaxInt64 / 2

func memoryFlag(command *cobra.Command, value *int64, usage string) {
	command.Flags().Var(sizeFlag{value, jobs.LeastMemory, hugeSize}, "memory", usage+" (default a quarter of RAM)")
}

func copiesFlag(command *cobra.Command, value *int) {
	command.Flags().Var(countFlag{value, 1, place.MaxCopies}, "copies", fmt.Sprintf("copies to keep in the cluster (default %d)", place.DefaultCopies))
}
