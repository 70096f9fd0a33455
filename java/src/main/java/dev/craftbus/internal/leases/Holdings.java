package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answer;
import dev.craftbus.internal.leases.Rows.Row;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The leases that one server holds. Its lock guards their state too, and no user's code runs under it. */
final class Holdings<V> {
    /** All three are by the keys as the table has them. */
    private final Map<String, HeldLease<V>> held = new HashMap<>();
    /** The tokens of rows that this server has taken, while the commit's answer is on its way. */
    private final Map<String, Long> taking = new HashMap<>();

    private final Map<String, CompletableFuture<?>> lastTurns = new HashMap<>();
    /** Null until closing begins. Then it is when that was, or when a save last succeeded. */
    private Long progressAt;

    private CompletableFuture<Void> closerWoken = new CompletableFuture<>();

    /** Runs the work for each key one piece at a time, in the order given. */
    synchronized <T> CompletableFuture<T> inTurn(String id, Supplier<CompletableFuture<T>> work) {
        CompletableFuture<T> result = lastTurn(id).thenCompose(before -> work.get());
        CompletableFuture<?> turn = result.handle((value, error) -> null);
        lastTurns.put(id, turn);
        turn.thenRun(() -> endTurn(id, turn));
        return result;
    }

    synchronized void hold(String id, HeldLease<V> lease) {
        HeldLease<V> older = held.put(id, lease);
        // This server held it without knowing that it had lost it.
        if (older != null) older.handOver();
    }

    synchronized void drop(String id, HeldLease<V> lease) {
        held.remove(id, lease);
        if (isIdle()) wakeCloser();
    }

    synchronized List<HeldLease<V>> held() {
        return List.copyOf(held.values());
    }

    synchronized boolean holdsAny() {
        return !held.isEmpty() || !taking.isEmpty();
    }

    /** The keys whose rows may name this server. */
    synchronized List<String> ids() {
        return Stream.concat(held.keySet().stream(), taking.keySet().stream()).toList();
    }

    synchronized void beginTaking(String id, long token) {
        taking.put(id, token);
    }

    synchronized boolean isTaking(String id) {
        return taking.containsKey(id);
    }

    synchronized void endTaking(String id) {
        taking.remove(id);
    }

    synchronized void beginClosing() {
        progressAt = Workers.now();
    }

    synchronized void saved() {
        if (progressAt != null) progressAt = Workers.now();
    }

    /** The leases are closing, and no save has succeeded for this long. */
    synchronized boolean isOutOfTime(long ms) {
        return progressAt != null && Workers.now() - progressAt >= ms;
    }

    /** Completes when all is saved, or when a lease needs another snapshot. Null if all is saved already. */
    synchronized CompletableFuture<Void> nextWaking() {
        if (closerWoken.isDone()) closerWoken = new CompletableFuture<>();
        return isIdle() ? null : closerWoken;
    }

    synchronized void wakeCloser() {
        closerWoken.complete(null);
    }

    /** Completes once this server has let go of its lease. Empty if it has none that is older than the ticket. */
    synchronized Optional<CompletableFuture<?>> handOver(String id, long ticket) {
        if (taking.getOrDefault(id, Long.MAX_VALUE) >= ticket) return letGo(id, ticket);
        return Optional.of(lastTurn(id).thenCompose(loaded -> letGo(id, ticket).orElse(completedFuture(null))));
    }

    /** Starts a hand-over if the row shows a newcomer, and gives the answer that the newcomer is owed. */
    synchronized Optional<Answer> see(String id, Row row) {
        if (handOver(id, row.ticket()).isEmpty() || row.owner() == null) return Optional.empty();
        HeldLease<V> lease = held.get(id);
        if (lease != null && lease.token == row.token()) return Optional.of(lease.answer());
        return Optional.of(Answer.STALLED).filter(answer -> taking.getOrDefault(id, 0L) == row.token());
    }

    private boolean isIdle() {
        return held.isEmpty() && lastTurns.isEmpty();
    }

    private synchronized CompletableFuture<?> lastTurn(String id) {
        return lastTurns.getOrDefault(id, completedFuture(null));
    }

    private synchronized void endTurn(String id, CompletableFuture<?> turn) {
        lastTurns.remove(id, turn);
        if (isIdle()) wakeCloser();
    }

    private synchronized Optional<CompletableFuture<?>> letGo(String id, long ticket) {
        return Optional.ofNullable(held.get(id))
                .filter(lease -> lease.token < ticket)
                .map(HeldLease::handOver);
    }
}
