package dev.craftbus.internal.leases;

import static dev.craftbus.internal.leases.MailSchema.BY_STATE;
import static dev.craftbus.internal.leases.MailSchema.MAIL;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.craftbus.Lease.Letter;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** The statements on the letters of one name, on one connection. */
final class MailRows {
    /** Done letters are kept for 30 days, and one more because sessions differ in their time zones. */
    private static final int KEEP_DAYS = 31;
    /** With the next, a statement stays within SQLite's 999 values, and within a packet of 1 MB. */
    private static final int LETTERS_PER_INSERT = 200;

    private static final int BYTES_PER_INSERT = 300_000;
    private static final int LETTERS_PER_DELETE = 1000;
    /** It makes the digest depend on the count of letters, as well as on the sum of their numbers. */
    private static final long DIGEST_STEP = 1L << 32;

    private final BorrowedConnection connection;
    private final Object name;
    /** Indexes are named, as on a small table MySQL would rather scan, and then lock the rows and gaps of everyone's mail. */
    private final String byState;

    MailRows(BorrowedConnection connection, String name) {
        this.connection = connection;
        this.name = connection.exact(name);
        byState = MAIL + (connection.isSqlite ? " m INDEXED BY %s" : " m FORCE INDEX (%s)").formatted(BY_STATE);
    }

    /** One number for a set of waiting letters. A highest number would not do, since letters may commit out of order. */
    static long digestOf(List<Long> seqs) {
        return seqs.stream().mapToLong(seq -> seq + DIGEST_STEP).sum();
    }

    /** An expression for {@link #digestOf} the waiting letters of the lease row {@code l}. It is NULL for none. */
    String digest() {
        return "(SELECT SUM(m.seq + " + DIGEST_STEP + ") FROM " + byState
                + " WHERE m.done_at IS NULL AND m.name = l.name AND m.lease_key = l.`key`)";
    }

    /** The key's first waiting letters by their numbers: as many as are {@code known}, which are null, and {@code more}. */
    NavigableMap<Long, Letter> list(String id, List<Long> known, int more) throws SQLException, InterruptedException {
        String sql = """
                SELECT seq, CAST(id AS %1$s), CASE WHEN seq NOT IN (%2$s) THEN CAST(payload AS %1$s) END FROM %3$s \
                WHERE done_at IS NULL AND name = ? AND lease_key = ? ORDER BY seq LIMIT %4$s""".formatted(
                        connection.isSqlite ? "BLOB" : "BINARY",
                        known.isEmpty() ? "0" : listOf(known),
                        byState,
                        known.size() + more);
        Set<Long> unread = Set.copyOf(known);
        var listed = new TreeMap<Long, Letter>();
        connection.select(sql, new Object[] {name, connection.exact(id)}, row -> {
            long seq = row.getLong(1);
            return listed.put(seq, unread.contains(seq) ? null : new Letter(textOf(row, 2), textOf(row, 3)));
        });
        return listed;
    }

    void insert(List<Outgoing> letters) throws SQLException, InterruptedException {
        var values = new ArrayList<Object>();
        int rows = 0;
        long bytes = 0;
        for (Iterator<Outgoing> rest = letters.iterator(); rest.hasNext(); ) {
            Outgoing letter = rest.next();
            byte[] id = letter.id().getBytes(UTF_8), payload = letter.payload().getBytes(UTF_8);
            values.addAll(List.of(name, connection.exact(letter.key()), id, payload));
            bytes += letter.key().length() + id.length + payload.length;
            if (++rows < LETTERS_PER_INSERT && bytes < BYTES_PER_INSERT && rest.hasNext()) continue;
            connection.change("INSERT INTO " + MAIL + " (name, `key`, id, payload) " + marks(rows), values.toArray());
            values.clear();
            bytes = rows = 0;
        }
    }

    /** It may be repeated, after a commit whose answer was lost. */
    void store(Ledger.Changes changes) throws SQLException, InterruptedException {
        String table = connection.isSqlite ? MAIL : MAIL + " FORCE INDEX (PRIMARY)";
        if (!changes.done().isEmpty())
            connection.change("UPDATE " + table + " SET done_at = CURRENT_TIMESTAMP WHERE seq IN ("
                    + listOf(changes.done()) + ")");
        insert(changes.posted());
    }

    /** Deletes some of the done letters whose time is up, whatever their name. True if there may be more. */
    boolean prune() throws SQLException, InterruptedException {
        String expiry = connection.isSqlite ? "datetime('now', '-%s days')" : "CURRENT_TIMESTAMP - INTERVAL %s DAY";
        String find = "SELECT seq FROM " + byState + " WHERE done_at < " + expiry.formatted(KEEP_DAYS);
        List<Long> old = connection.select(find + " LIMIT " + LETTERS_PER_DELETE, new Object[0], row -> row.getLong(1));
        String delete =
                connection.isSqlite ? "DELETE FROM " + MAIL : "DELETE m FROM " + MAIL + " m FORCE INDEX (PRIMARY)";
        if (!old.isEmpty()) connection.change(delete + " WHERE seq IN (" + listOf(old) + ")");
        return old.size() == LETTERS_PER_DELETE;
    }

    /** An old SQLite takes only one row after VALUES, and its trigger drops the repeats. */
    private String marks(int rows) {
        // An old driver would store an emoji that it is given as text wrongly, and gives null for no bytes.
        String row = "SELECT ?, ?, CAST(? AS TEXT), CAST(COALESCE(?, '') AS TEXT)";
        if (connection.isSqlite) return String.join(" UNION ALL ", Collections.nCopies(rows, row));
        return "VALUES " + String.join(",", Collections.nCopies(rows, "(?, ?, ?, ?)"))
                + " ON DUPLICATE KEY UPDATE id = id";
    }

    private static String listOf(List<Long> seqs) {
        return seqs.stream().map(String::valueOf).collect(Collectors.joining(","));
    }

    /** An old SQLite driver gives null for no bytes. */
    private static String textOf(ResultSet row, int column) throws SQLException {
        return new String(Objects.requireNonNullElse(row.getBytes(column), new byte[0]), UTF_8);
    }
}
