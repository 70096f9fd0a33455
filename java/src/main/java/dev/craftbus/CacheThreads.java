package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;

/** A cache's executor, which runs all of the user's code, and its timer, which runs none. Callers bound their jobs. */
final class CacheThreads implements Executor {
    private static final long IDLE_SECONDS = 30;
    private static final long EXIT_MS = 1000;
    private static final long STALLED_NANOS = SECONDS.toNanos(1);
    /** Other work gets its turn on a given executor after this. */
    private static final long SLICE_NANOS = MILLISECONDS.toNanos(10);

    private final Set<Thread> started = ConcurrentHashMap.newKeySet();
    private final Queue<Runnable> waiting = new ConcurrentLinkedQueue<>();
    private final AtomicBoolean givenWorks = new AtomicBoolean();
    private final Alarm checkGiven = new Alarm(givenWorks, this::checkGiven);
    private final ScheduledThreadPoolExecutor timer;
    private final Jobs counted = new Jobs();
    private final Member member;
    private final Executor given;
    /** It also stands in for a given executor that fails, as Bukkit's does while a plugin is being disabled. */
    private final ThreadPoolExecutor own;

    /** {@code given} may be null. */
    CacheThreads(Member member, String type, Executor given) {
        this.member = member;
        member.jobs.add(counted);
        this.given = given;
        String name = "craftbus-cache-" + type;
        timer = new ScheduledThreadPoolExecutor(1, work -> thread(name + "-timer", work), (job, closed) -> {});
        timer.setRemoveOnCancelPolicy(true);
        own = new ThreadPoolExecutor(
                0, Integer.MAX_VALUE, IDLE_SECONDS, SECONDS, new SynchronousQueue<>(), work -> thread(name, work));
    }

    ScheduledFuture<?> after(long nanos, Runnable job) {
        return timer.schedule(job, nanos, NANOSECONDS);
    }

    /** Never refuses, waits, or runs the job on this thread. It works after {@link #close} too. */
    @Override
    public void execute(Runnable job) {
        waiting.add(counted.count(job));
        if (given == null || timer.isShutdown()) own.execute(this::runNext);
        else after(0, this::handOver);
    }

    /** Returns false if user code has kept one of the cache's threads, even through an interrupt. */
    boolean close(long graceMs) {
        member.jobs.remove(counted);
        timer.shutdownNow();
        own.setKeepAliveTime(1, NANOSECONDS);
        standIn();
        others().forEach(Deadline.in(Math.min(graceMs, EXIT_MS))::await);
        others().forEach(Thread::interrupt);
        others().forEach(Deadline.in(EXIT_MS)::await);
        return others().isEmpty();
    }

    private void handOver() {
        Thread timerThread = Thread.currentThread();
        checkGiven.setIfIdle(STALLED_NANOS);
        try {
            given.execute(() -> {
                givenWorks.set(true);
                if (Thread.currentThread() == timerThread) own.execute(this::runNext);
                else runNext();
            });
        } catch (RuntimeException refused) {
            own.execute(this::runNext);
        }
    }

    /** It may have dropped a task, or all its threads may be waiting for a load that is behind them. */
    private void checkGiven() {
        if (!givenWorks.getAndSet(false)) standIn();
        else if (!waiting.isEmpty()) checkGiven.setIfIdle(STALLED_NANOS);
    }

    private void standIn() {
        for (int jobs = waiting.size(); jobs > 0; jobs--) own.execute(this::runNext);
    }

    private void runNext() {
        Runnable job = waiting.poll();
        if (job != null) Threads.isolated(job);
    }

    private List<Thread> others() {
        return started.stream()
                .filter(thread -> thread.isAlive() && thread != Thread.currentThread())
                .toList();
    }

    private Thread thread(String name, Runnable work) {
        started.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
        Thread thread = Threads.named(name).newThread(work);
        started.add(thread);
        return thread;
    }

    /** Starts jobs in order, and only so many at once, so that no kind of work holds up another. */
    final class Line implements Executor {
        private final Queue<Runnable> jobs = new ArrayDeque<>();
        private int places;

        Line(int places) {
            this.places = places;
        }

        @Override
        public synchronized void execute(Runnable job) {
            jobs.add(job);
            if (places == 0) return;
            places--;
            CacheThreads.this.execute(this::work);
        }

        synchronized int backlog() {
            return jobs.size();
        }

        synchronized void clear() {
            jobs.clear();
        }

        private void work() {
            long began = System.nanoTime();
            do {
                Runnable job = next();
                if (job == null) return;
                Threads.isolated(job);
            } while (given == null || System.nanoTime() - began < SLICE_NANOS);
            CacheThreads.this.execute(this::work);
        }

        private synchronized Runnable next() {
            if (jobs.isEmpty()) places++;
            return jobs.poll();
        }
    }

    /** A job for the timer, which runs under {@code lock}. Many requests make one run. */
    final class Alarm {
        private final Object lock;
        private final Runnable job;
        private ScheduledFuture<?> pending;
        private Future<?> countedRing;
        private long ringsAt;

        Alarm(Object lock, Runnable job) {
            this.lock = lock;
            this.job = job;
        }

        synchronized void setIfIdle(long nanos) {
            if (pending == null) setNoLaterThan(nanos);
        }

        synchronized void setNoLaterThan(long nanos) {
            long at = System.nanoTime() + nanos;
            if (pending != null && ringsAt - at <= 0) return;
            if (pending != null) pending.cancel(false);
            ringsAt = at;
            pending = after(nanos, this::ring);
        }

        /** For work that is only being gathered or spread out, and so counts as begun. */
        synchronized void countPending() {
            if (pending == null || pending == countedRing) return;
            countedRing = pending;
            // The timer runs this after the ring. The ring itself may be cancelled, which would leave its count open.
            after(pending.getDelay(NANOSECONDS) + MILLISECONDS.toNanos(1), counted.count(() -> {}));
        }

        private void ring() {
            synchronized (this) {
                pending = null;
            }
            synchronized (lock) {
                job.run();
            }
        }
    }
}
