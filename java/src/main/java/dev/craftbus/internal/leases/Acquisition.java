package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.craftbus.Lease;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Row;
import dev.craftbus.internal.leases.Wait.Verdict;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Predicate;

/** One call of {@code acquire} or {@code tryAcquire}, from its first read of the row until it has the lease. */
final class Acquisition<V> {
    /** The key as the table has it. */
    final String id;
    /** The first read has shown mail, or a letter has been announced since. Only then does the new lease look for any. */
    volatile boolean expectsMail;

    /** Null for no lease. Failing it is the abort. */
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
    private final String what;

    Acquisition(Parts<V> parts, Watch watch, Questions questions, String key) {
        this.parts = parts;
        this.watch = watch;
        this.questions = questions;
        this.key = key;
        id = Texts.rowKeyOf(key);
        options = parts.options();
        holdings = parts.holdings();
        store = parts.store();
        workers = parts.workers();
        log = parts.log();
        what = options.describe(key);
    }

    /** Takes a ticket, which makes any owner let go. Returns the user's future. */
    CompletableFuture<Lease<V>> demand() {
        return start(lease -> lease, store::takeTicket, row -> {
            holdings.awaitWith(id, row.ticket(), result);
            return (row.owner() == null ? take(row.ticket(), row.ticket(), null) : takeFromOwner(row))
                    .thenRun(() -> result.completeExceptionally(Wait.overtaken(what)));
        });
    }

    /** The ticket is raised only by the statement that takes the row, so an attempt that fails has asked nobody to let go. */
    CompletableFuture<Optional<Lease<V>>> takeIfVacant() {
        return start(
                Optional::ofNullable,
                store::knock,
                row -> (row.isIdle() ? take(row.ticket(), row.ticket() + 1, null) : takeIfUnanswered(row))
                        .thenRun(() -> result.complete(null)));
    }

    void abort(Throwable why) {
        result.completeExceptionally(why);
    }

    /** If the user ends the returned future first, a lease that lands is let go unsaved. */
    private <T> CompletableFuture<T> start(
            Function<Lease<V>, T> wrap,
            Function<String, CompletableFuture<Row>> firstRead,
            Function<Row, CompletableFuture<Void>> rest) {
        CompletableFuture<T> given = workers.forUser(result.thenApply(wrap));
        given.whenComplete((received, error) -> {
            result.cancel(false);
            if (received == null)
                result.thenAccept(lease -> Optional.ofNullable(lease).ifPresent(HeldLease::abandon));
        });
        holdings.inTurn(id, () -> {
                    requireWanted();
                    return firstRead.apply(id);
                })
                .thenCompose(row -> {
                    if (row.mail() != 0) expectsMail = true;
                    return rest.apply(row);
                })
                .whenComplete((nothing, error) -> {
                    if (error != null) abort(error);
                });
        return given;
    }

    private CompletableFuture<Void> takeFromOwner(Row row) {
        var wait = new Wait(id, row, what, options.takeOverMs());
        CompletableFuture<Void> taken = takeWhenWorthTrying(wait, row.ticket());
        follow(wait, row.ticket());
        return taken;
    }

    private CompletableFuture<Void> takeWhenWorthTrying(Wait wait, long ticket) {
        return wait.next()
                .thenComposeAsync(
                        verdict -> take(ticket, ticket, verdict == Verdict.BY_FORCE ? wait::isSilent : null),
                        workers::soon)
                .thenCompose(tried -> result.isDone() ? completedFuture(null) : takeWhenWorthTrying(wait, ticket));
    }

    private CompletableFuture<Void> takeIfUnanswered(Row row) {
        var knock = new Knock(id, row, options.takeOverMs());
        follow(knock, Questions.NO_TICKET);
        return knock.isVacant.thenComposeAsync(
                isVacant ->
                        isVacant ? take(row.ticket(), row.ticket() + 1, knock::isUnanswered) : completedFuture(null),
                workers::soon);
    }

    private void follow(Follower follower, long ticket) {
        String owner = follower.first.owner();
        watch.poll(follower, result);
        if (owner != null) questions.keepAsking(owner, ticket, id, result, follower::hear);
    }

    /** Completes {@code result} if it takes the lease. */
    private CompletableFuture<Void> take(long ticket, long token, Predicate<Row> mayForce) {
        Store.Load<V> load = transaction -> {
            requireWanted();
            V value = options.load(transaction, key);
            requireWanted();
            holdings.beginTaking(id, token);
            return value;
        };
        return holdings.inTurn(id, () -> {
            requireWanted();
            return store.take(id, ticket, token, mayForce, load)
                    .thenAccept(taken -> hold(taken, token))
                    .exceptionallyCompose(error -> undo(ticket, token).thenCompose(undone -> failedFuture(error)))
                    .whenComplete((nothing, error) -> holdings.endTaking(id));
        });
    }

    /**
     * A take that failed may have committed, and a row that stays taken makes the next newcomer wait, as for a dead owner.
     * A take without a ticket is not undone, since a twin of this server may have taken the row with the same token.
     */
    private CompletableFuture<?> undo(long ticket, long token) {
        if (token != ticket || !holdings.isTaking(id)) return completedFuture(null);
        return store.write(id, token, true, (transaction, mail) -> {}).exceptionally(error -> null);
    }

    private void requireWanted() {
        if (result.isDone()) throw new CancellationException();
    }

    private void hold(Store.Taken<V> taken, long token) {
        if (taken == null) return;
        if (taken.from() != null) {
            log.warn("Took " + what + " over from " + taken.from()
                    + ", which had not let go. What it had not saved is lost");
            parts.troubles().report(Troubles.Kind.TAKEN, id, taken.from());
        }
        var lease = new HeldLease<>(parts, key, id, token, taken.value());
        holdings.hold(id, lease);
        if (expectsMail) lease.mailbox.expectMail();
        if (!result.complete(lease)) lease.abandon();
    }
}
