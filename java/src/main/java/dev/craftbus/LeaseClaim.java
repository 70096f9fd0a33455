package dev.craftbus;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.craftbus.LeaseRows.Row;
import dev.craftbus.LeaseWait.Verdict;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;

/** One call of {@code acquire}. It takes a ticket, waits for the owner if there is one, and then takes the row and loads. */
final class LeaseClaim<V> {
    /** Failing it is the abort. */
    final CompletableFuture<Lease<V>> result = new CompletableFuture<>();

    private final LeaseKeeper<V> keeper;
    private final String key;
    private final String id;
    private final String what;

    LeaseClaim(LeaseKeeper<V> keeper, String key, String id) {
        this.keeper = keeper;
        this.key = key;
        this.id = id;
        what = keeper.describe(key);
    }

    void start() {
        keeper.inTurn(id, () -> {
                    requireWanted();
                    return keeper.store.takeTicket(id);
                })
                .thenCompose(row -> row.owner() == null ? take(row.ticket(), null) : takeFromOwner(row))
                .whenComplete((nothing, error) -> {
                    if (!result.isDone())
                        result.completeExceptionally(error != null ? error : LeaseWait.overtaken(what));
                });
    }

    private CompletableFuture<Void> takeFromOwner(Row row) {
        var wait = new LeaseWait(id, row, what, keeper.options.takeOverMs());
        CompletableFuture<Void> taken = takeWhenWorthTrying(wait, row.ticket());
        keeper.watch.waits.add(wait);
        result.whenComplete((lease, error) -> keeper.watch.waits.remove(wait));
        keeper.questions.keepAsking(row.owner(), row.ticket(), id, result, wait::hear);
        return taken;
    }

    private CompletableFuture<Void> takeWhenWorthTrying(LeaseWait wait, long ticket) {
        return wait.next()
                .thenComposeAsync(
                        verdict -> take(ticket, verdict == Verdict.BY_FORCE ? wait::isSilent : null),
                        keeper.threads::onLink)
                .thenCompose(tried -> result.isDone() ? completedFuture(null) : takeWhenWorthTrying(wait, ticket));
    }

    /** Completes {@code result} if it takes the lease. */
    private CompletableFuture<Void> take(long ticket, Predicate<Row> mayForce) {
        LeaseStore.Load<V> load = transaction -> {
            requireWanted();
            V value = keeper.options.load().load(transaction, key);
            requireWanted();
            keeper.taking.put(id, ticket);
            return value;
        };
        return keeper.inTurn(id, () -> {
            requireWanted();
            return keeper.store
                    .take(id, ticket, mayForce, load)
                    .thenAccept(taken -> hold(taken, ticket))
                    .exceptionallyCompose(error -> undo(ticket).thenCompose(undone -> failedFuture(error)))
                    .whenComplete((nothing, error) -> keeper.taking.remove(id));
        });
    }

    /** A take that failed may have committed. A row that stays taken makes the next newcomer wait, as for a dead owner. */
    private CompletableFuture<?> undo(long ticket) {
        if (!keeper.taking.containsKey(id)) return completedFuture(null);
        return keeper.store.write(id, ticket, true, transaction -> {}).exceptionally(error -> null);
    }

    private void requireWanted() {
        if (result.isDone()) throw new CancellationException();
    }

    private void hold(LeaseStore.Taken<V> taken, long ticket) {
        if (taken == null) return;
        if (taken.from() != null)
            keeper.log.warn("Took " + what + " over from " + taken.from()
                    + ", which had not let go. What it had not saved is lost");
        var lease = new Lease<>(keeper, key, id, ticket, taken.value());
        keeper.hold(id, lease);
        if (!result.complete(lease)) lease.abandon();
    }
}
