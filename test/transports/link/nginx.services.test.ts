// The link through a real reverse proxy, set up as docs/deploy.md says and as admins get it wrong.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { relayLink } from '../../../src/index.ts'
import { freePort, member, tempDir, until, watchedBus } from '../../support/basics.ts'
import { CLI } from '../../support/command.ts'
import { ADMIN, certificate, launch, startRelay, tokenOf } from '../../support/relay.ts'
import { startProgram } from '../../support/servers.ts'

const DOCUMENTED = /```nginx\n([\s\S]*?)```/.exec(readFileSync('docs/deploy.md', 'utf8'))[1]

async function behindNginx(locations, listen = ';') {
  const relay = await startRelay({ services: ['a', 'b'] })
  const [dir, port] = [tempDir(), await freePort()]
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${dir};`)
  const config = `daemon off; master_process off; pid ${dir}/pid; error_log stderr notice; events {}
    http { access_log off; ${temporary.join(' ')}
      server { listen 127.0.0.1:${port} ${listen} ${locations.replaceAll('25580', relay.linkPort)} } }`
  writeFileSync(join(dir, 'nginx.conf'), config)
  const nginx = await startProgram('nginx', ['-e', 'stderr', '-c', join(dir, 'nginx.conf')], 'getrlimit')
  onTestFinished(nginx.kill)
  return { relay, address: `127.0.0.1:${port}` }
}

async function firstFailure(url) {
  const { bus, logger } = watchedBus(relayLink(url, { token: tokenOf('a') }), 'a')
  bus.register().catch(() => {})
  await until(() => logger.lines.length > 0)
  expect(logger.lines[0]).toMatch(/^warn: .*Waiting for it, and retrying$/)
  return logger.lines[0]
}

test('the documented lines carry links and a tap, and each slip in the URL is named', async () => {
  const { cert, key, ca } = certificate()
  const secure = await behindNginx(DOCUMENTED, `ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};`)
  const a = await member(relayLink(`wss://${secure.address}/craftbus/`, { token: tokenOf('a'), tls: { ca } }), 'a')
  const b = await secure.relay.service('b')
  const tap = launch(process.execPath, [CLI, 'tap', '--url', `wss://${secure.address}/craftbus/`], {
    env: { CRAFTBUS_TOKEN: ADMIN, NODE_EXTRA_CA_CERTS: cert },
  })
  await until(() => a.bus.publish('t', 'through') && b.heard.length > 0 && tap.output.includes('through'))
  expect(await firstFailure(`ws://${secure.address}/craftbus/`)).toMatch(/HTTP 400 .* If that port has TLS, use wss:/)

  const { address } = await behindNginx(DOCUMENTED)
  expect(await firstFailure(`ws://${address}/craftbus`)).toContain(`HTTP 301 redirects to http://${address}/craftbus/.`)
  expect(await firstFailure(`ws://${address}/other`)).toContain('HTTP 404 came from something that is not a relay')
})

test('without the Upgrade headers, both the member and the doctor say so', async () => {
  const { relay, address } = await behindNginx(DOCUMENTED.replace(/.*proxy_set_header.*/g, ''))
  expect(await firstFailure(`ws://${address}/craftbus/`)).toContain('HTTP 426: A reverse proxy has dropped the Upgrade')
  const { findings } = await (await relay.http('doctor', ADMIN)).json()
  expect(findings).toMatchObject([
    { id: 'link-refused/a', level: 'fault', cause: expect.stringContaining('Upgrade') },
    { id: 'member-missing/b', level: 'note' },
  ])
})
