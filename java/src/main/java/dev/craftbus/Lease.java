package dev.craftbus;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/**
 * One server's ownership of one key. It is safe from any thread, and no call waits.
 *
 * @param <V> the data. It is saved on another thread, so a value must not change once the lease has it
 */
public abstract class Lease<V> {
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

    /** What someone has posted to a lease's key. */
    public record Letter(String id, String payload) {}

    /** Applies letters to a lease's data. */
    @FunctionalInterface
    public interface MailHandler {
        /** Changes the data before it returns true, or returns false to leave the letter for later. It must not wait for a save. */
        boolean apply(Letter letter) throws Exception;
    }

    /** Leases come from {@link Leases#acquire}. */
    protected Lease() {}

    /** As it was given to {@code acquire}. */
    public abstract String key();

    /** What was loaded, or has been set or given by the source since. */
    public abstract V value();

    /** Sets what is saved, unless there is a source. */
    public abstract void value(V next);

    /** False once the final snapshot has been taken, or the lease is lost. Changes made after that are never saved. */
    public abstract boolean held();

    /**
     * The source is asked on the thread that calls {@code save}, {@code release} or {@code close}, and on the builder's
     * executor for a hand-over. If the final snapshot has passed, the source is told so at once.
     */
    public abstract void source(Source<? extends V> source);

    /** Like {@link #source(Source)}, but hand-overs and mail use this executor, such as that of its player on Folia. */
    public abstract void source(Executor executor, Source<? extends V> source);

    /**
     * The handler is given each letter for this key, and a save follows. Both run on the executor on which a hand-over asks
     * the source. It takes the place of any earlier handler.
     */
    public abstract void receive(MailHandler handler);

    /**
     * The next save stores the letter, together with its snapshot. Post, and then change the data, in one task on the thread
     * on which the lease is saved and handed over.
     *
     * @throws CraftbusException with {@code LEASE_LOST} once the lease is no longer held
     */
    public abstract void post(String key, String payload);

    /** Fails with {@code LEASE_LOST} once the lease is no longer held. A failure is logged, so the future may be dropped. */
    public abstract CompletableFuture<Void> save();

    /**
     * Saves, and lets go. Fails with {@code LEASE_LOST}, with {@code SAVE_UNKNOWN}, or with {@code SAVE_FAILED} while the
     * save goes on being tried.
     */
    public abstract CompletableFuture<Void> release();

    /** Completes when the lease has ended, and never fails. */
    public abstract CompletableFuture<End> ended();
}
