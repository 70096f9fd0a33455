import { distance } from 'fastest-levenshtein'
import type { Finding } from '../../base/finding.ts'
import type { Facts } from '../facts.ts'

/** Two letters that have changed places are two edits apart. */
const MAX_EDITS = 2

/** A relay that allows any channel cannot refuse a misspelt one, so the doctor looks for it. */
export function* checkChannels({ channels, unlistedChannels = [] }: Facts): Generator<Finding> {
  const all = [...channels, ...unlistedChannels.map(({ channel }) => channel)]
  for (const { channel, servers } of unlistedChannels) {
    const similar = all.find((other) => other !== channel && distance(other, channel) <= MAX_EDITS)
    if (servers.length > 1 || !similar) continue
    yield {
      id: `similar-channel/${channel}`,
      level: 'note',
      members: servers,
      cause: `${servers[0] ? `Only ${servers[0]} uses` : 'No server hears'} the channel ${channel}, which is spelt almost like ${similar}.`,
      fix: 'Members hear each other only on the same channel. If the two are meant to be one, correct the spelling.',
    }
  }
}
