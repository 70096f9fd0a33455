package dev.craftbus;

import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Observer;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** A logger whose lines a test can wait for. */
public final class TestLog extends Handler {
    final Logger logger = Logger.getAnonymousLogger();
    final List<String> lines = new CopyOnWriteArrayList<>();

    public TestLog() {
        logger.setUseParentHandlers(false);
        logger.addHandler(this);
    }

    public Log asLog() {
        return new Log(logger, Observer.NONE);
    }

    synchronized void await(String text) throws InterruptedException {
        while (!has(text)) wait();
    }

    boolean has(String text) {
        return lines.stream().anyMatch(line -> line.contains(text));
    }

    @Override
    public synchronized void publish(LogRecord record) {
        lines.add(record.getMessage());
        notifyAll();
    }

    @Override
    public void flush() {}

    @Override
    public void close() {}
}
