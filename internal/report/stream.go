package report

import (
	"errors"
	"io"
	"sync/atomic"
	"syscall"
)

// Stream is an output that remembers a write that failed, so that the failure can be reported at the end and need not
// stop a run. It may be used from any goroutine.
type Stream struct {
	to       io.Writer
	firstErr atomic.Pointer[error]
}

// NewStream wraps a writer.
func NewStream(to io.Writer) *Stream { return &Stream{to: to} }

func (s *Stream) Write(data []byte) (int, error) {
	n, err := s.to.Write(data)
	if err != nil {
		s.firstErr.CompareAndSwap(nil, &err)
	}
	return n, err
}

// Failed reports whether any write has failed.
func (s *Stream) Failed() bool { return s.firstErr.Load() != nil }

// Lost returns why output was lost, or nil. A reader that closes its pipe, as head does, has all that it wants.
func (s *Stream) Lost() error {
	if err := s.firstErr.Load(); err != nil && !errors.Is(*err, syscall.EPIPE) {
		return *err
	}
	return nil
}

// destination looks through a Stream, to what may be a terminal.
func destination(out io.Writer) io.Writer {
	if stream, is := out.(*Stream); is {
		return stream.to
	}
	return out
}
