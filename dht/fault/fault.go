// Package fault gives errors a stable code that survives the network, so that
// no decision rests on the text of a message.
package fault

import (
	"context"
	"errors"
	"fmt"
)

// Code is the kind of an error. Codes travel between peers and in the HTTP
// API, so their spelling never changes.
type Code string

// The kinds of error.
const (
	Internal    Code = "internal"    // nothing more specific is known
	Invalid     Code = "invalid"     // the request is wrong, and would be again
	Denied      Code = "denied"      // the caller's role does not allow it
	NotFound    Code = "not_found"   // no such path, block or job
	Exists      Code = "exists"      // the path is taken
	Unavailable Code = "unavailable" // a peer is out of reach; a retry may work
	Corrupt     Code = "corrupt"     // data failed verification
	Stale       Code = "stale"       // what the request builds on has changed or is out of reach
	Full        Code = "full"        // there is no room on the disk
	Cancelled   Code = "cancelled"   // the caller gave up
)

// Error is an error with a code, in the form in which it is sent.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf formats an error with a code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// From returns err in its sendable form, keeping the code of any error that it
// wraps. It returns nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	code := Internal
	if coded, ok := errors.AsType[*Error](err); ok {
		code = coded.Code
	} else if errors.Is(err, context.Canceled) {
		code = Cancelled
	}
	return &Error{Code: code, Message: err.Error()}
}

// Is reports whether err has the given code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}
