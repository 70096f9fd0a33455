package dev.craftbus;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import javax.sql.DataSource;

/** Runs the leases' transactions on threads of its own, and gives each connection back as it was. */
final class LeaseDatabase {
    private static final int THREADS = 8;
    /** A save may think for this long between two statements, however short {@code takeOverAfter} is. */
    private static final long MIN_IDLE_MS = 5000;
    /** For a transaction, beyond the time that a frozen owner can hold it up. */
    private static final long WORK_MS = 30_000;

    private static final int SQLITE_BUSY = 5;
    private static final long BUSY_PAUSE_MS = 5;

    interface Work<T> {
        T run(Transaction transaction) throws Exception;
    }

    final class Transaction {
        final Connection connection;
        final boolean isSqlite;
        private boolean limitsIdling;

        private Transaction(Connection connection) throws SQLException {
            this.connection = connection;
            String product = connection.getMetaData().getDatabaseProductName();
            isSqlite = product.equals("SQLite");
            if (!isSqlite && !product.equals("MariaDB") && !product.equals("MySQL"))
                throw new IllegalArgumentException("Leases need MariaDB, MySQL or SQLite, not " + product);
        }

        /** For a column that MySQL compares as bytes, whatever the connection's character set. */
        Object exact(String text) {
            return isSqlite ? text : text.getBytes(UTF_8);
        }

        /** The database then ends this transaction if it falls silent, which frees a frozen owner's locks. */
        void limitIdling() throws SQLException, InterruptedException {
            execute("SET @craftbus_wait = @@wait_timeout, wait_timeout = " + (idleMs + 999) / 1000);
            limitsIdling = true;
        }

        /** It waits for SQLite's lock until the transaction's time is up. */
        void execute(String sql, Object... values) throws SQLException, InterruptedException {
            for (; ; Thread.sleep(BUSY_PAUSE_MS)) {
                try (var statement = connection.prepareStatement(sql)) {
                    for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
                    statement.execute();
                    return;
                } catch (SQLException error) {
                    if (!isSqlite || error.getErrorCode() != SQLITE_BUSY) throw error;
                }
            }
        }
    }

    private final DataSource source;
    private final Threads threads;
    private final long idleMs;
    private final int limitMs;
    /** Its queue holds at most one job for each key, and one for each newcomer that waits. */
    private final ThreadPoolExecutor pool;

    LeaseDatabase(DataSource source, String name, long takeOverMs, Threads threads) {
        this.source = source;
        this.threads = threads;
        idleMs = Math.max(MIN_IDLE_MS, takeOverMs);
        limitMs = Math.toIntExact(idleMs + WORK_MS);
        pool = new ThreadPoolExecutor(
                THREADS, THREADS, 30, SECONDS, new LinkedBlockingQueue<>(), Threads.named("craftbus-leases-" + name));
        pool.allowCoreThreadTimeOut(true);
    }

    /** Commits if the work returns in time, and rolls back if not. */
    <T> CompletableFuture<T> transaction(Work<T> work) {
        var result = new CompletableFuture<T>();
        var job = new FutureTask<Void>(() -> run(work, result), null);
        Future<?> timer = threads.after(limitMs, () -> {
            String why = "A lease's transaction took over " + limitMs + " ms";
            result.completeExceptionally(new CraftbusException(CraftbusException.Code.TIMEOUT, why));
            job.cancel(true);
            pool.remove(job);
        });
        result.whenComplete((value, error) -> timer.cancel(false));
        try {
            pool.execute(job);
        } catch (RejectedExecutionException stopped) {
            result.completeExceptionally(Leases.closed());
        }
        return result;
    }

    void close(long waitMs) {
        pool.shutdownNow();
        try {
            pool.awaitTermination(waitMs, MILLISECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private <T> void run(Work<T> work, CompletableFuture<T> result) {
        try {
            T value;
            Connection connection = source.getConnection();
            try {
                value = commit(new Transaction(connection), work, result);
            } finally {
                quietly(connection);
            }
            result.complete(value);
        } catch (Throwable error) {
            result.completeExceptionally(error);
        }
    }

    private <T> T commit(Transaction transaction, Work<T> work, Future<T> result) throws Exception {
        Connection connection = transaction.connection;
        boolean autoCommit = connection.getAutoCommit();
        int networkTimeout = connection.getNetworkTimeout();
        boolean committed = false;
        try {
            connection.setNetworkTimeout(Runnable::run, limitMs);
            // A pool's own test query may have left a transaction open, with an old view of the data.
            if (autoCommit) connection.setAutoCommit(false);
            else connection.rollback();
            T value = work.run(transaction);
            // The key's next save may have run since the time was up, and this one must not land after it.
            if (result.isDone()) throw new InterruptedException();
            connection.commit();
            committed = true;
            return value;
        } finally {
            try {
                if (!committed) connection.rollback();
                if (transaction.limitsIdling) transaction.execute("SET wait_timeout = @craftbus_wait");
                connection.setAutoCommit(autoCommit);
                connection.setNetworkTimeout(Runnable::run, networkTimeout);
            } catch (SQLException | RuntimeException broken) {
                // Nobody may borrow it in this state. SQLite's driver ignores an abort.
                if (transaction.isSqlite)
                    quietly(() -> connection.unwrap(Connection.class).close());
                else quietly(() -> connection.abort(Runnable::run));
            }
        }
    }

    private static void quietly(AutoCloseable ending) {
        try {
            ending.close();
        } catch (Exception broken) {
            // The transaction's outcome is known, so this is only the pool's loss.
        }
    }
}
