package dev.craftbus.internal.leases;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.craftbus.internal.base.Log;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;

/** A connection that leases have borrowed for one job. It goes back to its pool as it came, or not at all. */
final class BorrowedConnection {
    /** The words of every sqlite-jdbc. Old ones give no error code. */
    private static final Pattern SQLITE_BUSY = Pattern.compile("database (is )?locked");

    private static final long BUSY_PAUSE_MS = 5;
    /** A driver with several hosts fails once, and is then on a new session that still needs its settings back. */
    private static final int RESTORE_TRIES = 2;

    private static final int NO_TIMEOUTS = -1;

    interface Reader<T> {
        T read(ResultSet row) throws SQLException;
    }

    private interface Use<T> {
        T run(PreparedStatement statement) throws SQLException;
    }

    final Connection jdbc;
    final boolean isSqlite;
    private boolean mayBeInTransaction;
    private boolean limitsIdling;

    BorrowedConnection(Connection jdbc) throws SQLException {
        this.jdbc = jdbc;
        String product = jdbc.getMetaData().getDatabaseProductName();
        isSqlite = product.equals("SQLite");
        if (!isSqlite && !product.equals("MariaDB") && !product.equals("MySQL"))
            throw new IllegalArgumentException("Leases need MariaDB, MySQL or SQLite, not " + product);
    }

    /** Each statement of the work commits by itself. */
    <T> T statements(int limitMs, Callable<T> work) throws Exception {
        return withAutoCommit(true, limitMs, work);
    }

    /**
     * Commits if the work returns, and rolls back if not. The database ends a transaction that is silent for {@code idleMs},
     * which frees a frozen owner's locks.
     */
    <T> T transaction(int limitMs, long idleMs, Callable<T> work) throws Exception {
        boolean autoCommit = jdbc.getAutoCommit();
        // A pool's own test query may have left a transaction open, with an old view of the data.
        if (!autoCommit) jdbc.rollback();
        return withAutoCommit(false, limitMs, () -> {
            mayBeInTransaction = true;
            limitsIdling = !isSqlite;
            if (limitsIdling) execute("SET @craftbus_wait = @@wait_timeout, wait_timeout = " + (idleMs + 999) / 1000);
            T value = work.call();
            // Turning autocommit back on commits too, and saves a round trip.
            if (autoCommit && !isSqlite) jdbc.setAutoCommit(true);
            else jdbc.commit();
            mayBeInTransaction = false;
            // This fails on a new session, so a driver that has silently connected again cannot feign a commit.
            if (limitsIdling) execute("SET wait_timeout = @craftbus_wait, @craftbus_wait = NULL");
            limitsIdling = false;
            return value;
        });
    }

    /** For a column that MySQL compares as bytes, whatever the connection's character set. */
    Object exact(String text) {
        return isSqlite ? text : text.getBytes(UTF_8);
    }

    /** Returns the number of rows that the statement changed. */
    int change(String sql, Object... values) throws SQLException, InterruptedException {
        return run(sql, values, PreparedStatement::executeUpdate);
    }

    <T> List<T> select(String sql, Object[] values, Reader<T> reader) throws SQLException, InterruptedException {
        return run(sql, values, statement -> {
            var rows = new ArrayList<T>();
            try (var found = statement.executeQuery()) {
                while (found.next()) rows.add(reader.read(found));
            }
            return rows;
        });
    }

    /** The outcome of the work is known by now, so a failure here is only the pool's loss. */
    static void quietly(AutoCloseable ending) {
        try {
            ending.close();
        } catch (Exception | AbstractMethodError broken) {
            // A driver from before JDBC 4.1 has no abort.
        }
    }

    /** It waits for SQLite's lock until the job is interrupted. */
    private <T> T run(String sql, Object[] values, Use<T> use) throws SQLException, InterruptedException {
        for (; ; Thread.sleep(BUSY_PAUSE_MS)) {
            try (var statement = jdbc.prepareStatement(sql)) {
                for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
                return use.run(statement);
            } catch (SQLException error) {
                if (!isSqlite || !SQLITE_BUSY.matcher(Log.reasonOf(error)).find()) throw error;
            }
        }
    }

    private void execute(String sql) throws SQLException {
        try (var statement = jdbc.createStatement()) {
            statement.execute(sql);
        }
    }

    private <T> T withAutoCommit(boolean wanted, int limitMs, Callable<T> work) throws Exception {
        boolean autoCommit = jdbc.getAutoCommit();
        int networkTimeout = swapNetworkTimeout(limitMs);
        try {
            if (autoCommit != wanted) jdbc.setAutoCommit(wanted);
            return work.call();
        } finally {
            boolean isRestored = false;
            for (int tries = 0; tries < RESTORE_TRIES && !isRestored; tries++)
                isRestored = restore(autoCommit, networkTimeout);
            if (!isRestored) discard();
        }
    }

    private int swapNetworkTimeout(int ms) throws SQLException {
        try {
            int before = jdbc.getNetworkTimeout();
            jdbc.setNetworkTimeout(Runnable::run, ms);
            return before;
        } catch (AbstractMethodError | SQLFeatureNotSupportedException beforeJdbc41) {
            return NO_TIMEOUTS;
        }
    }

    private boolean restore(boolean autoCommit, int networkTimeout) {
        try {
            if (mayBeInTransaction) jdbc.rollback();
            mayBeInTransaction = false;
            // A new session has no variable.
            if (limitsIdling)
                execute(
                        "SET wait_timeout = CAST(COALESCE(@craftbus_wait, @@wait_timeout) AS UNSIGNED), @craftbus_wait = NULL");
            if (jdbc.getAutoCommit() != autoCommit) jdbc.setAutoCommit(autoCommit);
            if (networkTimeout != NO_TIMEOUTS) jdbc.setNetworkTimeout(Runnable::run, networkTimeout);
            return true;
        } catch (SQLException | RuntimeException broken) {
            return false;
        }
    }

    /** An abort alone is not enough: SQLite's driver ignores it, and one with several hosts connects again. */
    private void discard() {
        quietly(() -> jdbc.abort(Runnable::run));
        quietly(() -> jdbc.unwrap(Connection.class).close());
        // A pool evicts a connection once it has seen a call on it fail.
        quietly(() -> execute("SELECT 1"));
    }
}
