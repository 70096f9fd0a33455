package dev.craftbus.internal.link;

import dev.craftbus.Message;
import dev.craftbus.internal.wire.Reserved;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.LongFunction;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The sending half of a link: each message, from {@code publish} until the relay confirms it. It has no socket or
 * clock. Publishers take no other lock than this one's, so it never logs or waits.
 */
final class Hold {
    /** For this long a sender holds a message, and a relay keeps the place of a link that has ended. */
    static final long RESUME_MS = 60_000;

    static final int MAX_BYTES = 16 << 20;
    /** Written and not confirmed. The rest waits here, where it can still be withdrawn, and survives a relay's death. */
    static final int WINDOW_BYTES = 1 << 20;
    /** Between two notices of loss on one link, so that a full hold does not cause a gap for each refused message. */
    private static final long NOTICE_PAUSE_MS = 1000;

    enum Kind {
        /** Its loss is a gap for the others. */
        OWED,
        /** A request, a reply or a cancel, whose loss the caller's timeout covers, or the start of a save. */
        EXCHANGE,
        /** It tells the relay of a loss, so it is made again if it is lost itself. */
        NOTICE
    }

    /**
     * @param content its bytes at the time of writing, or null once it is no longer wanted
     * @param at when it was published. For a notice, when the newest lost message was
     */
    record Entry(Kind kind, LongFunction<byte[]> content, int size, long at) {
        int bytes() {
            return Short.BYTES + size;
        }
    }

    /** How many owed messages were dropped, for each of the two reasons. */
    record Losses(int inDoubt, int expired) {}

    private final String serverId;
    private final Deque<Entry> waiting = new ArrayDeque<>();
    private final Deque<Entry> written = new ArrayDeque<>();
    /** Null while there is a link. */
    private Long downSince;

    private int bytes;
    private int writtenBytes;
    private long confirmed;
    /** Null unless the relay has yet to be told of a loss. */
    private Long lostAt;

    private long noticeDueAt;
    private boolean closed;

    Hold(String serverId, long now) {
        this.serverId = serverId;
        downSince = now;
    }

    /** Why it was not taken, or null. */
    synchronized String offer(Entry entry) {
        if (closed) return "the bus has unregistered";
        if (downSince != null && entry.at - downSince > RESUME_MS)
            return "there has been no link for over " + RESUME_MS / 1000 + " s";
        if (bytes + entry.size > MAX_BYTES) return (MAX_BYTES >> 20) + " MiB are already waiting for the relay";
        add(entry);
        return null;
    }

    /** For a message that was not taken, and whose receivers are owed a gap. */
    synchronized void lose(long now) {
        lostAt = now;
    }

    /** Whatever the limits, for what must follow a message that was taken. */
    synchronized void add(Entry entry) {
        waiting.add(entry);
        bytes += entry.bytes();
    }

    /** The messages to write now: none without a link, and no more once the window is full. */
    synchronized List<byte[]> take(long now) {
        var messages = new ArrayList<byte[]>();
        if (lostAt != null && downSince == null && writtenBytes < WINDOW_BYTES && now >= noticeDueAt)
            putNoticeFirst(now);
        while (downSince == null && writtenBytes < WINDOW_BYTES && !waiting.isEmpty()) {
            Entry entry = waiting.remove();
            byte[] message = entry.content.apply(now);
            if (message == null) bytes -= entry.bytes();
            else {
                messages.add(message);
                written.add(entry);
                writtenBytes += entry.bytes();
            }
        }
        return messages;
    }

    /** The relay has had this many in all. True if that is news. */
    synchronized boolean confirm(long total) {
        boolean isNews = total > confirmed;
        for (; confirmed < total && !written.isEmpty(); confirmed++) {
            int freed = written.remove().bytes();
            bytes -= freed;
            writtenBytes -= freed;
        }
        return isNews;
    }

    /**
     * Starts a new link.
     *
     * @param total the relay's count, past which all is written again. Null if it does not know this member: what was
     *     written to another may then have been delivered, so it is dropped instead of written twice
     */
    synchronized Losses linked(Long total, long now) {
        int inDoubt = 0;
        if (total == null) {
            inDoubt = drop(written, entry -> true);
            confirmed = 0;
        } else confirm(total);
        while (!written.isEmpty()) waiting.addFirst(written.removeLast());
        writtenBytes = 0;
        var losses = new Losses(inDoubt, expire(now));
        noticeDueAt = now;
        downSince = null;
        return losses;
    }

    /** A link has ended, or a dial has failed. Returns how many owed messages have now waited too long. */
    synchronized int down(long now) {
        if (downSince == null) downSince = now;
        return expire(now);
    }

    /** It takes no more offers. What it holds can still leave. */
    synchronized void close() {
        closed = true;
    }

    synchronized boolean isEmpty() {
        return bytes == 0 && lostAt == null;
    }

    synchronized long owed() {
        return Stream.concat(written.stream(), waiting.stream())
                .filter(entry -> entry.kind == Kind.OWED)
                .count();
    }

    private int expire(long now) {
        return drop(waiting, entry -> now - entry.at > RESUME_MS);
    }

    private int drop(Deque<Entry> entries, Predicate<Entry> isDue) {
        int owed = 0;
        while (!entries.isEmpty() && isDue.test(entries.peek())) {
            Entry entry = entries.remove();
            bytes -= entry.bytes();
            if (entry.kind == Kind.OWED) owed++;
            if (entry.kind != Kind.EXCHANGE && (lostAt == null || entry.at > lostAt)) lostAt = entry.at;
        }
        return owed;
    }

    private void putNoticeFirst(long now) {
        long at = lostAt;
        lostAt = null;
        noticeDueAt = now + NOTICE_PAUSE_MS;
        var notice = new Entry(
                Kind.NOTICE, time -> new Message(Reserved.LOST, serverId, Long.toString(time - at)).encode(), 0, at);
        waiting.addFirst(notice);
        bytes += notice.bytes();
    }
}
