// Certificates and NATS accounts, made afresh for each test.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { nkeys } from '@nats-io/transport-node'
import { tempDir } from './basics.ts'

/** A certificate authority. `issue` gives PEM contents, and their files. With 0 days, it has expired. */
export function authority() {
  const cwd = tempDir()
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd, stdio: 'pipe' })
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
  openssl(`req -x509 ${newKey} -days 2 -subj /CN=authority -out ca.pem -keyout ca.key`)
  let serial = 0
  const issue = (names = 'IP:127.0.0.1,DNS:localhost', days = 2) => {
    const id = ++serial
    openssl(`req ${newKey} -subj /CN=leaf -addext subjectAltName=${names} -out ${id}.csr -keyout ${id}.key`)
    const signed = `-CA ca.pem -CAkey ca.key -set_serial ${id} -days ${days}`
    openssl(`x509 -req -in ${id}.csr -copy_extensions copy ${signed} -out ${id}.pem`)
    const files = { ca: join(cwd, 'ca.pem'), cert: join(cwd, `${id}.pem`), key: join(cwd, `${id}.key`) }
    return { files, cert: readFileSync(files.cert), key: readFileSync(files.key) }
  }
  return { ca: readFileSync(join(cwd, 'ca.pem')), issue }
}

export const redisTls = ({ ca, cert, key }, verify = false) =>
  Object.entries({
    'tls-ca-cert-file': ca,
    'tls-cert-file': cert,
    'tls-key-file': key,
    'tls-auth-clients': verify ? 'yes' : 'no',
  }).flatMap(([name, value]) => [`--${name}`, value])

export const natsTls = ({ ca, cert, key }, verify = false) => [
  verify ? '--tlsverify' : '--tls',
  `--tlscacert=${ca}`,
  `--tlscert=${cert}`,
  `--tlskey=${key}`,
]

function jwt(issuer, subject, nats) {
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url')
  const claims = { iat: 1, iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { ...nats, version: 2 } }
  const signed = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(claims)}`
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString('base64url')}`
}

/** A server's config that trusts one account, and the `.creds` file of a user in it. */
export function natsOperator() {
  const [operator, account, user] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createUser()]
  const unlimited = { subs: -1, data: -1, payload: -1 }
  const accountJwt = jwt(operator, account, { type: 'account', limits: { ...unlimited, conn: -1 } })
  const seed = Buffer.from(user.getSeed()).toString()
  const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`
  return {
    seed,
    creds: block('NATS USER JWT', jwt(account, user, { type: 'user', ...unlimited })) + block('USER NKEY SEED', seed),
    config: `operator: "${jwt(operator, operator, { type: 'operator' })}"
      resolver: MEMORY
      resolver_preload: { ${account.getPublicKey()}: "${accountJwt}" }`,
  }
}
