package example;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.MessageBus;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.logging.Level;
import java.util.logging.Logger;
import javax.sql.DataSource;

/**
 * The class to copy for a store: the row is the purchase, and a message only says "look now". It needs Java 17, and
 * none of its public methods waits. See docs/purchases.md.
 */
public final class Purchases {
    public record Purchase(String id, UUID player, String item) {}

    public sealed interface Reward {}

    /** Exactly once, as long as it writes only through the transaction. It runs again after a failure. */
    public non-sealed interface Save extends Reward {
        /** Runs off the game's thread. It must not commit or close the connection, or hide an error. */
        void save(Connection transaction, Purchase purchase) throws Exception;
    }

    /** At most once, for what a database cannot roll back. A failure leaves the row claimed. */
    public non-sealed interface Give extends Reward {
        /** Runs on the game's thread, while the player is online. Complete the result once their data is saved. */
        CompletionStage<?> give(Purchase purchase) throws Exception;
    }

    private interface Work<T> {
        T run(Connection transaction) throws Exception;
    }

    private enum Sweep {
        RUNNING,
        AGAIN
    }

    private static final int THREADS = 4;
    private static final int RETRY_MS = 2000;
    /** How long a query, the game's thread or a given reward is waited for. */
    private static final int LIMIT_MS = 10_000;

    private final String serverId;
    private final DataSource database;
    private final Executor game;
    private final Map<String, Reward> rewards;
    private final Logger logger;
    private final List<Runnable> subscriptions;
    private final Set<UUID> online = ConcurrentHashMap.newKeySet();
    private final Map<UUID, Sweep> sweeps = new ConcurrentHashMap<>();
    private final Set<CompletableFuture<Boolean>> turns = ConcurrentHashMap.newKeySet();
    private final AtomicBoolean sweepAllDue = new AtomicBoolean();
    private final CompletableFuture<Void> stopped = new CompletableFuture<>();
    /** Its queue holds at most one sweep for each player, and one for them all. */
    private final ScheduledThreadPoolExecutor workers =
            new ScheduledThreadPoolExecutor(THREADS, new ThreadPoolExecutor.DiscardPolicy()) {
                @Override
                protected void terminated() {
                    stopped.complete(null);
                }
            };

    /** {@code game} runs a task on the game's thread. */
    public Purchases(MessageBus bus, DataSource database, Executor game, Map<String, Reward> rewards, Logger logger) {
        this.serverId = bus.serverId();
        this.database = database;
        this.game = game;
        this.rewards = Map.copyOf(rewards);
        this.logger = logger;
        workers.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
        subscriptions = List.of(
                bus.subscribe("purchase", message -> sweep(UUID.fromString(message.payload()))),
                bus.onReady(() -> sweepAllIn(0)),
                bus.onGap(gap -> sweepAllIn(0)));
    }

    /** Call it on the game's thread, once the player can take a reward. */
    public void join(UUID player) {
        online.add(player);
        sweep(player);
    }

    /** Call it on the game's thread, so that it cannot come in the middle of a reward. */
    public void quit(UUID player) {
        online.remove(player);
    }

    /** Puts back what is claimed and not yet given. Wait for the result before you close the database. */
    public CompletableFuture<Void> stop() {
        subscriptions.forEach(Runnable::run);
        workers.shutdown();
        turns.forEach(turn -> turn.complete(false));
        return stopped;
    }

    private boolean serves(UUID player) {
        return online.contains(player) && !workers.isShutdown();
    }

    private void sweepAllIn(int ms) {
        if (sweepAllDue.getAndSet(true)) return;
        Runnable sweepAll = () -> {
            sweepAllDue.set(false);
            pending(online).stream().map(Purchase::player).distinct().forEach(this::sweep);
        };
        workers.schedule(sweepAll, ms, MILLISECONDS);
    }

    /** One at a time for each player. An order of 200 lines is 200 messages, which must not each try all 200. */
    private void sweep(UUID player) {
        if (!serves(player) || sweeps.merge(player, Sweep.RUNNING, (was, next) -> Sweep.AGAIN) == Sweep.AGAIN) return;
        workers.execute(() -> {
            do {
                sweeps.put(player, Sweep.RUNNING);
                pending(List.of(player)).forEach(this::deliver);
            } while (!sweeps.remove(player, Sweep.RUNNING));
        });
    }

