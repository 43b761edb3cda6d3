package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/sample"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

var demoNames = []string{"anchovy", "herring", "mackerel", "sardine", "sprat"}

const (
	demoInput, demoOutput = "/words", "/counts"
	// Small blocks, so that a small file has enough to spread.
	demoBlockSize = 2 << 20
)

// demo is a cluster of child processes in a temporary folder.
type demo struct {
	size     int64
	children []*child
	clients  []*client.Client
	peers    []api.Peer // in the order of their names, as the children are
	survivor int
}

func demoCommand() *cobra.Command {
	d := demo{size: 64e6}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run a job on five peers on this machine, and kill its coordinator midway",
		Args:  arguments(0, 0),
		RunE:  func(command *cobra.Command, _ []string) error { return d.run(command.Context()) },
	}
	command.Flags().Var(sizeFlag{&d.size, 1 << 10, hugeSize}, "size", "bytes of text to count")
	return command
}

func (d *demo) run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "shoal-demo-")
	if err != nil {
		return err
	}
	err = d.start(ctx, dir)
	for _, step := range []func(context.Context) error{d.store, d.count, d.check} {
		if err == nil {
			err = step(ctx)
		}
	}
	for _, c := range d.children {
		c.kill()
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err == nil {
		fmt.Println("\nThe peers are stopped and their data is removed. For your own cluster: shoal up --detach")
	}
	return err
}

