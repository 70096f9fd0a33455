package dev.craftbus.plugin;

/** Why the relay cannot be started, and what the admin should do about it. */
final class CannotStart extends Exception {
    private static final long serialVersionUID = 1;

    CannotStart(String causeAndFix) {
        super(causeAndFix);
    }
}
