package dev.craftbus.internal.bus;

import dev.craftbus.MessageBus;

/** A request handler of the library's own. It runs on the link's thread, ahead of the user's, and so must not wait. */
public interface UrgentHandler extends MessageBus.AsyncRequestHandler {}
