package dev.craftbus.internal.base;

/** What a test network learns of a bus's work. On a server there is {@link #NONE}. */
public interface Observer {
    Observer NONE = new Observer() {};

    /** The job is open until the result has been run, or its workers have stopped. */
    default Runnable count(Workers workers, Runnable job) {
        return job;
    }

    default void stopped(Workers workers) {}

    /** The user's code has thrown something that should fail a test. */
    default void failed(Throwable error) {}
}
