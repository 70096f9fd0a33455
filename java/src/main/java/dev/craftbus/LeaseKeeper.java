package dev.craftbus;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.sql.DataSource;

/** The leases that one server holds, and who wants them. Its lock guards their state too, and no user's code runs under it. */
final class LeaseKeeper<V> {
    /** The two replies to a newcomer. */
    static final String FREE = "free";

    static final String FAILING = "failing";

    /** While the bus cannot hear, the table is asked this often whether anyone wants a lease. */
    private static final long DEAF_POLL_MS = 500;
    /** For the threads to end, once all is saved. */
    private static final long RETURN_MS = 1000;

    private static final Pattern QUESTION = Pattern.compile("(\\d{1,18}) (.+)", Pattern.DOTALL);

    record Options<V>(
            MessageBus bus,
            DataSource source,
            String name,
            Leases.Load<V> load,
            Leases.Save<V> save,
            Executor executor,
            long takeOverMs) {}

    final Options<V> options;
    final MessageBus bus;
    final String type;
    final Log log;
    final Threads threads;
    /** The way to the game's thread. */
    final Lane game;

    final LeaseStore store;
    volatile boolean closing;
    private final LeaseDatabase database;
    private final List<Runnable> subscriptions;
    /** Both are by the keys as the table has them. */
    private final Map<String, Lease<V>> held = new HashMap<>();

    private final Map<String, CompletableFuture<?>> lastTurns = new HashMap<>();
    /** A request may have been lost, and no read of the table that began after that has succeeded. */
    private boolean doubted;

    private boolean looking;

    LeaseKeeper(Options<V> options) {
        this.options = options;
        bus = options.bus();
        type = "craftbus.lease." + options.name();
        log = bus.member().log;
        threads = new Threads(bus.serverId() + "-" + options.name(), log);
        game = new Lane(threads, options.executor(), log, () -> doubt(type));
        database = new LeaseDatabase(options.source(), options.name(), options.takeOverMs(), threads);
        store = new LeaseStore(database, options.name());
        subscriptions = List.of(
                bus.respondAsync(type, request -> answer(request.payload())),
                bus.subscribe(type, message -> answer(message.payload())),
                bus.member().doubted.add(concerned -> threads.onLink(() -> doubt(concerned))));
        threads.every(DEAF_POLL_MS, this::watch);
    }

    static Throwable causeOf(Throwable error) {
        return error instanceof CompletionException && error.getCause() != null ? error.getCause() : error;
    }

    String describe(String key) {
        return "the " + options.name() + " of " + key;
    }

    /** Runs the work for each key one piece at a time, in the order given. */
    synchronized <T> CompletableFuture<T> inTurn(String id, Supplier<CompletableFuture<T>> work) {
        CompletableFuture<T> result = lastTurn(id).thenCompose(before -> work.get());
        CompletableFuture<?> turn = result.handle((value, error) -> null);
        lastTurns.put(id, turn);
        turn.thenRun(() -> endTurn(id, turn));
        return result;
    }

    synchronized void hold(String id, Lease<V> lease) {
        Lease<V> older = held.put(id, lease);
        // This server held it without knowing that it had lost it.
        if (older != null) older.handOver();
    }

    synchronized void drop(String id, Lease<V> lease) {
        held.remove(id, lease);
    }

    synchronized List<Lease<V>> held() {
        return List.copyOf(held.values());
    }

    synchronized boolean isIdle() {
        return held.isEmpty() && lastTurns.isEmpty();
    }

    /** The question is a ticket, a space and a key. */
    CompletableFuture<String> answer(String question) {
        Matcher parts = QUESTION.matcher(question);
        if (!parts.matches()) return completedFuture(FREE);
        long ticket = Long.parseLong(parts.group(1));
        String id = parts.group(2);
        // This server may have taken the row, with its load not yet back.
        return letGo(id, ticket)
                .thenCompose(answer -> answer.equals(FAILING)
                        ? completedFuture(answer)
                        : lastTurn(id).thenCompose(loaded -> letGo(id, ticket)));
    }

    void stop() {
        subscriptions.forEach(Runnable::run);
        database.close(RETURN_MS);
        threads.stop();
        threads.join(Deadline.in(RETURN_MS));
    }

    private synchronized CompletableFuture<?> lastTurn(String id) {
        return lastTurns.getOrDefault(id, completedFuture(null));
    }

    private synchronized void endTurn(String id, CompletableFuture<?> turn) {
        lastTurns.remove(id, turn);
    }

    private synchronized CompletableFuture<String> letGo(String id, long ticket) {
        Lease<V> lease = held.get(id);
        return lease != null && lease.token < ticket ? lease.handOver() : completedFuture(FREE);
    }

    private synchronized void doubt(String concerned) {
        if (!concerned.isEmpty() && !concerned.equals(type)) return;
        doubted = true;
        lookForAskers();
    }

    private synchronized void watch() {
        game.checkExecutor();
        long deafNanos = bus.deafFor(type, bus.member().clock.getAsLong());
        if (doubted || deafNanos > MILLISECONDS.toNanos(DEAF_POLL_MS)) lookForAskers();
    }

    private void lookForAskers() {
        if (looking) return;
        doubted = false;
        if (held.isEmpty()) return;
        looking = true;
        store.read(List.copyOf(held.keySet())).whenComplete((rows, error) -> {
            synchronized (this) {
                looking = false;
                // The next save reports a database that is down.
                if (error != null) doubted = true;
                else rows.forEach((id, row) -> letGo(id, row.ticket()));
            }
        });
    }
}
