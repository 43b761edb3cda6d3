// Package fabric is an in-memory, TCP-like network that can be made slow,
// lossy and partitioned, and whose hosts can be frozen, killed and powered
// off. Create and use a [Network] inside one testing/synctest bubble.
//
// Nothing runs to carry bytes. Write stamps each segment with the time it is
// due and never blocks; Read sleeps until then. One mutex guards the whole
// network: exported methods take it, the rest expect it held, and it is
// released while waiting.
//
// Errors are those of package net: a *net.OpError around net.ErrClosed,
// os.ErrDeadlineExceeded, a context's error or a syscall.Errno.
package fabric
