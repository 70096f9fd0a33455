package example;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;

/** The truth: each player's hat, in the same table as the Node example's. Every call blocks. */
final class Database {
    private static final String TABLE = "craftbus_example_selections";

    private final String url;

    Database(String url) throws SQLException {
        this.url = url;
        try (var connection = connect();
                var create = connection.createStatement()) {
            create.execute(
                    "CREATE TABLE IF NOT EXISTS " + TABLE + " (uuid CHAR(36) PRIMARY KEY, cosmetic VARCHAR(255))");
        }
    }

    Map<String, String> readAll(Collection<String> uuids) throws SQLException {
        String marks = String.join(",", Collections.nCopies(uuids.size(), "?"));
        String query = "SELECT uuid, cosmetic FROM " + TABLE + " WHERE uuid IN (" + marks + ")";
        try (var connection = connect();
                var select = connection.prepareStatement(query)) {
            int position = 0;
            for (String uuid : uuids) select.setString(++position, uuid);
            var hats = new HashMap<String, String>();
            try (var rows = select.executeQuery()) {
                while (rows.next()) hats.put(rows.getString("uuid"), rows.getString("cosmetic"));
            }
            return hats;
        }
    }

    void write(String uuid, String hat) throws SQLException {
        try (var connection = connect();
                var replace = connection.prepareStatement("REPLACE INTO " + TABLE + " VALUES (?, ?)")) {
            replace.setString(1, uuid);
            replace.setString(2, hat);
            replace.executeUpdate();
        }
    }

    /** Opening a SQLite file is cheap. With a database server, take these from a pool. */
    private Connection connect() throws SQLException {
        return DriverManager.getConnection(url);
    }
}
