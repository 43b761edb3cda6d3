package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// describeSetting says what the figures were measured on, and with.
func (b *bench) describeSetting(ctx context.Context) string {
	memory, _ := procBytes("/proc/meminfo", "MemTotal") // Not worth losing the table for.
	hardware := fmt.Sprintf("%d cores of %s, %s of memory, %s/%s", runtime.NumCPU(),
		procField("/proc/cpuinfo", "model name"), humanize.IBytes(memory), runtime.GOOS, runtime.GOARCH)
	versions := collect(b.plan.products(), func(p *product) string {
		version, err := p.version(ctx, b)
		if err != nil {
			log.Print(err)
			return p.name + " of unknown version"
		}
		return version
	})
	return fmt.Sprintf("%s. %s. Inputs: %s. Timed runs: %d. Slots per peer: %d.",
		hardware, strings.Join(versions, "; "), b.describeInputs(), b.runs, b.slots)
}

func (b *bench) describeInputs() string {
	var inputs []string
	for _, t := range b.plan.tasks() {
		if t.workload.input == nil {
			continue
		}
		path := t.workload.input.path(b)
		if size, err := totalSize(path); err == nil {
			inputs = append(inputs, filepath.Base(path)+" "+humanize.Bytes(uint64(size)))
		}
	}
	if len(inputs) == 0 {
		return "none"
	}
	slices.Sort(inputs)
	return strings.Join(slices.Compact(inputs), ", ")
}

// procField returns the first value of a key in a file of "key: value" lines.
func procField(path, key string) string {
	text, _ := os.ReadFile(path) // An unreadable file has no such key.
	for entry := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(entry, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

// procBytes reads a size, whose "kB" means 1024 bytes.
func procBytes(path, key string) (uint64, error) {
	var kibibytes uint64
	if _, err := fmt.Sscanf(procField(path, key), "%d kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("%s gives no %s", path, key)
	}
	return kibibytes << 10, nil
}
