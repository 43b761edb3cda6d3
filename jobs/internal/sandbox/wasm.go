package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
)

// CompiledSuffix names the folder, beside a WebAssembly build, that has its machine code.
const CompiledSuffix = ".compiled"

const wasmPage, mostWasmMemory = 64 << 10, 2 << 30

// serveWasm runs a module with no files and no network. It is stopped by killing the
// process, as checking for that within the module would make it several times slower.
func serveWasm(path string, memory int64) error {
	go endWithParent()
	binary, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	cache, err := wazero.NewCompilationCacheWithDir(path + CompiledSuffix)
	if err != nil {
		return err
	}
	memory = min(memory, mostWasmMemory)
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.NumCPU())
	machine := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache).WithDebugInfoEnabled(false).
		WithMemoryLimitPages(uint32(memory/wasmPage)).WithMemoryCapacityFromMax(true))
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, machine); err != nil {
		return err
	}
	link, err := protocol.Engine()
	if err != nil {
		return err
	}
	write := func(p []byte) (int, error) {
		if len(p) == 0 {
			return 0, link.Flush()
		}
		return link.Write(p)
	}
	engine := machine.NewHostModuleBuilder("shoal")
	for name, move := range map[string]func([]byte) (int, error){"read": link.Read, "write": write} {
		engine.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(_ context.Context, m api.Module, stack []uint64) {
			buffer, _ := m.Memory().Read(uint32(stack[0]), uint32(stack[1])) // out of bounds, it is empty
			n, _ := move(buffer)                                             // an error moves nothing more
			stack[0] = uint64(n)
		}), []api.ValueType{api.ValueTypeI32, api.ValueTypeI32}, []api.ValueType{api.ValueTypeI32}).Export(name)
	}
	if _, err := engine.Instantiate(ctx); err != nil {
		return err
	}
	config := wazero.NewModuleConfig().WithArgs(processName).WithStdout(struct{ writer }{os.Stderr}).WithStderr(struct{ writer }{os.Stderr}).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader)
	for _, variable := range environment(memory) {
		name, value, _ := strings.Cut(variable, "=")
		config = config.WithEnv(name, value)
	}
	_, err = machine.InstantiateWithConfig(ctx, binary, config)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		os.Exit(int(exit.ExitCode()))
	}
	return err
}

// writer hides from the module that its output is a real file.
type writer interface{ Write([]byte) (int, error) }
