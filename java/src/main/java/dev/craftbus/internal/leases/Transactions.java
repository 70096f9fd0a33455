package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.leases.Store.Outcome;
import java.util.concurrent.CompletableFuture;

/** One lease's transactions, each in its key's turn. A save gives false if the lease is not this server's by then. */
final class Transactions<V> {
    /** A value to save, and the version of the ledger that goes with it. */
    record Snapshot<V>(V value, long version) {}

    /** The last final save that locked the row went on to commit, and may have landed although it failed. */
    volatile boolean mayHaveCommitted;

    private final LeaseOptions<V> options;
    private final Holdings<V> holdings;
    private final Store store;
    private final Log log;
    private final PostOffice postOffice;
    private final HeldLease<V> lease;
    /** Saves that wait for their turn share it, with the newest snapshot. */
    private CompletableFuture<Snapshot<V>> waitingSnapshot;

    private CompletableFuture<Boolean> waiting;

    Transactions(HeldLease<V> lease, Parts<V> parts) {
        options = parts.options();
        holdings = parts.holdings();
        store = parts.store();
        log = parts.log();
        postOffice = parts.postOffice();
        this.lease = lease;
    }

    /** Needs the lock of the holdings. A failure is logged, since callers drop the future. */
    CompletableFuture<Boolean> save(CompletableFuture<Snapshot<V>> snapshot) {
        boolean shares = waitingSnapshot != null;
        waitingSnapshot = snapshot;
        if (!shares) waiting = holdings.inTurn(lease.id, this::saveWaiting);
        return waiting;
    }

    /** A snapshot that failed throws only once the row is locked, so that a lease which is another's by then still ends. */
    CompletableFuture<Boolean> saveFinal(CompletableFuture<Snapshot<V>> snapshot) {
        return holdings.inTurn(
                        lease.id,
                        () -> snapshot.exceptionally(error -> null).thenCompose(settled -> write(snapshot, true)))
                .thenApply(outcome -> outcome == Outcome.WRITTEN || (outcome == Outcome.FREED && mayHaveCommitted));
    }

    CompletableFuture<?> free() {
        return holdings.inTurn(lease.id, () -> store.write(lease.id, lease.token, true, (transaction, mail) -> {}));
    }

    private CompletableFuture<Boolean> saveWaiting() {
        return takeWaiting()
                .thenCompose(snapshot -> write(completedFuture(snapshot), false))
                .thenApply(outcome -> outcome == Outcome.WRITTEN)
                .whenComplete((isWritten, error) -> {
                    if (error != null) log.warn("A save of " + lease.what + " failed", Log.causeOf(error));
                });
    }

    private CompletableFuture<Snapshot<V>> takeWaiting() {
        synchronized (holdings) {
            CompletableFuture<Snapshot<V>> snapshot = waitingSnapshot;
            waitingSnapshot = null;
            return snapshot;
        }
    }

    private CompletableFuture<Outcome> write(CompletableFuture<Snapshot<V>> snapshot, boolean last) {
        Store.Write write = (transaction, mail) -> {
            mayHaveCommitted = false;
            options.save(transaction, lease.key(), snapshot.join().value);
            mail.store(lease.ledger.upTo(snapshot.join().version));
            mayHaveCommitted = last;
        };
        return store.write(lease.id, lease.token, last, write).thenApply(outcome -> {
            holdings.saved();
            if (outcome != Outcome.WRITTEN) return outcome;
            Ledger.Changes changes = lease.ledger.saved(snapshot.join().version);
            lease.mailbox.forget(changes.done());
            postOffice.saved(changes);
            return outcome;
        });
    }
}
