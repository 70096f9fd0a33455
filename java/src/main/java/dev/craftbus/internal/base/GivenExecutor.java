package dev.craftbus.internal.base;

import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;

/**
 * A user's executor, which may block, run a task at once, refuse it, or drop it as Bukkit's {@code cancelTasks} does.
 * Through this class each job runs once all the same, and its caller neither waits nor runs it.
 */
public final class GivenExecutor implements Executor {
    private static final long PATIENCE_MS = 1000, MAX_PATIENCE_MS = 30_000;

    /** What becomes of a job that the executor has refused, or has not started in time. */
    public enum IfLate {
        /** The executor may be the game's thread, so no other will do. */
        ASK_AGAIN,
        RUN_ON_OWN_THREAD
    }

    private final Executor given;
    private final IfLate ifLate;
    private final BooleanSupplier isOver;
    private final Workers workers;
    private final Log log;

    public GivenExecutor(Executor given, IfLate ifLate, Workers workers, Log log) {
        this(given, ifLate, () -> false, workers, log);
    }

    /** Once {@code isOver}, any thread will do. A player's scheduler drops every task after their quit, and is not asked for ever. */
    public GivenExecutor(Executor given, IfLate ifLate, BooleanSupplier isOver, Workers workers, Log log) {
        this.isOver = isOver;
        this.given = given;
        this.ifLate = ifLate;
        this.workers = workers;
        this.log = log;
    }

    @Override
    public void execute(Runnable job) {
        // Any other executor may be a mock scheduler, which only the test that is waiting in settle() can run.
        boolean runsByItself = ifLate == IfLate.RUN_ON_OWN_THREAD || given instanceof ExecutorService;
        Runnable counted =
                runsByItself ? workers.counted(job) : () -> workers.counted(job).run();
        var waiting = new AtomicReference<>(counted);
        workers.blocking(() -> offer(waiting, PATIENCE_MS));
    }

    private void offer(AtomicReference<Runnable> waiting, long patienceMs) {
        if (workers.isStopped() || isOver.getAsBoolean()) {
            if (ifLate == IfLate.RUN_ON_OWN_THREAD || isOver.getAsBoolean()) run(waiting);
            return;
        }
        Future<?> timeout = lateAfter(patienceMs, waiting, Math.min(MAX_PATIENCE_MS, 2 * patienceMs));
        try {
            given.execute(() -> {
                timeout.cancel(false);
                run(waiting);
            });
        } catch (RuntimeException refused) {
            timeout.cancel(false);
            if (ifLate == IfLate.ASK_AGAIN)
                log.warnQuietly(
                        "executor", "The executor refused to run a task, so it waits: " + Log.reasonOf(refused));
            lateAfter(ifLate == IfLate.ASK_AGAIN ? PATIENCE_MS : 0, waiting, PATIENCE_MS);
        }
    }

    private Future<?> lateAfter(long ms, AtomicReference<Runnable> waiting, long nextPatienceMs) {
        return workers.after(ms, () -> {
            if (waiting.get() == null) return;
            workers.blocking(ifLate == IfLate.ASK_AGAIN ? () -> offer(waiting, nextPatienceMs) : () -> run(waiting));
        });
    }

    /** Of the tasks that were made for one job, the first to start takes it. */
    private static void run(AtomicReference<Runnable> waiting) {
        Runnable job = waiting.getAndSet(null);
        if (job != null) Workers.isolated(job);
    }
}
