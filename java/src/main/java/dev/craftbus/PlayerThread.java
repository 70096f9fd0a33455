package dev.craftbus;

import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** The one thread on which a directory reads and writes notes. It runs no listener or handler, so none can stall it. */
final class PlayerThread {
    static final long GATHER_MS = 500;
    /** More askers than this get one message for everyone. */
    private static final int MAX_DIRECT = 8;
    /** Of the link's events, each at most one message. */
    private static final int MAX_WAITING = 1024;

    private final Semaphore room = new Semaphore(MAX_WAITING);
    private final ScheduledThreadPoolExecutor executor;
    private final Member member;
    private final Jobs jobs = new Jobs();

    PlayerThread(Member member) {
        this.member = member;
        member.jobs.add(jobs);
        executor = new ScheduledThreadPoolExecutor(
                1, Threads.named("craftbus-" + member.serverId + "-players"), (work, closed) -> {});
        executor.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
    }

    /** Milliseconds, with the fraction that tells two joins apart. */
    static double now() {
        return System.nanoTime() / 1e6;
    }

    /** For the link, which stops reading while there is no room, so that nothing is dropped. */
    void hear(Runnable event) {
        room.acquireUninterruptibly();
        after(0, () -> {
            room.release();
            event.run();
        });
    }

    void after(long ms, Runnable work) {
        executor.schedule(jobs.count(() -> run(work)), ms, TimeUnit.MILLISECONDS);
    }

    /** A {@link MemoryNetwork} does not wait for it. */
    void every(long ms, Runnable work) {
        executor.scheduleWithFixedDelay(() -> run(work), ms, ms, TimeUnit.MILLISECONDS);
    }

    void close() {
        member.jobs.remove(jobs);
        executor.shutdown();
        room.release(MAX_WAITING);
    }

    private void run(Runnable work) {
        try {
            if (!executor.isShutdown()) work.run();
        } catch (RuntimeException error) {
            member.log.warn("Updating a player directory failed", error);
        }
    }

    /** Answers a lone asker at once and a crowd together, or a fleet's start would cost the square of its size. */
    final class Gatherer {
        private final Consumer<String> answer;
        private final Set<String> waiting = new LinkedHashSet<>();
        private boolean gathering;

        /** {@code answer} gets a server id, or {@link Addressed#EVERYONE}. */
        Gatherer(Consumer<String> answer) {
            this.answer = answer;
        }

        void askedBy(String serverId) {
            waiting.add(serverId);
            if (!gathering) answerAll();
        }

        private void answerAll() {
            List<String> askers = waiting.size() > MAX_DIRECT ? List.of(Addressed.EVERYONE) : List.copyOf(waiting);
            waiting.clear();
            gathering = !askers.isEmpty();
            if (gathering) after(GATHER_MS, this::answerAll);
            askers.forEach(answer);
        }
    }
}
