package dev.craftbus.internal.leases;

import dev.craftbus.Leases;
import java.sql.Connection;
import java.util.concurrent.Executor;
import javax.sql.DataSource;

/** A builder's choices. */
public record LeaseOptions<V>(
        DataSource source,
        String name,
        Leases.Load<V> loader,
        Leases.Save<V> saver,
        Executor executor,
        long takeOverMs,
        long checkEveryMs) {
    V load(Connection transaction, String key) throws Exception {
        return loader.load(transaction, key);
    }

    void save(Connection transaction, String key, V value) throws Exception {
        saver.save(transaction, key, value);
    }

    String describe(String key) {
        return "the " + name + " of " + key;
    }
}
