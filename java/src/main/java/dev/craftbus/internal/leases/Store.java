package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Pool.Kind;
import dev.craftbus.internal.leases.Rows.Row;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** The steps of a lease's life in the database, each as one job on the pool. */
final class Store {
    /** A save may think for this long between two statements, however short {@code takeOverAfter} is. */
    private static final long MIN_IDLE_MS = 5000;
    /** For a job, beyond the time that a frozen owner can hold it up. */
    private static final long WORK_MS = 30_000;

    private static final int MAX_TRIES = 20;
    private static final long MAX_RETRY_MS = 200;
    /** A deadlock, and MariaDB's refusal of a write to a row that has changed since the transaction's snapshot. */
    private static final Set<Integer> CONFLICTS = Set.of(1213, 1020);

    enum Outcome {
        WRITTEN,
        /** The lease has been let go, and nobody has had it since. */
        FREED,
        /** Another has had the lease since. */
        TAKEN
    }

    /** {@code from} is the owner that the lease was forced from, or null. */
    record Taken<V>(V value, String from) {}

    interface Load<V> {
        V run(Connection transaction) throws Exception;
    }

    interface Write {
        void run(Connection transaction, MailRows mail) throws Exception;
    }

    interface MailWork<T> {
        T run(MailRows rows) throws Exception;
    }

    interface Check {
        void run(Rows rows) throws Exception;
    }

    private interface Step<T> {
        T run(Rows rows, Connection transaction) throws Exception;
    }

    private final Pool pool;
    private final Workers workers;
    private final String name;
    private final String serverId;
    private final long checkEvery;
    private final long idleMs;
    private final int limitMs;
    private volatile boolean hasTables;
    private CompletableFuture<?> lastRetry = completedFuture(null);

    Store(Pool pool, Workers workers, LeaseOptions<?> options, String serverId) {
        this.pool = pool;
        this.workers = workers;
        name = options.name();
        this.serverId = serverId;
        checkEvery = options.checkEveryMs();
        idleMs = Math.max(MIN_IDLE_MS, options.takeOverMs());
        limitMs = Math.toIntExact(idleMs + WORK_MS);
    }

    /** Takes the next ticket, and gives the row that then has it. */
    CompletableFuture<Row> takeTicket(String id) {
        return statements((rows, connection) -> {
            for (int tries = 0; tries < MAX_TRIES; tries++) {
                Row row = rows.read(id);
                if (rows.raiseTicket(id, row)) return row.withNextTicket();
            }
            throw new CraftbusException(Code.LEASE_LOST, "Other calls keep asking for the same lease");
        });
    }

    CompletableFuture<Row> knock(String id) {
        return statements((rows, connection) -> rows.knock(id));
    }

    <T> CompletableFuture<T> mail(MailWork<T> work) {
        return statements((rows, connection) -> work.run(rows.mail));
    }

    /**
     * Takes the lease and loads, or gives null. {@code mayForce} says whether to take it from the owner in the locked row.
     * If that is null, only a free lease is taken. {@code token} is the ticket, or the next for a caller that has taken none.
     */
    <V> CompletableFuture<Taken<V>> take(String id, long ticket, long token, Predicate<Row> mayForce, Load<V> load) {
        return transaction((rows, transaction) -> {
            String from = null;
            if (mayForce != null) {
                Row row = rows.lock(id);
                if (!mayForce.test(row)) return null;
                from = row.owner();
            }
            if (!rows.take(id, ticket, token, from, serverId)) return null;
            V value = load.run(transaction);
            if (checkEvery > Rows.CHECK_MS) rows.statePace(id, token, checkEvery);
            return new Taken<>(value, from);
        });
    }

    /** Runs the write with the row locked, if the lease with this token is still held, and frees the row too if {@code last}. */
    CompletableFuture<Outcome> write(String id, long token, boolean last, Write write) {
        return transaction((rows, transaction) -> {
            // Some pools count only rows whose values change, and then a lock that succeeds counts none.
            if (!rows.lockOwn(id, token, serverId, last)) {
                Row row = rows.read(id);
                if (row.token() == token && row.owner() == null) return Outcome.FREED;
                if (last || row.token() != token || !serverId.equals(row.owner())) return Outcome.TAKEN;
            }
            write.run(transaction, rows.mail);
            return Outcome.WRITTEN;
        });
    }

    /** Goes before all other work, and waits for no lock on a lease's row. */
    CompletableFuture<Void> check(Check check) {
        return pool.run(
                Kind.CHECK,
                limitMs,
                (connection, result) -> connection.statements(limitMs, () -> {
                    check.run(new Rows(connection, name));
                    return null;
                }));
    }

    /** Each statement of the step commits by itself. The tables are made first, if they are missing. */
    private <T> CompletableFuture<T> statements(Step<T> step) {
        return retrying((connection, result) -> connection.statements(limitMs, () -> {
            if (!hasTables) Tables.create(connection);
            hasTables = true;
            return step.run(new Rows(connection, name), connection.jdbc);
        }));
    }

    private <T> CompletableFuture<T> transaction(Step<T> step) {
        return retrying((connection, result) -> connection.transaction(limitMs, idleMs, () -> {
            T value = step.run(new Rows(connection, name), connection.jdbc);
            // The key's next save may have run since the time was up, and this one must not land after it.
            if (result.isDone()) throw new InterruptedException();
            return value;
        }));
    }

    private <T> CompletableFuture<T> retrying(Pool.Work<T> work) {
        return pool.run(Kind.JOB, limitMs, work).exceptionallyCompose(error -> retry(work, error, 1));
    }

    /** Work that has lost a conflict runs again, one at a time, since the losers would otherwise meet again. */
    private <T> CompletableFuture<T> retry(Pool.Work<T> work, Throwable error, int failures) {
        if (!isConflict(error) || failures >= MAX_TRIES) return failedFuture(error);
        return workers.pause(Backoff.millis(failures, MAX_RETRY_MS))
                .thenCompose(over -> afterLastRetry(work))
                .exceptionallyCompose(next -> retry(work, next, failures + 1));
    }

    private synchronized <T> CompletableFuture<T> afterLastRetry(Pool.Work<T> work) {
        CompletableFuture<T> result =
                lastRetry.thenComposeAsync(before -> pool.run(Kind.JOB, limitMs, work), workers::soon);
        lastRetry = result.handle((value, error) -> null);
        return result;
    }

    /** A {@code save} may wrap the driver's error in its own. */
    private static boolean isConflict(Throwable error) {
        return Stream.iterate(error, cause -> cause != null, Throwable::getCause)
                .limit(10)
                .anyMatch(cause -> cause instanceof SQLException failure && CONFLICTS.contains(failure.getErrorCode()));
    }
}
