package dev.craftbus;

import java.util.concurrent.ThreadFactory;

/** Threads that do not keep the tests' JVM alive. */
final class Daemons {
    private Daemons() {}

    static ThreadFactory named(String name) {
        return job -> {
            var thread = new Thread(job, name);
            thread.setDaemon(true);
            return thread;
        };
    }
}
