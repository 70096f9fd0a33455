package dev.craftbus.internal.leases;

import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.leases.Store.Outcome;
import java.util.concurrent.CompletableFuture;

/** One lease's transactions, each in its key's turn. A save gives false if the lease is not this server's by then. */
final class Transactions<V> {
    /** The last final save that locked the row went on to commit, and may have landed although it failed. */
    volatile boolean mayHaveCommitted;

    private final LeaseOptions<V> options;
    private final Holdings<V> holdings;
    private final Store store;
    private final Log log;
    private final String key;
    private final String id;
    private final long token;
    /** Saves that wait for their turn share it, with the newest snapshot. */
    private CompletableFuture<V> waitingSnapshot;

    private CompletableFuture<Boolean> waiting;

    Transactions(Parts<V> parts, String key, String id, long token) {
        options = parts.options();
        holdings = parts.holdings();
        store = parts.store();
        log = parts.log();
        this.key = key;
        this.id = id;
        this.token = token;
    }

    /** Needs the lock of the holdings. A failure is logged, since callers drop the future. */
    CompletableFuture<Boolean> save(CompletableFuture<V> snapshot) {
        boolean shares = waitingSnapshot != null;
        waitingSnapshot = snapshot;
        if (!shares) waiting = holdings.inTurn(id, this::saveWaiting);
        return waiting;
    }

    /** A snapshot that failed throws only once the row is locked, so that a lease which is another's by then still ends. */
    CompletableFuture<Boolean> saveFinal(CompletableFuture<V> snapshot) {
        Store.Write save = transaction -> {
            mayHaveCommitted = false;
            options.save(transaction, key, snapshot.join());
            mayHaveCommitted = true;
        };
        return holdings.inTurn(
                        id, () -> snapshot.exceptionally(error -> null).thenCompose(settled -> write(true, save)))
                .thenApply(outcome -> outcome == Outcome.WRITTEN || (outcome == Outcome.FREED && mayHaveCommitted));
    }

    CompletableFuture<?> free() {
        return holdings.inTurn(id, () -> write(true, transaction -> {}));
    }

    private CompletableFuture<Boolean> saveWaiting() {
        return takeWaiting()
                .thenCompose(value -> write(false, transaction -> options.save(transaction, key, value)))
                .thenApply(outcome -> outcome == Outcome.WRITTEN)
                .whenComplete((isWritten, error) -> {
                    if (error != null) log.warn("A save of " + options.describe(key) + " failed", Log.causeOf(error));
                });
    }

    private CompletableFuture<V> takeWaiting() {
        synchronized (holdings) {
            CompletableFuture<V> snapshot = waitingSnapshot;
            waitingSnapshot = null;
            return snapshot;
        }
    }

    private CompletableFuture<Outcome> write(boolean last, Store.Write write) {
        return store.write(id, token, last, write).thenApply(outcome -> {
            holdings.saved();
            return outcome;
        });
    }
}
