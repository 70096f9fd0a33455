package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.craftbus.Lease;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Row;
import dev.craftbus.internal.leases.Wait.Verdict;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;

/** One call of {@code acquire}. It takes a ticket, waits for the owner if there is one, and then takes the row and loads. */
final class Acquisition<V> {
    /** Failing it is the abort. */
    private final CompletableFuture<HeldLease<V>> result = new CompletableFuture<>();

    private final Parts<V> parts;
    private final LeaseOptions<V> options;
    private final Holdings<V> holdings;
    private final Store store;
    private final Workers workers;
    private final Log log;
    private final Watch watch;
    private final Questions questions;
    private final String key;
    private final String id;
    private final String what;

    Acquisition(Parts<V> parts, Watch watch, Questions questions, String key, String id) {
        this.parts = parts;
        this.watch = watch;
        this.questions = questions;
        this.key = key;
        this.id = id;
        options = parts.options();
        holdings = parts.holdings();
        store = parts.store();
        workers = parts.workers();
        log = parts.log();
        what = options.describe(key);
    }

    /** Returns the user's future. If the user ends it first, a lease that lands is let go unsaved. */
    CompletableFuture<Lease<V>> start() {
        CompletableFuture<Lease<V>> given = workers.forUser(result.thenApply(lease -> lease));
        given.whenComplete((received, error) -> {
            result.cancel(false);
            if (received == null) result.thenAccept(HeldLease::abandon);
        });
        holdings.inTurn(id, () -> {
                    requireWanted();
                    return store.takeTicket(id);
                })
                .thenCompose(row -> row.owner() == null ? take(row.ticket(), null) : takeFromOwner(row))
                .whenComplete((nothing, error) -> {
                    if (!result.isDone()) result.completeExceptionally(error != null ? error : Wait.overtaken(what));
                });
        return given;
    }

    void abort(Throwable why) {
        result.completeExceptionally(why);
    }

    private CompletableFuture<Void> takeFromOwner(Row row) {
        var wait = new Wait(id, row, what, options.takeOverMs());
        CompletableFuture<Void> taken = takeWhenWorthTrying(wait, row.ticket());
        watch.poll(wait, result);
        questions.keepAsking(row.owner(), row.ticket(), id, result, wait::hear);
        return taken;
    }

    private CompletableFuture<Void> takeWhenWorthTrying(Wait wait, long ticket) {
        return wait.next()
                .thenComposeAsync(
                        verdict -> take(ticket, verdict == Verdict.BY_FORCE ? wait::isSilent : null), workers::soon)
                .thenCompose(tried -> result.isDone() ? completedFuture(null) : takeWhenWorthTrying(wait, ticket));
    }

    /** Completes {@code result} if it takes the lease. */
    private CompletableFuture<Void> take(long ticket, Predicate<Row> mayForce) {
        Store.Load<V> load = transaction -> {
            requireWanted();
            V value = options.load(transaction, key);
            requireWanted();
            holdings.beginTaking(id, ticket);
            return value;
        };
        return holdings.inTurn(id, () -> {
            requireWanted();
            return store.take(id, ticket, mayForce, load)
                    .thenAccept(taken -> hold(taken, ticket))
                    .exceptionallyCompose(error -> undo(ticket).thenCompose(undone -> failedFuture(error)))
                    .whenComplete((nothing, error) -> holdings.endTaking(id));
        });
    }

    /** A take that failed may have committed. A row that stays taken makes the next newcomer wait, as for a dead owner. */
    private CompletableFuture<?> undo(long ticket) {
        if (!holdings.isTaking(id)) return completedFuture(null);
        return store.write(id, ticket, true, transaction -> {}).exceptionally(error -> null);
    }

    private void requireWanted() {
        if (result.isDone()) throw new CancellationException();
    }

    private void hold(Store.Taken<V> taken, long ticket) {
        if (taken == null) return;
        if (taken.from() != null)
            log.warn("Took " + what + " over from " + taken.from()
                    + ", which had not let go. What it had not saved is lost");
        var lease = new HeldLease<>(parts, key, id, ticket, taken.value());
        holdings.hold(id, lease);
        if (!result.complete(lease)) lease.abandon();
    }
}
