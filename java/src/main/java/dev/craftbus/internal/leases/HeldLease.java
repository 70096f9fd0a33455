package dev.craftbus.internal.leases;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.GivenExecutor;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answer;
import dev.craftbus.internal.leases.Transactions.Snapshot;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.BooleanSupplier;
import java.util.logging.Level;

/** A lease, from its load to its end. The lock of the holdings guards its state. */
final class HeldLease<V> extends Lease<V> {
    private static final long SOURCE_MS = 30_000;
    private static final long MAX_RETRY_MS = 4000;
    /** A final save that keeps failing is reported again after this many tries, since the relay may have restarted. */
    private static final int TRIES_PER_REPORT = 20;

    private enum State {
        HELD,
        /** A newcomer has asked, and the final snapshot waits for the source's thread. */
        WANTED,
        FINISHING,
        /** The final snapshot has failed, and another waits for the source's thread. */
        OWING,
        ENDED
    }

    /** The key as the table has it. */
    final String id;

    final long token;
    /** For the log. */
    final String what;

    final Ledger ledger = new Ledger();
    final Gate gate;
    final Mailbox mailbox;
    /** Once it has ended, why its data was not saved, or may not have been. */
    volatile CraftbusException unsaved;

    private final Holdings<V> holdings;
    private final Workers workers;
    private final Log log;
    private final Troubles troubles;
    private final long takeOverMs;
    private final Lane game;
    private final String key;
    private final Transactions<V> transactions;
    private final CompletableFuture<Void> released = new CompletableFuture<>();
    private final CompletableFuture<End> ended = new CompletableFuture<>();

    private volatile State state = State.HELD;
    private volatile V value;
    private Source<? extends V> source;
    /** The way to the thread on which the mail handler runs, and a hand-over may ask the source. */
    private Lane lane;

    private volatile CompletableFuture<Snapshot<V>> newest;
    /** Why the final save last failed. */
    private volatile Throwable failure;

    HeldLease(Parts<V> parts, String key, String id, long token, V value) {
        this.key = key;
        this.id = id;
        this.token = token;
        this.value = value;
        holdings = parts.holdings();
        workers = parts.workers();
        log = parts.log();
        troubles = parts.troubles();
        lane = game = parts.game();
        LeaseOptions<V> options = parts.options();
        takeOverMs = options.takeOverMs();
        what = options.describe(key);
        transactions = new Transactions<>(this, parts);
        gate = new Gate(holdings);
        mailbox = new Mailbox(this, parts);
    }

    /** What the lane refuses is offered again at the next check. Its jobs must do nothing once {@code isOver}. */
    static Lane laneOn(Executor executor, BooleanSupplier isOver, Workers workers, Log log) {
        return new Lane(new GivenExecutor(executor, GivenExecutor.IfLate.ASK_AGAIN, isOver, workers, log), () -> {});
    }

    @Override
    public String key() {
        return key;
    }

    @Override
    public V value() {
        return value;
    }

    @Override
    public void value(V next) {
        value = next;
    }

    @Override
    public boolean held() {
        State now = state;
        return now == State.HELD || now == State.WANTED;
    }

    @Override
    public void source(Source<? extends V> next) {
        setSource(game, next);
    }

    @Override
    public void source(Executor executor, Source<? extends V> next) {
        setSource(laneOn(requireNonNull(executor, "executor"), () -> state == State.ENDED, workers, log), next);
    }

    @Override
    public void receive(MailHandler handler) {
        mailbox.receive(requireNonNull(handler, "handler"));
    }

    @Override
    public void post(String to, String payload) {
        var letter = new Outgoing(to, payload);
        synchronized (holdings) {
            if (!held()) throw lost();
            ledger.posted(letter);
        }
    }

    @Override
    public CompletableFuture<Void> save() {
        var snapshot = new CompletableFuture<Snapshot<V>>();
        CompletableFuture<Void> saved;
        Runnable take;
        synchronized (holdings) {
            if (!held()) return CompletableFuture.failedFuture(lost());
            take = callFor(snapshot, false);
            saved = transactions.save(snapshot).thenAccept(isWritten -> {
                if (isWritten) return;
                end(Reason.LOST);
                throw lost();
            });
        }
        take.run();
        return workers.forUser(saved);
    }

    @Override
    public CompletableFuture<Void> release() {
        finish(Reason.RELEASED, null);
        return workers.forUser(released);
    }

    @Override
    public CompletableFuture<End> ended() {
        return workers.forUser(ended);
    }

    /** Takes the final snapshot, if one is still needed. A mail handler that closes cannot return first, so its letter counts as applied. */
    void finishForClose() {
        finish(Reason.RELEASED, null);
        mailbox.leaveHandler(KnownLetters.State.APPLIED);
    }

    /** Needs the lock. */
    Lane lane() {
        return lane;
    }

    /** Needs the lock. Completes once the lease has ended. */
    CompletableFuture<?> handOver() {
        if (state == State.HELD && askInLane()) state = State.WANTED;
        return ended;
    }

    /** Needs the lock. What a newcomer is told while the lease has not ended. */
    Answer answer() {
        boolean hasSnapshot = state == State.FINISHING && newest != null && newest.isDone();
        return hasSnapshot && failure == null ? Answer.SAVING : Answer.STALLED;
    }

