package dev.craftbus;

import java.io.IOException;
import java.net.ConnectException;
import java.net.URI;
import java.net.URLDecoder;
import java.net.http.HttpResponse;
import java.net.http.WebSocketHandshakeException;
import java.nio.channels.UnresolvedAddressException;
import java.nio.charset.StandardCharsets;
import java.security.cert.CertificateException;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** Turns a failed dial into what to fix. What retrying cannot mend becomes {@code REFUSED}. */
final class Faults {
    private Faults() {}

    static Exception explain(Throwable error, URI url) {
        var causes = Stream.iterate(error, Objects::nonNull, Throwable::getCause)
                .limit(16)
                .toList();
        String texts = causes.toString();
        for (Throwable cause : causes) {
            if (cause instanceof WebSocketHandshakeException refused) return explain(refused.getResponse());
            if (cause instanceof CertificateException) {
                return refusal("The server's TLS certificate was not accepted. " + certificateFix(texts) + " ("
                        + Log.reasonOf(cause) + ")");
            }
            if (cause instanceof UnresolvedAddressException) return new IOException("its host name was not found");
        }
        if (texts.contains("plaintext connection") || texts.contains("Unrecognized record version")) {
            return refusal("The relay speaks plain ws://, not TLS. Use ws://" + url.getAuthority()
                    + ", or give the relay link.cert-file and link.key-file");
        }
        if (texts.matches("(?s).*fatal alert: \\w*(certificate|unknown_ca).*")) {
            return refusal("The server rejected this client's certificate, or it has none");
        }
        if (causes.stream().anyMatch(ConnectException.class::isInstance)) {
            return new IOException("the connection was refused, or there is no route to it");
        }
        if (url.getScheme().equalsIgnoreCase("ws") && texts.contains("received no bytes")) {
            return new IOException("it hung up without an answer. If the relay has TLS, use wss://");
        }
        return new IOException(Log.reasonOf(error));
    }

    static CraftbusException refusal(String why) {
        return new CraftbusException(CraftbusException.Code.REFUSED, why);
    }

    private static String certificateFix(String texts) {
        if (texts.matches("(?s).*Certificate(Expired|NotYetValid)Exception.*"))
            return "Renew it, or check this machine's clock";
        return texts.contains("PKIX") ? "Give RelayLink.trusting its issuer" : "It is for another host name";
    }

    private static Exception explain(HttpResponse<?> response) {
        int status = response.statusCode();
        Optional<String> reason =
                response.headers().firstValue("craftbus-reason").map(Faults::decode);
        if (status >= 500 || status == 429)
            return new IOException("HTTP " + status + reason.map(": "::concat).orElse(""));
        String guess =
                status == 401 ? "the token matches no [services] entry in its config" : "is that its [link] port?";
        return refusal("The relay refused the link with HTTP " + status + ": " + reason.orElse(guess));
    }

    private static String decode(String header) {
        try {
            return Log.clip(URLDecoder.decode(header, StandardCharsets.UTF_8), 1000);
        } catch (IllegalArgumentException notEncoded) {
            return Log.clip(header, 1000);
        }
    }
}
