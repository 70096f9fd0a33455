package dev.craftbus;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.LeaseRows.Answer;
import java.util.concurrent.CompletableFuture;
import java.util.logging.Level;

/**
 * One server's ownership of one key. It is safe from any thread, and no call waits.
 *
 * @param <V> the data. It is saved on another thread, so a value must not change once the lease has it
 */
public final class Lease<V> {
    /** Why a lease has ended. */
    public enum Reason {
        RELEASED,
        HANDED_OVER,
        /** What had not been saved never will be. */
        LOST,
        /** The answer to the final save's commit was lost, and the table no longer shows whether it landed. */
        UNKNOWN
    }

    /** How a lease has ended. {@code error} is why the final save failed, or null. */
    public record End(Reason reason, Throwable error) {}

    /** Gives what is to be saved. */
    @FunctionalInterface
    public interface Source<V> {
        /** Copies the data. If {@code last} is true, freeze the player: nothing that they do after it is saved. */
        V snapshot(boolean last) throws Exception;
    }

    private static final long SOURCE_MS = 30_000;
    private static final long MAX_RETRY_MS = 4000;

    private enum State {
        HELD,
        /** A newcomer has asked, and the final snapshot waits for the game's thread. */
        WANTED,
        FINISHING,
        /** The final snapshot has failed, and another waits for the game's thread. */
        OWING,
        ENDED
    }

    final long token;
    /** Once it has ended, why its data was not saved, or may not have been. */
    volatile CraftbusException unsaved;

    private final LeaseKeeper<V> keeper;
    private final String key;
    private final String id;
    private final LeaseWrites<V> writes;
    private final String what;
    private final CompletableFuture<Void> released = new CompletableFuture<>();
    private final CompletableFuture<End> ended = new CompletableFuture<>();

    private volatile State state = State.HELD;
    private volatile V value;
    private volatile Source<? extends V> source;
    private volatile CompletableFuture<V> newest;
    /** Why the final save last failed. */
    private volatile Throwable failure;

    Lease(LeaseKeeper<V> keeper, String key, String id, long token, V value) {
        this.keeper = keeper;
        this.key = key;
        this.id = id;
        this.token = token;
        this.value = value;
        writes = new LeaseWrites<>(keeper, key, id, token);
        what = keeper.describe(key);
    }

    /** As it was given to {@code acquire}. */
    public String key() {
        return key;
    }

    /** What was loaded, or has been set or given by the source since. */
    public V value() {
        return value;
    }

    /** Sets what is saved, unless there is a source. */
    public void value(V next) {
        value = next;
    }

    /** False once the final snapshot has been taken, or the lease is lost. Changes made after that are never saved. */
    public boolean held() {
        State now = state;
        return now == State.HELD || now == State.WANTED;
    }

    /**
     * It is asked on the thread that calls {@code save}, {@code release} or {@code close}, and on the executor for a
     * hand-over. If the final snapshot has passed, it is told so at once.
     */
    public void source(Source<? extends V> next) {
        synchronized (keeper) {
            source = requireNonNull(next, "source");
            if (held()) return;
        }
        try {
            next.snapshot(true);
        } catch (Exception error) {
            keeper.log.warn("The source of " + what + " failed", error);
        }
    }

    /** Fails with {@code LEASE_LOST} once the lease is no longer held. A failure is logged, so the future may be dropped. */
    public CompletableFuture<Void> save() {
        var snapshot = new CompletableFuture<V>();
        CompletableFuture<Void> saved;
        synchronized (keeper) {
            if (!held()) return CompletableFuture.failedFuture(lost());
            newest = snapshot;
            saved = writes.save(snapshot).thenAccept(isWritten -> {
                if (isWritten) return;
                end(Reason.LOST);
                throw lost();
            });
        }
        ask(snapshot, false);
        return keeper.threads.forUser(saved);
    }

    /**
     * Saves, and lets go. Fails with {@code LEASE_LOST}, with {@code SAVE_UNKNOWN}, or with {@code SAVE_FAILED} while the
     * save goes on being tried.
     */
    public CompletableFuture<Void> release() {
        finish(Reason.RELEASED);
        return keeper.threads.forUser(released);
    }

    /** Completes when the lease has ended, and never fails. */
    public CompletableFuture<End> ended() {
        return keeper.threads.forUser(ended);
    }

