package main

import (
	"strings"
	"testing"

	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

// mrtest runs a job in memory, so a test of it is as quick as any other.
func TestOnlyOrdersOfKnownCustomersCount(t *testing.T) {
	got, err := mrtest.Text(job, "id,country\n1,Kenya\n2,Peru\n", "customer_id,cents\n1,500\n9,120\n1,1\n")
	if want := "country,orders,cents\nKenya,2,501\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// A Case has all else that 'shoal run' can give a job: here, several files for one input.
func TestABadAmountIsTracedToItsFile(t *testing.T) {
	_, err := mrtest.Run(job, mrtest.Case{Inputs: [][]mrtest.File{
		{{Name: "customers.csv", Content: "id,country\n1,Kenya\n"}},
		{{Name: "may.csv", Content: "customer_id,cents\n1,500\n"}, {Name: "june.csv", Content: "cents;customer_id\nfree;1\n"}},
	}})
	if err == nil || !strings.Contains(err.Error(), "june.csv") {
		t.Errorf("got %v, want an error that names june.csv", err)
	}
}
