package dev.craftbus;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.craftbus.LeaseDatabase.Transaction;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** The rows of one name in the leases' table. docs/players.md describes it, and later releases must read it unchanged. */
final class LeaseStore {
    private static final String TABLE = "craftbus_leases";
    private static final String WHERE = " WHERE name = ? AND `key` = ?";
    private static final String MYSQL_COLUMNS = """
            (name VARBINARY(64) NOT NULL, `key` VARBINARY(255) NOT NULL, owner VARCHAR(255) CHARACTER SET utf8mb4,
            token BIGINT NOT NULL, ticket BIGINT NOT NULL, PRIMARY KEY (name, `key`)) ENGINE = InnoDB""";
    private static final String SQLITE_COLUMNS = """
            (name TEXT NOT NULL, `key` TEXT NOT NULL, owner TEXT,
            token INTEGER NOT NULL, ticket INTEGER NOT NULL, PRIMARY KEY (name, `key`))""";
    private static final int KEYS_PER_QUERY = 500;

    /**
     * @param owner a server id, or null if it is free
     * @param token the ticket with which the last owner took it
     * @param ticket the last that was given out. Only its holder may take the lease, so the later of two newcomers wins
     */
    record Row(String owner, long token, long ticket) {}

    enum Ticket {
        TAKE_NEXT,
        AS_IT_IS
    }

    interface Work<T> {
        T run(Locked locked) throws Exception;
    }

    /** One row, inside a transaction. */
    final class Locked {
        final Row row;
        final Connection connection;
        private final Transaction transaction;
        private final String id;

        private Locked(Transaction transaction, String id) throws SQLException {
            this.transaction = transaction;
            this.id = id;
            connection = transaction.connection;
            row = select(transaction, List.of(id), transaction.isSqlite ? "" : " FOR UPDATE")
                    .getOrDefault(id, new Row(null, 0, 0));
        }

        void take(String owner) throws Exception {
            String sql = "UPDATE " + TABLE + " SET owner = ?, token = ticket" + WHERE;
            transaction.execute(sql, owner, transaction.exact(name), transaction.exact(id));
        }

        void free() throws Exception {
            String sql = "UPDATE " + TABLE + " SET owner = NULL" + WHERE;
            transaction.execute(sql, transaction.exact(name), transaction.exact(id));
        }
    }

    private final LeaseDatabase database;
    private final String name;
    private volatile boolean created;

    LeaseStore(LeaseDatabase database, String name) {
        this.database = database;
        this.name = name;
    }

    /** Runs the work with the row locked. */
    <T> CompletableFuture<T> locked(String id, Ticket ticket, Work<T> work) {
        return database.transaction(transaction -> {
            if (!created) create(transaction);
            // JDBC has no BEGIN IMMEDIATE, and a write takes the same lock.
            if (transaction.isSqlite) transaction.execute("UPDATE " + TABLE + " SET ticket = ticket WHERE 0");
            else transaction.limitIdling();
            if (ticket == Ticket.TAKE_NEXT) {
                String sql = "INSERT INTO " + TABLE + " (name, `key`, token, ticket) VALUES (?, ?, 0, 1) "
                        + (transaction.isSqlite ? "ON CONFLICT (name, `key`) DO UPDATE SET" : "ON DUPLICATE KEY UPDATE")
                        + " ticket = ticket + 1";
                transaction.execute(sql, transaction.exact(name), transaction.exact(id));
            }
            return work.run(new Locked(transaction, id));
        });
    }

    /** As last committed. It waits for no row's lock. */
    CompletableFuture<Map<String, Row>> read(List<String> ids) {
        return database.transaction(transaction -> {
            var rows = new HashMap<String, Row>();
            for (int at = 0; at < ids.size(); at += KEYS_PER_QUERY)
                rows.putAll(select(transaction, ids.subList(at, Math.min(ids.size(), at + KEYS_PER_QUERY)), ""));
            return rows;
        });
    }

    private Map<String, Row> select(Transaction transaction, List<String> ids, String lock) throws SQLException {
        String sql = "SELECT owner, token, ticket, `key` FROM " + TABLE + " WHERE name = ? AND `key` IN ("
                + String.join(",", Collections.nCopies(ids.size(), "?")) + ")" + lock;
        try (var statement = transaction.connection.prepareStatement(sql)) {
            statement.setObject(1, transaction.exact(name));
            for (int i = 0; i < ids.size(); i++) statement.setObject(i + 2, transaction.exact(ids.get(i)));
            var rows = new HashMap<String, Row>();
            try (var found = statement.executeQuery()) {
                while (found.next()) {
                    var row = new Row(found.getString(1), found.getLong(2), found.getLong(3));
                    rows.put(new String(found.getBytes(4), UTF_8), row);
                }
            }
            return rows;
        }
    }

    /** An account that may not create tables can use one that an admin has made. */
    private void create(Transaction transaction) throws Exception {
        try {
            transaction.execute("SELECT ticket FROM " + TABLE + " LIMIT 0");
        } catch (SQLException missing) {
            transaction.execute("CREATE TABLE IF NOT EXISTS " + TABLE + " "
                    + (transaction.isSqlite ? SQLITE_COLUMNS : MYSQL_COLUMNS));
        }
        transaction.connection.commit();
        created = true;
    }
}
