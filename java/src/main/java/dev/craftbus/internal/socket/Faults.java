package dev.craftbus.internal.socket;

import dev.craftbus.CraftbusException;
import dev.craftbus.internal.base.Log;
import java.io.IOException;
import java.net.ConnectException;
import java.net.NoRouteToHostException;
import java.net.SocketException;
import java.net.URI;
import java.net.URLDecoder;
import java.net.UnknownHostException;
import java.nio.charset.StandardCharsets;
import java.security.cert.CertificateException;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** Turns a failed dial into what to fix. Only the relay's own word is {@code REFUSED}: a proxy's may soon change. */
public final class Faults {
    private static final String HUNG_UP = "it hung up without an answer";

    private Faults() {}

    static Exception explain(Throwable error, URI url) {
        var causes = Stream.iterate(error, Objects::nonNull, Throwable::getCause)
                .limit(16)
                .toList();
        String texts = causes.toString();
        for (Throwable cause : causes) {
            if (cause instanceof Fingerprints.Mismatch) return new IOException(cause.getMessage());
            if (cause instanceof CertificateException) {
                return new IOException("The server's TLS certificate was not accepted. " + certificateFix(texts) + " ("
                        + Log.reasonOf(cause) + ")");
            }
            if (cause instanceof UnknownHostException) return new IOException("its host name was not found");
            if (cause instanceof ConnectException || cause instanceof NoRouteToHostException)
                return unreached("the connection was refused, or there is no route to it", url);
        }
        if (error instanceof LinkageError && texts.matches("(?s).*google.gson.*"))
            return new IOException("Gson is missing or too old. craftbus needs 2.8.0 or later, so shade Gson too");
        if (texts.contains("unrecognized SSL message") || texts.contains("Unrecognized record version")) {
            return new IOException("The relay speaks plain ws://, not TLS. Use ws://" + url.getAuthority()
                    + ", or set link.private in the relay's config");
        }
        if (texts.matches("(?s).*fatal alert: \\w*(certificate|unknown_ca).*"))
            return new IOException("The server rejected this client's certificate, or it has none");
        if (error instanceof SocketException && texts.contains("reset")) return unreached(HUNG_UP + tlsHint(url), url);
        return unreached(Log.reasonOf(error), url);
    }

    static Exception explain(Handshake.Answer answer, URI url) {
        int status = answer.status();
        if (status == 0)
            return unreached((answer.head().isEmpty() ? HUNG_UP : "its answer is not HTTP") + tlsHint(url), url);
        Optional<String> reason = answer.header("craftbus-reason").map(Faults::decode);
        if (reason.isPresent()) {
            String why = "HTTP " + status + ": " + reason.get();
            return status == 401 || status == 403
                    ? refusal("The relay refused the link with " + why)
                    : new IOException(why);
        }
        Optional<String> location = answer.header("location").filter(given -> status / 100 == 3);
        if (location.isEmpty()) return notARelay(status, url);
        // A login page's address may hold secrets.
        String address = location.get().replaceFirst("[?#].*", "").replaceFirst("//[^/]*@", "//");
        return new IOException("HTTP " + status + " redirects to " + Log.clip(address, 200)
                + ". Links follow no redirect, so use that address");
    }

    static Exception notARelay(int status, URI url) {
        return unreached(
                "HTTP " + status + " came from something that is not a relay. If a reverse proxy is in front, the relay"
                        + " may be down, or the path is wrong" + (status == 400 ? tlsHint(url) : ""),
                url);
    }

    /** No relay has answered, which a forgotten port would explain. */
    public static Exception unreached(String why, URI url) {
        if (url.getPort() >= 0) return new IOException(why);
        return new IOException(
                why + ". The URL has no port, so it used " + Handshake.port(url) + ". Give the relay's [link] port");
    }

    public static CraftbusException refusal(String why) {
        return new CraftbusException(CraftbusException.Code.REFUSED, why);
    }

    private static String tlsHint(URI url) {
        return Handshake.isSecure(url) ? "" : ". If that port has TLS, use wss://";
    }

    private static String certificateFix(String texts) {
        if (texts.matches("(?s).*Certificate(Expired|NotYetValid)Exception.*"))
            return "Renew it, or check this machine's clock";
        return texts.contains("PKIX")
                ? "Give its fingerprint, or its issuer as ca-file, or to RelayLink.trusting"
                : "It is for another host name";
    }

    private static String decode(String header) {
        try {
            return Log.clip(URLDecoder.decode(header, StandardCharsets.UTF_8), 1000);
        } catch (IllegalArgumentException notEncoded) {
            return Log.clip(header, 1000);
        }
    }
}