    private List<Purchase> pending(Collection<UUID> players) {
        Object[] uuids = players.stream().filter(this::serves).toArray();
        if (uuids.length == 0) return List.of();
        String sql = "SELECT id, player, item FROM purchases WHERE state = 'pending' AND player IN (%s)"
                .formatted(String.join(", ", Collections.nCopies(uuids.length, "?")));
        try {
            return transact(transaction -> {
                try (var select = transaction.prepareStatement(sql);
                        var rows = bind(select, uuids).executeQuery()) {
                    var found = new ArrayList<Purchase>();
                    while (rows.next()) {
                        found.add(
                                new Purchase(rows.getString(1), UUID.fromString(rows.getString(2)), rows.getString(3)));
                    }
                    return found;
                }
            });
        } catch (Throwable error) {
            failed("Reading purchases failed", error);
            return List.of();
        }
    }

    private void deliver(Purchase purchase) {
        if (!serves(purchase.player())) return;
        Reward reward = rewards.get(purchase.item());
        try {
            if (reward instanceof Save save) saveOnce(purchase, save);
            else if (reward instanceof Give give) giveOnce(purchase, give);
        } catch (Throwable error) {
            // An Error too, such as a reward's missing class, or this player would never be swept again.
            failed("Purchase " + purchase.id() + " failed", error);
        }
    }

    private void saveOnce(Purchase purchase, Save save) throws Exception {
        transact(transaction -> {
            if (claim(transaction, purchase, "done")) save.save(transaction, purchase);
            return null;
        });
    }

    private void giveOnce(Purchase purchase, Give give) throws Exception {
        if (!transact(transaction -> claim(transaction, purchase, "claimed"))) return;
        // If it was not given, the row goes back, and the trigger tells the player's next server.
        String state = giveOnGameThread(purchase, give) ? "done" : "pending";
        String sql = "UPDATE purchases SET state = ? WHERE id = ? AND state = 'claimed' AND claimed_by = ?";
        try {
            transact(transaction -> update(transaction, sql, state, purchase.id(), serverId));
        } catch (SQLException error) {
            failed("Purchase " + purchase.id() + " should be marked " + state, error);
        }
    }

    /** False means that the reward has not run, and never will: only the first to complete the turn decides. */
    private boolean giveOnGameThread(Purchase purchase, Give give) throws Exception {
        var turn = new CompletableFuture<Boolean>().completeOnTimeout(false, LIMIT_MS, MILLISECONDS);
        var result = new CompletableFuture<CompletionStage<?>>();
        Runnable task = () -> {
            try {
                if (serves(purchase.player()) && turn.complete(true)) result.complete(give.give(purchase));
                else turn.complete(false);
            } catch (Throwable error) {
                result.completeExceptionally(error);
            }
        };
        turns.add(turn);
        try {
            if (serves(purchase.player())) game.execute(task);
            else turn.complete(false);
        } catch (RuntimeException error) {
            // The turn is left to run out, since a row that went back at once would be claimed again at once.
            failed("The game refused purchase " + purchase.id(), error);
        }
        boolean started = turn.join();
        turns.remove(turn);
        if (started) result.thenCompose(saved -> saved).get(LIMIT_MS, MILLISECONDS);
        return started;
    }

    /** However many sweeps and servers try, only one finds the row still pending. */
    private boolean claim(Connection transaction, Purchase purchase, String state) throws SQLException {
        String sql = "UPDATE purchases SET state = ?, claimed_by = ?, claimed_at = UTC_TIMESTAMP()"
                + " WHERE id = ? AND state = 'pending'";
        return update(transaction, sql, state, serverId, purchase.id()) == 1;
    }

    /** Even for one statement: a claim that timed out must not take effect when the database gets to it. */
    private <T> T transact(Work<T> work) throws Exception {
        try (Connection transaction = database.getConnection()) {
            transaction.setNetworkTimeout(Runnable::run, LIMIT_MS);
            transaction.setAutoCommit(false);
            try {
                T result = work.run(transaction);
                transaction.commit();
                return result;
            } catch (Throwable error) {
                try {
                    transaction.rollback();
                } catch (SQLException broken) {
                    // The database rolls back for a connection that ends.
                    transaction.abort(Runnable::run);
                }
                throw error;
            }
        }
    }

    private static int update(Connection transaction, String sql, Object... values) throws SQLException {
        try (var statement = transaction.prepareStatement(sql)) {
            return bind(statement, values).executeUpdate();
        }
    }

    private static PreparedStatement bind(PreparedStatement statement, Object[] values) throws SQLException {
        for (int i = 0; i < values.length; i++) statement.setString(i + 1, values[i].toString());
        return statement;
    }

    /** The message that started this sweep will not come again. */
    private void failed(String problem, Throwable error) {
        logger.log(Level.WARNING, problem, error);
        sweepAllIn(RETRY_MS);
    }
}