func (d *demo) start(ctx context.Context, dir string) error {
	fmt.Printf("Starting %d peers on loopback, each in its own process\n", len(demoNames))
	var invite api.Invite
	for _, name := range demoNames {
		h := home.Home(filepath.Join(dir, name))
		started, err := startChild(ctx, h, invite.Token, []string{"--name", name, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--slots", "1", "--disk", "1TB"}, nil)
		if err != nil {
			return err
		}
		d.children = append(d.children, started)
		c, err := client.New(h)
		if err != nil {
			return err
		}
		d.clients = append(d.clients, c)
		if invite, err = c.Invite(ctx, api.InviteRequest{Role: member.Member.String(), Expires: new(time.Now().Add(time.Minute))}); err != nil {
			return err
		}
	}
	return poll(ctx, func() (_ bool, err error) {
		d.peers, err = d.clients[0].Peers(ctx)
		sortByName(d.peers)
		return len(d.peers) == len(demoNames), err
	})
}

func (d *demo) text() (io.Reader, error) { return sample.New("words", d.size, 1) }

func (d *demo) store(ctx context.Context) error {
	fmt.Printf("\nStoring %s of generated text through %s\n", sizeText(d.size), demoNames[0])
	text, err := d.text()
	if err != nil {
		return err
	}
	if _, err := d.clients[0].Put(ctx, demoInput, text, client.PutOptions{Options: blocks.Options{BlockSize: demoBlockSize}}); err != nil {
		return err
	}
	stat, err := d.clients[1].Stat(ctx, demoInput)
	if err != nil {
		return err
	}
	fmt.Printf("It is %s, each on the %d peers nearest its hash:\n", counted(len(stat.Blocks), "block", "blocks"), stat.Copies)
	var rows table
	for _, p := range d.peers {
		var marks []byte
		for _, block := range stat.Blocks {
			if marks = append(marks, '.'); slices.Contains(block.Peers, p.ID) {
				marks[len(marks)-1] = '#'
			}
		}
		rows.add("", p.Name, string(marks[:min(len(marks), 60)]), counted(bytes.Count(marks, []byte("#")), "block", "blocks"))
	}
	return rows.print()
}

func (d *demo) count(ctx context.Context) error {
	fmt.Printf("\nCounting its words through %s\n", demoNames[2])
	status, err := d.clients[2].Submit(ctx, jobs.Spec{Job: "wordcount", Inputs: []string{demoInput}, Output: demoOutput, Reducers: len(demoNames)})
	if err != nil {
		return err
	}
	first := d.indexOf(status.Coordinator)
	d.survivor = (first + 1) % len(demoNames)
	fmt.Printf("%s is elected coordinator\n", demoNames[first])
	if err := d.killCoordinator(ctx, status.ID, first); err != nil {
		return err
	}
	if status, err = d.clients[d.survivor].Wait(ctx, status.ID); err != nil {
		return err
	} else if status.State != jobs.Done {
		return jobError{status}
	}
	fmt.Printf("Done in %s, with %s run again:\n", elapsed(status), counted(status.Maps.Rerun, "map", "maps"))
	var rows table
	for _, p := range d.peers {
		var work jobs.Worker
		if i := slices.IndexFunc(status.Workers, func(w jobs.Worker) bool { return w.ID == p.ID }); i >= 0 {
			work = status.Workers[i]
		}
		reduces := counted(work.Reduces, "reduce", "reduces")
		if p.Name == demoNames[first] {
			reduces += ", and was killed"
		}
		rows.add("", p.Name, counted(work.Maps, "map", "maps"), fmt.Sprintf("(%d on its own blocks)", work.LocalMaps), reduces)
	}
	return rows.print()
}

func (d *demo) indexOf(id string) int {
	return slices.IndexFunc(d.peers, func(p api.Peer) bool { return p.ID == id })
}

// killCoordinator waits for some of the maps, kills the coordinator, and waits for the next.
func (d *demo) killCoordinator(ctx context.Context, id string, victim int) error {
	var status jobs.Status
	await := func(reached func() bool) error {
		return poll(ctx, func() (_ bool, err error) {
			status, err = d.clients[d.survivor].Job(ctx, id, 0)
			return status.State != jobs.Running || reached(), err
		})
	}
	if err := await(func() bool { return status.Maps.Done >= status.Maps.Total/4 }); err != nil {
		return err
	}
	d.children[victim].kill()
	killed := time.Now()
	fmt.Printf("Killing %s, with %d of %d maps done\n", demoNames[victim], status.Maps.Done, status.Maps.Total)
	if err := await(func() bool { return status.Takeovers > 0 }); err != nil {
		return err
	}
	if status.Takeovers == 0 {
		fmt.Println("The job had just ended; a larger --size leaves time for a takeover")
	} else {
		fmt.Printf("%s has taken the job over, after %s\n", demoNames[d.indexOf(status.Coordinator)], time.Since(killed).Round(time.Millisecond))
	}
	return nil
}

func (d *demo) check(ctx context.Context) error {
	fmt.Printf("\nReading the result through %s, and checking it against a plain count\n", demoNames[d.survivor])
	got, err := readCounts(ctx, d.clients[d.survivor])
	if err != nil {
		return err
	}
	text, err := d.text()
	if err != nil {
		return err
	}
	want := map[string]int{}
	for lines := bufio.NewScanner(text); lines.Scan(); {
		for word := range strings.FieldsSeq(lines.Text()) {
			want[word]++
		}
	}
	if !maps.Equal(got, want) {
		return errors.New("the cluster's counts are wrong; please report this")
	}
	words := slices.SortedFunc(maps.Keys(got), func(a, b string) int { return cmp.Or(got[b]-got[a], cmp.Compare(a, b)) })
	_, err = fmt.Printf("All %s have the right count. The commonest is %q, %s.\n", counted(len(words), "word", "words"), words[0], counted(got[words[0]], "time", "times"))
	return err
}

func readCounts(ctx context.Context, c *client.Client) (map[string]int, error) {
	var output strings.Builder
	err := c.Cat(ctx, &output, client.Path(demoOutput))
	counts := map[string]int{}
	for line := range strings.Lines(output.String()) {
		word, number, _ := strings.Cut(strings.TrimSpace(line), "\t")
		count, failure := strconv.Atoi(number)
		counts[word], err = count, cmp.Or(err, failure)
	}
	return counts, err
}
