package dev.craftbus;

/**
 * What the claims and leases of one name share.
 *
 * @param game the way to the builder's executor
 */
record LeaseParts<V>(
        LeaseOptions<V> options, LeaseHoldings<V> holdings, LeaseStore store, Workers workers, Lane game, Log log) {}
