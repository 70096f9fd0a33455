import { quote } from '../daemon/toml-text.ts'
import { OUTBOX_ORIGIN } from '../message/reserved.ts'
import { NAME } from '../protocol/link/names.ts'
import type { Fleet } from './init-template.ts'
import { fail, print, show } from './terminal.ts'

/** `patterns` are as typed: several may share one flag, between commas. */
export function planFleet(patterns: string[], services: string[]): Fleet {
  const names = [...new Set(patterns.flatMap((each) => each.split(',')).map((name) => name.trim()))]
  for (const name of names) {
    const refuse = (problem: string): never => fail(`--fleet ${quote(name)}: ${problem}`)
    if (!NAME.test(name)) refuse('a name must be 1 to 64 printable characters')
    if (/^'.*'$/.test(name)) refuse('this shell keeps single quotes. Use double ones')
    if (name === OUTBOX_ORIGIN) refuse("that is the outbox's origin")
    if (services.includes(name)) refuse('that is also a --service, which has its own token')
  }
  let section = 'servers'
  while (services.includes(section)) section = `fleet-${section}`
  return { section, names }
}

export function printPluginLines(
  { section, names }: Fleet,
  { url, fingerprint }: { url: string; fingerprint: string | undefined },
  channel: string,
): void {
  const name = names[0] === '*' ? 'hub' : (names[0] as string).replaceAll('*', '1')
  print(`\nFor each Java server, this writes the file that its plugins read:\n\n  craftbus pair ${show(name)}`)
  print(`\nIn Node, with the token of [services.${section}]:\n`)
  const tls = fingerprint ? `, tls: { fingerprint: ${quote(fingerprint)} }` : ''
  print(`  const link = relayLink(${quote(url)}, { token: process.env.CRAFTBUS_TOKEN${tls} })`)
  print(`  const bus = new MessageBus(link, ${quote(channel)}, ${quote(name)})`)
  print('  await bus.register()\n')
}
