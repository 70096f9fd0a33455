import static java.util.concurrent.CompletableFuture.completedFuture;

import com.zaxxer.hikari.HikariDataSource;
import dev.craftbus.*;
import java.io.*;
import java.sql.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Function;

/** The Java counterpart of ../lease-server.ts, which describes it. A fifth argument is its pool's autocommit, and a sixth names a driver from before JDBC 4. */
public class LeaseServer {
    static final Executor GAME = Executors.newSingleThreadExecutor();
    static final HikariDataSource POOL = new HikariDataSource();
    static final Map<String, Leases<String>> LEASES = new HashMap<>();
    static final Map<String, CompletableFuture<Lease<String>>> VISITS = new HashMap<>();
    static final CompletableFuture<Void> INSIDE = new CompletableFuture<>();
    static final CompletableFuture<Void> RESUMED = new CompletableFuture<>();
    static final CountDownLatch DELETED = new CountDownLatch(2);

    public static void main(String[] args) throws IOException {
        var bus = connect(args);
        LEASES.put(
                "plain",
                Leases.<String>builder(bus, POOL, "plain")
                        .load(LeaseServer::loadItems)
                        .save(LeaseServer::saveItems)
                        .executor(GAME)
                        .build());
        Map.of("patient", 600_000, "hasty", 300)
                .forEach((name, ms) -> LEASES.put(
                        name,
                        Leases.<String>builder(bus, POOL, name)
                                .load(LeaseServer::load)
                                .save(LeaseServer::save)
                                .executor(GAME)
                                .takeOverAfter(Duration.ofMillis(ms))
                                .build()));
        bus.register().join();
        answerCalls(LeaseServer::run);
    }

    /** Sets the pool up, and returns a bus that is not registered yet. */
    static MessageBus connect(String[] args) {
        POOL.setJdbcUrl(args[3]);
        POOL.setAutoCommit(Boolean.parseBoolean(args[4]));
        POOL.setMaximumPoolSize(Integer.parseInt(System.getenv().getOrDefault("POOL_SIZE", "3")));
        if (args.length > 5) {
            POOL.setDriverClassName(args[5]);
            POOL.setConnectionTestQuery("SELECT 1");
        }
        return MessageBus.builder(RelayLink.to(args[0], args[1]), "myplugin:sync", args[2])
                .executor(GAME)
                .build();
    }

    static void answerCalls(Function<String[], CompletableFuture<?>> run) throws IOException {
        System.out.println("ready");
        new BufferedReader(new InputStreamReader(System.in, "UTF-8")).lines().forEach(line -> {
            String[] words = line.split(" ");
            completedFuture(words).thenComposeAsync(run::apply, GAME).whenComplete((value, error) -> {
                Throwable cause = error == null ? null : error.getCause();
                Object failure = cause instanceof CraftbusException known ? known.code() : "FAILED";
                System.out.println("#" + words[0] + " " + (error != null ? failure : value == null ? "ok" : value));
            });
        });
        System.exit(0);
    }

    static CompletableFuture<?> run(String[] words) {
        var visit = words.length > 2 ? VISITS.get(words[2]) : null;
        return switch (words[1]) {
            case "acquire" -> {
                VISITS.put(words[2], LEASES.get(words[3]).acquire(words[4]));
                yield VISITS.get(words[2]).thenApply(lease -> null);
            }
            case "give" -> {
                Lease<String> lease = visit.join();
                if (!lease.held()) yield completedFuture("frozen");
                lease.value(lease.value() + " " + words[3]);
                yield completedFuture(null);
            }
            case "items" -> completedFuture(visit.join().value().trim());
            case "save" -> visit.join().save();
            case "quit" -> visit.cancel(false) ? completedFuture(null) : visit.thenCompose(Lease::release);
            case "ended" -> visit.join().ended().thenApply(end -> end.reason());
            case "stall" ->
                completedFuture(new CompletableFuture<>()
                        .completeOnTimeout(null, Long.parseLong(words[2]), TimeUnit.MILLISECONDS)
                        .join());
            case "close" -> CompletableFuture.runAsync(LEASES.get("plain")::close, Runnable::run);
            case "inside" -> INSIDE;
            case "resume" -> completedFuture(RESUMED.complete(null));
            case "changed" -> CompletableFuture.supplyAsync(() -> changedConnections(POOL.getMaximumPoolSize()));
            case "write" -> CompletableFuture.runAsync(() -> writeThroughEach(POOL.getMaximumPoolSize()));
            default -> throw new IllegalArgumentException(words[1]);
        };
    }

