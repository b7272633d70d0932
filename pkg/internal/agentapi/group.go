package agentapi

import "time"

// PathMember is where the agents of a group ask each other. Only they can check the answer.
const PathMember = "/member"

// Group is the part of a [Config] for a pod of a LeaderWorkerSet.
type Group struct {
	Size int32 `json:"size"`
	// Key authenticates the agents' answers to each other. All pods of a server have it, and no other tenant can guess it.
	Key string `json:"key"`
	// DrainTimeout and CutConnections are those of the leader's proxy. Only a worker has them.
	DrainTimeout   time.Duration `json:"drainTimeout,omitempty"`
	CutConnections bool          `json:"cutConnections,omitempty"`
}

// GroupVerdict says why a group keeps one of its pods from starting or serving. It is zero if it does not.
type GroupVerdict struct {
	Message string `json:"message,omitempty"`
	// Failed is true if the pods disagree or have lost each other, and false if one merely waits for another.
	Failed bool `json:"failed,omitempty"`
	// Silent is true, in a leader, if it has failed because a worker does not answer.
	Silent bool `json:"silent,omitempty"`
	// Unready is true, in a leader, if only a worker's probe or node keeps it from serving.
	Unready bool `json:"unready,omitempty"`
	// Broken is true, in a leader, if its group will never serve again. Draining is true if it may still finish its requests.
	Broken   bool `json:"broken,omitempty"`
	Draining bool `json:"draining,omitempty"`
	// Revoked is true if it is broken because a worker's files have changed.
	Revoked bool `json:"revoked,omitempty"`
}
