package dev.craftbus.internal.link;

import com.google.gson.JsonObject;

/** The receiving half of a link: one place in the relay's stream. It has no socket or clock. Null is "none yet". */
final class Position {
    private String epoch;
    private Long offset;
    /** When it last heard a relay, or first failed to reach one. */
    private Long heardAt;

    /** For the next {@code subscribe}. */
    JsonObject resume(long now) {
        var resume = new JsonObject();
        if (epoch != null) resume.addProperty("epoch", epoch);
        if (offset != null) resume.addProperty("offset", offset);
        if (heardAt != null) resume.addProperty("away", now - heardAt);
        return resume;
    }

    /** Whether it has never been subscribed. */
    boolean isNew() {
        return epoch == null;
    }

    void subscribed(String newEpoch) {
        epoch = newEpoch;
    }

    /** A pong has no offset. */
    void heard(Long newOffset, long now) {
        if (newOffset != null) offset = newOffset;
        heardAt = now;
    }

    /** A link has ended, or a dial has failed. True once it is too late to resume. */
    boolean down(long now) {
        if (heardAt == null) heardAt = now;
        boolean tooLate = now - heardAt > Hold.RESUME_MS;
        if (tooLate) offset = null;
        return tooLate;
    }
}
