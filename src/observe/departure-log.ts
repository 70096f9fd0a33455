import { type Logger, log, QuietLog } from '../base/logger.ts'
import { every } from '../base/timing.ts'
import type { Parting } from '../relay/session.ts'
import { PARTINGS } from './event-text.ts'

const SUMMARY_MS = 60_000
const MAX_NAMES_IN_LINE = 50

/** A member that the config names gets a line of its own. A fleet's others share one a minute, after its first loss. */
export class DepartureLog {
  readonly #logger: Logger
  readonly #warnings: QuietLog
  /** By section. */
  readonly #unlogged = new Map<string, Map<Parting, { names: Set<string>; more: number }>>()
  /** The sections that have lost a member in this minute, or in the last. */
  #losing = new Set<string>()
  readonly #timer: NodeJS.Timeout

  constructor(logger: Logger) {
    this.#logger = logger
    this.#warnings = new QuietLog(logger)
    this.#timer = every(SUMMARY_MS, logger, 'Logging who has left', () => this.#sumUp())
  }

  add(section: string, name: string, how: Parting, isNamed: boolean): void {
    // Of one that was cut off, the link or the reload has logged why.
    const isLoss = how === 'closed' || how === 'silent'
    const line = `The member ${name} ${PARTINGS[how]}${how === 'closed' ? ': its link ended with no goodbye' : ''}`
    if (isLoss && isNamed) this.#warnings.warn(name, line)
    else if (isLoss && !this.#losing.has(section)) {
      this.#losing.add(section)
      log(this.#logger, 'info', line)
    } else {
      const partings = this.#unlogged.get(section) ?? new Map()
      const group = partings.get(how) ?? { names: new Set(), more: 0 }
      this.#unlogged.set(section, partings.set(how, group))
      if (group.names.size < MAX_NAMES_IN_LINE) group.names.add(name)
      else if (!group.names.has(name)) group.more++
    }
  }

  /** Takes back a named member's warning. */
  back(name: string): void {
    this.#warnings.warn(`back\n${name}`, `The member ${name} had only been out of reach, and has linked again`)
  }

  close(): void {
    clearInterval(this.#timer)
    this.#sumUp()
    this.#warnings.close()
  }

  #sumUp(): void {
    this.#losing = new Set([...this.#losing].filter((section) => this.#unlogged.has(section)))
    for (const [section, partings] of this.#unlogged) {
      const parts = [...partings].map(
        ([how, { names, more }]) => `${[...names].join(', ')}${more > 0 ? ` and ${more} more` : ''} ${PARTINGS[how]}`,
      )
      log(this.#logger, 'info', `Members of ${section} that left in the last minute: ${parts.join('; ')}`)
    }
    this.#unlogged.clear()
  }
}
