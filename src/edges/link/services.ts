import { isDeepStrictEqual } from 'node:util'
import { LRUCache } from 'lru-cache'
import { clip, matches } from '../../base/text.ts'
import { OUTBOX_ORIGIN } from '../../message/reserved.ts'
import { type Grant, originRefusal } from '../../protocol/link/grant.ts'
import { NAME } from '../../protocol/link/names.ts'
import { bearerDigest, digest } from '../../protocol/link/token.ts'
import { LinkedMember } from './linked-member.ts'

/** One `[services]` section. */
export interface ServiceConfig extends Omit<Grant, 'shared'> {
  /** The current token, and any previous one. */
  tokens: string[]
  /** With these patterns, the section is a fleet. */
  names?: string[] | undefined
}

export interface ServicesConfig {
  services: readonly ServiceConfig[]
  /** The names of `[servers]`. */
  servers: readonly string[]
  messagesPerSecond: number
}

/** Why a token may not use a name. Only a 429 may end without a change to the config. */
export interface NameRefusal {
  status: 403 | 429
  error: string
}

/** The names that each token remembers, with their rate limits. A name that has no link makes room for a new one. */
const MAX_NAMES = 16_384
const MAX_RETIRED_TOKENS = 256

export interface Service {
  config: ServiceConfig
  /** Since when the section has allowed what it allows now. */
  grantedAt: number
  /** The member that was used longest ago is first. */
  readonly members: Map<string, LinkedMember>
}

/** Who may enter, by token, and under which names. */
export class Services {
  #byName = new Map<string, Service>()
  #byDigest = new Map<string, Service>()
  /** By digest, the section of each token that a reload has removed. */
  readonly #retired = new LRUCache<string, string>({ max: MAX_RETIRED_TOKENS })
  #servers = new Set<string>()
  #named = new Set<string>()
  #perSecond = 0

  /** A member keeps its identity and rate limit while its section has the same name and still allows it. */
  configure({ services, servers, messagesPerSecond }: ServicesConfig, now: number): void {
    this.#perSecond = messagesPerSecond
    this.#servers = new Set(servers)
    this.#byName = new Map(
      services.map((config) => {
        const before = this.#byName.get(config.name)
        const grantedAt = before && isDeepStrictEqual(before.config, config) ? before.grantedAt : now
        return [config.name, { config, grantedAt, members: before?.members ?? new Map() }]
      }),
    )
    this.#named = new Set(services.flatMap((config) => this.namesOf(config)))
    const before = this.#byDigest
    this.#byDigest = new Map(
      this.all().flatMap((service) => service.config.tokens.map((token) => [digest(token), service] as const)),
    )
    for (const [token, { config }] of before) if (!this.#byDigest.has(token)) this.#retired.set(token, config.name)
    for (const { config, grantedAt, members } of this.all()) {
      for (const [name, member] of members) {
        if (this.#refusal(config, name)) members.delete(name)
        else Object.assign(member, { grant: this.#grant(config, name), grantedAt })
      }
    }
  }

  find(authorization: string | undefined): Service | undefined {
    return this.#byDigest.get(bearerDigest(authorization))
  }

  /** The section that a refused token belonged to before a reload. */
  formerOwner(authorization: string | undefined): string | undefined {
    return this.#retired.peek(bearerDigest(authorization))
  }

  /** Whether the config gives this name itself, and not by a pattern. */
  isNamed(name: string): boolean {
    return this.#named.has(name)
  }

  /** The names that a section gives itself, and not by a pattern. */
  namesOf(config: ServiceConfig): string[] {
    return config.names?.filter((name) => !name.includes('*') && !this.#refusal(config, name)) ?? [config.name]
  }

  /** What the config allows this name under this section's token, if anything. */
  grantOf(section: string, name: string): Grant | undefined {
    const config = this.#byName.get(section)?.config
    return config && !this.#refusal(config, name) ? this.#grant(config, name) : undefined
  }

  all(): Service[] {
    return [...this.#byName.values()]
  }

  /** The member that this service's token speaks for under `wanted`, or else under the section's own name. */
  claim({ config, grantedAt, members }: Service, wanted: string | undefined): LinkedMember | NameRefusal {
    const name = wanted ?? config.name
    const error = this.#refusal(config, name)
    if (error) return { status: 403, error: wanted === undefined ? `No server id was given. ${error}` : error }
    if (!members.has(name) && members.size >= MAX_NAMES) {
      const idle = [...members.values()].find(({ links }) => links === 0)
      if (!idle) return { status: 429, error: `The token of ${config.name} already has ${MAX_NAMES} names linked` }
      members.delete(idle.name)
    }
    const member =
      members.get(name) ?? new LinkedMember(config.name, this.#grant(config, name), grantedAt, () => this.#perSecond)
    members.delete(name)
    members.set(name, member)
    return member
  }

  #refusal(config: ServiceConfig, name: string): string | undefined {
    if (!config.names) return originRefusal(config, name)
    const cannot = `The token of ${config.name} cannot take the server id ${clip(name, 100)}`
    if (!NAME.test(name)) return `${cannot}: a name must be 1 to 64 printable characters`
    if (name === OUTBOX_ORIGIN) return `${cannot}: that is the outbox's origin`
    if (name !== config.name && this.#byName.has(name)) return `${cannot}: [services.${name}] has its own token`
    if (config.names.some((pattern) => matches(pattern, name))) return undefined
    return `${cannot}: services.${config.name}.names allows only ${clip(config.names.join(', '), 300)}`
  }

  #grant({ channels, types, publishOnly, names }: ServiceConfig, name: string): Grant {
    return { name, channels, types, publishOnly, shared: !names || this.#servers.has(name) }
  }
}
