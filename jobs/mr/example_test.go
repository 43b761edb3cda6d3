package mr_test

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

// printResult runs a job on a text for each of its inputs.
func printResult(job func(*mr.Plan), inputs ...string) {
	result, err := mrtest.Text(job, inputs...)
	if err != nil {
		panic(err)
	}
	fmt.Print(result)
}

func mustRun(job func(*mr.Plan), c mrtest.Case) mrtest.Result {
	result, err := mrtest.Run(job, c)
	if err != nil {
		panic(err)
	}
	return result
}

// oneFile is the inputs of a job that reads one file.
func oneFile(content string) [][]mrtest.File {
	return [][]mrtest.File{{{Name: "input", Content: content}}}
}

func countWords(line string, out *mr.Out[string, int]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word, 1)
	}
	return nil
}

func cutAtSpace(line string, out *mr.Out[string, string]) error {
	key, value, _ := strings.Cut(line, " ")
	out.Emit(key, value)
	return nil
}

func ExampleMap() {
	printResult(func(p *mr.Plan) {
		mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int]) error {
			out.Emit(line, len(line))
			return nil
		}).Write()
	}, "herring\ncod\n")
	// Output:
	// herring	7
	// cod	3
}

func ExampleMapTask() {
	printResult(func(p *mr.Plan) {
		mr.MapTask(p.Lines(0), func(lines iter.Seq2[string, mr.None], out *mr.Out[string, int]) error {
			longest := ""
			for line := range lines {
				if len(line) > len(longest) {
					longest = line
				}
			}
			out.Emit(longest, len(longest)) // once for each task
			return nil
		}).Write()
	}, "cod\nherring\nhake\n")
	// Output: herring	7
}

func ExampleFilter() {
	printResult(func(p *mr.Plan) {
		mr.Filter(p.Lines(0), func(line string) bool { return strings.HasPrefix(line, "c") }).Write()
	}, "cod\nhake\ncarp\n")
	// Output:
	// cod
	// carp
}

func ExampleFold() {
	printResult(func(p *mr.Plan) {
		words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int]) error {
			for word := range strings.FieldsSeq(line) {
				out.Emit(word[:1], len(word))
			}
			return nil
		})
		mr.Fold(words, func(a, b int) int { return max(a, b) }).Write()
	}, "cod carp\nhake herring\n")
	// Output:
	// c	4
	// h	7
}

// Keys and values may be structs, whose fields are printed as columns.
func ExampleFold_structs() {
	type kind struct {
		Initial string
		Long    bool
	}
	type tally struct{ Words, Letters int }
	printResult(func(p *mr.Plan) {
		words := mr.Map(p.Lines(0), func(word string, out *mr.Out[kind, tally]) error {
			out.Emit(kind{word[:1], len(word) > 4}, tally{1, len(word)})
			return nil
		})
		mr.Fold(words, func(a, b tally) tally { return tally{a.Words + b.Words, a.Letters + b.Letters} }).Write()
	}, "cod\nherring\ncarp\nhake\n")
	// Output:
	// c	false	2	7
	// h	false	1	4
	// h	true	1	7
}

func ExampleReduce() {
	printResult(func(p *mr.Plan) {
		catches := mr.Map(p.Lines(0), cutAtSpace)
		mr.Reduce(catches, func(boat string, fish *mr.Values[string], out *mr.Out[string, string]) error {
			out.Emit(boat, strings.Join(slices.Collect(fish.All()), ", "))
			return nil
		}).Write()
	}, "Tern hake\nGull cod\nTern carp\n")
	// Output:
	// Gull	cod
	// Tern	hake, carp
}

func ExampleReduceSorted() {
	type catch struct {
		Kilos      int `mr:"desc"`
		Boat, Fish string
	}
	printResult(func(p *mr.Plan) {
		byBoat := mr.Map(mr.CSV[catch](p, 0), func(c catch, out *mr.Out[string, catch]) error {
			out.Emit(c.Boat, c)
			return nil
		})
		mr.ReduceSorted(byBoat, func(boat string, heaviestFirst *mr.Values[catch], out *mr.Out[string, string]) error {
			heaviestFirst.Next()
			out.Emit(boat, heaviestFirst.Value().Fish)
			return nil
		}).Write()
	}, "boat,fish,kilos\nTern,hake,9\nGull,cod,4\nTern,carp,12\n")
	// Output:
	// Gull	cod
	// Tern	carp
}

// A job may read several inputs.
func ExampleJoin() {
	printResult(func(p *mr.Plan) {
		ports, catches := mr.Map(p.Lines(0), cutAtSpace), mr.Map(p.Lines(1), cutAtSpace)
		mr.Join(ports, catches).Write()
	}, "Tern Bergen\nGull Hull\n", "Tern hake\nSkua cod\nTern carp\n")
	// Output:
	// Tern	Bergen	hake
	// Tern	Bergen	carp
}

