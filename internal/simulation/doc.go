// Package simulation holds the tests that run the real engine, steps and drain on the twin: the cases that other tools
// get wrong, a crash at every point, and seeded mixtures of faults. Each is judged by the twin's own witness, never by
// what the run reports of itself.
package simulation
