package adminapi

import (
	"time"

	"github.com/stint/stint/internal/observe/alert"
)

// Fleet is the traffic and health of all the nodes that share a store.
type Fleet struct {
	Now time.Time `json:"now"`
	// Alone says that the store does not answer, so the other nodes' figures end where it last did.
	Alone bool `json:"alone"`
	// Timed says that some node times responses, and not only decisions.
	Timed bool `json:"timed"`
	// Counted is how many running nodes the figures cover, and Uncounted how many they do not.
	Counted   int `json:"counted"`
	Uncounted int `json:"uncounted"`

	LastMinute Traffic `json:"last_minute"`
	LastHour   Traffic `json:"last_hour"`
	// Seconds covers 5 minutes, and Minutes an hour, with the last minute cut short. Both end at the
	// last second that all running nodes have reported. Their latencies are the slowest node's.
	Seconds []Point `json:"seconds"`
	Minutes []Point `json:"minutes"`

	Nodes []Node `json:"nodes"`
	// Alerts are those under way on the running nodes, the gravest first, and at most 10 from each.
	Alerts []alert.Message `json:"alerts"`
}

// A Node is one process of a fleet.
type Node struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Self    bool      `json:"self,omitempty"`
	State   NodeState `json:"state"`
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Seen is the time of its last report.
	Seen time.Time `json:"seen,omitzero"`
	// Policy is a short digest, which is the same on nodes that have the same policy.
	Policy      string    `json:"policy,omitempty"`
	PolicySince time.Time `json:"policy_since,omitzero"`
	LastMinute  Traffic   `json:"last_minute"`
	LastHour    Traffic   `json:"last_hour"`
}

// A NodeState is a node's health in a word.
type NodeState string

// The states of a node.
const (
	Healthy NodeState = "healthy"
	// Troubled is a node that has lost the store, sheds load, or could not reload its policy.
	Troubled NodeState = "troubled"
	Stopping NodeState = "stopping"
	Stopped  NodeState = "stopped"
	// Silent is a node whose reports have ceased: it has crashed, hangs, or cannot reach the store.
	Silent NodeState = "silent"
	// Unknown is any other node, as seen by one that cannot reach the store.
	Unknown NodeState = "unknown"
	// Older is a node of a release that shares only its heavy hitters.
	Older NodeState = "older"
)

// FleetEffects count what a rule did on all the nodes.
type FleetEffects struct {
	LastMinute Effects `json:"last_minute"`
	LastHour   Effects `json:"last_hour"`
}
