package dev.craftbus.internal.base;

import java.util.HexFormat;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.regex.Pattern;

/** A logger on which other members' text stays one line of text, and a flood becomes a count. */
public final class Log {
    private static final Pattern UNPRINTABLE =
            Pattern.compile("[\\p{Cc}\\p{Cs}\\u061c\\u200e\\u200f\\u2028-\\u202e\\u2066-\\u2069]");

    private record Repeats(String line, AtomicLong count) {}

    private final Logger logger;
    private final Observer observer;
    private final Map<String, Repeats> repeats = new ConcurrentHashMap<>();

    public Log(Logger logger, Observer observer) {
        this.logger = logger;
        this.observer = observer;
    }

    public void at(Level level, String line) {
        logger.log(level, printable(line));
    }

    public void warn(String line) {
        at(Level.WARNING, line);
    }

    public void warn(String line, Throwable error) {
        logger.log(Level.WARNING, printable(line), error);
    }

    /** For a failure of the user's code that no caller hears of. */
    public void unheard(String line, Throwable error) {
        warn(line, error);
        observer.failed(error);
    }

    /** For a failure of the user's code that goes to a caller, as a test may intend. No test intends a failed assertion. */
    public void passedOn(Throwable error) {
        if (causeOf(error) instanceof AssertionError failed) observer.failed(failed);
    }

    /** Logs the first of a kind, and counts the rest until {@link #sumUp}. Kinds must come from a bounded set. */
    public void warnQuietly(String kind, String line) {
        Repeats earlier = repeats.putIfAbsent(kind, new Repeats(line, new AtomicLong()));
        if (earlier == null) warn(line);
        else earlier.count.incrementAndGet();
    }

    public void sumUp() {
        for (String kind : repeats.keySet()) {
            Repeats seen = repeats.remove(kind);
            if (seen != null && seen.count.get() > 0) warn(seen.count + " more like this: " + seen.line);
        }
    }

    public static String printable(String text) {
        return UNPRINTABLE
                .matcher(text)
                .replaceAll(found ->
                        "\\\\u" + HexFormat.of().toHexDigits(found.group().charAt(0)));
    }

    public static String clip(String text, int length) {
        return text.length() > length ? text.substring(0, length) + "…" : text;
    }

    /** What was thrown, without the wrapper that a future's later stages add. */
    public static Throwable causeOf(Throwable error) {
        return error instanceof CompletionException && error.getCause() != null ? causeOf(error.getCause()) : error;
    }

    public static String reasonOf(Throwable error) {
        Throwable cause = causeOf(error);
        return Objects.requireNonNullElse(cause.getMessage(), cause.getClass().getSimpleName());
    }
}
