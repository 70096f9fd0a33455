package example;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.sql.DataSource;

/** The plugin's three tables, in SQLite, MySQL or MariaDB. Every method blocks. */
final class Database implements AutoCloseable {
    private static final long FIRST_COINS = 100;

    private final HikariDataSource pool = new HikariDataSource();

    Database(String url) {
        pool.setJdbcUrl(url);
    }

    DataSource pool() {
        return pool;
    }

    void createTables() throws SQLException {
        try (var connection = pool.getConnection();
                var statement = connection.createStatement()) {
            statement.execute("CREATE TABLE IF NOT EXISTS example_hats (uuid CHAR(36) PRIMARY KEY, hat VARCHAR(32))");
            statement.execute("CREATE TABLE IF NOT EXISTS example_items (uuid CHAR(36) PRIMARY KEY, items LONGBLOB)");
            statement.execute("CREATE TABLE IF NOT EXISTS example_coins (uuid CHAR(36) PRIMARY KEY, coins BIGINT)");
        }
    }

    Map<String, String> readHats(List<String> uuids) throws SQLException {
        String marks = String.join(",", Collections.nCopies(uuids.size(), "?"));
        try (var connection = pool.getConnection();
                var query = connection.prepareStatement(
                        "SELECT uuid, hat FROM example_hats WHERE uuid IN (" + marks + ")")) {
            for (int at = 0; at < uuids.size(); at++) query.setString(at + 1, uuids.get(at));
            var hats = new HashMap<String, String>();
            for (var rows = query.executeQuery(); rows.next(); ) hats.put(rows.getString(1), rows.getString(2));
            return hats;
        }
    }

    void writeHat(String uuid, String hat) throws SQLException {
        try (var connection = pool.getConnection()) {
            write(connection, "REPLACE INTO example_hats VALUES (?, ?)", uuid, hat);
        }
    }

    /** Null for a player who has never been saved. */
    static byte[] readItems(Connection transaction, String uuid) throws SQLException {
        try (var query = transaction.prepareStatement("SELECT items FROM example_items WHERE uuid = ?")) {
            query.setString(1, uuid);
            var rows = query.executeQuery();
            return rows.next() ? rows.getBytes(1) : null;
        }
    }

    static void writeItems(Connection transaction, String uuid, byte[] items) throws SQLException {
        write(transaction, "REPLACE INTO example_items VALUES (?, ?)", uuid, items);
    }

    static long readCoins(Connection transaction, String uuid) throws SQLException {
        try (var query = transaction.prepareStatement("SELECT coins FROM example_coins WHERE uuid = ?")) {
            query.setString(1, uuid);
            var rows = query.executeQuery();
            return rows.next() ? rows.getLong(1) : FIRST_COINS;
        }
    }

    static void writeCoins(Connection transaction, String uuid, long coins) throws SQLException {
        write(transaction, "REPLACE INTO example_coins VALUES (?, ?)", uuid, coins);
    }

    @Override
    public void close() {
        pool.close();
    }

    private static void write(Connection connection, String sql, String uuid, Object value) throws SQLException {
        try (var statement = connection.prepareStatement(sql)) {
            statement.setString(1, uuid);
            statement.setObject(2, value);
            statement.executeUpdate();
        }
    }
}
