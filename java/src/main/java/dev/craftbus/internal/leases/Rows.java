package dev.craftbus.internal.leases;

import static dev.craftbus.internal.leases.Tables.ANSWERS;
import static dev.craftbus.internal.leases.Tables.LEASES;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/** The statements on the leases of one name, on one connection. */
public final class Rows {
    /** The default {@code checkEvery}. A newcomer expects it of every owner that has not stated a longer one. */
    public static final long CHECK_MS = 1000;

    private static final String ROW = " WHERE name = ? AND `key` = ?";
    private static final int OUT_OF_RANGE = 1690;

    /** An owner's word to a newcomer. Each has a column of its name, which counts how often it has been given. */
    enum Answer {
        /** The final save only waits for its turn. */
        SAVING,
        /** The final save has no snapshot, or has failed. */
        STALLED
    }

    /**
     * @param knocks how often {@code tryAcquire} has asked whether anyone lives who has or awaits the lease
     * @param heard what {@code knocks} was when such a server last answered
     */
    record Answers(long saving, long stalled, long knocks, long heard) {
        /** For a key that has no row of answers yet. */
        static final Answers NONE = new Answers(0, 0, 0, 0);
    }

    /**
     * @param owner a server id, or null if the lease is free
     * @param token the ticket with which the last owner took the lease
     * @param ticket the last that was given out. Only its holder may take the lease, so the later of two newcomers wins
     * @param checkEvery the owner's, in milliseconds
     * @param mail the digest of the waiting letters, which is 0 for none. It is -1 until the key has a row
     */
    record Row(String owner, long token, long ticket, Answers answers, long checkEvery, long mail) {
        static final Row NONE = new Row(null, 0, 0, Answers.NONE, CHECK_MS, -1);

        Row withNextTicket() {
            return new Row(owner, token, ticket + 1, answers, checkEvery, mail);
        }

        /** Nobody has the lease, and nobody has taken a ticket for it since it was let go. */
        boolean isIdle() {
            return owner == null && token == ticket;
        }
    }

    final MailRows mail;
    private final BorrowedConnection connection;
    private final Object name;

    Rows(BorrowedConnection connection, String name) {
        this.connection = connection;
        this.name = connection.exact(name);
        mail = new MailRows(connection, name);
    }

    /** As last committed. It waits for no row's lock. */
    Map<String, Row> read(List<String> ids) throws SQLException, InterruptedException {
        String sql = "SELECT l.`key`, l.owner, l.token, l.ticket, a.saving, a.stalled, a.token, a.check_every,"
                + " a.knocks, a.heard, " + mail.digest() + " FROM "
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
        addAnswersIfMissing(id, row);
        if (row == Row.NONE) return addLease(id, 1);
        String raise = "UPDATE " + LEASES + " SET ticket = ticket + 1" + ROW + " AND token = ? AND ticket = ?";
        return connection.change(raise, name, connection.exact(id), row.token(), row.ticket()) > 0;
    }

    /** Knocks unless the lease is idle, and returns the row from before the knock. It takes no ticket. */
    Row knock(String id) throws SQLException, InterruptedException {
        Row row = read(id);
        addAnswersIfMissing(id, row);
        if (row == Row.NONE) addLease(id, 0);
        if (!row.isIdle()) setAnswers("knocks = knocks + 1", List.of(id));
        return row;
    }

    Row lock(String id) throws SQLException, InterruptedException {
        connection.change("UPDATE " + LEASES + " SET ticket = ticket" + ROW, name, connection.exact(id));
        return read(id);
    }

    /** Takes the lease if the ticket is the last, and if {@code found} is still the row's owner. Null stands for nobody. */
    boolean take(String id, long ticket, long token, String found, String owner)
            throws SQLException, InterruptedException {
        Object key = connection.exact(id);
        String assignment = "owner = ?, token = ?, ticket = ?";
        if (found == null)
            return fenced(assignment, "ticket = ?", "owner IS NULL", owner, token, token, name, key, ticket);
        return fenced(assignment, "ticket = ? AND owner = ?", "1", owner, token, token, name, key, ticket, found);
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

    void answerKnocks(List<String> ids) throws SQLException, InterruptedException {
        setAnswers("heard = knocks", ids);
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

    private void addAnswersIfMissing(String id, Row row) throws SQLException, InterruptedException {
        String columns = " (name, `key`, saving, stalled, knocks, heard, token, check_every)";
        if (row.answers() == Answers.NONE) add(id, ANSWERS + columns + " VALUES (?, ?, 0, 0, 0, 0, 0, 0)");
    }

    private boolean addLease(String id, int ticket) throws SQLException, InterruptedException {
        return add(id, LEASES + " (name, `key`, token, ticket) VALUES (?, ?, 0, " + ticket + ")");
    }

    private boolean add(String id, String into) throws SQLException, InterruptedException {
        String insert = connection.isSqlite ? "INSERT OR IGNORE INTO " : "INSERT IGNORE INTO ";
        return connection.change(insert + into, name, connection.exact(id)) > 0;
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
        Answers answers = found.getObject(5) == null
                ? Answers.NONE
                : new Answers(found.getLong(5), found.getLong(6), found.getLong(9), found.getLong(10));
        long checkEvery = Math.max(CHECK_MS, found.getLong(7) == token ? found.getLong(8) : 0);
        var row = new Row(found.getString(2), token, found.getLong(4), answers, checkEvery, found.getLong(11));
        return Map.entry(new String(found.getBytes(1), UTF_8), row);
    }
}
