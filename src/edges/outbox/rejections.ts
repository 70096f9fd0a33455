import { type Logger, log } from '../../base/logger.ts'
import { clip } from '../../base/text.ts'
import { encodedSize, isBlank, MAX_MESSAGE_BYTES, Message } from '../../message/message.ts'
import { GAP, isReserved, OUTBOX_ORIGIN } from '../../message/reserved.ts'
import { MAX_CHANNELS, type Relay } from '../../relay/relay.ts'
import type { Row } from './table.ts'

/** Rows that fail for one reason within this time share a line. */
const LINE_MS = 1000
const MAX_IDS_IN_LINE = 50

const REASONS = {
  channel: `the channel is not in the relay's channels, is not a valid name, or is one more than ${MAX_CHANNELS}`,
  blank: 'the type is blank',
  reserved: `of the types that start with "craftbus:", a row may have only ${GAP}`,
  size: `it is too large, since a message holds ${MAX_MESSAGE_BYTES} bytes. Publish a key, not the data`,
}
type Reason = keyof typeof REASONS

/** The message that a row stands for, or why it has none. */
export function messageOf({ channel, type, payload }: Row, relay: Relay): Message | Reason {
  if (typeof relay.open(channel) === 'string') return 'channel'
  if (isBlank(type)) return 'blank'
  if (isReserved(type) && type !== GAP) return 'reserved'
  const message = new Message(type, OUTBOX_ORIGIN, payload)
  return encodedSize(message) > MAX_MESSAGE_BYTES ? 'size' : message
}

/** Counts and logs the rows that cannot be published. */
export class Rejections {
  total = 0
  readonly #logger: Logger
  readonly #unlogged = new Map<Reason, { first: Row; ids: bigint[]; more: number; lastId: bigint }>()
  #loggedAt = -Infinity
  #lastLine = ''

  constructor(logger: Logger) {
    this.#logger = logger
  }

  add(row: Row, reason: Reason): void {
    const group = this.#unlogged.get(reason) ?? { first: row, ids: [], more: 0, lastId: row.id }
    this.#unlogged.set(reason, group)
    if (group.ids.length < MAX_IDS_IN_LINE) group.ids.push(row.id)
    else group.more++
    group.lastId = row.id
    this.total++
  }

  lastLineWithin(ms: number): string | undefined {
    return performance.now() - this.#loggedAt < ms ? this.#lastLine : undefined
  }

  logIfDue(): void {
    if (performance.now() - this.#loggedAt >= LINE_MS) this.logAll()
  }

  logAll(): void {
    for (const [reason, { first, ids, more, lastId }] of this.#unlogged) {
      const rows = `${ids.length > 1 ? 'rows' : 'row'} ${ids.join(', ')}${more ? ` and ${more} more, up to ${lastId}` : ''}`
      const sample = `Row ${first.id} had the channel "${clip(first.channel, 80)}" and the type "${clip(first.type, 80)}"`
      this.#lastLine = `Dropped outbox ${rows}: ${REASONS[reason]}. ${sample}`
      log(this.#logger, 'warn', this.#lastLine)
      this.#loggedAt = performance.now()
    }
    this.#unlogged.clear()
  }
}
