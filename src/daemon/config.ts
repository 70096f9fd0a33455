import { dirname, resolve } from 'node:path'
import { parseAddress, reaches } from '../base/address.ts'
import { BUILT_IN_IDS, type PacketIds } from '../protocol/versions.ts'
import type { InlineProxyOptions } from '../proxy/inline-proxy.ts'
import { MIB } from '../proxy/limits.ts'
import { ConfigSchema, PROTOCOL_KEYS, type Settings } from './config-schema.ts'
import { type KeyPath, readText, TomlFile } from './toml-file.ts'

/** A checked craftbus.toml. Secrets and the files that it names are read only when asked for. */
export class Config {
  readonly file: TomlFile
  readonly settings: Settings
  readonly proxy: Required<Omit<InlineProxyOptions, 'logger'>>

  constructor(path: string) {
    this.file = new TomlFile(path, '. Pass --config, or write one with craftbus init')
    const parsed = ConfigSchema.safeParse(this.file.data)
    if (!parsed.success) {
      // A misspelt key also shows up as a missing one, and is the better thing to report.
      const { issues } = parsed.error
      const unknown = issues.find((issue) => issue.code === 'unrecognized_keys')
      const issue = unknown ?? (issues[0] as (typeof issues)[number])
      throw this.file.error([...issue.path, ...(unknown?.keys.slice(0, 1) ?? [])], issue.message)
    }
    this.settings = parsed.data
    this.#checkServers()
    this.#checkServices()
    const { servers, limits, protocols } = this.settings
    this.proxy = {
      servers: Object.fromEntries(
        Object.entries(servers).map(([name, { 'allow-from': allowFrom, ...server }]) => [
          name,
          { ...server, allowFrom },
        ]),
      ),
      limits: {
        messagesPerSecond: limits['messages-per-second'],
        maxConnections: limits['max-connections'],
        loginSeconds: limits['login-seconds'],
        readAheadBytes: limits['read-ahead-mib'] * MIB,
        totalReadAheadBytes: limits['total-read-ahead-mib'] * MIB,
      },
      protocols: Object.fromEntries(Object.keys(protocols).map((protocol) => [protocol, this.#packetIds(protocol)])),
    }
  }

  /** Paths in the file start from its folder. */
  resolve(path: string): string {
    return resolve(dirname(this.file.path), path)
  }

  /** The contents of the file named at `key`, if one is. */
  fileAt(key: KeyPath): string | undefined {
    const path = this.#textAt(key)
    return path === undefined ? undefined : this.file.at(key, () => readText(this.resolve(path)))
  }

  /** A value given as `<name>`, `<name>-file` or `<name>-env`, passed through `check`. */
  secret<T>(table: KeyPath, name: string, check: (value: string) => T): T | undefined {
    const given = [name, `${name}-file`, `${name}-env`].filter((key) => this.#textAt([...table, key]) !== undefined)
    if (given.length > 1)
      throw this.file.error([...table, given[1] as string], `give only one of ${given.join(' and ')}`)
    if (given[0] === undefined) return undefined
    const key = [...table, given[0]]
    const written = this.#textAt(key) as string
    const value = given[0] === name ? written : given[0] === `${name}-file` ? this.fileAt(key) : process.env[written]
    if (value === undefined) throw this.file.error(key, 'the environment variable that it names is not set')
    return this.file.at(key, () => check(value.trim()))
  }

  #textAt(key: KeyPath): string | undefined {
    return key.reduce<unknown>(
      (value, part) => (value as Record<PropertyKey, unknown>)?.[part],
      this.settings,
    ) as string
  }

  #checkServers(): void {
    const { link, broker } = this.settings
    const servers = Object.entries(this.settings.servers)
    const listeners = servers.map(([name, { listen }]) => ({
      key: ['servers', name, 'listen'],
      at: parseAddress(listen),
    }))
    if (link) listeners.push({ key: ['link', 'listen'], at: parseAddress(link.listen) })
    for (const listener of listeners) {
      const first = listeners.find(({ at }) => at.port !== 0 && reaches(at, listener.at)) ?? listener
      if (first !== listener)
        throw this.file.error(listener.key, `is the same as ${first.key.join('.')}. Give each its own port`)
    }
    for (const [name, { backend, gateway }] of servers) {
      const fail = (key: string, problem: string): never => {
        throw this.file.error(['servers', name, key], problem)
      }
      const target = parseAddress(backend)
      if (target.port === 0) fail('backend', "needs the real server's port")
      const loop = listeners.find(({ at }) => reaches(target, at))
      if (loop) fail('backend', `points back at ${loop.key.join('.')}. It must be the real server`)
      const twin = servers.find(([, other]) => reaches(parseAddress(other.backend), target))?.[0]
      if (twin !== name)
        fail('backend', `is also the backend of ${twin}, and would get each message twice. Keep one entry`)
      if (gateway && servers.length > 1)
        fail('gateway', "must be the relay's only server, or StoneLib's relay delivers twice")
      if (gateway && broker)
        fail('gateway', "cannot be used with [broker]: with StoneLib's relay, that can form a loop")
    }
  }

  #checkServices(): void {
    const { services, link, channels } = this.settings
    for (const [name, service] of Object.entries(services)) {
      if (!link) throw this.file.error(['services', name], 'needs a [link] section to connect to')
      const stray = service.channels?.find((channel) => !channels.includes(channel))
      if (stray) throw this.file.error(['services', name, 'channels'], `${stray} is not in the relay's own channels`)
    }
  }

  #packetIds(protocol: string): PacketIds {
    const { like, ...given } = this.settings.protocols[protocol] ?? {}
    const fail = (key: KeyPath, problem: string): never => {
      throw this.file.error(['protocols', protocol, ...key], problem)
    }
    if (!/^\d+$/.test(protocol)) fail([], 'must be a protocol number, as in [protocols.777]')
    const base =
      like === undefined ? undefined : (BUILT_IN_IDS.get(like) ?? fail(['like'], `protocol ${like} is not built in`))
    const ids = { playSetCompression: -1, ...base } as PacketIds
    for (const key of Object.keys(PROTOCOL_KEYS) as (keyof typeof given)[]) {
      const name = key.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase()) as keyof PacketIds
      ids[name] =
        given[key] ?? base?.[name] ?? fail([key], 'is missing. Give every id, or "like" with a built-in protocol')
    }
    return ids
  }
}
