// What the schema cannot see: how one part of a config bears on another.
import { type Address, parseAddress, reaches } from '../base/address.ts'
import type { Finding } from '../base/finding.ts'
import { straySpaceIn } from '../base/text.ts'
import type { Watch } from '../edges/outbox/watch.ts'
import { allowsChannel, channelChoices, namedChannels, onlyChannel } from '../message/channel.ts'
import { OUTBOX_ORIGIN } from '../message/reserved.ts'
import type { Settings } from './config-schema.ts'
import type { TomlFile } from './toml-file.ts'

interface Setting {
  key: string[]
  at: Address
}

export function checkServers(file: TomlFile, { servers, link, broker, channels }: Settings): void {
  const entries = Object.entries(servers)
  if (entries.length > 0 && namedChannels(channels).length === 0)
    throw file.error(['channels'], 'must name the channels that [servers] carry, such as ["myplugin:sync"]')
  const addresses = (key: 'listen' | 'backend'): Setting[] =>
    entries.map(([name, server]) => ({ key: ['servers', name, key], at: parseAddress(server[key]) }))
  const listeners = [
    ...addresses('listen'),
    ...(link ? [{ key: ['link', 'listen'], at: parseAddress(link.listen) }] : []),
  ]
  for (const listener of listeners) {
    const first = listeners.find(({ at }) => at.port !== 0 && reaches(at, listener.at)) ?? listener
    if (first !== listener)
      throw file.error(listener.key, `is the same as ${first.key.join('.')}. Give each its own port`)
  }
  const backends = addresses('backend')
  for (const { key, at: target } of backends) {
    if (target.port === 0) throw file.error(key, "needs the real server's port")
    const loop = listeners.find(({ at }) => reaches(target, at))
    if (loop) throw file.error(key, `points back at ${loop.key.join('.')}. It must be the real server`)
    const twin = backends.find(({ at }) => reaches(at, target))?.key[1]
    if (twin !== key[1])
      throw file.error(key, `is also the backend of ${twin}, and would get each message twice. Keep one entry`)
  }
  const gateway = entries.find(([, server]) => server.gateway)?.[0]
  if (gateway === undefined) return
  const key = ['servers', gateway, 'gateway']
  if (entries.length > 1) throw file.error(key, "must be the relay's only server, or StoneLib's relay delivers twice")
  if (broker) throw file.error(key, "cannot be used with [broker]: with StoneLib's relay, that can form a loop")
}

export function* checkServices(file: TomlFile, { services, link, channels }: Settings): Generator<Finding> {
  for (const [name, service] of Object.entries(services)) {
    if (!link) throw file.error(['services', name], 'needs a [link] section to connect to')
    const stray = service.channels?.find((channel) => !allowsChannel(channels, channel))
    if (stray) throw file.error(['services', name, 'channels'], `${stray} is not in the relay's own channels`)
    if (!service.names && /[*?]/.test(name)) {
      yield {
        id: `literal-name/${name}`,
        level: 'fault',
        cause: `[services."${name}"] admits only a member that is called exactly "${name}".`,
        fix: `For a fleet, give the section a plain name, and names = ["${name.replaceAll('?', '*')}"] in it.`,
      }
    }
    for (const entry of service.names ?? []) {
      const taken = entry === OUTBOX_ORIGIN || (entry !== name && Object.hasOwn(services, entry))
      if (!taken) continue
      yield {
        id: `name-taken/${name}/${entry}`,
        level: 'note',
        cause: `services.${name}.names has ${entry}, which is never granted: ${entry === OUTBOX_ORIGIN ? 'it is the outbox' : 'it has its own section'}.`,
        fix: 'Remove it from the list.',
      }
    }
  }
}

/** Types and server ids are compared exactly, so one with a stray space matches nothing. */
export function* checkSpaces({ services, outbox }: Settings): Generator<Finding> {
  const texts: [key: string, texts: string[]][] = [
    ['services', Object.keys(services)],
    ['outbox.tables.type', outbox?.tables.map(({ type }) => type) ?? []],
  ]
  for (const [name, { names = [], types = [] }] of Object.entries(services))
    texts.push([`services.${name}.names`, names], [`services.${name}.types`, types])
  for (const [key, values] of texts) {
    const problems = values.flatMap((text) => straySpaceIn(text) ?? [])
    if (problems.length === 0) continue
    const cause = `In ${key}, ${problems.join(', and ')}, so it matches only text that does too.`
    yield { id: `stray-space/${key}`, level: 'fault', members: [], cause, fix: 'Remove that character, and reload.' }
  }
}

export function checkOutbox(file: TomlFile, settings: Settings): void {
  for (const section of ['servers', 'services'] as const) {
    if (settings.outbox && Object.hasOwn(settings[section], OUTBOX_ORIGIN))
      throw file.error([section, OUTBOX_ORIGIN], 'has the name that the outbox publishes under. Rename it')
  }
}

/** The entries of `[[outbox.tables]]`, each with its channel. */
export function readWatches(file: TomlFile, { outbox, channels }: Settings): Watch[] {
  const seen = new Set<string>()
  return (outbox?.tables ?? []).map((entry, index) => {
    const key = ['outbox', 'tables', index]
    const channel = entry.channel ?? onlyChannel(channels)
    if (channel === undefined || !allowsChannel(channels, channel))
      throw file.error([...key, 'channel'], `must be one of the relay's channels: ${channelChoices(channels)}`)
    const identity = JSON.stringify([entry.table, entry.key.toLowerCase(), entry.type, channel, entry.via])
    if (seen.has(identity)) throw file.error(key, 'repeats an earlier entry. Put all the columns in one')
    seen.add(identity)
    return { ...entry, channel }
  })
}