    /** Needs the keeper's lock. Completes once the lease has ended. */
    CompletableFuture<?> handOver() {
        if (state == State.HELD && keeper.game.offer(() -> finish(Reason.HANDED_OVER), 0)) state = State.WANTED;
        return ended;
    }

    /** Needs the keeper's lock. What a newcomer is told while the lease has not ended. */
    Answer answer() {
        boolean hasSnapshot = state == State.FINISHING && newest != null && newest.isDone();
        return hasSnapshot && failure == null ? Answer.SAVING : Answer.STALLED;
    }

    /** Takes the final snapshot on this thread, if one is still needed. */
    void finish(Reason reason) {
        var snapshot = new CompletableFuture<V>();
        boolean isFirst;
        synchronized (keeper) {
            isFirst = held();
            if (!isFirst && state != State.OWING) return;
            state = State.FINISHING;
            newest = snapshot;
        }
        if (isFirst) saveFinal(reason, Threads.now(), 0);
        ask(snapshot, true);
    }

    /** For a lease that its caller never got. A row that stays taken makes the next newcomer wait. */
    void abandon() {
        synchronized (keeper) {
            if (!held()) return;
            state = State.FINISHING;
        }
        writes.free().whenComplete((freed, error) -> end(Reason.RELEASED));
    }

    private void ask(CompletableFuture<V> snapshot, boolean last) {
        snapshot.orTimeout(SOURCE_MS, MILLISECONDS);
        Source<? extends V> asked = source;
        try {
            V taken = asked == null ? value : asked.snapshot(last);
            if (asked != null && snapshot == newest) value = taken;
            snapshot.complete(taken);
        } catch (Throwable error) {
            snapshot.completeExceptionally(error);
        }
    }

    private void saveFinal(Reason reason, long began, int failures) {
        if (state == State.ENDED) return;
        writes.saveFinal(newest).whenComplete((isWritten, error) -> {
            if (error != null) retry(reason, began, failures, LeaseKeeper.causeOf(error));
            else if (isWritten) end(reason);
            else endUnsaved();
        });
    }

    /** Only closing gives up on a final save, since the next owner would load older data. */
    private void retry(Reason reason, long began, int failures, Throwable error) {
        failure = error;
        if (failures == 0) keeper.log.warn("The final save of " + what + " failed. Trying again", error);
        // A commit that may have landed is looked into at once, before a newcomer's take hides the evidence.
        if (failures == 0 && writes.mayHaveCommitted) saveFinal(reason, began, 1);
        else if (keeper.isOutOfTime()) endUnsaved();
        else {
            if (Threads.now() - began >= keeper.options.takeOverMs()) released.completeExceptionally(failed());
            synchronized (keeper) {
                boolean needsSnapshot = state == State.FINISHING && newest.isCompletedExceptionally();
                if (needsSnapshot && keeper.game.offer(() -> finish(reason), 0)) state = State.OWING;
            }
            keeper.threads.after(Backoff.millis(failures, MAX_RETRY_MS), () -> saveFinal(reason, began, failures + 1));
        }
    }

    private void endUnsaved() {
        end(writes.mayHaveCommitted ? Reason.UNKNOWN : Reason.LOST);
    }

    private void end(Reason reason) {
        synchronized (keeper) {
            if (state == State.ENDED) return;
            state = State.ENDED;
            if (reason == Reason.LOST || reason == Reason.UNKNOWN) unsaved = failure == null ? lost() : failed();
            keeper.drop(id, this);
        }
        if (unsaved == null) released.complete(null);
        else {
            String lost = "Lost the lease of " + what + ", and with it all that was not saved";
            keeper.log.at(Level.SEVERE, reason == Reason.LOST ? lost : unsaved.getMessage());
            released.completeExceptionally(unsaved);
        }
        ended.complete(new End(reason, unsaved == null ? null : failure));
    }

    private CraftbusException lost() {
        return new CraftbusException(Code.LEASE_LOST, "This server no longer holds the lease of " + what);
    }

    private CraftbusException failed() {
        Code code = writes.mayHaveCommitted ? Code.SAVE_UNKNOWN : Code.SAVE_FAILED;
        String outcome = code == Code.SAVE_UNKNOWN ? " may or may not have landed: " : " failed: ";
        String why = "The final save of " + what + outcome + Log.reasonOf(failure);
        return (CraftbusException) new CraftbusException(code, why).initCause(failure);
    }
}
