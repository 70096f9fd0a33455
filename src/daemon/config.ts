import { dirname, resolve } from 'node:path'
import { CraftbusError } from '../base/errors.ts'
import type { Finding } from '../base/finding.ts'
import type { Watch } from '../edges/outbox/watch.ts'
import { MIB } from '../edges/proxy/limits.ts'
import type { ProxyOptions } from '../edges/proxy/proxy-edge.ts'
import { BUILT_IN_IDS, type PacketIds } from '../protocol/versions.ts'
import { checkOutbox, checkServers, checkServices, checkSpaces, readWatches } from './config-checks.ts'
import { ConfigSchema, PROTOCOL_KEYS, type Settings } from './config-schema.ts'
import type { ProxyFile } from './proxy-files/proxy-file.ts'
import { readProxyFile } from './proxy-files/read.ts'
import { readConfigText, readSecretText, readText } from './text-file.ts'
import { type KeyPath, TomlFile, valueAt } from './toml-file.ts'

/** A checked craftbus.toml. Secrets and the files that it names are read only when asked for. */
export class Config {
  readonly file: TomlFile
  readonly settings: Settings
  readonly proxy: Required<ProxyOptions>
  readonly watches: Watch[]
  /** Every channel that the config names anywhere, and `*` if it allows others. */
  readonly channels: string[]
  /** What it says that is allowed, but probably not meant. */
  readonly warnings: Finding[]
  /** What each file that it names held when it was first read, by its key. */
  readonly #filesRead = new Map<string, { path: string; text: string }>()
  #proxyFile: { text: string; parsed: ProxyFile } | undefined

  constructor(path: string, text = readConfigText(path, '. Pass --config, or write one with craftbus init')) {
    this.file = new TomlFile(path, text)
    if (Object.keys(this.file.data).length === 0)
      throw new CraftbusError('INVALID_CONFIG', `${path} has no settings. Delete it, and write one with craftbus init`)
    const parsed = ConfigSchema.safeParse(this.file.data)
    if (!parsed.success) {
      // A misspelt key also shows up as a missing one, and is the better thing to report.
      const { issues } = parsed.error
      const unknown = issues.find((issue) => issue.code === 'unrecognized_keys')
      const issue = unknown ?? (issues[0] as (typeof issues)[number])
      throw this.file.error([...issue.path, ...(unknown?.keys.slice(0, 1) ?? [])], issue.message)
    }
    this.settings = parsed.data
    checkServers(this.file, this.settings)
    checkOutbox(this.file, this.settings)
    this.watches = readWatches(this.file, this.settings)
    this.warnings = [...checkServices(this.file, this.settings), ...checkSpaces(this.settings)]
    const { channels, services, proxy, servers, limits, protocols } = this.settings
    const ofServices = Object.values(services).flatMap((service) => service.channels ?? [])
    this.channels = [...new Set([...channels, ...ofServices, ...this.watches.map(({ channel }) => channel)])]
    this.proxy = {
      proxy,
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
      protocols: Object.fromEntries(Object.keys(protocols).map((key) => [Number(key), this.#packetIds(key)])),
    }
  }

  /** Paths in the file start from its folder. */
  resolve(path: string): string {
    return resolve(dirname(this.file.path), path)
  }

  /** The contents of the file named at `key`, if one is. */
  fileAt(key: KeyPath): string | undefined {
    const path = this.#textAt(key)
    if (path === undefined) return undefined
    const text = this.file.at(key, () => readSecretText(this.resolve(path)))
    if (!this.#filesRead.has(key.join('.'))) this.#filesRead.set(key.join('.'), { path: this.resolve(path), text })
    return text
  }

  /** The proxy's own file, as it is now. Each status page asks every second, so it is parsed only when it has changed. */
  proxyFile(): ProxyFile | undefined {
    const named = this.settings.doctor['proxy-config'] ?? this.settings.doctor.velocity
    if (named === undefined) return undefined
    const path = this.resolve(named)
    const text = readConfigText(path)
    if (this.#proxyFile?.text !== text) this.#proxyFile = { text, parsed: readProxyFile(path, text) }
    return this.#proxyFile.parsed
  }

  /** The keys whose files hold something else now, or can no longer be read. */
  changedFiles(): string[] {
    const isSame = ({ path, text }: { path: string; text: string }): boolean => {
      try {
        return readText(path).trim() === text.trim()
      } catch {
        return false
      }
    }
    return [...this.#filesRead].filter(([, file]) => !isSame(file)).map(([key]) => key)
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
    return valueAt(this.settings, key) as string | undefined
  }

  #packetIds(protocol: string): PacketIds {
    const { like, ...given } = this.settings.protocols[protocol] ?? {}
    const fail = (key: KeyPath, problem: string): never => {
      throw this.file.error(['protocols', protocol, ...key], problem)
    }
    if (!/^\d+$/.test(protocol)) fail([], 'must be a protocol number, as in [protocols.900]')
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
