package shuffle

// smallStage bytes of each stage's output need no chunk, of which there may be few.
const smallStage = 1 << 20

// room is where a stage's pieces are.
type room struct {
	store   *Store
	retired []*Store // dropped while in use
	users   int
}

// Use keeps what is here of some stages readable until release is called, even if they are dropped.
func (x *Exchange) Use(stages ...int) (release func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, stage := range stages {
		x.stages[stage].users++
	}
	return func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, stage := range stages {
			x.stages[stage].users--
			x.stages[stage].free()
		}
	}
}

func (r *room) free() {
	if r.users == 0 {
		for _, store := range r.retired {
			store.Close()
		}
		r.retired = nil
	}
}

func (r *room) retire() {
	if r.store != nil {
		r.retired, r.store = append(r.retired, r.store), nil
	}
	r.free()
}

// Store returns the store of a stage that is in use.
func (x *Exchange) Store(stage int) *Store {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &x.stages[stage]
	if s.store == nil {
		s.store = NewStore(x.dir, x.memory)
		s.store.small = smallStage
	}
	return s.store
}

// Drop forgets a stage's output and all that was gathered of it, and frees their room.
func (x *Exchange) Drop(stage int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &x.stages[stage]
	for _, g := range s.gatherings {
		g.dropped = true
		clear(g.outputs)
	}
	s.own, s.sources, s.gatherings = map[int]Output{}, nil, nil
	s.retire()
}

// Close frees all room, once the exchange's context has ended. Nothing may be in use for long.
func (x *Exchange) Close() {
	x.fetching.Wait()
	x.mu.Lock()
	defer x.mu.Unlock()
	for i := range x.stages {
		x.stages[i].retire()
	}
}
