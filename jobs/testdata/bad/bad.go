// This job misbehaves as its parameters say. The test finds lines by their comments.
package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

func main() {
	mr.Main(func(p *mr.Plan) {
		inMap, inReduce := mr.Param(p, "map", ""), mr.Param(p, "reduce", "")
		words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, float64]) error { // map
			if inMap == "reach" {
				for _, name := range append(reach(), reachedAtFirst...) {
					out.Emit(name, 1)
				}
				return nil
			}
			for word := range strings.FieldsSeq(line) {
				out.Emit(word, math.Sqrt(float64(len(line)))*out.Rand().Float64()+0.1)
			}
			for inMap == "gush" && line == "poison" {
				out.Emit(megabyte, 0)
			}
			return misbehave(inMap, line)
		})
		if inReduce == "stock" || inReduce == "own" {
			mr.Fold(words, map[string]func(a, b float64) float64{"stock": mr.Sum[float64], "own": func(a, b float64) float64 { return a + b }}[inReduce]).Write()
			return
		}
		if inReduce == "average" { // which is not associative
			mr.Fold(words, func(a, b float64) float64 { return (a + b) / 2 }).Write()
			return
		}
		mr.Reduce(words, func(word string, values *mr.Values[float64], out *mr.Out[string, float64]) error { // reduce
			total := 0.0
			for values.Next() {
				total += values.Value()
			}
			out.Emit(word, total)
			return misbehave(inReduce, word)
		}).Write()
	})
}

var (
	hoard    [][]byte
	megabyte = strings.Repeat("x", 1<<20)
)

func misbehave(how, record string) error {
	if record != "poison" {
		return nil
	}
	switch how {
	case "error":
		return errors.New("no good")
	case "loop":
		for {
		}
	case "panic":
		panic("oh no") // panic
	case "goroutine":
		go func() { panic("elsewhere") }() // goroutine
		select {}
	case "memory":
		for {
			hoard = append(hoard, make([]byte, 32<<20))
		}
	case "gulp":
		hoard = append(hoard, make([]byte, 1<<30))
		for {
			for i := range hoard[0] {
				hoard[0][i]++
			}
		}
	case "recursion":
		deeper([512]int{})
	case "exit":
		os.Exit(0)
	case "fatal":
		log.Fatal("giving up")
	case "flood":
		for long := strings.Repeat("x", 1<<20); ; {
			fmt.Println(long)
			fmt.Fprintln(os.Stderr, "more")
		}
	case "chatter":
		fmt.Println(strings.Repeat("x", 1<<20))
		fmt.Fprintln(os.Stderr, strings.Repeat("y", 1<<20))
		fmt.Println("panic: only a word")
		fmt.Print("the end")
	case "garbage":
		writeToEngine([]byte("\x07\x01\x00\x00\x00x"))
	case "text":
		writeToEngine([]byte("some text, whose length is absurd"))
	case "pairs":
		writeToEngine([]byte("\x85\x03\x00\x00\x00\x7f\x00\x00"))
	}
	return nil
}

// deeper has large frames, as a trace of many takes long.
func deeper(n [512]int) int { return deeper(n) + 1 } // recursion
