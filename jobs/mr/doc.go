// Package mr is the API in which jobs are written. A job is a program that describes its
// steps on a [Plan]:
//
//	func main() {
//		mr.Main(func(p *mr.Plan) {
//			words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int64]) error {
//				for word := range strings.FieldsSeq(line) {
//					out.Emit(word, 1)
//				}
//				return nil
//			})
//			mr.Fold(words, mr.Sum[int64]).Write()
//		})
//	}
//
// Run it with "shoal run job.go INPUT", and test it with package mrtest.
//
// The function given to [Main] runs in each of the job's processes, and must describe the
// same steps every time. The steps' own functions run later, in many tasks on many peers,
// so they must not pass anything on through variables that they share. Use [Setup] or
// [MapTask] for a task's state, and [Broadcast] for one step's result in another.
//
// Steps between two shuffles are fused into one stage. Data that two steps read is
// computed for each of them, unless it is the result of [Cache]; its counters count once.
//
// # Keys and values
//
// They may be booleans, numbers, strings, []byte, time.Time and [None], and structs, arrays,
// slices and pointers of those. Keys sort as one would expect, and structs by their fields in
// turn. The tag `mr:"desc"` reverses a field's order. A time comes out of a shuffle in UTC,
// and an empty slice as nil.
//
// All that a step is given is safe to keep, except a key or value that is itself a []byte,
// which is valid only during the call.
package mr
