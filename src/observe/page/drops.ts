import { duration, printable } from '../../base/text.ts'
import type { DropCount, Status } from '../report.ts'
import { byId, html, keyed, setText } from './dom.ts'
import { fill } from './redraw.ts'

/** Someone tried what they may not. */
const SECURITY: Record<string, (name: string) => string> = {
  'from-client': (name) => `forged by players on ${name}`,
  'over-quota': (name) => `refused from ${name}, which has too many requests or saves open`,
  'not-allowed': (name) => `refused from ${name}, whose token does not allow it`,
  'wrong-token': (name) => `refused from ${name}, whose token is wrong`,
}

function item({ name, reason, count, msAgo, players = [] }: DropCount): HTMLElement {
  const by = players.length > 0 ? ` (${players.join(', ')})` : ''
  const row = html(
    'li',
    SECURITY[reason] ? 'fault' : 'note',
    html('b', '', count.toLocaleString('en')),
    ` ${printable(SECURITY[reason]?.(name) ?? `${reason} at ${name}`)}${printable(by)} `,
    html('span', 'dim', `last ${duration(msAgo)} ago`),
  )
  return keyed(`${reason} ${name}`, row)
}

export function drawDrops({ drops }: Status): void {
  const isSecurity = ({ reason }: DropCount): boolean => reason in SECURITY
  const sorted = drops.toSorted((a, b) => Number(isSecurity(b)) - Number(isSecurity(a)) || b.count - a.count)
  const blocked = drops.filter(isSecurity).reduce((sum, { count }) => sum + count, 0)
  setText('blocked', blocked > 0 ? `${blocked.toLocaleString('en')} forged or refused` : '')
  fill(byId('drops'), drops.length > 0 ? sorted.map(item) : [html('li', 'clear', 'None.')])
}
