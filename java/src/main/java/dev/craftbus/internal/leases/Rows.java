package dev.craftbus.internal.leases;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.craftbus.CraftbusException;
import dev.craftbus.internal.base.Log;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The statements on the rows of one name, on one connection. docs/players.md describes the tables, and later releases must
 * read them.
 */
public final class Rows {
    /** The default {@code checkEvery}. A newcomer expects it of every owner that has not stated a longer one. */
    public static final long CHECK_MS = 1000;

    private static final String LEASES = "craftbus_leases";
    /** Answers have their own rows, since a slow or frozen transaction may hold the lock on a lease's row. */
    private static final String ANSWERS = "craftbus_lease_answers";

    private static final String ROW = " WHERE name = ? AND `key` = ?";
    private static final int OUT_OF_RANGE = 1690;

    /** An owner's word to a newcomer. Each has a column of its name, which counts how often it has been given. */
    enum Answer {
        /** The final save only waits for its turn. */
        SAVING,
        /** The final save has no snapshot, or has failed. */
        STALLED
    }

    record Answers(long saving, long stalled) {}

    /**
     * @param owner a server id, or null if the lease is free
     * @param token the ticket with which the last owner took the lease
     * @param ticket the last that was given out. Only its holder may take the lease, so the later of two newcomers wins
     * @param answers null until the key has a row of answers
     * @param checkEvery the owner's, in milliseconds
     */
    record Row(String owner, long token, long ticket, Answers answers, long checkEvery) {
        static final Row NONE = new Row(null, 0, 0, null, CHECK_MS);

        Row withNextTicket() {
            return new Row(owner, token, ticket + 1, answers, checkEvery);
        }
    }

    private final BorrowedConnection connection;
    private final Object name;

    Rows(BorrowedConnection connection, String name) {
        this.connection = connection;
        this.name = connection.exact(name);
    }

    /** An account that may not create tables can use those that an admin has made. */
    void createTables() throws InterruptedException {
        String text = connection.isSqlite ? "TEXT" : "VARCHAR(255) CHARACTER SET utf8mb4";
        String number = connection.isSqlite ? "INTEGER NOT NULL" : "BIGINT NOT NULL";
        create(LEASES, "owner %s, token %2$s, ticket %2$s".formatted(text, number));
        create(ANSWERS, "saving %1$s, stalled %1$s, token %1$s, check_every %1$s".formatted(number));
    }

    /** As last committed. It waits for no row's lock. */
    Map<String, Row> read(List<String> ids) throws SQLException, InterruptedException {
        String sql = "SELECT l.`key`, l.owner, l.token, l.ticket, a.saving, a.stalled, a.token, a.check_every FROM "
                + LEASES + " l LEFT JOIN " + ANSWERS + " a ON a.name = l.name AND a.`key` = l.`key`"
                + " WHERE l.name = ? AND l.`key` IN ";
        var rows = new HashMap<String, Row>();
        for (Object[] values : lists(ids))
            for (var entry : connection.select(sql + marks(values), values, Rows::entryOf))
                rows.put(entry.getKey(), entry.getValue());
        return rows;
    }

    Row read(String id) throws SQLException, InterruptedException {
        return read(List.of(id)).getOrDefault(id, Row.NONE);
    }

    /** Takes the ticket after the one in {@code row}. False if the row has changed since it was read. */
    boolean raiseTicket(String id, Row row) throws SQLException, InterruptedException {
        Object key = connection.exact(id);
        String insert = connection.isSqlite ? "INSERT OR IGNORE INTO " : "INSERT IGNORE INTO ";
        String answers = " (name, `key`, saving, stalled, token, check_every) VALUES (?, ?, 0, 0, 0, 0)";
        if (row.answers() == null) connection.change(insert + ANSWERS + answers, name, key);
        if (row == Row.NONE)
            return connection.change(insert + LEASES + " (name, `key`, token, ticket) VALUES (?, ?, 0, 1)", name, key)
                    > 0;
        String raise = "UPDATE " + LEASES + " SET ticket = ticket + 1" + ROW + " AND token = ? AND ticket = ?";
        return connection.change(raise, name, key, row.token(), row.ticket()) > 0;
    }

    Row lock(String id) throws SQLException, InterruptedException {
        connection.change("UPDATE " + LEASES + " SET ticket = ticket" + ROW, name, connection.exact(id));
        return read(id);
    }

    /** Takes the lease if the ticket is the last, and if {@code found} is still the row's owner. Null stands for nobody. */
    boolean take(String id, long ticket, String found, String owner) throws SQLException, InterruptedException {
        Object key = connection.exact(id);
        String assignment = "owner = ?, token = ticket";
        if (found == null) return fenced(assignment, "ticket = ?", "owner IS NULL", owner, name, key, ticket);
        return fenced(assignment, "ticket = ? AND owner = ?", "1", owner, name, key, ticket, found);
    }

