package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoalmr/shoal/jobs"
)

func TestEditOnePercent(t *testing.T) {
	half := strings.Repeat("Fish 1\n", 99)
	path := filepath.Join(writeTree(t, map[string]string{"log": half + "Fish 1\nFish 1\n" + half}), "log")
	if err := editOnePercent(path); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != half+"fISH 1\nfISH 1\n"+half {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOneCachedMapSpoilsARun(t *testing.T) {
	for cached := range 2 {
		if err := checkCold(jobs.Status{Maps: jobs.Maps{Total: 100, Cached: cached}}); (err == nil) != (cached == 0) {
			t.Errorf("%d cached: got %v", cached, err)
		}
	}
}

func TestTheOtherVictimIsNeverTheCoordinator(t *testing.T) {
	job := jobs.Status{Coordinator: "a", Workers: []jobs.Worker{{ID: "a", Maps: 9}, {ID: "b", Maps: 2}, {ID: "c", Maps: 5}}}
	victim := workerKilled.victim(job)
	if its, others := mapsBy(job, victim); victim != "c" || its != 5 || others != 11 {
		t.Errorf("got %q with %d maps against %d", victim, its, others)
	}
}