func ExampleCoGroup() {
	printResult(func(p *mr.Plan) {
		ports, catches := mr.Map(p.Lines(0), cutAtSpace), mr.Map(p.Lines(1), cutAtSpace)
		mr.CoGroup(ports, catches, func(boat string, ports []string, fish *mr.Values[string], out *mr.Out[string, string]) error {
			if len(ports) == 0 {
				out.Emit(boat, "has no port")
			} else if !fish.Next() {
				out.Emit(boat, "caught nothing")
			}
			return nil
		}).Write()
	}, "Tern Bergen\nGull Hull\n", "Tern hake\nSkua cod\n")
	// Output:
	// Gull	caught nothing
	// Skua	has no port
}

func ExampleDistinct() {
	printResult(func(p *mr.Plan) { mr.Distinct(p.Lines(0)).Write() }, "hake\ncod\nhake\n")
	// Output:
	// cod
	// hake
}

func ExampleTop() {
	printResult(func(p *mr.Plan) {
		counts := mr.Fold(mr.Map(p.Lines(0), countWords), mr.Sum[int])
		mr.Top(counts, 2).Write()
	}, "one fish two fish\nred fish red boat\n")
	// Output:
	// fish	3
	// red	2
}

func ExampleSort() {
	printResult(func(p *mr.Plan) {
		mr.Sort(mr.Map(p.Lines(0), func(line string, out *mr.Out[int, string]) error {
			out.Emit(len(line), line)
			return nil
		})).Write()
	}, "john dory\ncod\nyellowfin tuna\n")
	// Output:
	// 3	cod
	// 9	john dory
	// 14	yellowfin tuna
}

func ExampleBroadcast() {
	printResult(func(p *mr.Plan) {
		ports := mr.Broadcast(mr.Map(p.Lines(0), cutAtSpace))
		mr.Map(p.Lines(1).With(ports), func(boat string, out *mr.Out[string, string]) error {
			for _, port := range ports.Get(out, boat) {
				out.Emit(boat, port)
			}
			return nil
		}).Write()
	}, "Tern Bergen\nGull Hull\n", "Tern\nSkua\nGull\n")
	// Output:
	// Tern	Bergen
	// Gull	Hull
}

func ExampleCache() {
	printResult(func(p *mr.Plan) {
		eats := mr.Cache(mr.Map(p.Lines(0), cutAtSpace)) // read once, and joined with twice
		hunters := mr.Map(p.Lines(1), cutAtSpace)
		for range 2 {
			hunters = mr.MapPairs(mr.Join(eats, hunters), func(_ string, j mr.Joined[string, string], out *mr.Out[string, string]) error {
				out.Emit(j.Left, j.Right)
				return nil
			})
		}
		hunters.Write()
	}, "seal cod\ncod herring\nherring krill\n", "seal Sammy\n")
	// Output: herring	Sammy
}

func ExampleData_PartitionBy() {
	result := mustRun(func(p *mr.Plan) {
		byLength := func(word string, partitions int) int { return len(word) % partitions }
		mr.Distinct(p.Lines(0).PartitionBy(byLength)).Write()
	}, mrtest.Case{Inputs: oneFile("cod\nhake\neel\ncarp\n"), Reducers: 2})
	fmt.Printf("%q\n", result.Files)
	// Output: map["part-00000":"carp\nhake\n" "part-00001":"cod\neel\n"]
}

func ExampleData_Named() {
	result := mustRun(func(p *mr.Plan) {
		lines := p.Lines(0)
		mr.Filter(lines, func(line string) bool { return len(line) <= 3 }).Named("short").Write()
		mr.Filter(lines, func(line string) bool { return len(line) > 3 }).Named("long").Write()
	}, mrtest.Case{Inputs: oneFile("cod\nhake\n")})
	fmt.Printf("%q\n", result.Files)
	// Output: map["long/part-00000":"hake\n" "short/part-00000":"cod\n"]
}

func ExampleTask_Count() {
	result := mustRun(func(p *mr.Plan) {
		mr.Map(p.Lines(0), func(line string, out *mr.Out[string, mr.None]) error {
			if line == "" {
				out.Count("empty", 1)
			} else {
				out.Emit(line, mr.None{})
			}
			return nil
		}).Write()
	}, mrtest.Case{Inputs: oneFile("cod\n\nhake\n")})
	fmt.Println(result.Counters)
	// Output: map[empty:1 input_records:3 output_records:2]
}

func ExampleParam() {
	result := mustRun(func(p *mr.Plan) {
		least := mr.Param(p, "least", 1) // as in -p least=4
		mr.Filter(p.Lines(0), func(line string) bool { return len(line) >= least }).Write()
	}, mrtest.Case{Inputs: oneFile("cod\nhake\n"), Params: map[string]string{"least": "4"}})
	fmt.Print(result.Text)
	// Output: hake
}

func ExamplePlan_SideText() {
	result := mustRun(func(p *mr.Plan) {
		protected := strings.Fields(p.SideText("protected.txt")) // as in --file protected.txt
		mr.Filter(p.Lines(0), func(fish string) bool { return !slices.Contains(protected, fish) }).Write()
	}, mrtest.Case{Inputs: oneFile("eel\nhake\n"), SideFiles: map[string]string{"protected.txt": "eel\nsturgeon\n"}})
	fmt.Print(result.Text)
	// Output: hake
}

