// Runs the proxy plugin's jar, which install.ts has built.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'smol-toml'
import { onTestFinished } from 'vitest'
import { relayLink } from '../../src/index.ts'
import { freePort, member, tempDir } from '../support/basics.ts'
import { launch } from '../support/relay.ts'
import { javaIn, onJava17, QUICK_JVM } from './java.ts'
import { JAR, testProxyArguments } from './plugin-build.ts'

function start(args, { cwd, port, env }) {
  const jvm = launch(javaIn(onJava17().JAVA_HOME), [...QUICK_JVM, ...args], { cwd, env: { ...process.env, ...env } })
  const type = (line) => jvm.child.stdin.write(`${line}\n`)
  jvm.child.stdin.on('error', () => {})
  // A relay whose JVM is killed saves its state a moment later, in a folder that the test is removing by then.
  onTestFinished(async () => {
    type('end')
    await jvm.exited
  })
  /** Resolves with the settings that the file holds, and a way to link by them. */
  const pair = async (id) => {
    type(`pair ${id} 127.0.0.1`)
    await jvm.says(`the server ${id},`)
    const folder = join(cwd, 'servers', id)
    const lines = readFileSync(join(folder, 'craftbus.properties'), 'utf8').matchAll(/^([\w-]+)=(.*)$/gm)
    const { url, token, fingerprint } = Object.fromEntries([...lines].map(([, key, value]) => [key, value]))
    const link = (at = url) => member(relayLink(at, { token, tls: { fingerprint } }), id)
    return { folder, url, token, fingerprint, link }
  }
  const config = () => parse(readFileSync(join(cwd, 'craftbus.toml'), 'utf8'))
  return Object.assign(jvm, { cwd, port, type, pair, config, ready: () => jvm.says('craftbus relay ready') })
}

/** `java -jar`, as a panel runs it. */
export async function startJar({ cwd = tempDir(), port = undefined, env = {}, args = ['-jar', JAR] } = {}) {
  const own = port ?? (await freePort())
  return start(args, { cwd, port: own, env: { SERVER_PORT: `${own}`, ...env } })
}

/** plugin/src/test has the proxy, and describes `words`. */
export async function startProxy(backendPort, words = [], { cwd = tempDir(), port = undefined, flags = [] } = {}) {
  const own = port ?? (await freePort())
  const main = testProxyArguments(cwd, own, backendPort, ...words)
  const proxy = start([...flags, ...main], { cwd, port: own })
  await proxy.says('proxy ready')
  return proxy
}
