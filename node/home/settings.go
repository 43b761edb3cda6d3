package home

import "cmp"

// Settings are the choices that a peer's owner has made. What is unset has its
// default, which follows the machine.
type Settings struct {
	Listen string `json:"listen,omitempty"`
	HTTP   string `json:"http,omitempty"`
	Name   string `json:"name,omitempty"`
	Slots  *int   `json:"slots,omitempty"`
	Memory int64  `json:"memory,omitempty"`
}

// Over returns the settings with the saved ones filling their gaps.
func (s Settings) Over(saved Settings) Settings {
	return Settings{
		Listen: cmp.Or(s.Listen, saved.Listen),
		HTTP:   cmp.Or(s.HTTP, saved.HTTP),
		Name:   cmp.Or(s.Name, saved.Name),
		Slots:  cmp.Or(s.Slots, saved.Slots),
		Memory: cmp.Or(s.Memory, saved.Memory),
	}
}

// Settings returns the saved settings.
func (h Home) Settings() (Settings, error) {
	settings, _, err := read(h.path("settings.json"), decodeJSON[Settings])
	return settings, err
}

// SaveSettings keeps settings for later starts.
func (h Home) SaveSettings(s Settings) error { return saveJSON(h.path("settings.json"), s) }
