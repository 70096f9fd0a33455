package dev.craftbus;

import static java.util.Objects.requireNonNull;

import dev.craftbus.internal.leases.Keeper;
import dev.craftbus.internal.leases.LeaseOptions;
import dev.craftbus.internal.leases.Rows;
import java.sql.Connection;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import javax.sql.DataSource;

/**
 * One server at a time owns a key, and only the owner can save it. The table decides that, and the bus makes it
 * fast. It is safe from any thread, and only {@link #close} waits.
 *
 * <p>Loads and saves run on up to 16 threads for each {@code DataSource}, and its futures complete on others.
 *
 * @param <V> the data of a key
 */
public final class Leases<V> implements AutoCloseable {
    /** Reads a key's data. It may run again after a deadlock. */
    @FunctionalInterface
    public interface Load<V> {
        /** It must use only {@code transaction}, and neither commit nor close it. */
        V load(Connection transaction, String key) throws Exception;
    }

    /** Writes a key's data. It may run again after a failure. */
    @FunctionalInterface
    public interface Save<V> {
        /** It must use only {@code transaction}, and neither commit nor close it. */
        void save(Connection transaction, String key, V value) throws Exception;
    }

    private final Keeper<V> keeper;

    private Leases(Keeper<V> keeper) {
        this.keeper = keeper;
    }

    /** {@code name} is what is leased, such as "inventory". The database is MariaDB, MySQL or SQLite. */
    public static <V> Builder<V> builder(MessageBus bus, DataSource database, String name) {
        if (name == null || !name.matches("[a-z0-9_.-]{1,64}"))
            throw new IllegalArgumentException(
                    "The name of leases must be 1 to 64 of a-z, 0-9, \"_\", \".\" and \"-\"");
        return new Builder<>(requireNonNull(bus, "bus"), requireNonNull(database, "database"), name);
    }

    /**
     * Completes once the old owner has saved, and this has loaded. Cancel the future if the player quits meanwhile: a
     * lease that lands after that is let go unsaved.
     */
    public CompletableFuture<Lease<V>> acquire(String key) {
        return keeper.acquire(key);
    }

    /** Like {@link #acquire}, but empty if a living server has or awaits the lease, and that server is left in peace. */
    public CompletableFuture<Optional<Lease<V>>> tryAcquire(String key) {
        return keeper.tryAcquire(key);
    }

    /** Stores a letter for the key's owner, now or to come. It fails with {@code SAVE_UNKNOWN} if the database does. */
    public CompletableFuture<Void> post(String key, String payload) {
        return keeper.post(key, payload);
    }

    /** The same, and safe to repeat: a letter with an {@code id} that the key has had already adds nothing. */
    public CompletableFuture<Void> post(String key, String payload, String id) {
        return keeper.post(key, payload, id);
    }

    /**
     * Releases every lease, asking their sources on this thread, and waits for the saves and posts, even on an interrupted thread.
     * It gives up on a save that fails once no save has succeeded for {@code takeOverAfter}. Call it before
     * {@link MessageBus#unregister}.
     *
     * @throws CraftbusException with {@code SAVE_FAILED}, {@code SAVE_UNKNOWN} or {@code LEASE_LOST}, if any could not be saved
     */
    @Override
    public void close() {
        keeper.close();
    }

    /** The options of leases. It needs {@link #load}, {@link #save} and {@link #executor}. */
    public static final class Builder<V> {
        private static final Duration MAX_WAIT = Duration.ofDays(12);

        private final MessageBus bus;
        private final DataSource database;
        private final String name;
        private Load<V> load;
        private Save<V> save;
        private Executor executor;
        private long takeOverMs = 10_000;
        private long checkEveryMs = Rows.CHECK_MS;

        private Builder(MessageBus bus, DataSource database, String name) {
            this.bus = bus;
            this.database = database;
            this.name = name;
        }

        /** Reads a key, inside the transaction that takes its lease. */
        public Builder<V> load(Load<V> load) {
            this.load = requireNonNull(load, "load");
            return this;
        }

        /** Writes a key, inside the transaction that checks its lease. */
        public Builder<V> save(Save<V> save) {
            this.save = requireNonNull(save, "save");
            return this;
        }

        /**
         * The game's thread, where mail is handled and a hand-over takes its snapshot, unless the lease's source has an
         * executor of its own. A task that it drops or refuses is given again.
         */
        public Builder<V> executor(Executor executor) {
            this.executor = requireNonNull(executor, "executor");
            return this;
        }

        /** How long a frozen owner is waited for. Default: 10 seconds. */
        public Builder<V> takeOverAfter(Duration wait) {
            if (wait.compareTo(Duration.ofMillis(1)) < 0 || wait.compareTo(MAX_WAIT) > 0)
                throw new IllegalArgumentException("takeOverAfter must be from 1 ms to 12 days, not " + wait);
            takeOverMs = wait.toMillis();
            return this;
        }

        /** The time between the queries with which this server looks for newcomers and mail while it holds leases. Default: 1 second. */
        public Builder<V> checkEvery(Duration period) {
            if (period.compareTo(Duration.ofMillis(1)) < 0 || period.compareTo(Duration.ofHours(1)) > 0)
                throw new IllegalArgumentException("checkEvery must be from 1 ms to 1 hour, not " + period);
            checkEveryMs = period.toMillis();
            return this;
        }

        /** Makes the leases, which answer newcomers from then on. A bus can have one of each name. */
        public Leases<V> build() {
            if (load == null || save == null || executor == null)
                throw new IllegalStateException("Give load, save and executor");
            var options = new LeaseOptions<>(database, name, load, save, executor, takeOverMs, checkEveryMs);
            return new Leases<>(new Keeper<>(bus.member(), options));
        }
    }
}
