import static java.util.concurrent.CompletableFuture.completedFuture;

import com.zaxxer.hikari.HikariDataSource;
import dev.craftbus.*;
import java.io.*;
import java.sql.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;

/** The Java counterpart of ../lease-server.ts, which describes it. A fifth argument is its pool's autocommit. */
public class LeaseServer {
    static final Executor GAME = Executors.newSingleThreadExecutor();
    static final HikariDataSource POOL = new HikariDataSource();
    static final Map<String, Leases<String>> LEASES = new HashMap<>();
    static final Map<String, CompletableFuture<Lease<String>>> VISITS = new HashMap<>();
    static final CompletableFuture<Void> INSIDE = new CompletableFuture<>();
    static final CompletableFuture<Void> RESUMED = new CompletableFuture<>();

    public static void main(String[] args) throws IOException {
        var bus = new MessageBus(RelayLink.to(args[0], args[1]), "myplugin:sync", args[2]);
        POOL.setJdbcUrl(args[3]);
        POOL.setAutoCommit(Boolean.parseBoolean(args[4]));
        POOL.setMaximumPoolSize(3);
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
        System.out.println("ready");
        new BufferedReader(new InputStreamReader(System.in, "UTF-8")).lines().forEach(line -> {
            String[] words = line.split(" ");
            completedFuture(words).thenComposeAsync(LeaseServer::run, GAME).whenComplete((value, error) -> {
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
            case "save" -> visit.join().save();
            case "quit" -> visit.cancel(false) ? completedFuture(null) : visit.thenCompose(Lease::release);
            case "ended" -> visit.join().ended().thenApply(end -> end.reason());
            case "inside" -> INSIDE;
            case "resume" -> completedFuture(RESUMED.complete(null));
            case "changed" -> CompletableFuture.supplyAsync(() -> changedConnections(POOL.getMaximumPoolSize()));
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

    static void save(Connection transaction, String player, String data) throws SQLException {
        record(transaction, player, "save", data);
        if (!data.endsWith(" stall")) return;
        INSIDE.complete(null);
        RESUMED.join();
    }

    static void record(Connection transaction, String player, String kind, String data) throws SQLException {
        try (var insert = transaction.prepareStatement("INSERT INTO history (player, kind, data) VALUES (?, ?, ?)")) {
            insert.setString(1, player);
            insert.setString(2, kind);
            insert.setString(3, data);
            insert.executeUpdate();
        }
    }
}
