// Package app holds all that a front end can do: find runs, review a change, and start, resume or roll back a run. It
// prints nothing and reads no key.
package app

import (
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

// App is one process's access to the state directory and to clusters.
type App struct {
	Store *runs.Store
	// StateDirGiven is set if the Store is not in its default place, so that a suggested command has to name it.
	StateDirGiven bool
	// Connection and Options are as the operator gave them, and may be partly empty.
	Connection runs.Connection
	Options    runbook.Options
	// Yes skips the questions. DryRun only reads. NoHealthCheck drops a check that would be inherited.
	Yes, DryRun, NoHealthCheck bool
	// OnlyPools, if any are given, are all that a rollback takes back.
	OnlyPools []string
	// Notice passes a remark on to the operator.
	Notice func(string)

	backends map[runs.Connection]*liveBackend
}

// Close ends the connections to clusters, and gives up any Lease.
func (a *App) Close() {
	for _, backend := range a.backends {
		backend.dropWorld()
		if backend.prices != nil {
			backend.prices.Close()
		}
		backend.client.Close()
	}
}
