package dev.craftbus;

/** A failure with a stable code. Match on the code; the text may improve between releases. */
public final class CraftbusException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Later releases may add codes. */
    public enum Code {
        /** The relay does not accept this member as it is set up. */
        REFUSED,
        /** The bus or cache was stopped first. */
        CLOSED,
        /** The request never left. */
        NOT_SENT,
        /** No answer came in time. The work may still have been done. */
        TIMEOUT,
        /** The member is there, and does not answer that type. */
        NO_HANDLER,
        /** The member's handler threw, or could not be run. */
        HANDLER_FAILED
    }

    private final Code code;

    CraftbusException(Code code, String message) {
        super(Log.printable(message));
        this.code = code;
    }

    public Code code() {
        return code;
    }
}
