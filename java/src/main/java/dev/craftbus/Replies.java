package dev.craftbus;

import java.util.List;
import java.util.Map;

/**
 * What {@link MessageBus#requestAll} gathered.
 *
 * @param replies by server id
 * @param missing the known members whose handler failed, that left, or that did not answer in time
 */
public record Replies(Map<String, String> replies, List<String> missing) {}
