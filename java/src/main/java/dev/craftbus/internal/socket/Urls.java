package dev.craftbus.internal.socket;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** Reads the addresses of relays, as people type them. No error repeats one, since it may hold a secret. */
public final class Urls {
    private Urls() {}

    public static List<URI> parseAll(String urls) {
        var parsed = new ArrayList<URI>();
        for (String typed : Objects.requireNonNullElse(urls, "").strip().split(",")) {
            String part = typed.strip();
            boolean bareHost = !parsed.isEmpty() && !part.contains("://");
            parsed.add(parse(bareHost ? parsed.get(parsed.size() - 1).getScheme() + "://" + part : part));
        }
        if (parsed.isEmpty()) throw notAUrl();
        return List.copyOf(parsed);
    }

    private static URI parse(String text) {
        URI url;
        try {
            url = new URI(text);
        } catch (URISyntaxException holdsTheText) {
            throw notAUrl();
        }
        if (url.getRawAuthority() == null || !String.valueOf(url.getScheme()).matches("(?i)wss?")) throw notAUrl();
        if (text.matches(".*[@?#].*")) {
            throw new IllegalArgumentException("The link URL takes no credentials or query. Give the token separately");
        }
        if (url.getHost() == null && url.getRawAuthority().contains("_")) {
            throw new IllegalArgumentException(
                    "Java allows no underscore in a host name. Give the relay an alias without one, or use its address");
        }
        if (url.getHost() == null || url.getPort() > 0xffff) throw notAUrl();
        return url;
    }

    private static IllegalArgumentException notAUrl() {
        return new IllegalArgumentException(
                "The relay's address must be a URL such as ws://127.0.0.1:25580, or wss:// for TLS");
    }
}
