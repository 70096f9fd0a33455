package dev.craftbus;

import dev.craftbus.internal.base.PlainFile;
import dev.craftbus.internal.socket.Fingerprints;
import dev.craftbus.internal.socket.Handshake;
import dev.craftbus.internal.socket.NetworkSocket;
import dev.craftbus.internal.socket.Transport;
import dev.craftbus.internal.socket.Urls;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.Objects;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** Where the relays are, and how to be let in. It holds no connection, so buses can share one. */
public final class RelayLink {
    private static final int MAX_CA_KIB = 4096;

    final List<URI> urls;
    final String token;
    /** Null for the JVM's default. */
    final SSLContext tls;

    private RelayLink(List<URI> urls, String token, SSLContext tls) {
        this.urls = urls;
        this.token = token;
        this.tls = tls;
    }

    /**
     * @param urls a relay's {@code [link]} port, as {@code ws://} or {@code wss://}. Commas separate several: a bus uses
     *     one at a time, and moves to the next when that is down
     * @param token from a {@code [services]} section of the relay's config
     * @throws IllegalArgumentException if either cannot be right. The message repeats neither
     */
    public static RelayLink to(String urls, String token) {
        return new RelayLink(Urls.parseAll(urls), parseToken(token), null);
    }

    Transport transport() {
        return new Transport(urls, dial -> NetworkSocket.open(dial, token, tls), true);
    }

    private static String parseToken(String token) {
        String trimmed = Objects.requireNonNullElse(token, "").strip();
        if (trimmed.isEmpty()) throw new IllegalArgumentException("The token is missing or empty");
        if (!trimmed.matches("[!-~]+"))
            throw new IllegalArgumentException("The token must be printable ASCII with no spaces");
        return trimmed;
    }

    /** A link that trusts the certificates in a PEM file, and no others: your own CA, or a self-signed relay. */
    public RelayLink trusting(Path caFile) {
        try {
            var pem = new ByteArrayInputStream(PlainFile.read(caFile, MAX_CA_KIB));
            var store = KeyStore.getInstance(KeyStore.getDefaultType());
            store.load(null, null);
            for (Certificate ca : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
                store.setCertificateEntry("ca" + store.size(), ca);
            }
            if (store.size() == 0) throw new CertificateException("It is empty");
            var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(store);
            var context = SSLContext.getInstance("TLS");
            context.init(null, trust.getTrustManagers(), null);
            return withTls(context);
        } catch (IOException error) {
            throw new UncheckedIOException("Cannot read the CA file " + caFile + ": " + PlainFile.why(error), error);
        } catch (GeneralSecurityException error) {
            throw new IllegalArgumentException(caFile + " does not hold a PEM certificate", error);
        }
    }

    /**
     * A link that trusts a relay's own certificate, at whatever address it is dialled.
     *
     * @param fingerprint the certificate's SHA-256, as {@code craftbus pair} writes it. Commas separate several
     */
    public RelayLink withFingerprint(String fingerprint) {
        if (!urls.stream().allMatch(Handshake::isSecure))
            throw new IllegalArgumentException("A fingerprint needs wss://, since ws:// has no certificate to check");
        return withTls(Fingerprints.trusting(fingerprint));
    }

    /** A link with TLS settings of your own, such as a client certificate. */
    public RelayLink withTls(SSLContext context) {
        return new RelayLink(urls, token, Objects.requireNonNull(context, "context"));
    }
}
