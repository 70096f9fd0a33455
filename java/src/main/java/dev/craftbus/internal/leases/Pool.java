package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Observer;
import dev.craftbus.internal.base.Workers;
import java.sql.Connection;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;

/**
 * Shares the user's pool among the jobs of leases, on threads of its own. An owner that cannot check its rows
 * passes for dead, so a check goes before every other job, and a second job starts only if that leaves a connection in
 * hand for the next check. No future completes under this object's lock.
 */
final class Pool {
    private static final int MAX_RUNNING = 16;
    /** Jobs wait here and not in the pool, where they would hold up a check and the user's own queries. */
    private static final int MAX_BORROWING = 2;
    /** Only threads that hang, and ignore their interrupts, can reach this. */
    private static final int MAX_THREADS = 128;

    private static final int BORROW_MS = 40_000;
    /** All leases on one pool share its queue, or together they could take the connection that their checks need. */
    private static final Map<DataSource, Pool> OPEN = new IdentityHashMap<>();

    enum Kind {
        CHECK,
        JOB
    }

    interface Work<T> {
        /** {@code result} is done once the job's time is up. */
        T run(BorrowedConnection connection, Future<?> result) throws Exception;
    }

    private record Job<T>(int limitMs, Work<T> work, CompletableFuture<T> result) {}

    private final DataSource source;
    private final int borrowMs;
    private final Workers workers;
    private final AtomicInteger threads = new AtomicInteger();
    /** SQLite has one writer and no queue for its lock, so its connections are used one at a time. */
    private final Semaphore sqliteTurn = new Semaphore(1, true);

    private final Queue<Job<?>> checks = new ArrayDeque<>();
    private final Queue<Job<?>> jobs = new ArrayDeque<>();
    private final Queue<BorrowedConnection> inHand = new ArrayDeque<>();
    private int borrowing;
    /** Jobs, and not checks. */
    private int running;

    /** Guarded by {@link #OPEN}. */
    private int users;

    Pool(DataSource source, int borrowMs, Log log) {
        this.source = source;
        this.borrowMs = borrowMs;
        workers = new Workers("leases", log, Observer.NONE);
    }

    /** Each call needs one of {@link #close}. */
    static Pool open(DataSource source, Log log) {
        synchronized (OPEN) {
            Pool pool = OPEN.computeIfAbsent(source, none -> new Pool(source, BORROW_MS, log));
            pool.users++;
            return pool;
        }
    }

    /**
     * {@code limitMs} counts from when the work has its connection. The wait for that has no limit of its own, and fails
     * once the pool has failed with no job left running.
     */
    synchronized <T> CompletableFuture<T> run(Kind kind, int limitMs, Work<T> work) {
        if (workers.isStopped()) return CompletableFuture.failedFuture(Keeper.closed());
        if (threads.get() >= MAX_THREADS)
            return CompletableFuture.failedFuture(
                    new CraftbusException(Code.REFUSED, MAX_THREADS + " calls to the leases' database are hanging"));
        var job = new Job<>(limitMs, work, new CompletableFuture<T>());
        (kind == Kind.CHECK ? checks : jobs).add(job);
        dispatch();
        return job.result();
    }

    /** Call it once the caller has no job left. The last user's call drops the checks, and ends the threads. */
    void close(Deadline returned) {
        synchronized (OPEN) {
            if (--users > 0) return;
            OPEN.remove(source);
        }
        synchronized (this) {
            checks.clear();
            jobs.clear();
            workers.stop();
            dispatch();
        }
        workers.join(returned);
    }

    private void dispatch() {
        while (!checks.isEmpty() && !inHand.isEmpty()) start(checks.remove(), inHand.remove());
        while (startable() > 0 && inHand.size() > spare()) {
            Job<?> job = jobs.remove();
            running++;
            job.result().whenComplete((value, error) -> ended());
            start(job, inHand.remove());
        }
        int needed = checks.size() + startable() + spare();
        while (inHand.size() > needed) {
            BorrowedConnection surplus = inHand.remove();
            workers.blocking(() -> giveBack(surplus));
        }
        while (borrowing < Math.min(MAX_BORROWING, needed - inHand.size())) borrow();
    }

    private int startable() {
        return Math.min(jobs.size(), MAX_RUNNING - running);
    }

    private int spare() {
        return running > 0 && startable() > 0 ? 1 : 0;
    }

    private synchronized void ended() {
        running--;
        dispatch();
    }

    private <T> void start(Job<T> job, BorrowedConnection connection) {
        spawn("A lease's transaction", job.limitMs(), job.result(), () -> {
            try {
                return job.work().run(connection, job.result());
            } finally {
                giveBack(connection);
            }
        });
    }

    private void borrow() {
        borrowing++;
        var borrowed = new CompletableFuture<BorrowedConnection>();
        borrowed.whenComplete(this::arrived);
        spawn("Waiting for a connection from the pool", borrowMs, borrowed, () -> {
            BorrowedConnection connection = connect();
            if (!borrowed.complete(connection)) giveBack(connection);
            return connection;
        });
    }

    private void arrived(BorrowedConnection connection, Throwable error) {
        var failed = new ArrayList<Job<?>>();
        synchronized (this) {
            borrowing--;
            if (error == null) {
                inHand.add(connection);
                dispatch();
                return;
            }
            while (!checks.isEmpty()) failed.add(checks.remove());
            // A pool may refuse only because running jobs have its connections. The end of such a job asks it again.
            while (running == 0 && !jobs.isEmpty()) failed.add(jobs.remove());
        }
        failed.forEach(job -> job.result().completeExceptionally(error));
    }

    private BorrowedConnection connect() throws Exception {
        Connection jdbc = source.getConnection();
        try {
            var connection = new BorrowedConnection(jdbc);
            if (connection.isSqlite) sqliteTurn.acquire();
            return connection;
        } catch (Exception error) {
            BorrowedConnection.quietly(jdbc);
            throw error;
        }
    }

    private void giveBack(BorrowedConnection connection) {
        BorrowedConnection.quietly(connection.jdbc);
        if (connection.isSqlite) sqliteTurn.release();
    }

    /** Runs the work on another thread, and interrupts it once its time is up. */
    private <T> void spawn(String what, int limitMs, CompletableFuture<T> result, Callable<T> work) {
        var task = new FutureTask<Void>(() -> {
            try {
                result.complete(work.call());
            } catch (Throwable error) {
                result.completeExceptionally(error);
            }
            return null;
        });
        Future<?> timer = workers.after(
                limitMs,
                () -> workers.blocking(() -> {
                    var timeout = new CraftbusException(Code.TIMEOUT, what + " took over " + limitMs + " ms");
                    if (result.completeExceptionally(timeout)) task.cancel(true);
                }));
        threads.incrementAndGet();
        workers.blocking(() -> {
            task.run();
            timer.cancel(false);
            threads.decrementAndGet();
        });
    }
}
