import type { Envelope, Source } from './envelope.ts'

/** Why a message was lost or turned away. docs/commands.md and docs/relay.md explain each. */
const DROPS = [
  'from-client',
  'too-large',
  'overflow',
  'expired',
  'player-left',
  'old-client',
  'not-allowed',
  'over-quota',
  'malformed',
  'wrong-token',
  'bad-request',
  'oversized',
  'rate-limited',
  'broker-down',
  'failed',
] as const

/** Besides the drops, there are four reasons why a message was not meant for a receiver. */
export type Outcome =
  'sent' | 'queued' | 'no-player' | 'no-member' | 'not-subscribed' | 'publish-only' | (typeof DROPS)[number]

export const isDrop = (outcome: Outcome): boolean => (DROPS as readonly Outcome[]).includes(outcome)

/** What became of one message at one receiver. */
export interface Delivery {
  readonly to: Source
  readonly outcome: Outcome
  /** One delivery stands for all of a channel's links, so that routing does not grow with them. This lists them. */
  readonly each?: (envelope: Envelope) => Delivery[]
}

/** Where a message went. A server that is both linked and in the players' path is shown by the way that got furthest. */
export function byName(envelope: Envelope, deliveries: readonly Delivery[]): Delivery[] {
  const rank = ({ outcome }: Delivery): number => (outcome === 'sent' ? 3 : outcome === 'queued' ? 2 : +isDrop(outcome))
  const best = new Map<string, Delivery>()
  for (const delivery of deliveries.flatMap((each) => each.each?.(envelope) ?? each)) {
    const key = delivery.to.kind === 'broker' ? '' : delivery.to.name
    const other = best.get(key)
    if (!other || rank(delivery) > rank(other)) best.set(key, delivery)
  }
  return [...best.values()]
}