    /** Locks the row, and frees it too if {@code free}. It may say false for a lock that changes no value. */
    boolean lockOwn(String id, long token, String owner, boolean free) throws SQLException, InterruptedException {
        String assignment = free ? "owner = NULL" : "owner = owner";
        return fenced(assignment, "token = ? AND owner = ?", "1", name, connection.exact(id), token, owner);
    }

    void statePace(String id, long token, long checkEvery) throws SQLException, InterruptedException {
        String sql = "UPDATE " + ANSWERS + " SET token = ?, check_every = ?" + ROW;
        connection.change(sql, token, checkEvery, name, connection.exact(id));
    }

    void answer(Answer answer, List<String> ids) throws SQLException, InterruptedException {
        String column = answer.name().toLowerCase(Locale.ROOT);
        setAnswers(column + " = " + column + " + 1", ids);
    }

    /** Returns once these keys' owners could write an answer. A database that blocks writes must not pass for silence. */
    void awaitWritable(List<String> ids) throws SQLException, InterruptedException {
        setAnswers("saving = saving", ids);
    }

    /**
     * Changes a lease's row if {@code fence} and {@code condition} hold. With {@code transactionReplay}, MariaDB's driver
     * runs a broken transaction again and ignores its results, but not its errors. So a fence that fails overflows a sum.
     */
    private boolean fenced(String assignment, String fence, String condition, Object... values)
            throws SQLException, InterruptedException {
        String otherwise = connection.isSqlite ? "0" : Long.MAX_VALUE + " + ticket = 0";
        String guard = " AND CASE WHEN " + fence + " THEN " + condition + " ELSE " + otherwise + " END";
        try {
            return connection.change("UPDATE " + LEASES + " SET " + assignment + ROW + guard, values) > 0;
        } catch (SQLException error) {
            if (error.getErrorCode() != OUT_OF_RANGE) throw error;
            return false;
        }
    }

    private void setAnswers(String assignment, List<String> ids) throws SQLException, InterruptedException {
        for (Object[] values : lists(ids))
            connection.change(
                    "UPDATE " + ANSWERS + " SET " + assignment + " WHERE name = ? AND `key` IN " + marks(values),
                    values);
    }

    /** For each statement, the name and some of the keys. An old SQLite takes 999 values. */
    private List<Object[]> lists(List<String> ids) {
        int most = connection.isSqlite ? 900 : 5000;
        var lists = new ArrayList<Object[]>();
        for (int at = 0; at < ids.size(); at += most) {
            Stream<Object> keys =
                    ids.subList(at, Math.min(ids.size(), at + most)).stream().map(connection::exact);
            lists.add(Stream.concat(Stream.of(name), keys).toArray());
        }
        return lists;
    }

    private static String marks(Object[] nameAndKeys) {
        return "(" + String.join(",", Collections.nCopies(nameAndKeys.length - 1, "?")) + ")";
    }

    private static Map.Entry<String, Row> entryOf(ResultSet found) throws SQLException {
        long token = found.getLong(3);
        Answers answers = found.getObject(5) == null ? null : new Answers(found.getLong(5), found.getLong(6));
        long checkEvery = Math.max(CHECK_MS, found.getLong(7) == token ? found.getLong(8) : 0);
        var row = new Row(found.getString(2), token, found.getLong(4), answers, checkEvery);
        return Map.entry(new String(found.getBytes(1), UTF_8), row);
    }

    private void create(String table, String columns) throws InterruptedException {
        String id = connection.isSqlite
                ? "name TEXT NOT NULL, `key` TEXT NOT NULL"
                : "name VARBINARY(64) NOT NULL, `key` VARBINARY(255) NOT NULL";
        String create = "CREATE TABLE IF NOT EXISTS %s (%s, %s, PRIMARY KEY (name, `key`))%s"
                .formatted(table, id, columns, connection.isSqlite ? "" : " ENGINE = InnoDB");
        try {
            try {
                connection.select("SELECT token FROM " + table + " LIMIT 0", new Object[0], row -> row);
            } catch (SQLException missing) {
                connection.change(create);
            }
        } catch (SQLException cause) {
            String why = "Leases cannot use " + table + ": " + Log.reasonOf(cause)
                    + ". If this account may not make tables, grant it SELECT, INSERT and UPDATE after running: "
                    + create;
            throw (CraftbusException) new CraftbusException(CraftbusException.Code.REFUSED, why).initCause(cause);
        }
    }
}
