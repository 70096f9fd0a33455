package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answer;
import dev.craftbus.internal.leases.Rows.Row;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The leases that one server holds. Its lock guards their state too, and no user's code runs under it. */
final class Holdings<V> {
    /** All four are by the keys as the table has them. */
    private final Map<String, HeldLease<V>> held = new HashMap<>();
    /** The tokens of rows that this server has taken, while the commit's answer is on its way. */
    private final Map<String, Long> taking = new HashMap<>();

    /** The tickets of the calls of {@code acquire} that are under way. */
    private final Map<String, Long> tickets = new HashMap<>();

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
        return !held.isEmpty() || !taking.isEmpty() || !tickets.isEmpty();
    }

    synchronized boolean has(String id) {
        return held.containsKey(id) || taking.containsKey(id);
    }

    synchronized void expectMail(String id) {
        if (held.containsKey(id)) held.get(id).mailbox.expectMail();
    }

    /** Until {@code ended} is done, this server answers knocks for the ticket. */
    synchronized void awaitWith(String id, long ticket, CompletableFuture<?> ended) {
        tickets.put(id, ticket);
        ended.whenComplete((value, error) -> {
            synchronized (this) {
                tickets.remove(id, ticket);
            }
        });
    }

    /** Whether the row has a knock to answer, and its token or last ticket is this server's. */
    synchronized boolean isKnockedFor(String id, Row row) {
        Long token = held.containsKey(id) ? held.get(id).token : null;
        return row.answers().knocks() > row.answers().heard()
                && (Objects.equals(token, row.token())
                        || Objects.equals(taking.get(id), row.token())
                        || Objects.equals(tickets.get(id), row.ticket()));
    }

    /** The keys whose rows may name this server, or have its ticket. */
    synchronized List<String> ids() {
        return Stream.of(held, taking, tickets)
                .flatMap(byId -> byId.keySet().stream())
                .toList();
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

    synchronized boolean isClosing() {
        return progressAt != null;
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

    /** Acts on a newcomer or on mail that the row shows, and gives the answer that a newcomer is owed. */
    synchronized Optional<Answer> see(String id, Row row) {
        boolean isWanted = handOver(id, row.ticket()).isPresent();
        HeldLease<V> lease = held.get(id);
        if (lease != null) lease.mailbox.see(row.mail());
        if (!isWanted || row.owner() == null) return Optional.empty();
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
