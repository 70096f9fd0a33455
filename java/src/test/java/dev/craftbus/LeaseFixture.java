package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.craftbus.internal.leases.Rows;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.io.TempDir;
import org.sqlite.SQLiteDataSource;
import org.sqlite.jdbc4.JDBC4Connection;

/** Game servers that lease players' items, over one SQLite file and the real relay. */
public abstract class LeaseFixture extends RelayFixture {
    /** Past any test's time, so that a hand-over which ends has not waited for it. */
    static final long NEVER_MS = 600_000;

    interface Step {
        void run() throws Exception;
    }

    final class Server {
        final ExecutorService main = Executors.newSingleThreadExecutor(Daemons.named("game"));
        final List<String> saved = new CopyOnWriteArrayList<>();
        final AtomicInteger loads = new AtomicInteger();
        final MessageBus bus;
        final Leases<String> leases;
        volatile Step onConnect = () -> {};
        volatile Step onLoad = () -> {};
        volatile Step onSave = () -> {};
        volatile Step onCommitted = () -> {};

        Server(RelayLink link, String id, long takeOverMs) {
            this(link, id, takeOverMs, Rows.CHECK_MS);
        }

        /** As in a Paper plugin, the game's thread runs the bus's handlers too. */
        Server(RelayLink link, String id, long takeOverMs, long checkEveryMs) {
            bus = join(builder(link, id).executor(main));
            var source = new SQLiteDataSource() {
                @Override
                public Connection getConnection() throws SQLException {
                    perform(onConnect);
                    return new JDBC4Connection(url(), file(), new Properties()) {
                        @Override
                        public void commit() throws SQLException {
                            super.commit();
                            perform(onCommitted);
                        }

                        @Override
                        public void close() throws SQLException {
                            if (!getAutoCommit()) leftInTransaction.incrementAndGet();
                            super.close();
                        }
                    };
                }
            };
            leases = Leases.<String>builder(bus, source, "items")
                    .load((transaction, key) -> {
                        loads.incrementAndGet();
                        onLoad.run();
                        return itemOf(transaction, key);
                    })
                    .save((transaction, key, item) -> {
                        onSave.run();
                        query(transaction, "REPLACE INTO items VALUES ('" + key + "', '" + item + "')");
                        saved.add(item);
                    })
                    .executor(main)
                    .takeOverAfter(Duration.ofMillis(takeOverMs))
                    .checkEvery(Duration.ofMillis(checkEveryMs))
                    .build();
            servers.add(this);
        }

        Lease<String> acquire() {
            return leases.acquire("alex").join();
        }

        /** Holds up the game's thread until the result is completed. */
        CompletableFuture<Void> stall() {
            var over = new CompletableFuture<Void>();
            main.execute(over::join);
            return over;
        }
    }

    @TempDir
    Path folder;

    private final AtomicInteger leftInTransaction = new AtomicInteger();
    private final List<Server> servers = new ArrayList<>();

    @BeforeEach
    void createItems() throws SQLException {
        query("PRAGMA journal_mode = WAL");
        query("CREATE TABLE items (id TEXT PRIMARY KEY, item TEXT)");
    }

    @AfterEach
    void closeLeases() {
        for (Server server : servers) {
            server.leases.close();
            server.main.shutdownNow();
        }
        assertEquals(0, leftInTransaction.get());
    }

    Server server(String id) {
        return server(id, NEVER_MS);
    }

    Server server(String id, long takeOverMs) {
        return new Server(relay.link(), id, takeOverMs);
    }

    String stored(String key) throws SQLException {
        return query("SELECT item FROM items WHERE id = '" + key + "'");
    }

    /** The owner, token and ticket of the only lease. */
    String row() throws SQLException {
        return query("SELECT concat_ws(' ', owner, token, ticket) FROM craftbus_leases");
    }

    /** Returns once owners have said this many times in all that they have no final snapshot yet. */
    void awaitStalled(int answers) throws Exception {
        until(() -> Long.parseLong(query("SELECT sum(stalled) FROM craftbus_lease_answers")) >= answers);
    }

    String query(String sql) throws SQLException {
        try (var connection = DriverManager.getConnection(url())) {
            return query(connection, sql);
        }
    }

    /** Runs the step while the statement's connection is still open. */
    void query(String sql, Step meanwhile) throws Exception {
        try (var connection = DriverManager.getConnection(url())) {
            query(connection, sql);
            meanwhile.run();
        }
    }

    public static void until(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) Thread.sleep(5);
    }

    static Step failing(String why) {
        return () -> {
            throw new SQLException(why);
        };
    }

    private String file() {
        return folder.resolve("network.db").toString();
    }

    private String url() {
        return "jdbc:sqlite:" + file();
    }

    private static void perform(Step step) throws SQLException {
        try {
            step.run();
        } catch (Exception error) {
            throw new SQLException(error.getMessage(), error);
        }
    }

    private static String itemOf(Connection connection, String key) throws SQLException {
        return query(connection, "SELECT coalesce((SELECT item FROM items WHERE id = '" + key + "'), 'none')");
    }

    private static String query(Connection connection, String sql) throws SQLException {
        try (var statement = connection.createStatement()) {
            if (!statement.execute(sql)) return null;
            var rows = statement.getResultSet();
            return rows.next() ? rows.getString(1) : null;
        }
    }
}
