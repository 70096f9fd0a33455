import { generateKeyPairSync, randomUUID, sign, X509Certificate } from 'node:crypto'
import { isIP } from 'node:net'
import { AsnConvert, OctetString } from '@peculiar/asn1-schema'
import * as x509 from '@peculiar/asn1-x509'

const ECDSA_WITH_SHA256 = '1.2.840.10045.4.3.2'
const COMMON_NAME = '2.5.4.3'
/** Members trust the certificate by its fingerprint, so an expiry would only cut them all off one day. */
const VALIDITY = { notBefore: new Date('2020-01-01'), notAfter: new Date('2120-01-01') }

/** A new key, and a certificate for these hosts that it has signed itself. Both are PEM. */
export function selfSign(hosts: string[]): { cert: string; key: string } {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  // A member may trust several relays' certificates, and TLS libraries find each by its name.
  const value = new x509.AttributeValue({ utf8String: `craftbus relay ${randomUUID()}` })
  const name = new x509.Name([
    new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]),
  ])
  const names = hosts.map((host) => new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host }))
  const extnValue = new OctetString(AsnConvert.serialize(new x509.SubjectAlternativeName(names)))
  const signatureAlgorithm = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 })
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    serialNumber: Uint8Array.of(1).buffer,
    signature: signatureAlgorithm,
    issuer: name,
    subject: name,
    validity: new x509.Validity(VALIDITY),
    subjectPublicKeyInfo: AsnConvert.parse(
      publicKey.export({ type: 'spki', format: 'der' }),
      x509.SubjectPublicKeyInfo,
    ),
    extensions: new x509.Extensions([new x509.Extension({ extnID: x509.id_ce_subjectAltName, extnValue })]),
  })
  const signatureValue = new Uint8Array(sign('sha256', Buffer.from(AsnConvert.serialize(tbsCertificate)), privateKey))
    .buffer
  const der = AsnConvert.serialize(new x509.Certificate({ tbsCertificate, signatureAlgorithm, signatureValue }))
  const cert = new X509Certificate(Buffer.from(der)).toString()
  return { cert, key: String(privateKey.export({ type: 'pkcs8', format: 'pem' })) }
}
