package dev.craftbus;

import dev.craftbus.internal.base.Log;

/** A failure with a stable code. Match on the code; the text may improve between releases. */
public final class CraftbusException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Later releases may add codes. */
    public enum Code {
        /** The relay does not accept this member as it is set up. */
        REFUSED,
        /** The bus, cache or leases were stopped first. */
        CLOSED,
        /** The request never left. */
        NOT_SENT,
        /** No answer came in time. The work may still have been done. */
        TIMEOUT,
        /** The member is there, and does not answer that type. */
        NO_HANDLER,
        /** The member's handler threw, or could not be run. */
        HANDLER_FAILED,
        /** No member has that id, so the request was not delivered. See {@link CraftbusException#provisional}. */
        NO_MEMBER,
        /** The member left before it answered. The work may still have been done. */
        MEMBER_LEFT,
        /** No server has that player. */
        NOT_ONLINE,
        /** Another server has the lease, or has asked for it since. */
        LEASE_LOST,
        /** A lease's final save has failed, or its owner has not saved in time. */
        SAVE_FAILED,
        /** A lease's final save may or may not have landed. */
        SAVE_UNKNOWN
    }

    private final Code code;
    private final boolean provisional;

    public CraftbusException(Code code, String message) {
        this(code, message, false);
    }

    public CraftbusException(Code code, String message, boolean provisional) {
        super(Log.printable(message));
        this.code = code;
        this.provisional = provisional;
    }

    public Code code() {
        return code;
    }

    /** On {@code NO_MEMBER}: the member may be running all the same, as just after the relay has started. */
    public boolean provisional() {
        return provisional;
    }
}
