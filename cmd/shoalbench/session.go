package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// timeSession drives a rival that stays up between runs. Its driver runs the
// job for each output path that it reads, and answers "JOB seconds". That lets
// us digest, delete and sync between runs, off the clock.
func (s *series) timeSession(ctx context.Context, cmd *exec.Cmd) error {
	requests, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	// Unlike StdoutPipe's, this pipe stays readable after the driver is reaped.
	replies, driverEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeUnwritten(replies)
	cmd.Stdout = driverEnd
	driver, err := start(cmd, s.logFor("job"))
	closeUnwritten(driverEnd)
	if err != nil {
		return err
	}
	defer driver.stop()

	lines := bufio.NewScanner(replies)
	for i := range s.runs + 1 {
		err := s.runOnFiles(ctx, func() (trial, error) {
			if _, err := fmt.Fprintln(requests, s.output()); err != nil {
				return trial{}, driver.explain(err)
			}
			elapsed, err := nextJobTime(lines)
			return trial{elapsed: elapsed, warmUp: i == 0}, driver.explain(err)
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(requests.Close(), driver.wait())
}

func nextJobTime(lines *bufio.Scanner) (time.Duration, error) {
	for lines.Scan() {
		if figure, ok := strings.CutPrefix(lines.Text(), "JOB "); ok {
			seconds, err := strconv.ParseFloat(figure, 64)
			return time.Duration(seconds * float64(time.Second)), err
		}
	}
	return 0, errors.Join(errors.New("the session ended early"), lines.Err())
}