    /** For a lease that its caller never got. A row that stays taken makes the next newcomer wait. */
    void abandon() {
        synchronized (holdings) {
            if (!held()) return;
            state = State.FINISHING;
        }
        transactions.free().whenComplete((freed, error) -> end(Reason.RELEASED));
    }

    private void setSource(Lane nextLane, Source<? extends V> next) {
        synchronized (holdings) {
            source = requireNonNull(next, "source");
            lane = nextLane;
            if (state == State.WANTED || state == State.OWING) askInLane();
            mailbox.stepInLane();
            if (held()) return;
        }
        try {
            next.snapshot(true);
        } catch (Exception error) {
            log.unheard("The source of " + what + " failed", error);
        }
    }

    private boolean askInLane() {
        Lane asked = lane;
        return asked.offer(() -> finish(Reason.HANDED_OVER, asked), 0);
    }

    /** {@code from} is the lane that runs this, or null. A lane that the source has since left must not ask it. */
    private void finish(Reason reason, Lane from) {
        var snapshot = new CompletableFuture<Snapshot<V>>();
        boolean isFirst;
        Runnable take;
        synchronized (holdings) {
            isFirst = held();
            if ((!isFirst && state != State.OWING) || (from != null && from != lane)) return;
            state = State.FINISHING;
            take = callFor(snapshot, true);
        }
        if (isFirst) saveFinal(reason, Workers.now(), 0);
        take.run();
    }

    /** Needs the lock. The caller must run the result once it has left the lock. */
    private Runnable callFor(CompletableFuture<Snapshot<V>> snapshot, boolean last) {
        Source<? extends V> asked = source;
        newest = snapshot.orTimeout(SOURCE_MS, MILLISECONDS);
        return gate.snapshot(() -> ask(asked, snapshot, last));
    }

    private void ask(Source<? extends V> asked, CompletableFuture<Snapshot<V>> snapshot, boolean last) {
        try {
            V taken = asked == null ? value : asked.snapshot(last);
            if (asked != null && snapshot == newest) value = taken;
            snapshot.complete(new Snapshot<>(taken, ledger.version()));
        } catch (Throwable error) {
            snapshot.completeExceptionally(error);
        }
    }

    private void saveFinal(Reason reason, long began, int failures) {
        if (state == State.ENDED) return;
        transactions.saveFinal(newest).whenComplete((isWritten, error) -> {
            if (error != null) retry(reason, began, failures, Log.causeOf(error));
            else if (!isWritten) endUnsaved();
            else {
                if (failures > 0) troubles.report(Troubles.Kind.SAVED, id, null);
                end(reason);
            }
        });
    }

    /** Only closing gives up on a final save, since the next owner would load older data. */
    private void retry(Reason reason, long began, int failures, Throwable error) {
        failure = error;
        if (failures == 0) log.warn("The final save of " + what + " failed. Trying again", error);
        if (failures % TRIES_PER_REPORT == 0) troubles.report(Troubles.Kind.FAILING, id, null);
        // A commit that may have landed is looked into at once, before a newcomer's take hides the evidence.
        if (failures == 0 && transactions.mayHaveCommitted) saveFinal(reason, began, 1);
        else if (holdings.isOutOfTime(takeOverMs)) endUnsaved();
        else {
            if (Workers.now() - began >= takeOverMs) released.completeExceptionally(failed());
            synchronized (holdings) {
                if (state == State.FINISHING && newest.isCompletedExceptionally() && askInLane()) {
                    state = State.OWING;
                    holdings.wakeCloser();
                }
            }
            workers.after(Backoff.millis(failures, MAX_RETRY_MS), () -> saveFinal(reason, began, failures + 1));
        }
    }

    private void endUnsaved() {
        end(transactions.mayHaveCommitted ? Reason.UNKNOWN : Reason.LOST);
    }

    private void end(Reason reason) {
        synchronized (holdings) {
            if (state == State.ENDED) return;
            state = State.ENDED;
            if (reason == Reason.LOST || reason == Reason.UNKNOWN) unsaved = failure == null ? lost() : failed();
            holdings.drop(id, this);
        }
        if (unsaved == null) released.complete(null);
        else {
            String lost = "Lost the lease of " + what + ", and with it all that was not saved";
            log.at(Level.SEVERE, reason == Reason.LOST ? lost : unsaved.getMessage());
            troubles.report(reason == Reason.LOST ? Troubles.Kind.LOST : Troubles.Kind.UNKNOWN, id, null);
            released.completeExceptionally(unsaved);
        }
        ended.complete(new End(reason, unsaved == null ? null : failure));
    }

    private CraftbusException lost() {
        return new CraftbusException(Code.LEASE_LOST, "This server no longer holds the lease of " + what);
    }

    private CraftbusException failed() {
        Code code = transactions.mayHaveCommitted ? Code.SAVE_UNKNOWN : Code.SAVE_FAILED;
        String outcome = code == Code.SAVE_UNKNOWN ? " may or may not have landed: " : " failed: ";
        String why = "The final save of " + what + outcome + Log.reasonOf(failure);
        return (CraftbusException) new CraftbusException(code, why).initCause(failure);
    }
}
