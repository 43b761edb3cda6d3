package lineage

import (
	"crypto/sha256"
	"slices"

	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Key is the same for two deterministic tasks only if they give the same result.
type Key [16]byte

// KeyOf hashes a value.
func KeyOf[T any](v T) Key {
	hash := sha256.Sum256(wire.Encode(v))
	return Key(hash[:])
}

// Of returns a key for one of the things that this one stands for.
func (k Key) Of(numbers ...int) Key { return KeyOf(append(k[:], wire.Encode(numbers)...)) }

// stageIdentity is what all the tasks of a stage depend on.
type stageIdentity struct {
	Version       int
	Code          plan.Code
	Name          string
	Index, Stages int // a larger input may add stages before it
	Partitions    int
	Reducers      int        // which the job's code may plan by
	Shape         plan.Shape // for a positional stage
	Copies        int        // of a part
	Needs         []Key
}

type taskIdentity struct {
	_        struct{} `cbor:",toarray"`
	Stage    Key
	Position int
	Input    []format.Content
}

// Fit reports whether there is one key for each of a plan's tasks.
func Fit(keys [][]Key, p plan.Plan) bool {
	return slices.EqualFunc(keys, p.Stages, func(keys []Key, s plan.Stage) bool { return len(keys) == s.Tasks })
}

// Keys returns the key of every task, by stage, for a job whose output has the given copies.
func Keys(p plan.Plan, splits []format.Split, copies int) [][]Key {
	keys, whole := make([][]Key, len(p.Stages)), make([]Key, len(p.Stages))
	code := p.Code
	if p.Uses&plan.Random == 0 {
		code.Seed = 0
	}
	for s, stage := range p.Stages {
		shared := stageIdentity{Version: p.Version, Code: code, Name: stage.Name, Index: s, Stages: len(p.Stages), Partitions: stage.Partitions, Reducers: p.Shape.Reducers}
		if stage.Positional {
			shared.Shape = p.Shape
		}
		if stage.Writes == plan.Files {
			shared.Copies = copies
		}
		for _, need := range stage.Needs() {
			shared.Needs = append(shared.Needs, whole[need])
		}
		stageKey := KeyOf(shared)
		for i := range stage.Tasks {
			task := taskIdentity{Stage: stageKey}
			split, reads := p.SplitOf(s, i)
			if reads {
				task.Input = splits[split].Content(p.Uses)
			}
			// Before its first record and after its last, a task's random numbers follow from its index.
			if stage.Positional || !reads || p.Uses&plan.Random != 0 {
				task.Position = i
			}
			keys[s] = append(keys[s], KeyOf(task))
		}
		whole[s] = KeyOf(append([]Key{stageKey}, keys[s]...))
	}
	return keys
}
