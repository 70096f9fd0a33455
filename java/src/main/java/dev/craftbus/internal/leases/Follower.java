package dev.craftbus.internal.leases;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Row;
import dev.craftbus.internal.leases.Silence.Word;

/** A newcomer that waits on one key, and is told what the table and the bus say of its owner. */
abstract class Follower {
    final String id;
    final long since = Workers.now();
    /** The row as the newcomer found it. */
    final Row first;

    final Silence silence;

    Follower(String id, Row first, long takeOverMs) {
        this.id = id;
        this.first = first;
        silence = new Silence(first, takeOverMs);
    }

    abstract void hear(Word word);

    abstract void see(Row row);

    /** A read of the row has failed. */
    abstract void failed(Throwable error);
}
