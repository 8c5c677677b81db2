// Package soak holds the tests that abuse the stint binary, on loopback.
//
// The long ones run only where STINT_SOAK is set, as by "make soak": fleets,
// ten million keys, ten thousand connections, and the growth of cost with the
// size of input. The tests of oversized input always run.
//
// The fleet test runs on Sentinel, on a Cluster, and as one node with no Redis.
// Honest, greedy and ill-behaved callers use three upstreams, of which one keeps
// failing, while a billing system changes accounts and keys. Nodes are killed and
// restarted, and Redis fails over. The upstreams keep their own record, and the
// limits, the accounts and the export of usage are checked against that.
//
// STINT_SOAK_TIME is how long the three take together, 7m by default. Each takes
// at least as long as its events need, which is about a minute and a half.
package soak
