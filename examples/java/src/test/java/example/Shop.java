package example;

import com.google.gson.Gson;
import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import dev.craftbus.MessageBus;
import dev.craftbus.RelayLink;
import example.Purchases.Give;
import example.Purchases.Purchase;
import example.Purchases.Reward;
import example.Purchases.Save;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.logging.Logger;

/** The game servers of test/interop/purchases.test.ts. A line of input is a command, and gets one line of JSON. */
final class Shop {
    private final List<String> tried = new CopyOnWriteArrayList<>();
    private final List<String> problems = new CopyOnWriteArrayList<>();
    private final ExecutorService game = Executors.newSingleThreadExecutor(work -> new Thread(work, "game"));
    private final CompletableFuture<String> afterFreeze = new CompletableFuture<>();
    private final UUID player;
    private final HikariDataSource pool;
    private final MessageBus bus;
    private final Purchases purchases;

    private Shop(String id, String database, String relay, String token, String channel, String uuid) {
        player = UUID.fromString(uuid);
        var config = new HikariConfig();
        config.setJdbcUrl(database);
        config.setMinimumIdle(2);
        config.setConnectionTimeout(4000);
        pool = new HikariDataSource(config) {
            @Override
            public Connection getConnection() throws SQLException {
                if (onGameThread()) throw new AssertionError("A query on the game's thread");
                return super.getConnection();
            }
        };
        var logger = Logger.getAnonymousLogger();
        logger.setFilter(line -> !problems.add(line.getMessage()));
        bus = new MessageBus(RelayLink.to(relay, token), channel, id);
        purchases = new Purchases(bus, pool, game, rewards(Boolean.getBoolean("doomed")), logger);
    }

    public static void main(String[] args) throws Exception {
        var shops = new HashMap<String, Shop>();
        for (var input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split(" ");
            String[] rest = Arrays.copyOfRange(words, 2, words.length);
            if (words[1].equals("open")) {
                shops.put(words[0], new Shop(rest[0], rest[1], rest[2], rest[3], rest[4], rest[5]));
            } else shops.get(words[0]).obey(words[1], rest);
            Shop shop = shops.get(words[0]);
            System.out.println(new Gson().toJson(Map.of("tried", shop.tried, "problems", shop.problems)));
        }
        System.exit(0);
    }

    private void obey(String command, String[] args) throws Exception {
        switch (command) {
            case "seen" -> {}
            case "register" -> bus.register().join();
            case "joinAndFreeze" ->
                game.execute(() -> {
                    play("join");
                    play(afterFreeze.join());
                });
            case "thaw" -> afterFreeze.complete(args[0]);
            case "close" -> {
                afterFreeze.complete("quit");
                purchases.stop().thenRunAsync(pool::close).thenRun(game::shutdown);
                bus.unregister();
            }
            default -> game.submit(() -> play(command)).get();
        }
    }

    private void play(String event) {
        switch (event) {
            case "join" -> purchases.join(player);
            case "quit" -> purchases.quit(player);
            case "stop" -> purchases.stop().thenRunAsync(pool::close);
            case "disable" -> {
                purchases.stop().join();
                pool.close();
            }
            case "refuse" -> game.shutdown();
            default -> throw new IllegalArgumentException(event);
        }
    }

    /** The same as in test/support/node-shop.ts. */
    private Map<String, Reward> rewards(boolean doomed) {
        Save coins = (transaction, purchase) -> {
            try (var insert = transaction.prepareStatement("INSERT INTO coins VALUES (?)")) {
                insert.setString(1, purchase.id());
                insert.executeUpdate();
            }
            tried.add(purchase.id());
            if (doomed) new CompletableFuture<>().join();
        };
        Save flaky = (transaction, purchase) -> {
            boolean first = !tried.contains(purchase.id());
            coins.save(transaction, purchase);
            if (first) throw new NoClassDefFoundError("once");
        };
        Give sword = purchase -> give(purchase, CompletableFuture.completedFuture(null));
        Give broken = purchase -> give(purchase, CompletableFuture.failedFuture(new IllegalStateException("always")));
        Give endless = purchase -> give(purchase, new CompletableFuture<>());
        return Map.of(
                "coins",
                coins,
                "flaky",
                flaky,
                "sword",
                doomed ? endless : sword,
                "broken",
                broken,
                "endless",
                endless);
    }

    private CompletableFuture<?> give(Purchase purchase, CompletableFuture<?> result) {
        if (!onGameThread()) throw new AssertionError("A reward off the game's thread");
        tried.add(purchase.id());
        return result;
    }

    private static boolean onGameThread() {
        return Thread.currentThread().getName().equals("game");
    }
}
