// Package member says who belongs to a cluster: roles, invites, the signed
// chains that prove membership, and the View that ranks members by distance.
// It does no I/O and reads no clock.
package member

import "fmt"

// Role is what a peer may do. Each role includes those below it.
type Role uint8

// The roles, from least to most trusted.
const (
	Outsider Role = iota
	Volunteer
	Member
	Admin
)

var roles = [...]struct{ name, grants string }{
	Outsider:  {"outsider", "do nothing"},
	Volunteer: {"volunteer", "join, but not see files or jobs"},
	Member:    {"member", "read and write every file, run jobs, and invite members and volunteers"},
	Admin:     {"admin", "read and write every file, run jobs, and invite anyone, admins too"},
}

// ParseRole returns the role with the given name.
func ParseRole(name string) (Role, error) {
	for role := Volunteer; role <= Admin; role++ {
		if role.String() == name {
			return role, nil
		}
	}
	return Outsider, fmt.Errorf("unknown role %q; choose volunteer, member or admin", name)
}

func (r Role) String() string { return roles[r.known()].name }

// Grants completes the sentence "its holder may".
func (r Role) Grants() string { return roles[r.known()].grants }

// MayInvite reports whether a peer with role r may give out the invited role.
func (r Role) MayInvite(invited Role) bool {
	return r >= Member && invited >= Volunteer && invited <= r
}

func (r Role) known() Role {
	if r > Admin {
		return Outsider
	}
	return r
}
