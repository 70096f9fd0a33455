package org.bukkit;

import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Supplier;
import org.bukkit.plugin.java.JavaPlugin;

/** One thread. A task for the next tick runs at once, and a later one only when a test lets its ticks pass. */
public final class Scheduler {
    private record Delayed(long tick, Runnable task) {}

    private final ExecutorService thread = Executors.newSingleThreadExecutor();
    private final Thread own = call(Thread::currentThread);
    private final Queue<Delayed> delayed = new ConcurrentLinkedQueue<>();
    private volatile long tick;
    private volatile boolean isRetired;

    public void execute(JavaPlugin plugin, Runnable task) {
        execute(plugin, task, null, 1);
    }

    public boolean execute(JavaPlugin plugin, Runnable task, Runnable retired, long ticks) {
        Runnable whileAlive = () -> {
            if (!isRetired) task.run();
        };
        if (ticks > 1) delayed.add(new Delayed(tick + ticks, whileAlive));
        else thread.execute(whileAlive);
        return !isRetired;
    }

    public <T> T call(Supplier<T> work) {
        return CompletableFuture.supplyAsync(work, thread).join();
    }

    public void pass(long ticks) {
        tick += ticks;
        for (Delayed each : List.copyOf(delayed)) if (each.tick <= tick && delayed.remove(each)) each.task.run();
    }

    public void retire() {
        isRetired = true;
    }

    public boolean isCurrent() {
        return Thread.currentThread() == own;
    }
}
