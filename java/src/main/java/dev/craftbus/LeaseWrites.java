package dev.craftbus;

import dev.craftbus.LeaseStore.Locked;
import dev.craftbus.LeaseStore.Ticket;
import java.util.concurrent.CompletableFuture;

/** One lease's transactions, each in its key's turn. A save gives false if the lease is another's by then. */
final class LeaseWrites<V> {
    /** A save has its turn and its snapshot, and not yet its row. */
    volatile boolean awaitsDatabase;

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

    /** Needs the keeper's lock. */
    CompletableFuture<Boolean> save(CompletableFuture<V> snapshot) {
        boolean shares = waitingSnapshot != null;
        waitingSnapshot = snapshot;
        if (!shares) waiting = keeper.inTurn(id, () -> takeWaiting().thenCompose(value -> write(value, false)));
        return waiting;
    }

    CompletableFuture<Boolean> saveFinal(CompletableFuture<V> snapshot) {
        return keeper.inTurn(id, () -> snapshot.thenCompose(value -> write(value, true)));
    }

    CompletableFuture<Void> free() {
        LeaseStore.Work<Void> free = locked -> {
            if (locked.row.token() == token) locked.free();
            return null;
        };
        return keeper.inTurn(id, () -> keeper.store.locked(id, Ticket.AS_IT_IS, free));
    }

    private CompletableFuture<V> takeWaiting() {
        synchronized (keeper) {
            CompletableFuture<V> snapshot = waitingSnapshot;
            waitingSnapshot = null;
            return snapshot;
        }
    }

    private CompletableFuture<Boolean> write(V value, boolean last) {
        awaitsDatabase = true;
        return keeper.store
                .locked(id, Ticket.AS_IT_IS, locked -> write(locked, value, last))
                .whenComplete((isWritten, error) -> awaitsDatabase = false);
    }

    private boolean write(Locked locked, V value, boolean last) throws Exception {
        awaitsDatabase = false;
        String owner = locked.row.owner();
        if (locked.row.token() != token || (owner != null && !owner.equals(keeper.bus.serverId()))) return false;
        // A final save has committed, though its answer was lost.
        if (owner == null) return last;
        keeper.options.save().save(locked.connection, key, value);
        if (last) locked.free();
        return true;
    }
}