    static int changedConnections(int left) {
        if (left == 0) return 0;
        try (var connection = POOL.getConnection();
                var rows =
                        connection.createStatement().executeQuery("SELECT @@wait_timeout != @@global.wait_timeout")) {
            rows.next();
            return rows.getInt(1) + changedConnections(left - 1);
        } catch (SQLException error) {
            throw new IllegalStateException(error);
        }
    }

    /** As the server's other code does, which trusts the pool's autocommit. */
    static void writeThroughEach(int left) {
        if (left == 0) return;
        try (var connection = POOL.getConnection()) {
            update(
                    connection,
                    "INSERT INTO items VALUES (?, 'other')",
                    UUID.randomUUID().toString());
            writeThroughEach(left - 1);
        } catch (SQLException error) {
            throw new IllegalStateException(error);
        }
    }

    static String loadItems(Connection transaction, String player) throws SQLException {
        try (var select = transaction.prepareStatement("SELECT item FROM items WHERE id = ?")) {
            select.setString(1, player);
            var rows = select.executeQuery();
            return rows.next() ? rows.getString(1) : "";
        }
    }

    static void saveItems(Connection transaction, String player, String items) throws Exception {
        if (items.endsWith(" slow")) Thread.sleep(1000);
        if (!items.endsWith(" deadlock")) update(transaction, "REPLACE INTO items VALUES (?, ?)", player, items);
        else {
            update(transaction, "DELETE FROM items WHERE id = ?", player);
            DELETED.countDown();
            DELETED.await();
            update(transaction, "INSERT INTO items VALUES (?, ?)", player, items);
        }
    }

    static String load(Connection transaction, String player) throws SQLException {
        String sql = "SELECT data FROM history WHERE player = ? ORDER BY id DESC LIMIT 1";
        try (var select = transaction.prepareStatement(sql)) {
            select.setString(1, player);
            var rows = select.executeQuery();
            String data = (rows.next() ? rows.getString(1) : "")
                    .replaceFirst("^\\S*", UUID.randomUUID().toString());
            record(transaction, player, "load", data);
            return data;
        }
    }

    /** The items "halfway" and "shrug" wait as "stall" does. The first has a statement after the wait, and the second an error before. */
    static void save(Connection transaction, String player, String data) throws SQLException {
        record(transaction, player, "save", data);
        if (data.endsWith(" shrug")) shrugOffAnError(transaction);
        else if (!data.endsWith(" stall") && !data.endsWith(" halfway")) return;
        INSIDE.complete(null);
        RESUMED.join();
        if (data.endsWith(" halfway")) update(transaction, "DO 0");
    }

    /** After an error, Connector/J's autoReconnect tests the connection before it turns autocommit on. */
    static void shrugOffAnError(Connection transaction) {
        try {
            update(transaction, "DELETE FROM no_such_table");
        } catch (SQLException expected) {
            // The save goes on, as one does that tries an INSERT before an UPDATE.
        }
    }

    static void record(Connection transaction, String player, String kind, String data) throws SQLException {
        update(transaction, "INSERT INTO history (player, kind, data) VALUES (?, ?, ?)", player, kind, data);
    }

    static void update(Connection connection, String sql, String... values) throws SQLException {
        try (var statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) statement.setString(i + 1, values[i]);
            statement.executeUpdate();
        }
    }
}
