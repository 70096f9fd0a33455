package dev.craftbus.internal.socket;

import java.net.Socket;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509ExtendedTrustManager;

/** Trusts a relay by the SHA-256 of its certificate. The JDK checks no host name for a trust manager of this class. */
public final class Fingerprints extends X509ExtendedTrustManager {
    static final class Mismatch extends CertificateException {
        private static final long serialVersionUID = 1;

        Mismatch(String seen) {
            super(
                    "The server's TLS certificate has the fingerprint " + seen
                            + ", which is not the one that was given."
                            + " If the relay has a new certificate, pair this server again. If not, something else has answered");
        }
    }

    private final List<String> trusted;

    private Fingerprints(String text) {
        trusted = List.of(text.replaceAll("[\\s:]", "").toLowerCase(Locale.ROOT).split(",", -1));
        if (!trusted.stream().allMatch(each -> each.matches("[0-9a-f]{64}")))
            throw new IllegalArgumentException(
                    "A fingerprint must be a SHA-256: 64 hex digits, as craftbus pair writes it");
    }

    public static SSLContext trusting(String text) {
        try {
            var context = SSLContext.getInstance("TLS");
            context.init(null, new TrustManager[] {new Fingerprints(text)}, null);
            return context;
        } catch (GeneralSecurityException error) {
            throw new IllegalStateException("This JVM has no TLS", error);
        }
    }

    @Override
    public void checkServerTrusted(X509Certificate[] chain, String authType) throws CertificateException {
        try {
            String seen = HexFormat.of()
                    .formatHex(MessageDigest.getInstance("SHA-256").digest(chain[0].getEncoded()));
            if (!trusted.contains(seen)) throw new Mismatch(seen);
        } catch (NoSuchAlgorithmException error) {
            throw new CertificateException(error);
        }
    }

    @Override
    public void checkServerTrusted(X509Certificate[] chain, String authType, Socket socket)
            throws CertificateException {
        checkServerTrusted(chain, authType);
    }

    @Override
    public void checkServerTrusted(X509Certificate[] chain, String authType, SSLEngine engine)
            throws CertificateException {
        checkServerTrusted(chain, authType);
    }

    @Override
    public void checkClientTrusted(X509Certificate[] chain, String authType) throws CertificateException {
        throw new CertificateException("A member accepts no connections");
    }

    @Override
    public void checkClientTrusted(X509Certificate[] chain, String authType, Socket socket)
            throws CertificateException {
        checkClientTrusted(chain, authType);
    }

    @Override
    public void checkClientTrusted(X509Certificate[] chain, String authType, SSLEngine engine)
            throws CertificateException {
        checkClientTrusted(chain, authType);
    }

    @Override
    public X509Certificate[] getAcceptedIssuers() {
        return new X509Certificate[0];
    }
}
