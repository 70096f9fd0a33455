package dev.craftbus;

import static dev.craftbus.LeaseKeeper.FAILING;
import static dev.craftbus.LeaseKeeper.FREE;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.LeaseStore.Row;
import dev.craftbus.LeaseStore.Ticket;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** One call of {@code acquire}. It takes a ticket, waits for the owner if there is one, and then takes the row and loads. */
final class LeaseClaim<V> {
    /** The row is read this often, since the owner may let go without the bus. */
    private static final long POLL_MS = 200;

    private static final long ASK_AGAIN_MS = 50;

    private enum Outcome {
        /** The owner has let go, has died, or has no such lease. Or a later newcomer has asked, which taking will show. */
        FREE,
        /** It cannot save, and is still trying. */
        FAILING,
        SILENT
    }

    /** The row as it was found, and the lease if it was taken. */
    private record Found<V>(Row row, Lease<V> lease) {}

    /** Failing it is the abort. */
    final CompletableFuture<Lease<V>> result = new CompletableFuture<>();

    private final LeaseKeeper<V> keeper;
    private final MessageBus bus;
    private final String key;
    private final String id;
    private final CompletableFuture<Outcome> outcome = new CompletableFuture<>();
    private volatile Outcome atDeadline = Outcome.SILENT;

    LeaseClaim(LeaseKeeper<V> keeper, String key, String id) {
        this.keeper = keeper;
        bus = keeper.bus;
        this.key = key;
        this.id = id;
    }

    void start() {
        result.whenComplete((lease, error) -> outcome.cancel(false));
        take(null)
                .thenCompose(first -> result.isDone() ? CompletableFuture.completedFuture(first) : takeLater(first))
                .whenComplete((row, error) -> {
                    if (result.isDone()) return;
                    String why = "A later call has asked for the lease of " + keeper.describe(key);
                    result.completeExceptionally(error != null ? error : new CraftbusException(Code.LEASE_LOST, why));
                });
    }

    private CompletableFuture<Row> takeLater(Row first) {
        Future<?> deadline = keeper.threads.after(keeper.options.takeOverMs(), () -> outcome.complete(atDeadline));
        outcome.whenComplete((ended, error) -> deadline.cancel(false));
        ask(first);
        poll(first);
        return outcome.thenCompose(ended -> {
            if (ended != Outcome.FAILING) return take(first);
            throw new CraftbusException(
                    Code.SAVE_FAILED,
                    first.owner() + " cannot save " + keeper.describe(key) + ", and is still trying. Its log says why");
        });
    }

    /** At first it takes a ticket, and the lease too if that is free. Later, it takes the lease from whoever has it. */
    private CompletableFuture<Row> take(Row first) {
        LeaseStore.Work<Found<V>> load = locked -> {
            requireWanted();
            Row row = locked.row;
            if (first == null ? row.owner() != null : row.ticket() != first.ticket()) return new Found<>(row, null);
            locked.take(bus.serverId());
            V value = keeper.options.load().load(locked.connection, key);
            requireWanted();
            return new Found<>(row, new Lease<>(keeper, key, id, row.ticket(), value));
        };
        return keeper.inTurn(id, () -> {
            requireWanted();
            return keeper.store
                    .locked(id, first == null ? Ticket.TAKE_NEXT : Ticket.AS_IT_IS, load)
                    .thenApply(this::hold);
        });
    }

    private void requireWanted() {
        if (result.isDone()) throw new CancellationException();
    }

    private Row hold(Found<V> found) {
        Row row = found.row();
        if (found.lease() == null) return row;
        if (row.owner() != null) {
            keeper.log.warn("Took " + keeper.describe(key) + " over from " + row.owner()
                    + ", which had not let go. What it had not saved is lost");
            if (!row.owner().equals(bus.serverId())) bus.send(row.owner(), keeper.type, row.ticket() + " " + id);
        }
        keeper.hold(id, found.lease());
        if (!result.complete(found.lease())) found.lease().abandon();
        return row;
    }

    private void ask(Row first) {
        if (outcome.isDone()) return;
        String question = first.ticket() + " " + id;
        CompletableFuture<String> reply;
        if (first.owner().equals(bus.serverId())) reply = keeper.answer(question);
        else if (!bus.connected()) reply = CompletableFuture.completedFuture("");
        else reply = bus.request(first.owner(), keeper.type, question, Duration.ofMillis(keeper.options.takeOverMs()));
        if (!reply.isDone()) outcome.whenComplete((ended, error) -> reply.cancel(false));
        reply.whenComplete((answer, error) -> {
            boolean isFailing = FAILING.equals(answer);
            if (isFailing) atDeadline = Outcome.FAILING;
            if (FREE.equals(answer) || meansGone(error)) outcome.complete(Outcome.FREE);
            else keeper.threads.after(isFailing ? POLL_MS : ASK_AGAIN_MS, () -> ask(first));
        });
    }

    /** Only a relay that is sure of it may pass for the owner's death. A server without the handler holds no lease. */
    private static boolean meansGone(Throwable error) {
        return LeaseKeeper.causeOf(error) instanceof CraftbusException failure
                && (failure.code() == Code.NO_HANDLER || (failure.code() == Code.NO_MEMBER && !failure.provisional()));
    }

    private void poll(Row first) {
        keeper.threads.after(POLL_MS, () -> {
            if (outcome.isDone()) return;
            keeper.store.read(List.of(id)).whenComplete((rows, error) -> {
                Row row = error == null ? rows.get(id) : null;
                if (row != null && (row.owner() == null || row.ticket() != first.ticket()))
                    outcome.complete(Outcome.FREE);
                else poll(first);
            });
        });
    }
}
