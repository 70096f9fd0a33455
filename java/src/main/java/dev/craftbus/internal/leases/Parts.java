package dev.craftbus.internal.leases;

import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;

/**
 * What the acquisitions and leases of one name share.
 *
 * @param game the way to the builder's executor
 */
record Parts<V>(
        LeaseOptions<V> options,
        Holdings<V> holdings,
        Store store,
        PostOffice postOffice,
        Troubles troubles,
        Workers workers,
        Lane game,
        Log log) {}
