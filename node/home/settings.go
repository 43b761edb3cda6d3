package home

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Settings are the choices that a peer's owner has made. What is unset has its
// default, which follows the machine.
type Settings struct {
	Listen      string    `json:"listen,omitempty"`
	Announce    *string   `json:"announce,omitempty"`
	UPnP        *bool     `json:"upnp,omitempty"`
	HTTP        string    `json:"http,omitempty"`
	Name        string    `json:"name,omitempty"`
	Slots       *int      `json:"slots,omitempty"`
	Memory      int64     `json:"memory,omitempty"`
	Zone        *string   `json:"zone,omitempty"`
	Disk        *int64    `json:"disk,omitempty"`
	Cache       *int64    `json:"cache,omitempty"`
	RepairAfter *Duration `json:"repair_after,omitempty"`
	Trash       *Duration `json:"trash,omitempty"`
	Tags        *Tags     `json:"tags,omitempty"`
	AllowExec   *Exec     `json:"allow_exec,omitempty"`
}

// Tags are what jobs can require of a peer.
type Tags []string

const maxTags = 32

var validTag = regexp.MustCompile(`^[\pL\pN][\pL\pN_.:=/+-]{0,63}$`)

func (t Tags) String() string { return strings.Join(t, ",") }

// Add takes one, or several with commas between them.
func (t *Tags) Add(text string) error {
	for tag := range strings.SplitSeq(text, ",") {
		if tag = strings.TrimSpace(tag); !validTag.MatchString(tag) {
			return errors.New("a tag is up to 64 letters, digits and _.:=/+-, as in gpu or cuda=12")
		} else if !slices.Contains(*t, tag) {
			*t = append(*t, tag)
		}
	}
	if len(*t) > maxTags {
		return fmt.Errorf("there may be up to %d tags", maxTags)
	}
	return nil
}

// Exec says whose jobs may run commands on a peer.
type Exec string

// The choices.
const (
	ExecOff     Exec = "off"
	ExecAdmins  Exec = "admins"
	ExecMembers Exec = "members"
)

// UnmarshalText refuses any other.
func (e *Exec) UnmarshalText(text []byte) error {
	if *e = Exec(text); *e != ExecOff && *e != ExecAdmins && *e != ExecMembers {
		return errors.New("choose admins, members or off")
	}
	return nil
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
		Announce:    cmp.Or(s.Announce, saved.Announce),
		UPnP:        cmp.Or(s.UPnP, saved.UPnP),
		HTTP:        cmp.Or(s.HTTP, saved.HTTP),
		Name:        cmp.Or(s.Name, saved.Name),
		Slots:       cmp.Or(s.Slots, saved.Slots),
		Memory:      cmp.Or(s.Memory, saved.Memory),
		Zone:        cmp.Or(s.Zone, saved.Zone),
		Disk:        cmp.Or(s.Disk, saved.Disk),
		Cache:       cmp.Or(s.Cache, saved.Cache),
		RepairAfter: cmp.Or(s.RepairAfter, saved.RepairAfter),
		Trash:       cmp.Or(s.Trash, saved.Trash),
		Tags:        cmp.Or(s.Tags, saved.Tags),
		AllowExec:   cmp.Or(s.AllowExec, saved.AllowExec),
	}
}

// Settings returns the saved settings.
func (h Home) Settings() (Settings, error) {
	settings, _, err := read(h.path("settings.json"), decodeJSON[Settings])
	return settings, err
}

// SaveSettings keeps settings for later starts.
func (h Home) SaveSettings(s Settings) error { return saveJSON(h.path("settings.json"), s) }
