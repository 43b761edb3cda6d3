package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

// postTree stores a tree as one write through the API of the peer in home, with no local files.
func postTree(ctx context.Context, home string, t tree) (err error) {
	var access struct {
		Value struct {
			Address string `json:"address"`
			Token   string `json:"token"`
		} `json:"value"`
	}
	saved, err := os.ReadFile(filepath.Join(home, "api.json"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(saved, &access); err != nil {
		return fmt.Errorf("api.json in %s: %w", home, err)
	}
	body, feed := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+access.Value.Address+"/api/v1/trees", body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+access.Value.Token)
	request.Close = true
	// The client closes the body whatever happens, which ends this.
	go func() { feed.CloseWithError(writeBuffered(feed, t.archive)) }()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("storing %s: %s: %s", t.root, response.Status, answer)
	}
	return err
}
