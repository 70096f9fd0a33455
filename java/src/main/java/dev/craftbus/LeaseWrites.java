package dev.craftbus;

import dev.craftbus.LeaseStore.Outcome;
import java.util.concurrent.CompletableFuture;

/** One lease's transactions, each in its key's turn. A save gives false if the lease is not this server's by then. */
final class LeaseWrites<V> {
    /** The last final save that locked the row went on to commit, and may have landed although it failed. */
    volatile boolean mayHaveCommitted;

    private final LeaseKeeper<V> keeper;
    private final String key;
    private final String id;
    private final long token;
    /** Saves that wait for their turn share it, with the newest snapshot. */
    private CompletableFuture<V> waitingSnapshot;

    private CompletableFuture<Boolean> waiting;

    LeaseWrites(LeaseKeeper<V> keeper, String key, String id, long token) {
        this.keeper = keeper;
        this.key = key;
        this.id = id;
        this.token = token;
    }

    /** Needs the keeper's lock. A failure is logged, since callers drop the future. */
    CompletableFuture<Boolean> save(CompletableFuture<V> snapshot) {
        boolean shares = waitingSnapshot != null;
        waitingSnapshot = snapshot;
        if (!shares) waiting = keeper.inTurn(id, this::saveWaiting);
        return waiting;
    }

    /** A snapshot that failed throws only once the row is locked, so that a lease which is another's by then still ends. */
    CompletableFuture<Boolean> saveFinal(CompletableFuture<V> snapshot) {
        LeaseStore.Write save = transaction -> {
            mayHaveCommitted = false;
            keeper.options.save().save(transaction, key, snapshot.join());
            mayHaveCommitted = true;
        };
        return keeper.inTurn(id, () -> snapshot.exceptionally(error -> null).thenCompose(settled -> write(true, save)))
                .thenApply(outcome -> outcome == Outcome.WRITTEN || (outcome == Outcome.FREED && mayHaveCommitted));
    }

    CompletableFuture<?> free() {
        return keeper.inTurn(id, () -> write(true, transaction -> {}));
    }

    private CompletableFuture<Boolean> saveWaiting() {
        Leases.Save<V> save = keeper.options.save();
        return takeWaiting()
                .thenCompose(value -> write(false, transaction -> save.save(transaction, key, value)))
                .thenApply(outcome -> outcome == Outcome.WRITTEN)
                .whenComplete((isWritten, error) -> {
                    if (error != null)
                        keeper.log.warn("A save of " + keeper.describe(key) + " failed", LeaseKeeper.causeOf(error));
                });
    }

    private CompletableFuture<V> takeWaiting() {
        synchronized (keeper) {
            CompletableFuture<V> snapshot = waitingSnapshot;
            waitingSnapshot = null;
            return snapshot;
        }
    }

    private CompletableFuture<Outcome> write(boolean last, LeaseStore.Write write) {
        return keeper.store.write(id, token, last, write).thenApply(outcome -> {
            keeper.progressAt = Threads.now();
            return outcome;
        });
    }
}
