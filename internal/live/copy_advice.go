package live

import (
	"errors"
	"fmt"

	"poolmigrate/internal/display"
)

var errCopyMissing = errors.New("the copy of the journal in the cluster is missing")

// copyLost refuses a claimant whose journal may lack records that a damaged or missing copy had.
func (c *Client) copyLost(run StoredRun, cause error) error {
	return &display.RefusedError{Run: run.ID, Advised: true, Message: fmt.Sprintf("run %s: %v\n%s", run.ID, cause, c.LostCopyAdvice(run))}
}

// LostCopyAdvice says how to go on with a run whose copy is damaged or missing.
func (c *Client) LostCopyAdvice(run StoredRun) string {
	return fmt.Sprintf("Nothing was changed, because this machine may not have the latest records. The run was last held by %s. "+
		"Resume it or roll it back there, which repairs the copy.\n"+
		"If the journal there is lost too, run this command. Then resume on the machine that has the longest journal:\n%s",
		run.who(), c.removeCopyCommand(run))
}

// ShorterCopyAdvice says how to choose between the journal at path and a shorter copy that differs from it.
func (c *Client) ShorterCopyAdvice(run StoredRun, path string) string {
	return fmt.Sprintf("Nothing was changed. The copy was last written by %s. Make sure that nobody works on the run there.\n"+
		"If the copy was deleted or restored from a backup, keep the journal on this machine. Run this command, then resume:\n%s\n"+
		"If it was not, the run was taken over and the copy is right. Run this command, then resume:\n%s",
		run.who(), c.removeCopyCommand(run), display.ShellCommand("mv", path, path+".superseded"))
}

// removeCopyCommand removes the Lease too, which would go on naming the last holder.
func (c *Client) removeCopyCommand(run StoredRun) string {
	return display.ShellCommand("kubectl", "delete", "configmap/"+copyName(run.ID), "lease/"+leaseName, "--ignore-not-found", "--namespace", c.lockNamespace)
}
