package home

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Settings are the choices that a peer's owner has made. What is unset has its
// default, which follows the machine.
type Settings struct {
	Listen      string    `json:"listen,omitempty"`
	HTTP        string    `json:"http,omitempty"`
	Name        string    `json:"name,omitempty"`
	Slots       *int      `json:"slots,omitempty"`
	Memory      int64     `json:"memory,omitempty"`
	Zone        *string   `json:"zone,omitempty"`
	Disk        *int64    `json:"disk,omitempty"`
	Cache       *int64    `json:"cache,omitempty"`
	RepairAfter *Duration `json:"repair_after,omitempty"`
	Trash       *Duration `json:"trash,omitempty"`
}

// Duration is a time that reads like 10m in JSON.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText gives the form that time.ParseDuration reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText also reads whole days, as in 7d, and refuses a negative time.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if digits, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		parsed = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || parsed < 0 {
		return errors.New("times read like 30s, 10m, 24h or 7d")
	}
	*d = Duration(parsed)
	return nil
}

// Over returns the settings with the saved ones filling their gaps.
func (s Settings) Over(saved Settings) Settings {
	return Settings{
		Listen:      cmp.Or(s.Listen, saved.Listen),
		HTTP:        cmp.Or(s.HTTP, saved.HTTP),
		Name:        cmp.Or(s.Name, saved.Name),
		Slots:       cmp.Or(s.Slots, saved.Slots),
		Memory:      cmp.Or(s.Memory, saved.Memory),
		Zone:        cmp.Or(s.Zone, saved.Zone),
		Disk:        cmp.Or(s.Disk, saved.Disk),
		Cache:       cmp.Or(s.Cache, saved.Cache),
		RepairAfter: cmp.Or(s.RepairAfter, saved.RepairAfter),
		Trash:       cmp.Or(s.Trash, saved.Trash),
	}
}

// Settings returns the saved settings.
func (h Home) Settings() (Settings, error) {
	settings, _, err := read(h.path("settings.json"), decodeJSON[Settings])
	return settings, err
}

// SaveSettings keeps settings for later starts.
func (h Home) SaveSettings(s Settings) error { return saveJSON(h.path("settings.json"), s) }
