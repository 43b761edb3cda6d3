package api

import (
	"net/http"

	"github.com/shoalmr/shoal/blocks"
)

// Room is the room for blocks on the live members, in bytes on disk.
type Room struct {
	Space
	Peers []PeerRoom `json:"peers"`
}

// Space is some room.
type Space struct {
	Size int64 `json:"size"`
	Used int64 `json:"used"`
	Free int64 `json:"free"`
}

// PeerRoom is one peer's room.
type PeerRoom struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Zone string `json:"zone"`
	Space
}

func (s server) room(r *http.Request) (Room, error) {
	usages, err := s.files.Usage(r.Context())
	room := Room{Peers: []PeerRoom{}}
	for _, p := range s.peers.View().Peers() {
		if u, answered := usages[p.ID]; answered {
			room.Peers = append(room.Peers, PeerRoom{p.ID.String(), p.Name, p.Zone, Space{u.Used + u.Free, u.Used, u.Free}})
			room.Space = Space{room.Size + u.Used + u.Free, room.Used + u.Used, room.Free + u.Free}
		}
	}
	return room, err
}

// leave lists how far it has come, and ends the list once the peer has left.
func (s server) leave(r *http.Request, emit func(blocks.Left) error) error {
	left, err := s.files.Leave(r.Context(), func(left blocks.Left) { _ = emit(left) }) // a client that has gone cancels it
	if err != nil {
		return err
	}
	defer s.stop()
	return emit(left)
}
