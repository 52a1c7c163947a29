package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

const private = 0o600

// Journal is an open journal. It is for one goroutine.
type Journal struct {
	good chain
	// file is nil for a journal in memory.
	file durableFile
	// failed is the first failed write. The file may end in half a line after it, and a line written behind that would
	// turn a torn tail into damage.
	failed error
}

type durableFile interface {
	io.WriteCloser
	Sync() error
}

// Create makes an empty journal. It fails if the file exists.
func Create(path string) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, private)
	if err != nil {
		return nil, fmt.Errorf("create the journal: %w", err)
	}
	if err := syncDirectory(path); err != nil {
		return nil, errors.Join(fmt.Errorf("create the journal: %w", err), file.Close())
	}
	return &Journal{file: file}, nil
}

// Open opens a journal to go on with it. A torn last write is moved to a file beside it, ending in ".torn".
func Open(path string) (*Journal, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	good, err := scan(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if torn := data[len(good.data):]; len(torn) > 0 {
		if err := os.WriteFile(path+".torn", torn, private); err != nil {
			return nil, fmt.Errorf("set aside the journal's torn end: %w", err)
		}
		if err := os.Truncate(path, int64(len(good.data))); err != nil {
			return nil, fmt.Errorf("set aside the journal's torn end: %w", err)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, private)
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	return &Journal{good: good, file: file}, nil
}

// Restore puts data at path in one step, so that a crash leaves either the file that was there or the new one.
func Restore(path string, data []byte) error {
	draft := path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, private)
	if err == nil {
		err = errors.Join(writeDurably(file, data), file.Close())
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err == nil {
		err = syncDirectory(path)
	}
	return err
}

// InMemory returns a journal with no file that starts from data, less a torn last write.
func InMemory(data []byte) (*Journal, error) {
	good, err := scan(data)
	if err != nil {
		return nil, err
	}
	return &Journal{good: good}, nil
}

// Append adds a record, and returns once it is on the disk. After a failed write it refuses every further one.
func (j *Journal) Append(at time.Time, kind string, data json.RawMessage) error {
	if j.failed != nil {
		return j.failed
	}
	line, err := j.good.encode(at, kind, data)
	if err != nil {
		return err
	}
	// The record is kept as it reads back, so that a resumed run sees exactly what this one does.
	longer := j.good
	if !longer.extend(line) {
		return fmt.Errorf("journal record %q could not be read back", kind)
	}
	if j.file != nil {
		if err := writeDurably(j.file, line); err != nil {
			j.failed = fmt.Errorf("write the journal: %w", err)
			return j.failed
		}
	}
	j.good = longer
	return nil
}

// Records returns every record. Later appends do not change the slice, and the caller must not either.
func (j *Journal) Records() []Record { return slices.Clip(j.good.records) }

// Bytes returns the journal as it is stored. Later appends do not change the slice, and the caller must not either.
func (j *Journal) Bytes() []byte { return slices.Clip(j.good.data) }

// Close closes the file.
func (j *Journal) Close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}

func writeDurably(file durableFile, data []byte) error {
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// syncDirectory makes the name of the file at path survive a power cut. Windows has no such call.
func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
