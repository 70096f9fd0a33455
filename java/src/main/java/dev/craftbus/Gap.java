package dev.craftbus;

/**
 * Messages may have been lost. Re-read what they would have named.
 *
 * @param reason how this member knows
 * @param origin the member whose messages are in doubt, or "" for all
 * @param type the type of message that is in doubt, or "" for all
 */
public record Gap(Reason reason, String origin, String type) {
    /** Later releases may add reasons. */
    public enum Reason {
        /** A member dropped messages, or one from beyond the relay did not come. */
        MISSED,
        /** A member beyond the relay had already published when it was first heard. */
        MID_SEQUENCE,
        /** A member stopped without a goodbye. */
        SILENT,
        /** The same, and it has started again. */
        RESTARTED,
        /** This member's link was down, and could not resume. */
        RECONNECTED,
        /** A relay or a member asked for a re-read. */
        ANNOUNCED,
        /** This member's handlers fell too far behind. */
        OVERFLOW
    }
}
