package dev.craftbus;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.LeaseRows.Answer;
import dev.craftbus.LeaseRows.Row;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.stream.Stream;
import javax.sql.DataSource;

/** The leases that one server holds. Its lock guards their state too, and no user's code runs under it. */
final class LeaseKeeper<V> {
    /** For the threads to end, once all is saved. */
    private static final long RETURN_MS = 1000;

    record Options<V>(
            MessageBus bus,
            DataSource source,
            String name,
            Leases.Load<V> load,
            Leases.Save<V> save,
            Executor executor,
            long takeOverMs,
            long checkEveryMs) {}

    final Options<V> options;
    final Log log;
    final Threads threads;
    /** The way to the game's thread. */
    final Lane game;

    final LeaseStore store;
    final LeaseWatch watch;
    final LeaseQuestions questions;
    /** The tokens of rows that this server has taken, while the commit's answer is on its way. */
    final Map<String, Long> taking = new ConcurrentHashMap<>();

    volatile boolean closing;
    /** When a save last succeeded, or closing began. */
    volatile long progressAt;

    private final LeasePool pool;
    private final Runnable stopAnswering;
    private final AtomicBoolean isStopped = new AtomicBoolean();
    /** Both are by the keys as the table has them. */
    private final Map<String, Lease<V>> held = new HashMap<>();

    private final Map<String, CompletableFuture<?>> lastTurns = new HashMap<>();

    LeaseKeeper(Options<V> options) {
        this.options = options;
        String serverId = options.bus().serverId();
        log = options.bus().member().log;
        threads = new Threads(serverId + "-" + options.name(), log);
        // A hand-over that the lane refuses is offered again at the next check.
        game = new Lane(threads, options.executor(), log, () -> {});
        questions = new LeaseQuestions(this);
        // It throws for a second set of leases with this name, which must then hold nothing open.
        stopAnswering = questions.answerNewcomers();
        pool = LeasePool.open(options.source());
        store = new LeaseStore(pool, threads, options);
        watch = new LeaseWatch(this);
        threads.every(LeaseWatch.TICK_MS, () -> {
            game.checkExecutor();
            watch.tick();
        });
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

    synchronized boolean holdsAny() {
        return !held.isEmpty() || !taking.isEmpty();
    }

    /** The keys whose rows may name this server. */
    synchronized List<String> ids() {
        return Stream.concat(held.keySet().stream(), taking.keySet().stream()).toList();
    }

    synchronized boolean isIdle() {
        return held.isEmpty() && lastTurns.isEmpty();
    }

    /** The leases are closing, and no save has succeeded for {@code takeOverAfter}. */
    boolean isOutOfTime() {
        return closing && Threads.now() - progressAt >= options.takeOverMs();
    }

    /** Completes once this server has let go of its lease. Empty if it has none that is older than the ticket. */
    synchronized Optional<CompletableFuture<?>> handOver(String id, long ticket) {
        if (taking.getOrDefault(id, Long.MAX_VALUE) >= ticket) return letGo(id, ticket);
        return Optional.of(lastTurn(id).thenCompose(loaded -> letGo(id, ticket).orElse(completedFuture(null))));
    }

    /** Starts a hand-over if the row shows a newcomer, and gives the answer that the newcomer is owed. */
    synchronized Optional<Answer> see(String id, Row row) {
        if (handOver(id, row.ticket()).isEmpty() || row.owner() == null) return Optional.empty();
        Lease<V> lease = held.get(id);
        if (lease != null && lease.token == row.token()) return Optional.of(lease.answer());
        return Optional.of(Answer.STALLED).filter(answer -> taking.getOrDefault(id, 0L) == row.token());
    }

    void stop() {
        if (isStopped.getAndSet(true)) return;
        stopAnswering.run();
        pool.close(RETURN_MS);
        threads.stop();
        threads.join(Deadline.in(RETURN_MS));
    }

    private synchronized CompletableFuture<?> lastTurn(String id) {
        return lastTurns.getOrDefault(id, completedFuture(null));
    }

    private synchronized void endTurn(String id, CompletableFuture<?> turn) {
        lastTurns.remove(id, turn);
    }

    private synchronized Optional<CompletableFuture<?>> letGo(String id, long ticket) {
        return Optional.ofNullable(held.get(id))
                .filter(lease -> lease.token < ticket)
                .map(Lease::handOver);
    }
}