func ExampleTask_FileName() {
	result := mustRun(func(p *mr.Plan) {
		mr.Fold(mr.Map(p.Lines(0), func(_ string, out *mr.Out[string, int]) error {
			out.Emit(out.FileName(), 1)
			return nil
		}), mr.Sum[int]).Write()
	}, mrtest.Case{Inputs: [][]mrtest.File{{{Name: "lake.txt", Content: "carp\n"}, {Name: "sea.txt", Content: "cod\nhake\n"}}}})
	fmt.Print(result.Text)
	// Output:
	// lake.txt	1
	// sea.txt	2
}

func ExampleSetup() {
	printResult(func(p *mr.Plan) {
		number := mr.Setup(func(*mr.Task) (*regexp.Regexp, error) {
			return regexp.Compile(mr.Param(p, "pattern", `\d+`))
		})
		mr.Map(p.Lines(0), func(line string, out *mr.Out[string, mr.None]) error {
			out.Emit(number.Get(out).FindString(line), mr.None{})
			return nil
		}).Write()
	}, "12 cod\nhake, 7\n")
	// Output:
	// 12
	// 7
}

func ExampleTask_Rand() {
	printResult(func(p *mr.Plan) {
		mr.Map(mr.JSON[int](p, 0), func(throws int, out *mr.Out[string, mr.None]) error {
			random, hits := out.Rand(), 0
			for range throws {
				if x, y := random.Float64(), random.Float64(); x*x+y*y < 1 {
					hits++
				}
			}
			out.Emit(fmt.Sprintf("pi is about %.1f", 4*float64(hits)/float64(throws)), mr.None{})
			return nil
		}).Write()
	}, "500000\n")
	// Output: pi is about 3.1
}

func ExampleCSV() {
	type catch struct {
		Fish  string
		Kilos float64 `csv:"weight (kg)"`
		Note  *string // may be empty or missing
	}
	printResult(func(p *mr.Plan) {
		mr.Fold(mr.Map(mr.CSV[catch](p, 0), func(c catch, out *mr.Out[string, float64]) error {
			out.Emit(c.Fish, c.Kilos)
			return nil
		}), mr.Sum[float64]).Write()
	}, "Weight (kg);Fish\n1.5;cod\n2;cod\n")
	// Output: cod	3.5
}

func ExamplePlan_Rows() {
	printResult(func(p *mr.Plan) {
		mr.Filter(p.Rows(0), func(row mr.Row) bool { return row.Get("port") == "Hull" }).WriteCSV()
	}, "boat,port\nTern,Bergen\n\"Gull, the\",Hull\n")
	// Output:
	// boat,port
	// "Gull, the",Hull
}

func ExampleJSON() {
	type boat struct {
		Name string   `json:"name"`
		Crew []string `json:"crew"`
	}
	printResult(func(p *mr.Plan) {
		mr.Map(mr.JSON[boat](p, 0), func(b boat, out *mr.Out[string, int]) error {
			out.Emit(b.Name, len(b.Crew))
			return nil
		}).Write()
	}, `{"name": "Tern", "crew": ["Ada", "Ole"]}`)
	// Output: Tern	2
}

func ExamplePlan_Files() {
	result := mustRun(func(p *mr.Plan) {
		mr.Map(p.Files(0), func(f mr.File, out *mr.Out[string, int]) error {
			out.Emit(f.Name, len(f.Data))
			return nil
		}).Write()
	}, mrtest.Case{Inputs: [][]mrtest.File{{{Name: "empty"}, {Name: "sea/fish", Content: "cod\nhake\n"}}}})
	fmt.Print(result.Text)
	// Output:
	// empty	0
	// sea/fish	9
}

func ExamplePlan_Fixed() {
	printResult(func(p *mr.Plan) { mr.Sort(p.Fixed(0, 3)).Write() }, "raycodeel")
	// Output:
	// cod
	// eel
	// ray
}

func ExampleData_WriteCSV() {
	printResult(func(p *mr.Plan) {
		mr.Fold(mr.Map(p.Lines(0), countWords), mr.Sum[int]).WriteCSV("word", "count")
	}, "fish, red fish\n")
	// Output:
	// word,count
	// fish,1
	// "fish,",1
	// red,1
}

func ExampleData_WriteJSON() {
	printResult(func(p *mr.Plan) {
		mr.Fold(mr.Map(p.Lines(0), countWords), mr.Sum[int]).WriteJSON("word", "count")
	}, "fish red fish\n")
	// Output:
	// {"word":"fish","count":2}
	// {"word":"red","count":1}
}

func ExampleWriteFiles() {
	result := mustRun(func(p *mr.Plan) {
		mr.WriteFiles(mr.Map(p.Lines(0), func(fish string, out *mr.Out[string, string]) error {
			out.Emit(fish+"/label.txt", strings.ToUpper(fish))
			return nil
		}))
	}, mrtest.Case{Inputs: oneFile("cod\nhake\n")})
	fmt.Println(result.Files)
	// Output: map[cod/label.txt:COD hake/label.txt:HAKE]
}
